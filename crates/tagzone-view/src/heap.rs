//! A snapshot with its call sites named: what every command works on.

use anyhow::Result;

use crate::sites::Sites;
use crate::snapshot::{Record, Snapshot};
use crate::symbols::Symbols;
use crate::text::{bytes, grouped};

pub struct Heap<'a> {
    pub snapshot: &'a Snapshot,
    pub sites: Sites,
}

impl<'a> Heap<'a> {
    pub fn new(snapshot: &'a Snapshot, symbols: Option<&Symbols>, skip: &[String]) -> Result<Self> {
        Ok(Self {
            snapshot,
            sites: Sites::resolve(snapshot, symbols, skip)?,
        })
    }

    /// `Snapshot 2 "level end", epoch 7, time 1,200`
    pub fn title(&self) -> String {
        let mut title = format!("Snapshot {}", self.snapshot.number);
        if let Some(begin) = &self.snapshot.begin {
            if !begin.label.is_empty() {
                title += &format!(" \"{}\"", begin.label);
            }
            title += &format!(", epoch {}", begin.epoch);
            if let Some(time) = begin.time {
                title += &format!(", time {}", grouped(time));
            }
        }
        title
    }

    /// What went wrong on the device, if that is why the snapshot was taken.
    pub fn cause(&self) -> Option<String> {
        if let Some(fault) = &self.snapshot.fault {
            return Some(format!("Fault: {} at {:#x}.", fault.kind, fault.address));
        }
        let failed = self.snapshot.begin.as_ref()?.failed.as_ref()?;
        Some(format!(
            "Out of memory: a request for {} at alignment {} failed. The heap is {}.",
            bytes(failed.size),
            failed.alignment,
            failed.cause
        ))
    }

    /// The warning that must go with every result from a snapshot that is not whole.
    pub fn incomplete(&self) -> Option<String> {
        const SHOWN: usize = 5;
        let problems = &self.snapshot.problems;
        let mut list = problems[..problems.len().min(SHOWN)].join("; ");
        if problems.len() > SHOWN {
            list += &format!("; and {} more", problems.len() - SHOWN);
        }
        let number = self.snapshot.number;
        (!problems.is_empty()).then(|| format!("INCOMPLETE snapshot {number}: {list}."))
    }

    /// `48 bytes of "net", allocated by rx (net.rs:4) in epoch 2 at time 90`
    pub fn owner(&self, size: u64, tag: Option<u8>, record: Option<Record>) -> String {
        let mut text = bytes(size);
        if let Some(tag) = tag {
            text += &format!(" of \"{}\"", self.snapshot.tag_name(tag));
        }
        if let Some(Record {
            epoch, time, site, ..
        }) = record
        {
            text += ", allocated";
            if site.is_some() {
                text += &format!(" by {}", self.sites.of(record).label);
            }
            text += &format!(" in epoch {epoch} at time {}", grouped(time.into()));
        }
        text
    }
}
