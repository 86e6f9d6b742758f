//! Logs tagzone's types through `defmt`. The frames go to the UART in hexadecimal.

#![no_std]
#![no_main]

use core::alloc::Layout;
use core::fmt::Write;

use firmware::{Uart, say};
use tagzone::{StaticHeap, Tag};

#[defmt::global_logger]
struct Logger;

// SAFETY: this image has one context, and the logger has no state.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        _ = Uart.write_str("frame ");
    }

    unsafe fn write(bytes: &[u8]) {
        bytes.iter().for_each(|byte| _ = write!(Uart, "{byte:02x}"));
    }

    unsafe fn flush() {}

    unsafe fn release() {
        say!("");
    }
}

#[global_allocator]
static HEAP: StaticHeap<1024, firmware::board::Lock> = StaticHeap::new();

firmware::entry!(main);

fn main() {
    // An error can hold a fault, which holds a tag, so their formats are linked too.
    let error = HEAP.allocate(Layout::new::<[u8; 2000]>(), Tag::DEFAULT);
    defmt::println!("{} {}", error.unwrap_err(), HEAP.stats());
}
