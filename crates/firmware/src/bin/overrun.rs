//! A run that must fail: tagzone's default handler reports an overrun and stops the program.

#![no_std]
#![no_main]

extern crate alloc;

use alloc::vec;
use core::hint::black_box;

use firmware::{board, context::Slots};

tagzone::tags! {
    fn tag_names;
    RADIO,
}

#[global_allocator]
static HEAP: tagzone::StaticHeap<2048, board::Lock, Slots> = tagzone::StaticHeap::new();

firmware::entry!(main);

fn main() {
    HEAP.set_tag_names(tag_names);
    let mut packet = HEAP.with_tag(RADIO, || vec![0u8; 11]);
    // SAFETY: none. This is the bug, though the byte is in the heap's arena.
    unsafe { black_box(packet.as_mut_ptr()).add(11).write_volatile(0) };
}
