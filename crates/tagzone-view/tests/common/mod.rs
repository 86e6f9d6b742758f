//! A snapshot writer that follows the format page, and ways to run the viewer.

#![allow(dead_code, reason = "each test program uses a part")]

use std::fmt::Write as _;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub const VERSION_1: &str = include_str!("../fixtures/version-1.log");
pub const GATEWAY: &str = include_str!("../fixtures/gateway.log");
pub const BEGIN: &str = "begin,1,20,0,,0,,request";

/// Numbers and checksums the lines, and adds `end`.
pub fn snapshot(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut log = String::new();
    let mut number = 0;
    let mut write = |line: &str| {
        let text = format!("{number:x},{line}");
        let crc = text.bytes().fold(0xffff_u16, |crc, byte| {
            let x = (crc >> 8) ^ u16::from(byte);
            let x = x ^ (x >> 4);
            (crc << 8) ^ (x << 12) ^ (x << 5) ^ x
        });
        writeln!(log, "~tz,{text}*{crc:04x}").unwrap();
        number += 1;
        u32::from(crc)
    };
    let sum = lines
        .into_iter()
        .map(|line| write(line.as_ref()))
        .fold(0, u32::wrapping_add);
    write(&format!("end,{sum:x}"));
    log
}

pub fn escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02x}")).collect()
}

/// A heap of random blocks with records, a third of them free, from 2,000 stacks of four addresses.
pub fn random_heap(blocks: u32) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut lines = vec![format!("begin,1,20,0,{blocks:x},40,,request")];
    let mut start = 0x4000_0000_u64;
    for sequence in 0..blocks {
        let extent = random.u64(6..40) * 8;
        lines.push(if random.u8(..3) == 0 {
            format!("f,{start:x},{extent:x}")
        } else {
            let (size, site, time) = (extent - 40, random.u32(..2000), random.u32(..blocks));
            let (tag, epoch, address) = (site % 20, random.u8(..64), 0x20_0000 + site * 64);
            format!("l,{start:x},{extent:x},24,{size:x},{tag:x},,{sequence:x},{time:x},{epoch:x},{address:x}+201230+204560+207890")
        });
        start += extent;
    }
    lines.push(format!("region,40000000,{start:x}"));
    snapshot(lines)
}

pub struct Run {
    pub status: i32,
    pub out: String,
    pub errors: String,
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}", self.errors))
    }
}

/// Runs the viewer with the log on standard input.
pub fn view(arguments: &[&str], log: impl AsRef<[u8]>) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    let mut viewer = Command::new(env!("CARGO_BIN_EXE_tagzone-view"));
    let output = viewer
        .args(arguments)
        .stdin(file.reopen().unwrap())
        .output()
        .unwrap();
    Run {
        status: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        errors: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn report(arguments: &[&str], log: impl AsRef<[u8]>) -> Value {
    view(&[&["report", "--format", "json"], arguments].concat(), log).json()
}

/// One field of every row of a JSON table.
pub fn column(table: &Value, name: &str) -> Value {
    table
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[name].clone())
        .collect()
}

/// The text of the map with this file extension.
pub fn map(extension: &str, arguments: &[&str], log: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("heap").with_extension(extension);
    let run = view(
        &[&["map", "-o", path.to_str().unwrap()], arguments].concat(),
        log,
    );
    std::fs::read_to_string(path).unwrap_or_else(|_| panic!("{}", run.errors))
}

/// Standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

/// Opens a page in headless Chromium, and returns what `script`, a function body, returns there.
pub fn in_browser(page: &str, script: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("page.html");
    let helpers = include_str!("browser.js");
    std::fs::write(
        &path,
        format!("{page}<script>{helpers}\npublish(() => {{ {script} }});</script>"),
    )
    .unwrap();
    let mut chromium = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    chromium.args(["--no-first-run", "--window-size=1400,900", "--dump-dom"]);
    if is_roots(folder.path()) {
        chromium.arg("--no-sandbox");
    }
    chromium
        .arg(format!("--user-data-dir={}", folder.path().display()))
        .arg(path);
    let dom = String::from_utf8(output_of(&mut chromium)).unwrap();
    let result = dom.split(['[', ']']).nth(1).unwrap();
    serde_json::from_str(&percent_encoding::percent_decode_str(result).decode_utf8_lossy()).unwrap()
}

fn is_roots(path: &Path) -> bool {
    path.metadata().unwrap().uid() == 0
}
