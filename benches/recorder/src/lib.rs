//! Preloaded into a program that uses glibc, writes its `malloc` calls to the file `$TRACE`.
//!
//! Child processes are not recorded. A request for no bytes is recorded as one for a single byte.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::{env, fmt, process};

unsafe extern "C" {
    safe fn __libc_malloc(size: usize) -> *mut u8;
    safe fn __libc_calloc(count: usize, size: usize) -> *mut u8;
    safe fn __libc_memalign(align: usize, size: usize) -> *mut u8;
    fn __libc_realloc(block: *mut u8, size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
}

/// Keeps the recorder's own blocks out of the trace.
struct Unrecorded;

#[global_allocator]
static UNRECORDED: Unrecorded = Unrecorded;

// SAFETY: glibc's allocator keeps the same contract.
unsafe impl GlobalAlloc for Unrecorded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        __libc_memalign(layout.align(), layout.size())
    }
    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: it came from `alloc`.
        unsafe { __libc_free(block) }
    }
}

struct Trace {
    file: File,
    process: u32,
    /// The slot of each live block, by address.
    slots: BTreeMap<usize, usize>,
    vacant: Vec<usize>,
}

impl Trace {
    /// One write a line, since a program may end without running any exit handler.
    fn write(&mut self, line: fmt::Arguments) {
        let line = format!("{line}\n");
        self.file.write_all(line.as_bytes()).expect("writing");
    }

    fn allocated(&mut self, block: *mut u8, size: usize, align: usize) {
        if !block.is_null() {
            let slot = self.vacant.pop().unwrap_or(self.slots.len());
            self.slots.insert(block.addr(), slot);
            self.write(format_args!("a {slot} {} {align}", size.max(1)));
        }
    }

    fn freed(&mut self, block: *mut u8) {
        if let Some(slot) = self.slots.remove(&block.addr()) {
            self.vacant.push(slot);
            self.write(format_args!("f {slot}"));
        }
    }

    fn reallocated(&mut self, old: *mut u8, new: *mut u8, size: usize) {
        if new.is_null() {
            if size == 0 {
                self.freed(old);
            }
        } else if let Some(slot) = self.slots.remove(&old.addr()) {
            self.slots.insert(new.addr(), slot);
            self.write(format_args!("r {slot} {size}"));
        } else {
            self.allocated(new, size, 8);
        }
    }
}

static TRACE: Mutex<Option<Trace>> = Mutex::new(None);

#[used]
#[unsafe(link_section = ".init_array")]
static BEGIN: extern "C" fn() = begin;

extern "C" fn begin() {
    let path = env::var_os("TRACE").expect("TRACE must name the file to write");
    let file = File::create(path).expect("creating $TRACE");
    // SAFETY: the program has not started, so there is no other thread.
    unsafe { env::remove_var("LD_PRELOAD") };
    *TRACE.lock().unwrap() = Some(Trace {
        file,
        process: process::id(),
        slots: BTreeMap::new(),
        vacant: Vec::new(),
    });
}

/// Makes a call and notes it under one lock, so that the trace has the calls in their true order.
fn record<T: Copy>(call: impl FnOnce() -> T, note: impl FnOnce(&mut Trace, T)) -> T {
    let mut trace = TRACE.lock().unwrap();
    let result = call();
    if let Some(trace) = trace.as_mut().filter(|it| it.process == process::id()) {
        note(trace, result);
    }
    result
}

fn allocate(size: usize, align: usize, call: impl FnOnce() -> *mut u8) -> *mut u8 {
    record(call, |trace, block| trace.allocated(block, size, align))
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut u8 {
    allocate(size, 8, || __libc_malloc(size))
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    allocate(count.saturating_mul(size), 8, || __libc_calloc(count, size))
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(align: usize, size: usize) -> *mut u8 {
    allocate(size, align, || __libc_memalign(align, size))
}

#[unsafe(no_mangle)]
extern "C" fn memalign(align: usize, size: usize) -> *mut u8 {
    aligned_alloc(align, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(out: *mut *mut u8, align: usize, size: usize) -> c_int {
    const ENOMEM: c_int = 12;
    let block = aligned_alloc(align, size);
    if block.is_null() {
        return ENOMEM;
    }
    // SAFETY: C's contract for this function.
    unsafe { out.write(block) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: *mut u8, size: usize) -> *mut u8 {
    // SAFETY: C's contract for this function.
    let call = || unsafe { __libc_realloc(old, size) };
    record(call, |trace, new| trace.reallocated(old, new, size))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: C's contract for this function.
    record(
        || unsafe { __libc_free(block) },
        |trace, ()| trace.freed(block),
    );
}
