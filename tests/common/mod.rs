//! What the test files share.
#![allow(dead_code, reason = "each test file uses a part")]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each test says what it does to the heap"
)]

pub mod model;

use std::alloc::Layout;
use std::cell::RefCell;
use std::ops::Range;
use std::ptr::NonNull;

use tagzone::{Fault, LockedZone, Tag, Zone};

/// What a large or placed block adds.
pub const PREFIX: usize = 2 * size_of::<usize>() + 8;
pub const MOAT: usize = 64;
const MOAT_BYTE: u8 = 0x5A;

pub fn layout(size: usize, align: usize) -> Layout {
    Layout::from_size_align(size, align).unwrap()
}

pub fn bytes(size: usize) -> Layout {
    layout(size, 1)
}

pub fn tag(id: u8) -> Tag {
    Tag::new(id).unwrap()
}

/// `full` on the host in release, and less where each operation is slow.
pub fn effort(full: usize) -> usize {
    let emulated = if cfg!(target_arch = "x86_64") { 1 } else { 8 };
    full / emulated / if cfg!(debug_assertions) { 10 } else { 1 }
}

/// Memory for a region, between two moats that must be unchanged when it is dropped.
pub struct Memory {
    allocation: NonNull<u8>,
    layout: Layout,
    pub start: *mut u8,
    pub len: usize,
}

unsafe impl Send for Memory {}
unsafe impl Sync for Memory {}

impl Memory {
    /// `offset` bytes past a multiple of 64, and always the same way past a multiple of 4,096.
    pub fn new(len: usize, offset: usize) -> Self {
        let layout = layout(MOAT + offset + len + MOAT, 4096);
        let allocation = NonNull::new(unsafe { std::alloc::alloc(layout) }).unwrap();
        let start = unsafe { allocation.as_ptr().add(MOAT + offset) };
        unsafe {
            allocation.write_bytes(MOAT_BYTE, MOAT + offset + len.min(1 << 20));
            start.add(len).write_bytes(MOAT_BYTE, MOAT);
        }
        Self {
            allocation,
            layout,
            start,
            len,
        }
    }

    pub fn range(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.len
    }

    pub fn contents(&self) -> Vec<u8> {
        unsafe { std::slice::from_raw_parts(self.start, self.len) }.to_vec()
    }

    pub fn assert_moats(&self) {
        for moat in [
            self.start.wrapping_sub(MOAT),
            self.start.wrapping_add(self.len),
        ] {
            let moat = unsafe { std::slice::from_raw_parts(moat, MOAT) };
            assert!(
                moat == [MOAT_BYTE; MOAT],
                "a byte outside the region was written"
            );
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_moats();
        }
        unsafe { std::alloc::dealloc(self.allocation.as_ptr(), self.layout) };
    }
}

pub fn zone(len: usize) -> (Zone, Memory) {
    let (mut zone, memory) = (Zone::empty(), Memory::new(len, 0));
    unsafe { zone.add_region(memory.start, len) }.unwrap();
    (zone, memory)
}

thread_local! {
    static FAULTS: RefCell<Vec<Fault>> = const { RefCell::new(Vec::new()) };
}

pub fn note_fault(fault: &Fault) {
    FAULTS.with_borrow_mut(|faults| faults.push(*fault));
}

/// The faults that this thread has handed to `note_fault` since the last call.
pub fn faults() -> Vec<Fault> {
    FAULTS.take()
}

/// A locked zone whose faults go to `faults`.
pub fn locked(len: usize) -> (LockedZone, Memory) {
    let (zone, memory) = (LockedZone::empty(), Memory::new(len, 0));
    zone.set_fault_handler(note_fault);
    unsafe { zone.add_region(memory.start, len) }.unwrap();
    (zone, memory)
}

/// Marks are copied and compared as slices, since a loop over bytes is slow in an emulated debug
/// build. They repeat every 256 bytes.
static MARKS: [u8; 256 + 300] = {
    let (mut marks, mut index) = ([0; _], 0);
    while index < marks.len() {
        marks[index] = (index as u8).rotate_left(3);
        index += 1;
    }
    marks
};

/// Long blocks are marked at both ends only, which is where a neighbour would hit them.
fn marked(size: usize, seed: u8) -> [(usize, &'static [u8]); 2] {
    let head = size.min(300);
    let tail = size.saturating_sub(40).max(head);
    let marks = |from: usize, to: usize| {
        (
            from,
            &MARKS[(from + usize::from(seed)) % 256..][..to - from],
        )
    };
    [marks(0, head), marks(tail, size)]
}

pub fn fill(block: NonNull<u8>, size: usize, seed: u8) {
    for (offset, marks) in marked(size, seed) {
        unsafe {
            block
                .as_ptr()
                .add(offset)
                .copy_from(marks.as_ptr(), marks.len())
        };
    }
}

/// Checks what `fill` wrote to a block of `size`, as far as its first `kept` bytes.
#[track_caller]
pub fn assert_filled(block: NonNull<u8>, size: usize, kept: usize, seed: u8) {
    for (offset, marks) in marked(size, seed) {
        let len = marks.len().min(kept.saturating_sub(offset));
        let found = unsafe { std::slice::from_raw_parts(block.as_ptr().wrapping_add(offset), len) };
        assert!(found == &marks[..len], "contents of {block:p} changed");
    }
}

pub fn flip(address: NonNull<u8>, offset: isize, bits: u8) {
    let byte = address.as_ptr().wrapping_offset(offset);
    unsafe { byte.write(byte.read() ^ bits) };
}
