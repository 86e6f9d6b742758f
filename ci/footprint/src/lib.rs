//! Each program in `bin/` is one allocator's three calls and nothing else. `ci/size` measures them.

#![no_std]

#[path = "../../../benches/harness/src/portable/adapters.rs"]
pub mod adapters;

/// Exports the three calls of an [`adapters::Heap`].
#[macro_export]
macro_rules! export {
    ($heap:ty) => {
        use core::alloc::Layout;
        use core::ptr::NonNull;
        use $crate::adapters::{Block, Heap};

        #[unsafe(no_mangle)]
        unsafe fn allocate(heap: &mut $heap, layout: Layout) -> Block {
            // SAFETY: it is linked, but never run.
            unsafe { Heap::allocate(heap, layout) }
        }

        #[unsafe(no_mangle)]
        unsafe fn deallocate(heap: &mut $heap, block: NonNull<u8>, layout: Layout) -> bool {
            // SAFETY: as above.
            unsafe { Heap::free(heap, block, layout) }
        }

        #[unsafe(no_mangle)]
        unsafe fn reallocate(heap: &mut $heap, at: NonNull<u8>, old: Layout, size: usize) -> Block {
            // SAFETY: as above.
            unsafe { Heap::reallocate(heap, at, old, size) }
        }
    };
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::cfg_select! {
        feature = "forbid-panics" => {
            unsafe extern "C" {
                /// Defined nowhere.
                safe fn a_panic_is_reachable() -> !;
            }
            a_panic_is_reachable()
        }
        _ => {
            loop {}
        }
    }
}

/// talc links `alloc`, which insists on one. Nothing calls it, so the linker drops it.
#[global_allocator]
static UNUSED: tagzone::LockedZone = tagzone::LockedZone::empty();
