//! An independent model of a zone. It knows only the documented costs of blocks, and from those
//! where the gaps are, so it can tell when a request had no right to fail.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;

use tagzone::{BlockInfo, Error, Fault, LockedZone, Placement, Stats, Tag, Zone};

use super::{Memory, PREFIX, assert_filled, fill, layout, tag};

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Allocate {
        size: usize,
        align: usize,
        tag: u8,
        place: Option<Placement>,
    },
    /// Blocks are chosen by a number that wraps round those that are live.
    Free {
        block: usize,
        bare: bool,
    },
    Resize {
        block: usize,
        size: usize,
        bare: bool,
    },
    Retag {
        block: usize,
        tag: u8,
    },
    FreeTags {
        low: u8,
        high: u8,
    },
    TakeLargest,
    Patrol,
    Audit,
}

impl Op {
    pub fn random(rng: &mut fastrand::Rng, max_size: usize) -> Self {
        let limit = [16, 64, 64, 300, 300, 2500, max_size][rng.usize(..7)].min(max_size);
        let (size, block, bare, tag) =
            (rng.usize(..=limit), rng.usize(..), rng.bool(), rng.u8(..6));
        let align = 1
            << if rng.u8(..8) == 0 {
                rng.u8(4..9)
            } else {
                rng.u8(..4)
            };
        let place = [Placement::Top, Placement::Bottom]
            .get(rng.usize(..30))
            .copied();
        match rng.u16(..1000) {
            ..440 => Self::Allocate {
                size,
                align,
                tag,
                place,
            },
            440..800 => Self::Free { block, bare },
            800..950 => Self::Resize { block, size, bare },
            950..975 => Self::Retag { block, tag },
            975..993 => Self::Patrol,
            993..996 => Self::TakeLargest,
            996 => Self::FreeTags {
                low: tag,
                high: tag + rng.u8(..2),
            },
            _ => Self::Audit,
        }
    }
}

/// The same calls on either form of zone.
pub enum Subject {
    Bare(Box<Zone>),
    Locked(Box<LockedZone>),
}

macro_rules! call {
    ($subject:expr, $($call:tt)*) => {
        match &mut $subject {
            Subject::Bare(zone) => zone.$($call)*,
            Subject::Locked(zone) => zone.$($call)*,
        }
    };
}

#[derive(Clone, Copy)]
struct Block {
    pointer: NonNull<u8>,
    layout: Layout,
    tag: Tag,
    prefix: usize,
    seed: u8,
}

fn prefix_for(size: usize, extended: bool) -> usize {
    if extended || size > 65_535 { PREFIX } else { 0 }
}

fn extent(size: usize, prefix: usize) -> usize {
    prefix + size.max(1).next_multiple_of(8) + 8
}

impl Block {
    /// Shifted by the header's four bytes, as the regions are.
    fn range(&self) -> Range<usize> {
        let first = self.pointer.addr().get() - self.prefix;
        first..first + extent(self.layout.size(), self.prefix)
    }
}

pub struct Model {
    subject: Subject,
    deferral: bool,
    regions: Vec<Range<usize>>,
    by_address: BTreeMap<usize, Block>,
    addresses: Vec<usize>,
    used: usize,
    peak: usize,
    failed: usize,
    next_seed: u8,
}

impl Model {
    pub fn new(locked: bool, deferral: bool, memories: &[Memory]) -> Self {
        let mut subject = if locked {
            Subject::Locked(Box::default())
        } else {
            Subject::Bare(Box::default())
        };
        call!(subject, set_deferral(deferral));
        let regions = memories.iter().map(|memory| {
            let usable = unsafe { call!(subject, add_region(memory.start, memory.len)) }.unwrap();
            assert!(memory.len - usable <= 4 * size_of::<usize>() + 14);
            let end = memory.range().end / 8 * 8;
            end - usable..end
        });
        let regions = regions.collect();
        let (by_address, addresses) = (BTreeMap::new(), Vec::new());
        Self {
            subject,
            deferral,
            regions,
            by_address,
            addresses,
            used: 0,
            peak: 0,
            failed: 0,
            next_seed: 0,
        }
    }

    pub fn failures(&self) -> usize {
        self.failed
    }

