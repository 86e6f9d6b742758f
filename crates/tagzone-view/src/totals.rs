//! Adds up live blocks by tag, call site and epoch.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::filter::Filter;
use crate::heap::Heap;
use crate::snapshot::Block;
use crate::table::Cell;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Key {
    Tag,
    Site,
    /// The call site's function, or its file where no function is known
    Function,
    Epoch,
    /// The payload address, which lists single blocks
    Address,
}

impl Key {
    pub fn column(self) -> &'static str {
        match self {
            Self::Tag => "tag",
            Self::Site => "site",
            Self::Function => "in_function",
            Self::Epoch => "epoch",
            Self::Address => "address",
        }
    }

    /// A number that blocks with the same [`Self::cell`] mostly share, and that is far cheaper.
    fn quick(self, heap: &Heap, block: &Block) -> u64 {
        match self {
            Self::Tag => block.tag.into(),
            Self::Site | Self::Function => heap.sites.index(block.record) as u64,
            Self::Epoch => block.record.map_or(u64::MAX, |record| record.epoch.into()),
            Self::Address => block.payload,
        }
    }

    pub fn cell<'a>(self, heap: &'a Heap, block: &Block) -> Cell<'a> {
        let site = heap.sites.of(block.record);
        match self {
            Self::Tag => Cell::Text(heap.snapshot.tag_name(block.tag)),
            Self::Site => Cell::site(site),
            Self::Function => {
                let name = site.frame.function.as_ref().or(site.frame.file.as_ref());
                Cell::Text(name.unwrap_or(&site.label).clone())
            }
            Self::Epoch => Cell::optional(block.record.map(|record| record.epoch)),
            Self::Address => Cell::Address(block.payload),
        }
    }
}

#[derive(Default, Clone)]
pub struct Total {
    pub blocks: u64,
    /// As requested.
    pub bytes: u64,
    /// With metadata and padding.
    pub footprint: u64,
    pub epochs: BTreeSet<u32>,
}

impl Total {
    fn add(&mut self, block: &Block) {
        self.grow(1, block.size, block.end - block.start);
        self.epochs.extend(block.record.map(|record| record.epoch));
    }

    fn merge(&mut self, other: Self) {
        self.grow(other.blocks, other.bytes, other.footprint);
        self.epochs.extend(other.epochs);
    }

    fn grow(&mut self, blocks: u64, bytes: u64, footprint: u64) {
        self.blocks += blocks;
        self.bytes = self.bytes.saturating_add(bytes);
        self.footprint = self.footprint.saturating_add(footprint);
    }
}

pub type Totals<'a> = BTreeMap<Vec<Cell<'a>>, Total>;

/// The total for each combination of `keys` among the blocks that pass the filter, in name order.
pub fn totals<'a>(heap: &'a Heap, filter: &Filter, keys: &[Key]) -> Totals<'a> {
    let passes = filter.test(heap);
    let mut groups: HashMap<Vec<u64>, (&Block, Total)> = HashMap::new();
    let mut quick = Vec::new();
    for block in heap.snapshot.blocks.iter().filter(|block| passes(block)) {
        quick.clear();
        quick.extend(keys.iter().map(|key| key.quick(heap, block)));
        match groups.get_mut(&quick) {
            Some((_, total)) => total.add(block),
            None => groups
                .entry(quick.clone())
                .or_insert((block, Total::default()))
                .1
                .add(block),
        }
    }
    let mut totals = Totals::new();
    for (block, total) in groups.into_values() {
        let cells = keys.iter().map(|key| key.cell(heap, block)).collect();
        totals.entry(cells).or_default().merge(total);
    }
    totals
}

/// The total of all blocks that pass the filter.
pub fn overall(heap: &Heap, filter: &Filter) -> Total {
    totals(heap, filter, &[])
        .into_values()
        .next()
        .unwrap_or_default()
}
