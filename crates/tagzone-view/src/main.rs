//! The program: runs one command, and turns its outcome into the exit status.

#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tagzone_view::{Command, Outcome, printable, run};

fn main() -> ExitCode {
    let outcome = run_and_print(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {}", printable(&format!("{error:#}")));
        Outcome::Error
    });
    ExitCode::from(outcome as u8)
}

/// Output is gathered first, so that a reader such as `head` cannot change the exit status.
fn run_and_print(command: Command) -> Result<Outcome> {
    let mut out = Vec::new();
    let outcome = run(&command, &mut out)?;
    match io::stdout().write_all(&out) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(outcome),
    }
}
