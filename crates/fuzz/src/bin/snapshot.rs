//! Logs through the viewer's commands. What those write must be well formed, whatever the log.
//!
//! The first byte chooses the command. A line with the marker is passed on as it is. Any other
//! gets its number and checksum, and `end` its sum, so that changes to it reach the parser.
#![no_main]

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use clap::Parser;
use crc::{CRC_16_IBM_3740, Crc};
use tagzone_view::{Command, run};

const COMMANDS: [&str; 16] = [
    "report LOG",
    "report LOG --snapshot 1 --top 1 --address 400100a4",
    "report LOG --by tag,site,function,epoch,address --sort blocks",
    "report LOG --epoch 1..3 --time ..5000 --site net --ignore-tag 0",
    "report LOG --format json",
    "report LOG --format json --tag 1 --by function --sort name",
    "report LOG --format csv",
    "diff LOG",
    "diff LOG --format json --allow 64 --by address",
    "diff LOG --format csv --from boot --to 2",
    "list LOG",
    "map LOG -o SVG",
    "map LOG -o SVG --colour site --tag 1",
    "map LOG -o SVG --colour age",
    "map LOG -o HTML",
    "map LOG -o HTML --colour age --ignore-tag 1",
];

/// `ci/fuzz` gives each run a temporary directory of its own.
fn file(extension: &str) -> PathBuf {
    std::env::temp_dir().join(format!("{}.{}", std::process::id(), extension))
}

static PARSED: LazyLock<[Command; 16]> = LazyLock::new(|| {
    COMMANDS.map(|line| {
        let words = line.split(' ').map(|word| match word {
            "LOG" | "SVG" | "HTML" => file(word),
            _ => word.into(),
        });
        Command::parse_from([PathBuf::from("tagzone-view")].into_iter().chain(words))
    })
});

fn framed(text: &[u8]) -> Vec<u8> {
    static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_IBM_3740);
    let (mut log, mut number, mut sum) = (Vec::new(), 0, 0);
    for line in text.split(|&byte| byte == b'\n') {
        if line.contains(&b'~') {
            log.extend([line, b"\n"].concat());
            continue;
        }
        if line.starts_with(b"begin") {
            (number, sum) = (0, 0);
        }
        let mut body = [format!("{number:x},").as_bytes(), line].concat();
        if line == b"end" {
            write!(body, ",{sum:x}").unwrap();
        }
        let crc = CRC.checksum(&body);
        log.extend([b"~tz,", &body[..]].concat());
        writeln!(log, "*{crc:04x}").unwrap();
        (number, sum) = (number + 1, u32::wrapping_add(sum, crc.into()));
    }
    log
}

fn check(command: &str, out: Vec<u8>) {
    let out = String::from_utf8(out).unwrap();
    if command.contains("json") {
        serde_json::from_str::<serde_json::Value>(&out).unwrap();
    } else if command.contains("SVG") {
        roxmltree::Document::parse(&std::fs::read_to_string(file("SVG")).unwrap()).unwrap();
    } else if command.contains("HTML") {
        let page = std::fs::read_to_string(file("HTML")).unwrap();
        let scripts = |page: &str| page.matches("</script").count();
        let template = include_str!("../../../tagzone-view/src/map/page.html");
        assert_eq!(scripts(&page), scripts(template));
    } else if !command.contains("csv") {
        assert_eq!(out.chars().find(|&c| c.is_control() && c != '\n'), None);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, text)) = bytes.split_first() else {
        return;
    };
    let (choice, mut out) = (usize::from(choice) % COMMANDS.len(), Vec::new());
    std::fs::write(file("LOG"), framed(text)).unwrap();
    if run(&PARSED[choice], &mut out).is_ok() {
        check(COMMANDS[choice], out);
    }
});
