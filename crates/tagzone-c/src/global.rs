//! Rust's global allocator, on the heap that C uses.

use core::alloc::{GlobalAlloc, Layout};
use core::marker::PhantomData;
use core::ptr::{self, NonNull};

use tagzone::context::{Context, NoSlot};

use crate::heap::{HEAP, allocate, request};

/// Puts Rust's blocks on [`HEAP`], with the tag that the [context](tagzone::context) `C` gives.
/// Costs and failures are those of the zone's own `GlobalAlloc`.
///
/// ```ignore
/// #[global_allocator]
/// static GLOBAL: tagzone_c::Global = tagzone_c::Global::new();
/// ```
#[derive(Debug, Default)]
pub struct Global<C = NoSlot>(PhantomData<fn() -> C>);

impl<C> Global<C> {
    /// The allocator, which has no state of its own.
    pub const fn new() -> Self {
        Self(PhantomData)
    }
}

// SAFETY: each call goes to the zone, which has the same contract. The inner function of `alloc`
// has C's ABI, so a hook's panic cannot unwind through it.
unsafe impl<C: Context> GlobalAlloc for Global<C> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        #[inline(always)]
        extern "C" fn obtain<C: Context>(layout: &Layout) -> *mut u8 {
            allocate(*layout, C::current_tag()).map_or(ptr::null_mut(), NonNull::as_ptr)
        }
        obtain::<C>(&layout)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { HEAP.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's contract.
        request(|| unsafe { HEAP.realloc(block, layout, new_size) })
    }
}