    pub fn apply(&mut self, op: Op) {
        match op {
            Op::Allocate {
                size,
                align,
                tag: id,
                place,
            } => {
                let tag = place.map_or(tag(id), |place| tag(id).at(place));
                self.allocate(layout(size, align), tag, prefix_for(size, place.is_some()));
            }
            Op::Free { block, bare } => {
                let Some(old) = self.take(block) else { return };
                let freed = unsafe {
                    if bare {
                        call!(self.subject, free(old.pointer))
                    } else {
                        call!(self.subject, deallocate(old.pointer, old.layout))
                    }
                };
                assert_eq!(freed, Ok(()));
            }
            Op::Resize { block, size, bare } => self.resize(block, size, bare),
            Op::Retag { block, tag: id } => {
                let Some(old) = self.take(block) else { return };
                assert_eq!(
                    unsafe { call!(self.subject, retag(old.pointer, tag(id))) },
                    Ok(())
                );
                self.insert(Block {
                    tag: tag(id),
                    ..old
                });
            }
            Op::FreeTags { low, high } => {
                let doomed = |model: &Self| {
                    model
                        .addresses
                        .iter()
                        .position(|at| (low..=high).contains(&model.by_address[at].tag.id()))
                };
                let mut count = 0;
                while let Some(index) = doomed(self) {
                    count += usize::from(self.take(index).is_some());
                }
                assert_eq!(
                    unsafe { call!(self.subject, free_tags(tag(low)..=tag(high))) },
                    Ok(count)
                );
            }
            Op::TakeLargest => self.take_largest(),
            Op::Patrol => assert!(call!(self.subject, validate_step(3)).is_ok()),
            Op::Audit => self.audit(),
        }
        let Stats {
            used,
            free,
            peak,
            live_blocks,
            failed_requests,
            ..
        } = call!(self.subject, stats());
        assert_eq!(
            (used, free, peak),
            (self.used, self.capacity() - self.used, self.peak),
            "{op:?}"
        );
        assert_eq!(
            (live_blocks, failed_requests),
            (self.addresses.len(), self.failed),
            "{op:?}"
        );
    }

    fn allocate(&mut self, layout: Layout, tag: Tag, prefix: usize) -> Option<usize> {
        match call!(self.subject, allocate(layout, tag)) {
            Ok(pointer) => Some(self.insert(Block {
                pointer,
                layout,
                tag,
                prefix,
                seed: 0,
            })),
            Err(error) => {
                self.judge_failure(error, layout, prefix);
                None
            }
        }
    }

    fn resize(&mut self, block: usize, size: usize, bare: bool) {
        let Some(old) = self.take(block) else { return };
        let (new, prefix) = (
            layout(size, old.layout.align()),
            prefix_for(size, old.prefix != 0),
        );
        let resized = unsafe {
            if bare {
                call!(self.subject, resize(old.pointer, new))
            } else {
                call!(self.subject, reallocate(old.pointer, old.layout, size))
            }
        };
        assert_filled(
            resized.unwrap_or(old.pointer),
            old.layout.size(),
            size,
            old.seed,
        );
        match resized {
            Ok(pointer) => {
                assert!(
                    pointer == old.pointer || size > old.layout.size(),
                    "a block moved to shrink"
                );
                let first = pointer.addr().get() - prefix;
                if !(first..first + extent(size, prefix)).contains(&old.range().start) {
                    self.peak = self
                        .peak
                        .max(self.used + old.range().len() + extent(size, prefix));
                }
                self.insert(Block {
                    pointer,
                    layout: new,
                    prefix,
                    ..old
                });
            }
            Err(error) => {
                self.insert(old);
                self.judge_failure(error, new, prefix);
                let (gaps, range) = (self.gaps(), old.range());
                let beside = gaps
                    .iter()
                    .filter(|gap| gap.start == range.end || gap.end == range.start);
                let room = range.len() + beside.map(|gap| gap.len()).sum::<usize>();
                assert!(
                    new.align() > 8 || room < extent(size, prefix),
                    "it could have grown where it is"
                );
                let after = gaps
                    .iter()
                    .find(|gap| gap.start == range.end)
                    .map_or(0, |gap| gap.len());
                assert!(
                    prefix != old.prefix || range.len() + after < extent(size, prefix),
                    "it could have grown in place"
                );
            }
        }
    }

