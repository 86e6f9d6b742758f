//! Controls for the alignment guard. All but `aligned` make a misaligned access on purpose.

use std::hint::black_box;
use std::{env, thread};

/// A type of our own: for `u32`, a debug build would reuse the standard library's `ptr::read`,
/// which checks the pointer itself.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Word(u32);

const MAGIC: Word = Word(0x5a4f_4e45);
const HEADER: usize = 8;
const TAIL: usize = 4;
const REQUEST: usize = 11;

#[repr(C, align(8))]
struct Memory([u8; 64]);

/// The digit "7" as a static block whose tail follows its two bytes of payload directly.
#[repr(C, packed)]
struct StaticBlock {
    header: [Word; 2],
    payload: [u8; 2],
    tail: Word,
}

#[repr(C, align(8))]
struct Aligned(StaticBlock);

static SEVEN: Aligned = Aligned(StaticBlock {
    header: [MAGIC, Word(2)],
    payload: *b"7\0",
    tail: MAGIC,
});

/// Builds an 11-byte block of `total` bytes with its tail at `tail`, fills it and checks it.
fn block(total: usize, tail: usize) {
    let mut memory = Memory([0; 64]);
    assert!(tail + TAIL <= total && total <= memory.0.len());
    let start = black_box(memory.0.as_mut_ptr());
    // SAFETY: all within `memory`. Whether the tail is aligned is what is being tested.
    unsafe {
        start.cast::<[Word; 2]>().write([MAGIC, Word(total as u32)]);
        let tail = start.add(black_box(tail)).cast::<Word>();
        tail.write(MAGIC);
        // Copies of bytes at odd addresses, by libc and by the compiler, must pass.
        let payload = start.add(HEADER + black_box(1));
        payload.copy_from(b"0123456789".as_ptr(), black_box(REQUEST - 1));
        payload.write_bytes(b'x', black_box(REQUEST - 1));
        payload.cast::<[u8; 4]>().write(black_box(*b"abcd"));
        let copied = *black_box(payload).cast::<[u8; 4]>();
        assert_eq!(black_box(u32::from_le_bytes(copied)), 0x6463_6261);
        assert_eq!(black_box(tail).read(), MAGIC);
    }
}

fn main() {
    let unrounded = HEADER + REQUEST;
    let rounded = unrounded.next_multiple_of(4);
    match env::args().nth(1).expect("the name of a control").as_str() {
        "aligned" => block(rounded + TAIL, rounded),
        "unrounded" => block(unrounded + TAIL, unrounded),
        "total-rounded" => block((unrounded + TAIL).next_multiple_of(8), unrounded),
        "thread" => {
            let thread = thread::spawn(move || block(unrounded + TAIL, unrounded));
            thread.join().unwrap();
        }
        "static-tail" => {
            // SAFETY: in bounds, and misaligned on purpose.
            let tail = unsafe { black_box(&raw const SEVEN.0.tail).read() };
            assert_eq!(tail, MAGIC);
        }
        // QEMU lets this one pass on sparc64 too, so there it shows that the plugin is at work.
        "double" => {
            let memory = Memory([0; 64]);
            // SAFETY: in bounds, and misaligned on purpose.
            let double = unsafe { *black_box(memory.0[4..].as_ptr().cast::<f64>()) };
            assert_eq!(double + black_box(1.0), 1.0);
        }
        other => panic!("no control is named {other}"),
    }
    println!("survived");
}
