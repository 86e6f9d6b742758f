//! `cargo bench --bench compare -- [WORD...]` runs the package in `benches/harness`.

use std::io;
use std::process::{Command, ExitCode};

fn main() -> io::Result<ExitCode> {
    // Cargo passes `--bench` to a benchmark, and leaves it out when it runs one as a test.
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|it| it == "--bench");
    if flags.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--release"]);
    cargo.args(["--manifest-path", "benches/harness/Cargo.toml"]);
    if Command::new("clang").arg("--version").output().is_ok() {
        cargo.arg("--features=o1heap");
    } else {
        eprintln!("o1heap is left out: it needs clang to build");
    }
    let status = cargo.arg("--").args(words).status()?;
    Ok(ExitCode::from(u8::from(!status.success())))
}
