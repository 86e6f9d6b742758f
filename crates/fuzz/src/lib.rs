//! What the fuzz targets share. `ci/fuzz` runs them.

#[path = "../../../tests/common/mod.rs"]
pub mod common;

use std::ops::Range;

use common::Memory;
use tagzone::Placement;

/// The fuzzer's bytes, read as choices. Past their end, every choice is the first.
pub struct Input<'a>(pub &'a [u8]);

impl Input<'_> {
    pub fn has_more(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    /// `limit` is at most 256.
    pub fn below(&mut self, limit: usize) -> usize {
        usize::from(self.byte()) % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn word(&mut self) -> usize {
        u16::from_le_bytes([self.byte(), self.byte()]).into()
    }

    /// Mostly small, and often close to where a block changes its list or its form.
    pub fn size(&mut self) -> usize {
        match self.byte() {
            small @ ..0xC0 => small.into(),
            0xC0..0xE0 => self.word() % 2048,
            0xE0..0xF0 => (64 << self.below(12)) - 32 + self.below(64),
            _ => self.word() * 2 + self.below(2),
        }
    }

    pub fn align(&mut self) -> usize {
        self.pick(&[1, 2, 4, 8, 8, 8, 8, 16, 16, 32, 64, 256, 4096])
    }

    pub fn placement(&mut self) -> Option<Placement> {
        [Placement::Top, Placement::Bottom]
            .get(self.below(12).wrapping_sub(10))
            .copied()
    }
}

unsafe extern "C" {
    safe fn __asan_poison_memory_region(start: *const u8, len: usize);
    safe fn __asan_unpoison_memory_region(start: *const u8, len: usize);
}

/// One to three regions, whose moats AddressSanitizer guards against reads as well as writes.
pub struct Regions(pub Vec<Memory>);

impl Regions {
    pub fn new(input: &mut Input) -> Self {
        let memories = (0..=input.below(3)).map(|_| {
            let least = input.pick(&[64, 256, 1024, 1024, 4096, 20_000, 70_000, 300_000]);
            Memory::new(least + input.below(256), input.below(16))
        });
        let regions = Self(memories.collect());
        regions.for_each_moat(__asan_poison_memory_region);
        regions
    }

    /// The region that holds all of `range`.
    pub fn holding(&self, range: Range<usize>) -> Option<&Memory> {
        let holds = |region: Range<usize>| region.start <= range.start && range.end <= region.end;
        self.0.iter().find(|memory| holds(memory.range()))
    }

    fn for_each_moat(&self, mark: extern "C" fn(*const u8, usize)) {
        for memory in &self.0 {
            mark(memory.start.wrapping_sub(common::MOAT), common::MOAT);
            mark(memory.start.wrapping_add(memory.len), common::MOAT);
        }
    }
}

impl Drop for Regions {
    fn drop(&mut self) {
        self.for_each_moat(__asan_unpoison_memory_region);
    }
}
