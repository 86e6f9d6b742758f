//! Each allocator's unlocked core behind one trait.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::Cell;
use core::ptr::{self, NonNull};

/// A block, or a refusal.
pub type Block = Option<NonNull<u8>>;

/// An allocator under test.
pub trait Heap {
    /// # Safety
    ///
    /// As for [`GlobalAlloc::alloc`].
    unsafe fn allocate(&mut self, layout: Layout) -> Block;

    /// Returns false if the allocator found a fault.
    ///
    /// # Safety
    ///
    /// As for [`GlobalAlloc::dealloc`].
    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) -> bool;

    /// Allocates, copies and frees, unless the allocator has a better way.
    ///
    /// # Safety
    ///
    /// As for [`GlobalAlloc::realloc`].
    unsafe fn reallocate(&mut self, block: NonNull<u8>, layout: Layout, size: usize) -> Block {
        // SAFETY: the caller's promise, and a new block overlaps no live one.
        unsafe {
            let moved = self.allocate(Layout::from_size_align_unchecked(size, layout.align()))?;
            moved.copy_from_nonoverlapping(block, size.min(layout.size()));
            self.free(block, layout);
            Some(moved)
        }
    }
}

/// Implements [`Heap`] from one expression for each method.
macro_rules! adapt {
    (
        [$($generics:tt)*] $type:ty, |$heap:ident, $block:ident, $layout:ident, $size:ident|
        allocate: $allocate:expr, free: $free:expr $(, reallocate: $reallocate:expr)? $(,)?
    ) => {
        #[allow(unused_unsafe, unused_variables)]
        impl<$($generics)*> Heap for $type {
            #[inline]
            unsafe fn allocate(&mut self, $layout: Layout) -> Block {
                let $heap = self;
                // SAFETY: the allocator asks no more than this trait does.
                unsafe { $allocate }
            }
            #[inline]
            unsafe fn free(&mut self, $block: NonNull<u8>, $layout: Layout) -> bool {
                let $heap = self;
                // SAFETY: as above.
                unsafe { $free }.succeeded()
            }
            $(
                #[inline]
                unsafe fn reallocate(
                    &mut self, $block: NonNull<u8>, $layout: Layout, $size: usize,
                ) -> Block {
                    let $heap = self;
                    // SAFETY: as above.
                    unsafe { $reallocate }
                }
            )?
        }
    };
}

/// What an allocator's free returns.
trait Freed {
    fn succeeded(self) -> bool;
}

impl Freed for () {
    #[inline(always)]
    fn succeeded(self) -> bool {
        true
    }
}

impl<E> Freed for Result<(), E> {
    #[inline(always)]
    fn succeeded(self) -> bool {
        self.is_ok()
    }
}

/// Does nothing, and so measures the harness. Its blocks must not be touched.
pub struct Empty;

adapt!([] Empty, |heap, block, layout, size|
    allocate: Some(NonNull::dangling()),
    free: {},
    reallocate: Some(block),
);

adapt!([] tagzone::Zone, |zone, block, layout, size|
    allocate: tagzone::Zone::allocate(zone, layout, tagzone::Tag::DEFAULT).ok(),
    free: zone.deallocate(block, layout),
    reallocate: tagzone::Zone::reallocate(zone, block, layout, size).ok(),
);

/// A heap that is used through [`GlobalAlloc`].
pub struct ViaGlobal<A>(pub A);

adapt!([A: GlobalAlloc] ViaGlobal<A>, |heap, block, layout, size|
    allocate: NonNull::new(heap.0.alloc(layout)),
    free: heap.0.dealloc(block.as_ptr(), layout),
    reallocate: NonNull::new(heap.0.realloc(block.as_ptr(), layout, size)),
);

/// rlsf with the 16 second-level lists of its README, and `LEVELS` first-level ones.
pub type Rlsf<Bitmap, const LEVELS: usize> = rlsf::Tlsf<'static, Bitmap, u16, LEVELS, 16>;

adapt!([B: rlsf::int::BinInteger, const N: usize] Rlsf<B, N>, |heap, block, layout, size|
    allocate: rlsf::Tlsf::allocate(heap, layout),
    free: heap.deallocate(block, layout.align()),
    reallocate: {
        let layout = Layout::from_size_align_unchecked(size, layout.align());
        rlsf::Tlsf::reallocate(heap, block, layout)
    },
);

adapt!([] linked_list_allocator::Heap, |heap, block, layout, size|
    allocate: heap.allocate_first_fit(layout).ok(),
    free: heap.deallocate(block, layout),
);

adapt!([] dlmalloc::Dlmalloc<OneRegion>, |heap, block, layout, size|
    allocate: NonNull::new(heap.malloc(layout.size(), layout.align())),
    free: dlmalloc::Dlmalloc::free(heap, block.as_ptr(), layout.size(), layout.align()),
    reallocate: NonNull::new(heap.realloc(block.as_ptr(), layout.size(), layout.align(), size)),
);

/// A system for dlmalloc that has one region to give, and takes nothing back.
pub struct OneRegion(pub Cell<Option<NonNull<[u8]>>>);

// SAFETY: it owns the region.
unsafe impl Send for OneRegion {}

// SAFETY: the region is given out once.
unsafe impl dlmalloc::Allocator for OneRegion {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        const NOT_OURS_TO_FREE: u32 = 1;
        match self.0.take().filter(|region| region.len() >= size) {
            Some(region) => (region.as_ptr().cast(), region.len(), NOT_OURS_TO_FREE),
            None => (ptr::null_mut(), 0, 0),
        }
    }
    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }
    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }
    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }
    fn can_release_part(&self, _: u32) -> bool {
        false
    }
    fn allocates_zeros(&self) -> bool {
        false
    }
    fn page_size(&self) -> usize {
        16
    }
}
