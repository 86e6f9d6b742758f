//! Records and snapshots, for `tagzone-view`.

use core::ffi::{CStr, c_char, c_void};
use core::fmt::Write;

use tagzone::diagnostics::{Reason, Recording};

use crate::heap::HEAP;
use crate::platform::{Setting, calling_out, walking};
use crate::status::{Status, TAGZONE_MISUSE, TAGZONE_OK};
use crate::text::{Writer, to_writer};

static BACKTRACE: Setting<Option<extern "C" fn(*mut usize, usize) -> usize>> = Setting::new(None);

fn backtrace(frames: &mut [usize]) -> usize {
    let hook = BACKTRACE.get();
    calling_out(|| match hook {
        Some(hook) => hook(frames.as_mut_ptr(), frames.len()).min(frames.len()),
        #[cfg(feature = "backtrace")]
        None => from_the_program(frames),
        #[cfg(not(feature = "backtrace"))]
        None => 0,
    })
}

/// The viewer reads one ELF file, so the stack starts at the executable's innermost frame, if it has
/// one, and not in a shared tagzone or libc.
#[cfg(feature = "backtrace")]
fn from_the_program(frames: &mut [usize]) -> usize {
    let depth = tagzone::diagnostics::host_backtrace(frames);
    let code = crate::platform::program_code();
    let first = frames[..depth]
        .iter()
        .position(|frame| code.contains(frame))
        .unwrap_or(0);
    frames.copy_within(first..depth, 0);
    depth - first
}

pub(crate) fn observe(stacks: &'static mut [usize]) -> bool {
    HEAP.observe(Recording {
        backtrace: Some(backtrace),
        stacks,
        ..Recording::default()
    })
}

pub(crate) fn snapshot(mut out: impl Write, label: &str) {
    let _ = walking(|| HEAP.snapshot(&mut out, label, Reason::Request));
}

/// With the `diagnostics` feature: gives each block from now on a record of who asked for it.
/// Every call then takes the slow path. Fails with `TAGZONE_MISUSE` if records are on already.
///
/// Call stacks are kept in the `words` words at `stacks`, about 20 for each call site. `backtrace`
/// stores up to `most` return addresses, innermost first, and says how many; it must not allocate.
/// If it is null, the `backtrace` feature's unwinder is used, or else no call site is known.
///
/// # Safety
/// Unless it is null, `stacks` is the heap's for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_observe(
    stacks: *mut usize,
    words: usize,
    backtrace: Option<extern "C" fn(frames: *mut usize, most: usize) -> usize>,
) -> Status {
    // SAFETY: the caller's contract.
    let stacks = unsafe { core::ptr::slice_from_raw_parts_mut(stacks, words).as_mut() };
    if !observe(stacks.unwrap_or_default()) {
        return TAGZONE_MISUSE;
    }
    BACKTRACE.set(backtrace);
    TAGZONE_OK
}

/// With the `diagnostics` feature: writes a snapshot for `tagzone-view`. Walks the heap, and
/// carries on past damage. A label that is null or not UTF-8 is left out.
///
/// `write` must not `longjmp` or throw.
///
/// # Safety
/// `label` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_write_snapshot(
    label: *const c_char,
    write: Writer,
    context: *mut c_void,
) {
    // SAFETY: the caller's contract.
    let label = (!label.is_null()).then(|| unsafe { CStr::from_ptr(label) });
    snapshot(
        to_writer(write, context),
        label.and_then(|label| label.to_str().ok()).unwrap_or(""),
    );
}
