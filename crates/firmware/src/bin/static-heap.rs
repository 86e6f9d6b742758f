//! Uses nearly all of a static heap of `HEAP_KIB`. The image's size must not depend on that.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::vec;
use core::hint::black_box;

const KIB: usize = match option_env!("HEAP_KIB") {
    Some(text) => match usize::from_str_radix(text, 10) {
        Ok(size) => size,
        Err(_) => panic!("HEAP_KIB is not a number"),
    },
    None => 4,
};

#[global_allocator]
static HEAP: tagzone::StaticHeap<{ KIB * 1024 }, firmware::board::Lock> =
    tagzone::StaticHeap::new();

firmware::entry!(main);

fn main() {
    let block = black_box(vec![1u8; HEAP.largest_free()]);
    firmware::say!("allocated {} KiB", block.len().div_ceil(1024));
}
