//! The C interface, as an allocator under test.

use std::alloc::Layout;
use std::hint::black_box;
use std::ptr::{self, NonNull};

use tagzone_c::{TAGZONE_OK, TagId};

use crate::portable::adapters::{Block, Heap};

const TAG: TagId = 1;
/// The alignment of `max_align_t`, which C's `malloc` must give.
const MAX_ALIGN: usize = if cfg!(any(target_arch = "arm", target_arch = "mips")) {
    8
} else {
    16
};

/// C's one heap, which maps its own memory, and is emptied when this is dropped.
pub struct Interface;

impl Interface {
    /// The heap has its region, and the region is in one piece.
    pub fn ready() -> Self {
        let mut first = Self;
        // SAFETY: the size is not zero.
        unsafe { first.allocate(Layout::new::<u8>()) }.expect("memory for the C heap");
        drop(first);
        Self
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        // SAFETY: no block outlives its trial.
        let status = unsafe { tagzone_c::tagzone_free_tags(0, tagzone_c::TAGZONE_LAST_TAG, None) };
        assert_eq!(status, TAGZONE_OK);
        black_box(tagzone_c::tagzone_largest_free());
    }
}

// The tag is hidden from the optimiser, as it is when C calls the library.
impl Heap for Interface {
    unsafe fn allocate(&mut self, layout: Layout) -> Block {
        let mut block = ptr::null_mut();
        // SAFETY: the result has a place.
        unsafe {
            tagzone_c::tagzone_allocate(layout.size(), layout.align(), black_box(TAG), &mut block)
        };
        NonNull::new(block.cast())
    }

    unsafe fn free(&mut self, block: NonNull<u8>, _: Layout) -> bool {
        // SAFETY: the caller's promise.
        unsafe { tagzone_c::tagzone_free(block.as_ptr().cast()) == TAGZONE_OK }
    }

    unsafe fn reallocate(&mut self, block: NonNull<u8>, layout: Layout, size: usize) -> Block {
        let mut block = block.as_ptr().cast();
        // SAFETY: the caller's promise.
        let status = unsafe { tagzone_c::tagzone_resize(&mut block, size, layout.align()) };
        NonNull::new(block.cast()).filter(|_| status == TAGZONE_OK)
    }
}

/// Raises every request to the alignment of `malloc`.
pub struct MaxAligned<H>(pub H);

fn raised(layout: Layout) -> Layout {
    // SAFETY: both are powers of two, and no workload's size is near the limit.
    unsafe { Layout::from_size_align_unchecked(layout.size(), layout.align().max(MAX_ALIGN)) }
}

impl<H: Heap> Heap for MaxAligned<H> {
    unsafe fn allocate(&mut self, layout: Layout) -> Block {
        // SAFETY: the caller's promise.
        unsafe { self.0.allocate(raised(layout)) }
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) -> bool {
        // SAFETY: the caller's promise, and this is the layout that the block was given.
        unsafe { self.0.free(block, raised(layout)) }
    }

    unsafe fn reallocate(&mut self, block: NonNull<u8>, layout: Layout, size: usize) -> Block {
        // SAFETY: as above.
        unsafe { self.0.reallocate(block, raised(layout), size) }
    }
}
