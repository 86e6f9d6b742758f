//! Names the call sites of a snapshot.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use crate::library::is_library;
use crate::snapshot::{RawSite, Record, Snapshot};
use crate::symbols::{Frame, Symbols};
use crate::text::warn;

#[derive(Clone)]
pub struct Site {
    /// All that is known, short enough for a table.
    pub label: String,
    pub frame: Frame,
}

/// The distinct call sites of a snapshot. Stacks that reach the same line of user code are one site.
pub struct Sites {
    /// The first stands for blocks without a call site.
    pub all: Vec<Site>,
    by_raw_index: Vec<u32>,
    /// Whether there are return addresses and no ELF file to look them up in.
    pub need_elf: bool,
}

const NO_FRAME: Frame = Frame {
    function: None,
    file: None,
    line: None,
};

impl Sites {
    /// Passes over library frames, and functions whose names start with one of `skip`.
    /// Fails if the ELF file has another pointer width or damaged debug info.
    pub fn resolve(
        snapshot: &Snapshot,
        symbols: Option<&Symbols>,
        skip: &[String],
    ) -> Result<Self> {
        let begin = snapshot.begin.as_ref();
        if let (Some(begin), Some(symbols)) = (begin, symbols) {
            let (ours, theirs) = (begin.pointer_bits, symbols.pointer_bits);
            ensure!(
                ours == theirs,
                "the snapshot is of a {ours}-bit program, but the ELF file is {theirs}-bit"
            );
        }
        let bias = begin.map_or(0, |begin| begin.bias);
        let mut distinct = IndexMap::from([("(not recorded)".to_owned(), NO_FRAME)]);
        let mut by_raw_index = Vec::new();
        let (mut stacks, mut unknown) = (0, 0);
        for raw in &snapshot.sites {
            let site = match raw {
                RawSite::Source { file, line, column } => Site {
                    label: format!("{}:{line}:{column}", short_path(file)),
                    frame: Frame {
                        function: None,
                        file: Some(file.clone()),
                        line: Some(*line),
                    },
                },
                RawSite::Returns(addresses) => {
                    let unbiased: Vec<u64> =
                        addresses.iter().map(|a| a.wrapping_sub(bias)).collect();
                    let found = symbols.map(|symbols| caller(symbols, &unbiased, skip));
                    let found = found
                        .transpose()
                        .context("the ELF file's debug info is damaged")?;
                    stacks += 1;
                    found.flatten().unwrap_or_else(|| {
                        unknown += 1;
                        bare_addresses(&unbiased)
                    })
                }
            };
            by_raw_index.push(distinct.insert_full(site.label, site.frame).0.try_into()?);
        }
        if symbols.is_some() && unknown > 0 {
            warn(&format!(
                "{unknown} of {stacks} call stacks lead to code that the ELF file does not name; is it the unstripped file of this very build?"
            ));
        }
        Ok(Self {
            all: distinct
                .into_iter()
                .map(|(label, frame)| Site { label, frame })
                .collect(),
            by_raw_index,
            need_elf: symbols.is_none() && stacks > 0,
        })
    }

    /// The index in [`Self::all`] of a record's site.
    pub fn index(&self, record: Option<Record>) -> usize {
        let raw = record.and_then(|record| record.site);
        raw.map_or(0, |raw| self.by_raw_index[raw as usize] as usize)
    }

    pub fn of(&self, record: Option<Record>) -> &Site {
        &self.all[self.index(record)]
    }
}

/// The first frame of user code, else the outermost frame. `None` if an unknown address comes first.
fn caller(symbols: &Symbols, addresses: &[u64], skip: &[String]) -> Result<Option<Site>> {
    let mut outermost = None;
    for &address in addresses {
        let frames = symbols.frames(address)?;
        if frames.is_empty() {
            return Ok(None);
        }
        for frame in frames {
            let name = frame.function.as_deref().unwrap_or_default();
            if !is_library(&frame) && !skip.iter().any(|prefix| name.starts_with(prefix)) {
                return Ok(Some(labelled(frame, "")));
            }
            outermost = Some(frame);
        }
    }
    Ok(outermost.map(|frame| labelled(frame, "a caller of ")))
}

fn labelled(frame: Frame, prefix: &str) -> Site {
    let function = frame.function.as_deref().unwrap_or("?");
    let place = match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!(" ({}:{line})", short_path(file)),
        (Some(file), None) => format!(" ({})", short_path(file)),
        (None, _) => String::new(),
    };
    Site {
        label: format!("{prefix}{function}{place}"),
        frame,
    }
}

fn bare_addresses(addresses: &[u64]) -> Site {
    let shown: Vec<String> = addresses
        .iter()
        .map(|address| format!("{address:#x}"))
        .collect();
    Site {
        label: shown.join(" < "),
        frame: NO_FRAME,
    }
}

/// Cuts an absolute path to its last three parts, which mostly keeps the package's folder.
fn short_path(path: &str) -> &str {
    let absolute = path.starts_with('/') || path.get(1..2) == Some(":");
    let cut = path.rmatch_indices(['/', '\\']).nth(2).filter(|_| absolute);
    cut.map_or(path, |(at, _)| &path[at + 1..])
}
