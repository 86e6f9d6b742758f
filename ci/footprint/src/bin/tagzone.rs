//! It returns whole results. The adapter drops them, and the code that explains a fault with them.

#![no_std]
#![no_main]

use core::alloc::Layout;
use core::ptr::NonNull;

use tagzone::{Error, Fault, Tag, Zone};
use tagzone_footprint as _;

type Block = Result<NonNull<u8>, Error>;

#[unsafe(no_mangle)]
fn allocate(zone: &mut Zone, layout: Layout, tag: Tag) -> Block {
    zone.allocate(layout, tag)
}

#[unsafe(no_mangle)]
unsafe fn deallocate(zone: &mut Zone, block: NonNull<u8>, layout: Layout) -> Result<(), Fault> {
    // SAFETY: it is linked, but never run.
    unsafe { zone.deallocate(block, layout) }
}

#[unsafe(no_mangle)]
unsafe fn reallocate(zone: &mut Zone, block: NonNull<u8>, layout: Layout, size: usize) -> Block {
    // SAFETY: as above.
    unsafe { zone.reallocate(block, layout, size) }
}
