//! Formats and panics when a request fails, to show that the checks for both can fail.

#![no_std]
#![no_main]

use core::alloc::Layout;
use core::hint::black_box;
use core::ptr::NonNull;

use tagzone::{Tag, Zone};
use tagzone_footprint as _;

#[unsafe(no_mangle)]
fn allocate(zone: &mut Zone, layout: Layout) -> NonNull<u8> {
    let block = zone.allocate(layout, Tag::DEFAULT);
    block
        .inspect_err(|error| _ = black_box(format_args!("{error}")))
        .unwrap()
}