    fn take_largest(&mut self) {
        let largest = call!(self.subject, largest_free());
        let room = self
            .gaps()
            .iter()
            .map(|gap| gap.len())
            .max()
            .unwrap_or(0)
            .saturating_sub(8);
        let expected = room.min(65_535).max(room.saturating_sub(PREFIX));
        assert!(
            largest == expected || !self.deferral && largest < expected,
            "{largest} for {expected}"
        );
        let mut allocate =
            |size| self.allocate(layout(size, 8), Tag::DEFAULT, prefix_for(size, false));
        assert_eq!(allocate(largest + 1), None);
        if largest != 0 {
            let block = allocate(largest).expect("the largest request failed");
            self.apply(Op::Free { block, bare: false });
        }
    }

    fn judge_failure(&mut self, error: Error, layout: Layout, prefix: usize) {
        self.failed += 1;
        let extent = extent(layout.size(), prefix);
        let expected = if self.capacity() - self.used < extent {
            Error::Full
        } else {
            Error::Fragmented
        };
        assert_eq!(error, expected);
        // Without deferral, a request may miss a gap of its own size class.
        let needed = if self.deferral {
            extent
        } else {
            (extent + layout.align()) * 3 / 2
        };
        let fits = |gap: &Range<usize>| {
            (gap.start + prefix).next_multiple_of(layout.align()) - prefix + needed <= gap.end
        };
        assert_eq!(
            self.gaps().into_iter().find(fits),
            None,
            "{layout:?} was refused"
        );
    }

    pub fn audit(&mut self) {
        assert_eq!(call!(self.subject, validate()), Ok(()));
        let walked: Result<Vec<BlockInfo>, Fault> = match &self.subject {
            Subject::Bare(zone) => zone.blocks().collect(),
            Subject::Locked(zone) => {
                let mut blocks = Vec::new();
                zone.walk(|block| blocks.push(block)).map(|()| blocks)
            }
        };
        let walked = walked
            .unwrap()
            .into_iter()
            .map(|block| (block.address, block.size, block.tag));
        assert!(walked.eq(self.by_address.iter().map(|(&at, block)| (
            at,
            block.layout.size(),
            block.tag.any()
        ))));
        for block in self.by_address.values() {
            assert_filled(block.pointer, block.layout.size(), usize::MAX, block.seed);
        }
    }

    /// Frees everything, and checks that each region is whole again.
    pub fn finish(mut self) {
        self.audit();
        while !self.addresses.is_empty() {
            self.apply(Op::Free {
                block: 0,
                bare: false,
            });
        }
        self.take_largest();
        self.audit();
    }

    fn capacity(&self) -> usize {
        self.regions.iter().map(|region| region.len()).sum()
    }

    fn gaps(&self) -> Vec<Range<usize>> {
        let mut gaps = Vec::new();
        for region in &self.regions {
            let mut at = region.start;
            for block in self
                .by_address
                .range(region.clone())
                .map(|(_, block)| block.range())
            {
                gaps.push(at..block.start);
                at = block.end;
            }
            gaps.push(at..region.end);
        }
        gaps
    }

    /// Returns the number that chooses the block.
    fn insert(&mut self, mut block: Block) -> usize {
        let (at, range) = (block.pointer.addr().get(), block.range());
        assert_eq!(at % block.layout.align().max(8), 0);
        assert!(
            self.regions
                .iter()
                .any(|region| region.start <= range.start && range.end <= region.end)
        );
        assert!(
            self.by_address
                .range(..at)
                .next_back()
                .is_none_or(|(_, below)| below.range().end <= range.start)
        );
        assert!(
            self.by_address
                .range(at..)
                .next()
                .is_none_or(|(_, above)| range.end <= above.range().start)
        );
        self.next_seed = self.next_seed.wrapping_add(1);
        block.seed = self.next_seed;
        fill(block.pointer, block.layout.size(), block.seed);
        self.used += range.len();
        self.peak = self.peak.max(self.used);
        self.by_address.insert(at, block);
        self.addresses.push(at);
        self.addresses.len() - 1
    }

    fn take(&mut self, number: usize) -> Option<Block> {
        let index = number.checked_rem(self.addresses.len())?;
        let block = self.by_address.remove(&self.addresses.swap_remove(index))?;
        assert_filled(block.pointer, block.layout.size(), usize::MAX, block.seed);
        self.used -= block.range().len();
        Some(block)
    }
}
