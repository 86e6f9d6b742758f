//! What a snapshot holds, as `docs/snapshot-format.md` defines it.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexSet;

/// One snapshot, or as much of it as reached the log.
#[derive(Default)]
pub struct Snapshot {
    /// Its place among the snapshots of its log, from 1.
    pub number: usize,
    /// The line of the log on which it starts.
    pub log_line: usize,
    /// Why it is not whole. Empty if it is.
    pub problems: Vec<String>,
    /// Set if the writer used a format version that this viewer does not know.
    pub unknown_version: Option<u64>,
    pub begin: Option<Begin>,
    pub fault: Option<Fault>,
    pub figures: Option<Figures>,
    pub tags: BTreeMap<u8, String>,
    pub regions: Vec<Range<u64>>,
    /// In address order, with damaged ranges among them.
    pub blocks: Vec<Block>,
    pub damage: Vec<Damage>,
    pub history: Vec<Operation>,
    /// Indexed by [`Record::site`].
    pub sites: IndexSet<RawSite>,
}

pub struct Begin {
    pub pointer_bits: u64,
    pub bias: u64,
    pub time: Option<u64>,
    pub epoch: u32,
    pub label: String,
    pub reason: String,
    pub failed: Option<FailedRequest>,
}

pub struct FailedRequest {
    pub size: u64,
    pub alignment: u64,
    pub cause: String,
}

pub struct Fault {
    pub kind: String,
    pub address: u64,
    pub tag: Option<u8>,
    pub size: Option<u64>,
}

pub struct Figures {
    pub capacity: u64,
    pub used: u64,
    pub free: u64,
    pub peak: u64,
    pub live_blocks: u64,
    pub failed_requests: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum State {
    Live,
    #[default]
    Free,
    Deferred,
    Held,
    Damaged,
}

impl State {
    pub fn is_free(self) -> bool {
        matches!(self, Self::Free | Self::Deferred)
    }

    /// Whether a block in this state has a payload, a tag and perhaps a record.
    pub fn is_owned(self) -> bool {
        matches!(self, Self::Live | Self::Held)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Free => "free",
            Self::Deferred => "deferred",
            Self::Held => "held",
            Self::Damaged => "damaged",
        }
    }
}

#[derive(Default)]
pub struct Block {
    pub start: u64,
    pub end: u64,
    pub payload: u64,
    pub size: u64,
    pub state: State,
    pub tag: u8,
    pub movable: bool,
    pub purgeable: bool,
    pub guard_damaged: bool,
    pub record: Option<Record>,
}

#[derive(Clone, Copy)]
pub struct Record {
    pub sequence: u32,
    pub time: u32,
    pub epoch: u32,
    pub site: Option<u32>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum RawSite {
    Source {
        file: String,
        line: u32,
        column: u32,
    },
    Returns(Vec<u64>),
}

pub struct Damage {
    pub range: Range<u64>,
    pub kind: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Allocate,
    Free,
    Reallocate,
    Failed,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allocate => "allocate",
            Self::Free => "free",
            Self::Reallocate => "reallocate",
            Self::Failed => "failed",
        }
    }
}

pub struct Operation {
    pub action: Action,
    pub address: u64,
    pub size: u64,
    pub tag: Option<u8>,
    pub record: Option<Record>,
    pub old_address: Option<u64>,
}

/// A region and the indices of its blocks.
pub struct Area {
    pub range: Range<u64>,
    pub blocks: Range<usize>,
}

impl Snapshot {
    pub fn is_whole(&self) -> bool {
        self.problems.is_empty()
    }

    pub fn label(&self) -> &str {
        self.begin.as_ref().map_or("", |begin| &begin.label)
    }

    pub fn reason(&self) -> &str {
        self.begin.as_ref().map_or("unknown", |begin| &begin.reason)
    }

    pub fn tag_name(&self, tag: u8) -> String {
        let name = self.tags.get(&tag).filter(|name| !name.is_empty());
        name.cloned().unwrap_or_else(|| format!("tag {tag}"))
    }

    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.blocks
            .iter()
            .filter(|block| block.state == State::Live)
    }

    /// The regions in address order. Blocks whose `region` line was lost get areas of their own.
    pub fn areas(&self) -> Vec<Area> {
        /// Blocks with no region that lie further apart than this are taken to be in different ones.
        const APART: u64 = 1 << 20;
        let mut areas: Vec<Area> = Vec::new();
        let mut regions = self.regions.iter().peekable();
        let mut next = 0;
        loop {
            let block = self.blocks.get(next);
            let reached = |region: &&Range<u64>| block.is_none_or(|b| region.start <= b.start);
            let range = match (regions.next_if(reached), block) {
                (Some(region), _) => region.clone(),
                (None, Some(block)) => {
                    let limit = regions.peek().map_or(u64::MAX, |region| region.start);
                    let mut end = block.end;
                    for later in &self.blocks[next..] {
                        if later.start >= limit || later.start.saturating_sub(end) > APART {
                            break;
                        }
                        end = end.max(later.end);
                    }
                    block.start..end.min(limit)
                }
                (None, None) => return areas,
            };
            let first = next;
            next += self.blocks[first..].partition_point(|block| block.start < range.end);
            areas.push(Area {
                range,
                blocks: first..next,
            });
        }
    }
}
