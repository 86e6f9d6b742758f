//! Calls on a heap that the input also writes over, anywhere and with anything.
//!
//! Such writes can forge a block, so calls may fail and blocks may overlap. But no call may crash,
//! hang, or touch or hand out memory outside the regions.
#![no_main]

use std::alloc::Layout;
use std::ptr::NonNull;

use tagzone::{LockedZone, Zone};
use tagzone_fuzz::common::model::Subject;
use tagzone_fuzz::common::{layout, tag};
use tagzone_fuzz::{Input, Regions};

macro_rules! call {
    ($heap:expr, $($call:tt)*) => {
        match &mut $heap.subject {
            Subject::Bare(zone) => zone.$($call)*,
            Subject::Locked(zone) => zone.$($call)*,
        }
    };
}

struct Heap {
    subject: Subject,
    regions: Regions,
    /// Every block that was ever handed out, so that many calls are on stale pointers.
    blocks: Vec<(NonNull<u8>, Layout)>,
}

impl Heap {
    fn new(input: &mut Input) -> Self {
        let subject = if input.flag() {
            let zone: LockedZone = LockedZone::empty();
            zone.set_fault_handler(|_| {});
            Subject::Locked(Box::new(zone))
        } else {
            Subject::Bare(Box::new(Zone::empty()))
        };
        let mut heap = Self {
            subject,
            regions: Regions::new(input),
            blocks: Vec::new(),
        };
        heap.add_region(0);
        heap
    }

    fn add_region(&mut self, index: usize) {
        if let Some(memory) = self.regions.0.get(index) {
            // SAFETY: the memory outlives the zone, which refuses a region that it has already.
            let _ = unsafe { call!(self, add_region(memory.start, memory.len)) };
        }
    }

    fn block(&self, input: &mut Input) -> Option<(NonNull<u8>, Layout)> {
        let age = usize::from(input.byte()).checked_rem(self.blocks.len())?;
        self.blocks.iter().rev().nth(age).copied()
    }

    /// A place near either end of a block or a region, or anywhere in a region.
    fn place(&self, input: &mut Input) -> *mut u8 {
        let memory = &self.regions.0[input.below(self.regions.0.len())];
        let (start, len) = match self.block(input) {
            Some((block, layout)) if input.below(8) != 7 => (block.as_ptr(), layout.size()),
            _ => (memory.start, memory.len),
        };
        let offset = input.pick(&[0, len, 0, len, len / 2]);
        start
            .wrapping_add(offset)
            .wrapping_offset(isize::from(input.byte() as i8) / 2)
    }

    fn bytes(&mut self, start: *mut u8, len: usize) -> Option<&mut [u8]> {
        self.regions.holding(start.addr()..start.addr() + len)?;
        // SAFETY: the range is in a region, and no call is under way.
        Some(unsafe { std::slice::from_raw_parts_mut(start, len) })
    }

    fn damage(&mut self, input: &mut Input) -> Option<()> {
        let (place, len) = (self.place(input), input.pick(&[1, 4, 8, 16, 24, 64]));
        let new = match input.below(5) {
            0 => vec![self.bytes(place, 1)?[0] ^ input.byte()],
            1 => vec![input.byte(); len],
            2 => (0..len).map(|_| input.byte()).collect(),
            3 => self.place(input).addr().to_ne_bytes().to_vec(),
            _ => self.bytes(self.place(input), len)?.to_vec(),
        };
        self.bytes(place, new.len())?.copy_from_slice(&new);
        Some(())
    }

    fn admit(&mut self, block: NonNull<u8>, layout: Layout) {
        assert!(block.addr().get().is_multiple_of(layout.align()));
        let payload = self.bytes(block.as_ptr(), layout.size());
        assert!(payload.is_some(), "{block:p} is outside the regions");
        self.blocks.push((block, layout));
    }

    fn request(&mut self, input: &mut Input) -> Option<()> {
        let (new, tag) = (layout(input.size(), input.align()), tag(input.byte() % 4));
        let (outcome, new) = match input.below(6) {
            ..4 => {
                let tag = input.placement().map_or(tag, |place| tag.at(place));
                (call!(self, allocate(new, tag)), new)
            }
            4 => {
                let (block, old) = self.block(input)?;
                // SAFETY: the block is one of this zone's, and nothing else uses it.
                let outcome = unsafe { call!(self, reallocate(block, old, new.size())) };
                (outcome, layout(new.size(), old.align()))
            }
            _ => {
                let (block, _) = self.block(input)?;
                // SAFETY: as above.
                (unsafe { call!(self, resize(block, new)) }, new)
            }
        };
        self.admit(outcome.ok()?, new);
        Some(())
    }

    fn step(&mut self, input: &mut Input) -> Option<()> {
        let tag = tag(input.byte() % 4);
        // SAFETY: a call with a layout gets a block of this zone, and the others may get any
        // pointer. No payload is in use.
        unsafe {
            match input.below(24) {
                ..8 => self.request(input)?,
                8..11 => self.damage(input)?,
                11..14 => {
                    let (block, layout) = self.block(input)?;
                    call!(self, deallocate(block, layout)).ok()?;
                }
                14 | 15 => {
                    let (block, _) = self.block(input)?;
                    call!(self, free(block)).ok()?;
                }
                16 => {
                    let pointer = NonNull::new(self.place(input))?;
                    call!(self, contains(pointer.as_ptr()));
                    let _ = call!(self, info(pointer));
                    let _ = call!(self, retag(pointer, tag));
                    call!(self, free(pointer)).ok()?;
                }
                17 => _ = call!(self, free_tags(tag..=tag)),
                18 => _ = call!(self, largest_free()),
                19 => _ = call!(self, validate()),
                20 => _ = call!(self, validate_step(input.below(8))),
                21 => _ = call!(self, usage(tag)),
                22 => call!(self, set_deferral(input.flag())),
                _ => self.add_region(input.below(3)),
            }
        }
        Some(())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    let mut heap = Heap::new(input);
    while input.has_more() {
        heap.step(input);
    }
    let _ = call!(heap, validate());
    call!(heap, largest_free());
});
