//! Logs as they really arrive: noise does no harm, and no loss goes unnoticed.

mod common;

use common::{BEGIN, VERSION_1, column, report, snapshot, view};
use serde_json::json;

fn lines_of_second() -> Vec<&'static str> {
    VERSION_1.lines().skip(9).take(22).collect()
}

fn problems(log: &str) -> String {
    let run = view(&["report"], log);
    assert_eq!(run.status, 3, "{log}");
    assert!(run.errors.contains("INCOMPLETE") && run.out.contains("INCOMPLETE"));
    run.errors
}

#[test]
fn version_1_opens_for_good() {
    let json = report(&["--snapshot", "2"], VERSION_1);
    assert_eq!(
        json["snapshot"],
        json!({
            "number": 2, "whole": true, "problems": [], "label": "upload", "reason": "oom",
            "time": 0x1_0000_2710_u64, "epoch": 4, "fault": null,
            "failed_request": { "size": 2048, "alignment": 16, "cause": "fragmented" },
            "figures": { "capacity": 5120, "used": 832, "free": 4160, "peak": 2304, "live_blocks": 7, "failed_requests": 1 },
        })
    );
    assert_eq!(
        column(&json["by_tag"], "tag"),
        json!(["Net, \"rx\"\né", "tag 255", "default", "tag 2"])
    );
    assert_eq!(column(&json["by_tag"], "bytes"), json!([192, 120, 112, 11]));
    assert_eq!(
        column(&json["by_epoch"], "epoch"),
        json!([null, 0, 1, 2, 3, 4])
    );
    assert_eq!(
        column(&json["last_failed_request"], "site"),
        json!(["src/net.rs:88:9"])
    );
}

#[test]
fn the_example_of_the_format_page_is_whole() {
    let json = report(&[], include_str!("../../../docs/snapshot-format.md"));
    assert_eq!(json["snapshot"]["whole"], true);
    assert_eq!(column(&json["islands"], "address"), json!(["0x40010124"]));
}

