//! Walks SPARC V8's register windows.

use core::arch::naked_asm;
use core::ptr;

/// A register window, as an overflow trap stores it at its function's stack pointer.
#[repr(C, align(8))]
struct Window {
    locals_and_arguments: [usize; 14],
    /// `%fp`: the caller's stack pointer.
    caller: usize,
    /// `%i7`: the address of the call.
    return_address: usize,
}

/// Fills `addresses` with return addresses, innermost first, and says how many there were. The first
/// is in this function's caller. Each is the address of a call instruction, as `%i7` holds it.
///
/// It allocates nothing, takes no lock, and may be called from an interrupt handler that has turned
/// traps back on, as any that calls a function must. It costs up to an overflow trap and 96 bytes of
/// stack for each register window, and later an underflow trap for each function that returns.
///
/// It stops at a null frame pointer, with which the ABI has start-up code mark the outermost frame,
/// and at one that is misaligned or does not lead up the stack.
#[inline(never)]
pub fn backtrace(addresses: &mut [usize]) -> usize {
    let mut at = flush_windows();
    for (count, address) in addresses.iter_mut().enumerate() {
        let window = ptr::with_exposed_provenance::<Window>(at);
        // SAFETY: `at` is the stack pointer of a function that is still running, whose window has
        // been stored there. A trap may store it again, but these two words stay the same.
        let (caller, return_address) = unsafe {
            (
                (&raw const (*window).caller).read_volatile(),
                (&raw const (*window).return_address).read_volatile(),
            )
        };
        if caller <= at || !caller.is_multiple_of(align_of::<Window>()) {
            return count;
        }
        (*address, at) = (return_address, caller);
    }
    addresses.len()
}

/// Has every window stored on the stack, the caller's too, and returns the caller's stack pointer.
///
/// It goes once round the ring of windows and back, so it needs neither their number nor a handler
/// for `ta 3`. It is not inline because rustc 1.95 keeps SPARC's condition codes live across `asm!`.
// SAFETY: each `save` has its `restore`, and only registers that a call may change are written.
#[unsafe(naked)]
extern "C" fn flush_windows() -> usize {
    naked_asm!(
        "rd %psr, %o0",
        "mov 0, %g1",
        "2: save %sp, -96, %sp",
        "mov %i0, %o0",
        "rd %psr, %l0",
        "xor %l0, %o0, %l0",
        "andcc %l0, 31, %g0",
        "bne 2b",
        " add %g1, 1, %g1",
        "3: subcc %g1, 1, %g1",
        "bne 3b",
        " restore",
        "retl",
        " mov %sp, %o0",
    )
}
