//! A position-independent program that prints its load bias, then the stack of each of three requests.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

unsafe extern "C" {
    fn backtrace(addresses: *mut usize, most: i32) -> i32;
    /// Linked at address 0, so it lies at the bias.
    static __ehdr_start: u8;
}

static ARMED: AtomicBool = AtomicBool::new(false);

#[global_allocator]
static HEAP: Tracing = Tracing;

struct Tracing;

// SAFETY: every request goes on to the system allocator.
unsafe impl GlobalAlloc for Tracing {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if ARMED.swap(false, Relaxed) {
            let mut stack = [0; 32];
            // SAFETY: the array has room for 32 addresses.
            let depth = unsafe { backtrace(stack.as_mut_ptr(), 32) } as usize;
            let callers: Vec<_> = stack[1..depth].iter().map(|at| format!("{at:x}")).collect();
            println!("{}", callers.join("+"));
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(never)]
fn pushes() {
    black_box(Vec::new()).push(1_u32);
}

#[inline(always)]
fn formats() {
    black_box(black_box(1.5).to_string());
}

#[inline(never)]
fn hashes() {
    black_box(HashMap::new()).insert(1, 2);
}

fn main() {
    println!("{:x}", &raw const __ehdr_start as usize);
    ARMED.store(true, Relaxed);
    pushes();
    ARMED.store(true, Relaxed);
    formats();
    ARMED.store(true, Relaxed);
    hashes();
}
