//! Counts the instructions between calls to marker functions, in a guest with one thread.
//!
//! The guest's side is `benches/harness/src/portable/span.rs`.

use std::ffi::{c_uint, c_void};
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

const KINDS: usize = 4;

/// Instructions since the last start mark. Translated code adds to it directly.
pub static EXECUTED: AtomicU64 = AtomicU64::new(0);
pub static INSIDE: AtomicBool = AtomicBool::new(false);
/// The spans that have ended in the whole run.
pub static ENDED: AtomicU64 = AtomicU64::new(0);
pub static OUTPUT: Mutex<Option<File>> = Mutex::new(None);
static TALLIES: Mutex<[Tally; KINDS]> = Mutex::new([Tally::ZERO; KINDS]);

#[derive(Clone, Copy)]
pub enum Mark {
    Start,
    Stop(usize),
    Report,
}

impl Mark {
    pub fn named(symbol: &str) -> Option<Self> {
        match symbol.strip_prefix("tagzone_span_")? {
            "start" => Some(Self::Start),
            "report" => Some(Self::Report),
            other => {
                let kind = other.strip_prefix("stop_")?.parse().ok()?;
                (kind < KINDS).then_some(Self::Stop(kind))
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Tally {
    spans: u64,
    total: u64,
    worst: u64,
}

impl Tally {
    const ZERO: Self = Self {
        spans: 0,
        total: 0,
        worst: 0,
    };
}

/// Called before the first instruction of the marker function at `address`.
pub extern "C" fn reach_mark(_cpu: c_uint, address: *mut c_void) {
    let mut tallies = TALLIES.lock().unwrap();
    match crate::program().marks[&(address.addr() as u64)] {
        Mark::Start => {
            assert!(!INSIDE.swap(true, Relaxed), "a span began inside another");
            EXECUTED.store(0, Relaxed);
        }
        Mark::Stop(kind) => {
            assert!(INSIDE.swap(false, Relaxed), "a span ended but never began");
            ENDED.fetch_add(1, Relaxed);
            let (tally, length) = (&mut tallies[kind], EXECUTED.load(Relaxed));
            tally.spans += 1;
            tally.total += length;
            tally.worst = tally.worst.max(length);
        }
        Mark::Report => {
            let fields = tallies.map(|it| format!("{} {} {}", it.spans, it.total, it.worst));
            *tallies = [Tally::ZERO; KINDS];
            if let Some(output) = OUTPUT.lock().unwrap().as_mut() {
                let line = fields.join(" ") + "\n";
                output.write_all(line.as_bytes()).expect("writing counts");
            }
        }
    }
}
