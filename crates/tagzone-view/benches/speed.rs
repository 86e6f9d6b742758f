//! Times `report` on a million blocks and the page on 100,000. Fails if either misses its target.

#[path = "../tests/common/mod.rs"]
mod common;

use std::process::{Command, ExitCode};
use std::time::Instant;

const REPORT_TARGET_MS: f64 = 2000.0;
/// Thirty frames a second.
const FRAME_TARGET_MS: f64 = 33.0;

fn main() -> ExitCode {
    let log = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&log, common::random_heap(1_000_000)).unwrap();
    let mut times = [(); 5].map(|()| {
        let start = Instant::now();
        common::output_of(
            Command::new(env!("CARGO_BIN_EXE_tagzone-view"))
                .arg("report")
                .arg(log.path()),
        );
        start.elapsed().as_secs_f64() * 1000.0
    });
    times.sort_by(f64::total_cmp);
    let mut met = judge("report, 1,000,000 blocks", times[2], REPORT_TARGET_MS);

    let frames = common::in_browser(
        &common::map("html", &[], &common::random_heap(100_000)),
        r##"
        const middle = { region: 0, offset: data.regions[0].length / 2 };
        // Reading a pixel back makes the browser finish the frame.
        const median = (action) => Array.from({ length: 21 }, (_, round) => {
            const start = performance.now();
            action(round);
            colourAt(middle);
            return performance.now() - start;
        }).sort((a, b) => a - b)[10];
        return {
            hover: median((round) => hover({ region: 0, offset: round * 5000 })),
            zoom: median((round) => turnWheel(middle, round % 2 ? 100 : -100)),
            fit: median(() => click("#fit")),
            colour: median((round) => click("#colourings button", round % 3)),
            filter: median((round) => type("name", `tag ${round}`)),
        };"##,
    );
    for (action, time) in frames.as_object().unwrap() {
        met &= judge(
            &format!("page, 100,000 blocks, {action}"),
            time.as_f64().unwrap(),
            FRAME_TARGET_MS,
        );
    }
    if met {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn judge(name: &str, median: f64, target: f64) -> bool {
    println!("{name}: median {median:.1} ms (target {target} ms)");
    median < target
}
