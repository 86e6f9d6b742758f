//! The command line.

use std::num::ParseIntError;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

use crate::filter::Filter;
use crate::map::Colouring;
use crate::table::Format;
use crate::totals::Key;

/// Finds leaks, islands and the owners of damaged blocks in tagzone heap snapshots.
#[derive(Parser)]
#[command(
    name = "tagzone-view",
    version,
    after_help = "\
Exit status: 0 fine, 1 the heap grew (diff), 2 an error, 3 a snapshot is incomplete."
)]
pub enum Command {
    /// Say who holds the memory, what splits it, and who owned a damaged block
    Report(Report),
    /// Show what grew between two snapshots, and exit with 1 if anything did
    Diff(Diff),
    /// Draw the heap as one self-contained HTML page, or as SVG
    Map(Map),
    /// List the snapshots in a log
    List {
        /// A serial capture or other log; - is standard input
        #[arg(default_value = "-")]
        log: PathBuf,
    },
}

#[derive(Args)]
pub struct Source {
    /// A serial capture or other log; - is standard input
    #[arg(default_value = "-")]
    pub log: PathBuf,
    /// The snapshot to read, by number or label [default: the last]
    #[arg(long, value_name = "WHICH")]
    pub snapshot: Option<String>,
    #[command(flatten)]
    pub program: Program,
}

#[derive(Args)]
pub struct Program {
    /// The program that wrote the log, to turn addresses into function, file and line
    #[arg(long, value_name = "PROGRAM")]
    pub elf: Option<PathBuf>,
    /// Blame the callers of functions whose names start with this, such as xmalloc (may be repeated)
    #[arg(long, value_name = "PREFIX", requires = "elf")]
    pub skip: Vec<String>,
}

#[derive(Args)]
pub struct Output {
    /// How to write the results
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    pub format: Format,
    /// The most rows in each table [default: 10 in a table, all in CSV and JSON; 5 islands]
    #[arg(long, value_name = "ROWS")]
    pub top: Option<usize>,
}

impl Output {
    pub fn rows(&self) -> usize {
        self.top.unwrap_or(if self.format == Format::Table {
            10
        } else {
            usize::MAX
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Sort {
    Bytes,
    Blocks,
    Name,
}

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    pub source: Source,
    /// Show one table of totals, by these keys together, such as tag,site
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        value_delimiter = ',',
        value_name = "KEYS"
    )]
    pub by: Vec<Key>,
    /// The order of the totals
    #[arg(long, value_enum, ignore_case = true, default_value = "bytes")]
    pub sort: Sort,
    /// Show the owner and history of this address, in hex [default: that of the fault]
    #[arg(long, value_parser = address)]
    pub address: Option<u64>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub filter: Filter,
}

fn address(text: &str) -> Result<u64, ParseIntError> {
    u64::from_str_radix(text.to_lowercase().trim_start_matches("0x"), 16)
}

#[derive(Args)]
pub struct Diff {
    /// The log with the earlier snapshot, or with both; - is standard input
    #[arg(default_value = "-")]
    pub log: PathBuf,
    /// The log with the later snapshot
    pub later_log: Option<PathBuf>,
    /// The earlier snapshot, by number or label [default: the first of one log, the last of two]
    #[arg(long, value_name = "WHICH")]
    pub from: Option<String>,
    /// The later snapshot [default: the last]
    #[arg(long, value_name = "WHICH")]
    pub to: Option<String>,
    #[command(flatten)]
    pub program: Program,
    /// The program that wrote the earlier snapshot, if it is another build
    #[arg(long, value_name = "PROGRAM", requires = "elf")]
    pub from_elf: Option<PathBuf>,
    /// Compare totals by these keys together
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        value_delimiter = ',',
        value_name = "KEYS",
        default_value = "tag,site"
    )]
    pub by: Vec<Key>,
    /// Pass if the groups that grew did so by at most this many bytes in all
    #[arg(long, value_name = "BYTES")]
    pub allow: Option<u64>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Args)]
pub struct Map {
    #[command(flatten)]
    pub source: Source,
    /// The file to write: NAME.html or NAME.svg
    #[arg(short, long, value_name = "FILE", default_value = "heap.html")]
    pub output: PathBuf,
    /// What the colours show (the page can change it)
    #[arg(
        long,
        alias = "color",
        value_enum,
        ignore_case = true,
        default_value = "tag"
    )]
    pub colour: Colouring,
    #[command(flatten)]
    pub filter: Filter,
}
