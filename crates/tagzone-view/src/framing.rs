//! Picks snapshots out of a noisy log, and finds out whether each one is whole.

use crc::{CRC_16_IBM_3740, Crc, Table};
use memchr::memmem;

use crate::parse::{Fields, Parser};
use crate::snapshot::Snapshot;

const MARKER: &[u8] = b"~tz,";
static CRC: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_IBM_3740);

/// The snapshots of a log, in order.
#[derive(Default)]
pub struct Log {
    pub snapshots: Vec<Snapshot>,
    /// The first garbled log line after the last good one: perhaps all that is left of a later snapshot.
    pub garbled_tail: Option<usize>,
}

/// Reads a log in linear time. What is lost or malformed ends up in [`Snapshot::problems`].
pub fn read(mut bytes: Vec<u8>) -> Log {
    drop_noise(&mut bytes);
    let mut log = Log::default();
    let mut open: Option<Assembly> = None;
    let mut previous = "";
    let (mut log_line, mut counted) = (1, 0);
    let mut markers = memmem::find_iter(&bytes, MARKER).peekable();
    while let Some(start) = markers.next() {
        log_line += memchr::memchr_iter(b'\n', &bytes[counted..start]).count();
        counted = start;
        let end = markers.peek().copied().unwrap_or(bytes.len());
        let Some(line) = Line::check(&bytes[start + MARKER.len()..end], log_line) else {
            log.garbled_tail.get_or_insert(log_line);
            continue;
        };
        let garbled = log.garbled_tail.take();
        if std::mem::replace(&mut previous, line.text) == line.text {
            continue;
        }
        if let Some(done) = open.take_if(|open| open.ended || line.number < open.expected) {
            log.snapshots.push(done.finish());
        }
        let number = log.snapshots.len() + 1;
        open.get_or_insert_with(|| Assembly::new(number, log_line))
            .add(line, garbled);
    }
    log.snapshots.extend(open.map(Assembly::finish));
    log
}

/// Leaves lower-case printable ASCII and line ends, which is all that a writer emits.
fn drop_noise(bytes: &mut Vec<u8>) {
    #[derive(Clone, Copy)]
    enum After {
        Text,
        Escape,
        Bracket,
    }
    let mut after = After::Text;
    bytes.retain_mut(|byte| {
        byte.make_ascii_lowercase();
        let keep;
        (after, keep) = match (after, *byte) {
            (_, 0x1b) => (After::Escape, false),
            // A control sequence that was cut short must not swallow the next marker.
            (_, b'\n' | b'\r' | b'~') => (After::Text, true),
            (_, ..b' ' | 0x7f..) => (after, false),
            (After::Escape, b'[') | (After::Bracket, ..b'@') => (After::Bracket, false),
            (After::Bracket, _) => (After::Text, false),
            _ => (After::Text, true),
        };
        keep
    });
}

/// A line whose CRC is right.
struct Line<'a> {
    text: &'a str,
    number: u32,
    fields: Fields<'a>,
    crc: u16,
    log_line: usize,
}

impl<'a> Line<'a> {
    fn check(stretch: &'a [u8], log_line: usize) -> Option<Self> {
        let star = memchr::memchr(b'*', stretch)?;
        let written = str::from_utf8(stretch.get(star + 1..star + 5)?).ok()?;
        let crc = CRC.checksum(&stretch[..star]);
        if u16::from_str_radix(written, 16) != Ok(crc) {
            return None;
        }
        let text = str::from_utf8(&stretch[..star]).ok()?;
        let mut fields = Fields::new(text);
        let number = fields.number("line number").ok()?;
        Some(Self {
            text,
            number,
            fields,
            crc,
            log_line,
        })
    }
}

/// A snapshot whose lines are still arriving.
#[derive(Default)]
struct Assembly<'a> {
    parser: Parser<'a>,
    expected: u32,
    sum: u32,
    ended: bool,
    last_log_line: usize,
    problems: Vec<String>,
}

impl<'a> Assembly<'a> {
    fn new(number: usize, log_line: usize) -> Self {
        let mut assembly = Self::default();
        assembly.parser.snapshot.number = number;
        assembly.parser.snapshot.log_line = log_line;
        assembly
    }

    fn add(&mut self, mut line: Line<'a>, garbled: Option<usize>) {
        let at = line.log_line;
        let lost = line.number - self.expected;
        if lost > 0 {
            let lines = crate::text::count(lost.into(), "line");
            self.problems.push(match garbled {
                Some(first) => format!("{lines} garbled or lost at log line {first}"),
                None => format!("{lines} lost before log line {at}"),
            });
        }
        let kind = line.fields.raw();
        if kind == "end" {
            self.ended = true;
            if self.problems.is_empty() && line.fields.number("sum").ok() != Some(self.sum) {
                self.problems.push(format!(
                    "the sum at log line {at} is wrong: these lines are not all from one snapshot"
                ));
            }
        } else if let Err(error) = self.parser.line(kind, &mut line.fields) {
            self.problems
                .push(format!("log line {at} is malformed: {error}"));
        }
        self.expected = line.number.saturating_add(1);
        self.sum = self.sum.wrapping_add(line.crc.into());
        self.last_log_line = at;
    }

    fn finish(self) -> Snapshot {
        let mut snapshot = self.parser.finish();
        if snapshot.begin.is_none() && snapshot.unknown_version.is_none() {
            snapshot.problems.push("it has no begin line".into());
        }
        if !self.ended {
            let at = self.last_log_line;
            snapshot
                .problems
                .push(format!("it is cut short after log line {at}"));
        }
        snapshot.problems.extend(self.problems);
        snapshot
    }
}