#[test]
fn noise_changes_nothing() {
    let each_line = |change: &dyn Fn(&str) -> String| {
        VERSION_1
            .lines()
            .map(change)
            .collect::<String>()
            .into_bytes()
    };
    let mut random = fastrand::Rng::with_seed(3);
    let strays = VERSION_1
        .bytes()
        .flat_map(|byte| [byte, [0, 7, 0x1b, 0x80, 0xff][random.usize(..5)]]);
    let logs = [
        each_line(&|line| format!("[12:00:01.5] uart*0, {line} ok\r\n\r\nwifi: up\r\n")),
        each_line(&|line| format!("{line}\r")),
        each_line(&|line| line.to_owned()),
        each_line(&|line| {
            format!(
                "\x1b[1;32m{}\x1b[0m\n",
                line.replace(',', "\x1b[33m,\x1b[K")
            )
        }),
        each_line(&|line| format!("\x1b[3{line}\n{line}\nabout ~tz, lines\n")),
        VERSION_1.to_uppercase().into_bytes(),
        format!("\u{feff}{VERSION_1}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        strays.collect(),
    ];
    for which in ["1", "2", "3"] {
        let clean = report(&["--snapshot", which], VERSION_1);
        for (index, log) in logs.iter().enumerate() {
            assert_eq!(report(&["--snapshot", which], log), clean, "log {index}");
        }
    }
}

#[test]
fn any_lost_line_is_noticed() {
    let whole = lines_of_second();
    assert_eq!(view(&["report"], whole.join("\n")).status, 0);
    for lost in 0..whole.len() {
        let mut lines = whole.clone();
        lines.remove(lost);
        let expected = match lost {
            21 => "cut short after log line 21".to_owned(),
            _ => format!("1 line lost before log line {}", lost + 1),
        };
        assert!(
            problems(&lines.join("\n")).contains(&expected),
            "{expected}"
        );
    }
}

#[test]
fn any_changed_or_missing_byte_is_noticed() {
    let log = snapshot([BEGIN, "l,100,20,4,b,0"]);
    for at in (0..log.len()).filter(|&at| &log[at..=at] != "\n") {
        for replacement in ["", if &log[at..=at] == "1" { "2" } else { "1" }] {
            problems(&format!("{}{replacement}{}", &log[..at], &log[at + 1..]));
        }
    }
    assert!(
        problems(&log.replace("l,100", "l,1irq 5\n00")).contains("garbled or lost at log line 2")
    );
}

#[test]
fn a_reboot_spoils_only_the_snapshot_that_it_cuts() {
    let log = format!("{}boot\n{VERSION_1}", &VERSION_1[..150]);
    assert_eq!(view(&["report", "--snapshot", "1"], &log).status, 3);
    assert_eq!(
        report(&["--snapshot", "2"], &log)["live"],
        report(&["--snapshot", "1"], VERSION_1)["live"]
    );
    let last = view(&["report"], &log);
    assert_eq!(last.status, 0);
    assert!(last.out.contains("Snapshot 1 is incomplete"));
    let list = view(&["list"], &log).out;
    assert_eq!(
        (
            list.matches("INCOMPLETE").count(),
            list.matches("whole").count()
        ),
        (1, 3)
    );
}

#[test]
fn halves_of_two_snapshots_do_not_make_a_whole() {
    let lines: Vec<&str> = VERSION_1
        .lines()
        .take(4)
        .chain(lines_of_second().split_off(4))
        .collect();
    assert!(problems(&lines.join("\n")).contains("not all from one snapshot"));
}

#[test]
fn the_format_can_grow() {
    let grown = snapshot([
        "begin,1,20,0,,0,,request,,,,new",
        "weather,1",
        "l,100,20,4,b,0,q,,,,,new",
        "op,z,new",
    ]);
    assert_eq!(
        report(&[], grown),
        report(&[], snapshot([BEGIN, "l,100,20,4,b,0"]))
    );
}

#[test]
fn malformed_lines_are_named() {
    for (line, cause) in [
        ("l,100,20,4,b,100", "`100` is not a valid tag"),
        ("f,ffffffffffffffff,2", "past the last address"),
        ("f,100,0", "extent is zero"),
        ("l,100,20,4,b,0,,1", "record is not complete"),
        ("region,200,100", "end is not above its start"),
    ] {
        assert!(
            problems(&snapshot([BEGIN, line])).contains(cause),
            "{cause}"
        );
    }
}

#[test]
fn errors_name_their_cause() {
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len((1 << 30) + 1).unwrap();
    let (future, bare) = (
        snapshot(["begin,2,what", "l,ever"]),
        snapshot([BEGIN, "l,100,20,4,b,0"]),
    );
    let cases: [(&[&str], &str, &str); 11] = [
        (&["report"], "boot\n", "no line has the marker"),
        (&["report"], "~tz,0,beg\n", "garbled"),
        (&["report"], &future, "format version 2"),
        (&["report", "missing.log"], "", "cannot read missing.log"),
        (
            &["report", huge.path().to_str().unwrap()],
            "",
            "limit of 1 GiB",
        ),
        (&["report", "--snapshot", "9"], VERSION_1, "the log holds 3"),
        (
            &["report", "--tag", "typo"],
            VERSION_1,
            "no tag is named `typo`",
        ),
        (&["report", "--epoch", "1"], &bare, "need records"),
        (
            &["report", "--elf", "Cargo.toml"],
            VERSION_1,
            "as an ELF file",
        ),
        (&["diff"], &bare, "compared with itself"),
        (&["map", "-o", "heap.png"], VERSION_1, ".html or .svg"),
    ];
    for (arguments, log, cause) in cases {
        let run = view(arguments, log);
        assert_eq!((run.status, run.out.as_str()), (2, ""), "{cause}");
        assert!(run.errors.contains(cause), "{}", run.errors);
    }
}

#[test]
fn absurd_numbers_cause_no_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    let folder = tempfile::tempdir().unwrap();
    for round in 0..60 {
        let mut lines = vec![BEGIN.to_owned()];
        for _ in 0..random.usize(..25) {
            let kind = ["l", "h", "f", "region", "damage", "fault,x", "op,a"][random.usize(..7)];
            let [a, b, c] = [(); 3]
                .map(|()| [0, 1, 8, 64, 4096, 1 << 63, u64::MAX - 8, u64::MAX][random.usize(..8)]);
            lines.push(match kind {
                "l" | "h" => format!("{kind},{a:x},{b:x},0,{c:x},0"),
                "fault,x" => format!("{kind},{a:x}"),
                _ => format!("{kind},{a:x},{b:x}"),
            });
        }
        let output = folder.path().join(["heap.svg", "heap.html"][round % 2]);
        for arguments in [&["report"][..], &["map", "-o", output.to_str().unwrap()]] {
            let run = view(arguments, snapshot(&lines));
            assert!(matches!(run.status, 0 | 3), "{lines:?}: {}", run.errors);
        }
    }
}
