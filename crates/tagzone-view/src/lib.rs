//! Reads tagzone heap snapshots out of serial logs. `docs/viewer.md` is the manual.
//!
//! The library serves the `tagzone-view` program and its fuzz target. Its interface is not stable.

#![forbid(unsafe_code)]

mod blame;
mod cli;
mod diff;
mod filter;
mod framing;
mod heap;
mod input;
mod islands;
mod library;
mod map;
mod parse;
mod report;
mod sites;
mod snapshot;
mod symbols;
mod table;
mod text;
mod totals;

use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};

pub use crate::cli::Command;
use crate::cli::{Diff, Source};
use crate::filter::Filter;
use crate::framing::Log;
use crate::heap::Heap;
use crate::symbols::Symbols;
pub use crate::text::printable;

/// The exit status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fine = 0,
    Grew = 1,
    Error = 2,
    Incomplete = 3,
}

/// Runs a command, in about linear time. Results go to `out`, and warnings to standard error.
///
/// # Errors
/// If a file cannot be read or written, or the log lacks what the command asks for.
pub fn run(command: &Command, out: &mut dyn Write) -> Result<Outcome> {
    match command {
        Command::Report(options) => with_heap(&options.source, &options.filter, |log, heap| {
            report::report(log, heap, options, out)
        }),
        Command::Map(options) => with_heap(&options.source, &options.filter, |_, heap| {
            map::write(heap, options)?;
            Ok(writeln!(out, "Wrote {}", options.output.display())?)
        }),
        Command::Diff(options) => compare(options, out),
        Command::List { log } => report::list(&input::open(log)?, out).map(|()| Outcome::Fine),
    }
}

fn open_heap<'a>(
    log: &'a Log,
    choice: Option<&str>,
    elf: Option<&Path>,
    skip: &[String],
) -> Result<Heap<'a>> {
    let symbols = elf.map(Symbols::open).transpose()?;
    let heap = Heap::new(input::choose(log, choice)?, symbols.as_ref(), skip)?;
    if let Some(warning) = heap.incomplete() {
        text::warn(&warning);
    }
    Ok(heap)
}

fn with_heap(
    source: &Source,
    filter: &Filter,
    show: impl FnOnce(&Log, &Heap) -> Result<()>,
) -> Result<Outcome> {
    let log = input::open(&source.log)?;
    let program = &source.program;
    let heap = open_heap(
        &log,
        source.snapshot.as_deref(),
        program.elf.as_deref(),
        &program.skip,
    )?;
    filter.check(&[&heap])?;
    show(&log, &heap)?;
    Ok(if heap.snapshot.is_whole() {
        Outcome::Fine
    } else {
        Outcome::Incomplete
    })
}

fn compare(options: &Diff, out: &mut dyn Write) -> Result<Outcome> {
    let log = input::open(&options.log)?;
    let later_log = options.later_log.as_deref().map(input::open).transpose()?;
    let from = options
        .from
        .as_deref()
        .or(later_log.is_none().then_some("1"));
    let (elf, skip) = (options.program.elf.as_deref(), &options.program.skip);
    let old = open_heap(&log, from, options.from_elf.as_deref().or(elf), skip)?;
    let new = open_heap(
        later_log.as_ref().unwrap_or(&log),
        options.to.as_deref(),
        elf,
        skip,
    )?;
    ensure!(
        !std::ptr::eq(old.snapshot, new.snapshot),
        "snapshot {} would be compared with itself: give a second log, or --from and --to",
        old.snapshot.number
    );
    options.filter.check(&[&old, &new])?;
    diff::diff([&old, &new], options, out)
}
