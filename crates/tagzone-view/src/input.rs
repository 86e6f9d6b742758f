//! Opens a log and chooses a snapshot from it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::framing::{self, Log};
use crate::snapshot::Snapshot;
use crate::text::warn;

/// Room for about fifteen million blocks.
const MOST_BYTES: u64 = 1 << 30;

/// Reads a file, or standard input for `-`. Fails unless it holds a snapshot.
pub fn open(path: &Path) -> Result<Log> {
    let name = path.display();
    let log = framing::read(bytes(path).with_context(|| format!("cannot read {name}"))?);
    match (log.snapshots.is_empty(), log.garbled_tail) {
        (true, None) => bail!("{name} holds no snapshot: no line has the marker `~tz,`"),
        (true, Some(line)) => {
            bail!("{name} holds no snapshot: from line {line} on, every `~tz,` line is garbled")
        }
        (false, Some(line)) => warn(&format!(
            "{name} ends in garbled snapshot text, from line {line}"
        )),
        (false, None) => {}
    }
    Ok(log)
}

fn bytes(path: &Path) -> Result<Vec<u8>> {
    let check = |length| {
        ensure!(
            length <= MOST_BYTES,
            "it is over the limit of 1 GiB; cut out the part that you need"
        );
        Ok(())
    };
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        check(file.metadata()?.len())?;
        Box::new(file)
    };
    let mut bytes = Vec::new();
    check(source.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64)?;
    Ok(bytes)
}

/// The snapshot with this number, else the last one with this label. With no choice, the last of all.
pub fn choose<'a>(log: &'a Log, choice: Option<&str>) -> Result<&'a Snapshot> {
    let mut latest = log.snapshots.iter().rev();
    let found = match choice {
        None => latest.next(),
        Some(choice) => latest
            .clone()
            .find(|snapshot| choice.parse() == Ok(snapshot.number))
            .or_else(|| {
                latest.find(|snapshot| snapshot.label().to_lowercase() == choice.to_lowercase())
            }),
    };
    let snapshot = found.with_context(|| {
        format!(
            "no snapshot has the number or label `{}`; the log holds {}, which `tagzone-view list` shows",
            choice.unwrap_or_default(),
            log.snapshots.len()
        )
    })?;
    if let Some(version) = snapshot.unknown_version {
        bail!(
            "snapshot {} has format version {version}, and this viewer reads version 1: install a newer tagzone-view",
            snapshot.number
        );
    }
    Ok(snapshot)
}
