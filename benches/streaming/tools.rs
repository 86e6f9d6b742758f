//! tagzone under the streaming workload, with any of its tools against fragmentation.

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use tagzone::{Budget, Handle, Handles, Heap, LockedZone, Placement, SplitHeap, Tag};

use crate::workload::{Life, MAX_SMALL, Player, Workload};

/// 12,000 small blocks, whose mean extent is 70 bytes, and a sixth to spare. With only 5% to spare
/// some spill, and those undo most of the gain.
const SMALL_ZONE: usize = 14_000 * 70;
const HANDLES: usize = 1300;
const EACH_FRAME: Budget = Budget {
    blocks: 4,
    bytes: 64 * 1024,
};
/// A load that finds no room is worth a pause.
const WHEN_STUCK: Budget = Budget {
    blocks: 1 << 20,
    bytes: usize::MAX,
};

#[derive(Clone, Copy)]
pub struct Tools {
    pub name: &'static str,
    placement: bool,
    small_zone: bool,
    handles: bool,
}

impl Tools {
    const NONE: Self = Self {
        name: "plain",
        placement: false,
        small_zone: false,
        handles: false,
    };
    pub const CHOICES: [Self; 5] = [
        Self::NONE,
        Self {
            name: "placement",
            placement: true,
            ..Self::NONE
        },
        Self {
            name: "small zone",
            small_zone: true,
            ..Self::NONE
        },
        Self {
            name: "handles",
            handles: true,
            ..Self::NONE
        },
        Self {
            name: "all three",
            placement: true,
            small_zone: true,
            handles: true,
        },
    ];

    /// Plays the workload in `memory`. Returns the mean fragmentation of the main zone at the end
    /// of every `period`th frame, or the level in which memory ran out.
    pub fn play(
        self,
        workload: &Workload,
        memory: &mut [MaybeUninit<u8>],
        period: usize,
    ) -> Result<usize, usize> {
        let (small, main) = (<LockedZone>::empty(), <LockedZone>::empty());
        let (small_memory, main_memory) =
            memory.split_at_mut(if self.small_zone { SMALL_ZONE } else { 0 });
        for (zone, memory) in [(&small, small_memory), (&main, main_memory)] {
            // SAFETY: the memory outlives the zones. An empty part is refused, and is not used.
            let _ = unsafe { zone.add_region(memory.as_mut_ptr().cast(), memory.len()) };
        }
        let handles = self
            .handles
            .then(|| Handles::new(&main, HANDLES).expect("room for the table"));
        let mut game = Game {
            tools: self,
            heap: SplitHeap::new(&small, if self.small_zone { MAX_SMALL } else { 0 }, &main),
            main: &main,
            handles: handles.as_ref(),
            blocks: vec![None; workload.slots()],
            period,
            frames: 0,
            fragmentation: 0,
        };
        workload.play(&mut game)?;
        Ok(game.fragmentation / (game.frames / period).max(1))
    }
}

#[derive(Clone, Copy)]
enum Block<'a> {
    Fixed(NonNull<u8>, Layout),
    Movable(Handle<'a, MaybeUninit<u8>>),
}

struct Game<'a> {
    tools: Tools,
    heap: SplitHeap<'a, LockedZone, LockedZone>,
    main: &'a LockedZone,
    handles: Option<&'a Handles<'a>>,
    blocks: Vec<Option<Block<'a>>>,
    period: usize,
    frames: usize,
    fragmentation: usize,
}

impl<'a> Game<'a> {
    fn allocate(&self, size: usize, life: Life, movable: bool) -> Option<Block<'a>> {
        if let Some(handles) = self.handles.filter(|_| movable) {
            return handles
                .insert_with(size, Tag::DEFAULT, |_| MaybeUninit::uninit())
                .ok()
                .map(Block::Movable);
        }
        // Beside movable blocks, every large one that cannot move is kept apart. Those that outlive
        // the level go to the other end, or they would be islands where the two kinds meet.
        let tag = match life {
            _ if !self.tools.placement => Tag::DEFAULT,
            Life::Lasting => Tag::DEFAULT.at(Placement::Bottom),
            Life::Passing if !self.tools.handles || size <= MAX_SMALL => Tag::DEFAULT,
            Life::Passing | Life::Level => Tag::DEFAULT.at(Placement::Top),
        };
        let layout = Layout::from_size_align(size, 8).ok()?;
        Some(Block::Fixed(self.heap.obtain(layout, tag).ok()?, layout))
    }
}

impl Player for Game<'_> {
    fn load(&mut self, slot: usize, size: usize, life: Life, movable: bool) -> bool {
        self.blocks[slot] = self.allocate(size, life, movable).or_else(|| {
            self.handles?.compact(WHEN_STUCK).expect("a sound heap");
            self.allocate(size, life, movable)
        });
        self.blocks[slot].is_some()
    }

    fn unload(&mut self, slot: usize) {
        match (self.blocks[slot].take(), self.handles) {
            (Some(Block::Fixed(block, layout)), _) => {
                // SAFETY: the slot held the only pointer to the block.
                unsafe { self.heap.release(block, layout) }.expect("a sound heap")
            }
            (Some(Block::Movable(handle)), Some(handles)) => {
                handles.free(handle).expect("a live handle")
            }
            _ => unreachable!("the workload unloads only what it has loaded"),
        }
    }

    fn end_frame(&mut self) {
        if let Some(handles) = self.handles {
            handles.compact(EACH_FRAME).expect("a sound heap");
        }
        self.frames += 1;
        if self.frames.is_multiple_of(self.period) {
            self.fragmentation += usize::from(self.main.fragmentation());
        }
    }
}
