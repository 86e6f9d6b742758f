//! Prints a snapshot of a program that leaks. Pipe it to `tagzone-view report --elf THIS_PROGRAM`.

use std::fmt;
use std::hint::black_box;

use tagzone::StaticHeap;
use tagzone::diagnostics::{Reason, Recording, host_backtrace};

#[global_allocator]
static HEAP: StaticHeap<{ 1024 * 1024 }> = StaticHeap::new();

struct Console;

impl fmt::Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        print!("{text}");
        Ok(())
    }
}

#[inline(never)]
fn answer(request: u32) -> String {
    format!("request {request}: ok")
}

#[inline(never)]
fn audit(request: u32) {
    black_box(format!("request {request} was answered").leak());
}

fn main() -> fmt::Result {
    HEAP.observe(Recording {
        backtrace: Some(host_backtrace),
        stacks: vec![0; 4096].leak(),
        ..Recording::default()
    });
    for request in 0..50 {
        println!("{}", answer(request));
        audit(request);
        HEAP.advance_epoch();
    }
    HEAP.snapshot(&mut Console, "after 50 requests", Reason::Request)
}
