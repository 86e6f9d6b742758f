//! The Rust half. Both languages allocate, from the main loop and from an interrupt.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::string::ToString;
use alloc::vec;
use core::ffi::c_void;
use core::hint::black_box;

use allocator_api2::vec::Vec;
use firmware::{say, timer};
use tagzone_c::{Global, HEAP};

tagzone::tags!(fn tag_names; RADIO);

#[global_allocator]
static GLOBAL: Global = Global::new();

unsafe extern "C" {
    safe fn driver_start() -> bool;
    safe fn driver_poll() -> bool;
    safe fn driver_open() -> *mut c_void;
    fn driver_close(handle: *mut c_void) -> usize;
}

firmware::entry!(main);

fn allocate_in_both() {
    let samples = black_box(vec![7u8; 11]);
    assert!(driver_poll());
    assert_eq!(samples, [7; 11]);
}

fn main() {
    assert!(driver_start());
    tagzone_c::set_tag_names(tag_names);
    timer::during(
        // Now and then, so that the main loop gets its turn.
        || {
            if timer::ticks().is_multiple_of(8) {
                allocate_in_both();
            }
        },
        || {
            while timer::ticks() < 4000 {
                allocate_in_both();
            }
        },
    );
    assert_eq!(HEAP.stats().live_blocks, 0);

    let packet: Vec<u8, _> = Vec::with_capacity_in(100, HEAP.tagged(RADIO));
    let handle = driver_open();
    let table = HEAP.table().to_string();
    say!("{table}");
    for row in [
        "100        1  RADIO",
        "384        3  DRIVER",
        "11        1  malloc",
    ] {
        assert!(table.contains(row), "no row has {row}");
    }
    // SAFETY: the handle is from `driver_open`.
    assert_eq!(unsafe { driver_close(handle) }, 3);
    assert!(HEAP.contains(packet.as_ptr()) && HEAP.contains(table.as_ptr()));
    assert_eq!((HEAP.stats().live_blocks, HEAP.validate()), (2, Ok(())));
}
