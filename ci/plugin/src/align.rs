//! The alignment guard: does for every access what a strict CPU does, and says where.

use std::ffi::{c_uint, c_void};

use crate::qemu;

/// Whether a PowerPC instruction is `lwbrx`, `stwbrx`, `lhbrx` or `sthbrx`.
///
/// An optimising LLVM uses these for `u32::from_le_bytes` and the like at any address, even when it
/// is told to make no misaligned accesses. The standard library's hashing does that.
pub fn is_byte_reversed(instruction: [u8; 4]) -> bool {
    let word = u32::from_be_bytes(instruction);
    word >> 26 == 31 && matches!((word >> 1) & 0x3ff, 534 | 662 | 790 | 918)
}

/// Called after each load and store of the instruction at `instruction`.
pub extern "C" fn check(_cpu: c_uint, access: u32, address: u64, instruction: *mut c_void) {
    let size = 1 << qemu::qemu_plugin_mem_size_shift(access);
    if address & (size - 1) != 0 {
        stop(access, size, address, instruction.addr() as u64);
    }
}

#[cold]
fn stop(access: u32, size: u64, address: u64, instruction: u64) {
    let is_store = qemu::qemu_plugin_mem_is_store(access);
    let verb = if is_store { "store" } else { "load" };
    eprintln!("alignment guard: misaligned {size}-byte {verb} at {address:#x}");
    for frame in crate::program().symbolizer()(instruction) {
        eprintln!("    in {} at {}", frame.function, frame.line);
    }
    // SAFETY: neither call takes a pointer. QEMU's handler is removed so that the guest cannot
    // catch the signal.
    unsafe {
        libc::signal(libc::SIGBUS, libc::SIG_DFL);
        libc::raise(libc::SIGBUS);
    }
    std::process::abort();
}
