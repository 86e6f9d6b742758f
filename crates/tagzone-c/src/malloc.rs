//! `malloc` and its family. Costs are those of the zone's calls.
//!
//! A failure gives null and sets `errno`. A fault stops the program, even if a handler returns,
//! because these functions have no way to report one.

use core::ffi::{c_int, c_void};
use core::ptr::{self, NonNull};

use tagzone::{Error, Fault, Tag};

use crate::heap::{self, HEAP, layout, place};
use crate::platform::{self, MAX_ALIGN};
use crate::tags::{self, TAGZONE_MALLOC_TAG};

// The same on Linux, in newlib and in picolibc.
const ENOMEM: c_int = 12;
const EINVAL: c_int = 22;

const TAG: Tag = match tags::tag(TAGZONE_MALLOC_TAG) {
    Ok(tag) => tag,
    Err(_) => unreachable!(),
};

type Outcome = Result<NonNull<u8>, c_int>;

#[cold]
#[inline(never)]
fn stop(fault: &Fault) -> ! {
    platform::stop(format_args!("tagzone: {fault}"))
}

#[inline(always)]
fn code_of(error: Error) -> c_int {
    match error {
        Error::Fault(fault) => stop(&fault),
        Error::Full | Error::Fragmented => ENOMEM,
    }
}

#[inline(always)]
fn or_errno(outcome: Outcome) -> *mut c_void {
    outcome
        .inspect_err(|&code| platform::set_errno(code))
        .map_or(ptr::null_mut(), |block| block.as_ptr().cast())
}

#[inline(always)]
fn allocate(size: usize, align: usize) -> Outcome {
    if !align.is_power_of_two() {
        return Err(EINVAL);
    }
    let layout = layout(size, align.max(MAX_ALIGN)).map_err(|_| ENOMEM)?;
    heap::allocate(layout, TAG).map_err(code_of)
}

/// Allocates a block that is aligned for `max_align_t`. Size 0 gives a block of its own.
#[unsafe(no_mangle)]
pub extern "C" fn malloc(size: usize) -> *mut c_void {
    or_errno(allocate(size, MAX_ALIGN))
}

/// Allocates a zeroed array. A product that overflows gives `ENOMEM`.
#[unsafe(no_mangle)]
pub extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    let size = count.saturating_mul(size);
    // SAFETY: the block is new, and has this size.
    or_errno(
        allocate(size, MAX_ALIGN).inspect(|block| unsafe { platform::zero(block.as_ptr(), size) }),
    )
}

/// Resizes a block, which is as it was if that fails. For null it allocates. For size 0 it frees
/// the block and returns null, as glibc does.
///
/// # Safety
/// If `block` is a block, it is the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    let Some(old) = NonNull::new(block.cast()) else {
        return malloc(size);
    };
    if size == 0 {
        // SAFETY: the caller's contract.
        unsafe { free(block) };
        return ptr::null_mut();
    }
    let new = layout(size, MAX_ALIGN).map_err(|_| ENOMEM);
    // SAFETY: the caller's contract.
    or_errno(new.and_then(|new| place(|| unsafe { HEAP.resize(old, new) }).map_err(code_of)))
}

/// [`realloc`] for an array. A product that overflows gives `ENOMEM`.
///
/// # Safety
/// As for [`realloc`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reallocarray(
    block: *mut c_void,
    count: usize,
    size: usize,
) -> *mut c_void {
    // SAFETY: the caller's contract.
    unsafe { realloc(block, count.saturating_mul(size)) }
}

/// Frees a block, or nothing for null. It leaves `errno` alone.
///
/// # Safety
/// If `block` is a block, it is the caller's, and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn free(block: *mut c_void) {
    if let Some(block) = NonNull::new(block.cast())
        // SAFETY: the caller's contract.
        && let Err(fault) = unsafe { HEAP.free(block) }
    {
        stop(&fault);
    }
}

/// Allocates any size at an alignment. One that is not a power of two gives `EINVAL`.
#[unsafe(no_mangle)]
pub extern "C" fn aligned_alloc(align: usize, size: usize) -> *mut c_void {
    or_errno(allocate(size, align))
}

/// The same as [`aligned_alloc`].
#[unsafe(no_mangle)]
pub extern "C" fn memalign(align: usize, size: usize) -> *mut c_void {
    aligned_alloc(align, size)
}

/// Allocates at an alignment, and returns 0. It returns `ENOMEM`, or `EINVAL` unless the alignment
/// is a power of two and a multiple of a pointer's size, and then leaves `*block` alone.
///
/// # Safety
/// `block` is writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_memalign(
    block: *mut *mut c_void,
    align: usize,
    size: usize,
) -> c_int {
    if align < size_of::<*mut c_void>() {
        return EINVAL;
    }
    // SAFETY: the caller's contract.
    allocate(size, align)
        .map(|new| unsafe { block.write(new.as_ptr().cast()) })
        .err()
        .unwrap_or(0)
}

/// The size that was asked for, since the byte after it is a guard. It is 0 for null.
///
/// # Safety
/// If `block` points into the middle of a payload, no other thread is writing to that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the caller's contract.
    let info = NonNull::new(block.cast()).map(|block| unsafe { HEAP.info(block) });
    info.map_or(0, |info| info.unwrap_or_else(|fault| stop(&fault)).size)
}

/// Allocates at the start of a page. glibc's would give a block that [`free`] does not know.
#[cfg(all(feature = "hosted", target_os = "linux"))]
#[unsafe(no_mangle)]
pub extern "C" fn valloc(size: usize) -> *mut c_void {
    aligned_alloc(platform::page_size(), size)
}

/// [`valloc`], with the size rounded up to whole pages.
#[cfg(all(feature = "hosted", target_os = "linux"))]
#[unsafe(no_mangle)]
pub extern "C" fn pvalloc(size: usize) -> *mut c_void {
    valloc(
        size.checked_next_multiple_of(platform::page_size())
            .unwrap_or(usize::MAX),
    )
}
