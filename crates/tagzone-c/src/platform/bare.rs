//! No operating system: the program gives the memory, and nothing forks.

use core::alloc::Layout;
use core::fmt::Arguments;

/// The heap's lock: the Rust program's critical section.
#[cfg(not(feature = "standalone"))]
pub type HeapLock = tagzone::lock::CriticalSection;

/// The heap's lock: the C program's `tagzone_port_lock`.
#[cfg(feature = "standalone")]
#[derive(Debug)]
pub struct HeapLock;

#[cfg(any(feature = "standalone", feature = "malloc"))]
mod port {
    unsafe extern "C" {
        #[cfg(feature = "standalone")]
        pub fn tagzone_port_lock() -> usize;
        #[cfg(feature = "standalone")]
        pub fn tagzone_port_unlock(state: usize);
        #[cfg(feature = "standalone")]
        pub fn tagzone_port_halt(report: *const core::ffi::c_char) -> !;
        #[cfg(feature = "malloc")]
        pub safe fn tagzone_port_set_errno(code: core::ffi::c_int);
    }
}

// SAFETY: this is what `tagzone_port.h` asks of the two functions.
#[cfg(feature = "standalone")]
unsafe impl tagzone::lock::Lock for HeapLock {
    const FREE: Self = Self;

    #[inline(always)]
    fn with<R>(&self, work: impl FnOnce() -> R) -> R {
        // SAFETY: the unlock below pairs with it, since nothing unwinds.
        let state = unsafe { port::tagzone_port_lock() };
        let result = work();
        // SAFETY: as above.
        unsafe { port::tagzone_port_unlock(state) };
        result
    }
}

#[cfg(feature = "malloc")]
pub(crate) use port::tagzone_port_set_errno as set_errno;

#[cold]
pub(crate) fn stop(report: Arguments<'_>) -> ! {
    #[cfg(feature = "standalone")]
    // SAFETY: the argument is a C string, which outlives the call.
    unsafe {
        port::tagzone_port_halt(crate::text::c_string::<160>(report).as_ptr())
    }
    #[cfg(not(feature = "standalone"))]
    panic!("{report}")
}

#[inline(always)]
pub(crate) fn requesting<R>(_start: fn(), request: impl FnOnce() -> R) -> R {
    request()
}

pub(crate) fn walking<R>(walk: impl FnOnce() -> R) -> R {
    walk()
}

pub(crate) fn calling_out<R>(hook: impl FnOnce() -> R) -> R {
    hook()
}

pub(crate) fn map_region(_request: Layout) -> Option<*mut [u8]> {
    None
}

pub(crate) fn note_own_region() {}

#[inline(always)]
pub(crate) fn is_fresh(_address: usize) -> bool {
    false
}

pub(crate) fn use_up_to(_address: usize) {}

/// # Safety
/// The range is valid for writes.
#[cfg(feature = "malloc")]
pub(crate) unsafe fn zero(start: *mut u8, len: usize) {
    // SAFETY: the caller's contract.
    unsafe { start.write_bytes(0, len) };
}
