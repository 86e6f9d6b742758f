//! What the program tells the heap: hooks and names. Each call takes constant time.

use core::ffi::c_char;
use core::ptr;

use crate::heap::{self, ENGINE_NAMES, HEAP, Names, OWN_NAMES, RECLAIM};
use crate::platform::{self, Setting};
use crate::status::Fault;

static ON_FAULT: Setting<Option<extern "C" fn(&Fault) -> bool>> = Setting::new(None);

fn on_fault(fault: &tagzone::Fault) {
    let go_on = ON_FAULT.get().is_some_and(|handler| {
        let fault = fault.into();
        platform::calling_out(|| handler(&fault))
    });
    if !go_on {
        platform::stop(format_args!("tagzone: {fault}"));
    }
}

/// Sets the handler for faults in calls that change the heap, Rust's too. If it returns true, the
/// call fails with the fault's status. If it returns false, or is null as it is at first, the
/// program stops with the report. In `malloc` and its family a fault always stops the program.
///
/// It runs with the lock released, and may use the heap. It must not `longjmp` or throw.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_set_fault_handler(handler: Option<extern "C" fn(fault: &Fault) -> bool>) {
    ON_FAULT.set(handler);
    HEAP.set_fault_handler(on_fault);
}

/// Sets the hook that runs when a request cannot be met, or none. It may free blocks or add a
/// region, and says whether it did. The request is tried until it succeeds or the hook says false.
///
/// It runs with the lock released. It must not `longjmp` or throw.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_set_reclaim_hook(
    hook: Option<extern "C" fn(size: usize, align: usize) -> bool>,
) {
    RECLAIM.set(hook);
    HEAP.set_reclaim_hook(heap::reclaim);
}

fn set_names(table: &Setting<Names>, names: *const *const c_char, count: usize) {
    table.set(Names(if names.is_null() {
        &[]
    } else {
        ptr::slice_from_raw_parts(names, count)
    }));
    HEAP.set_tag_names(heap::name_of);
}

/// Names the tags from 0 to `count - 1`, for faults and tables. An entry that is null, or is not
/// UTF-8, names nothing. Where Rust names a tag too, its name is used.
///
/// # Safety
/// The array and its strings stay valid for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_set_tag_names(names: *const *const c_char, count: usize) {
    set_names(&OWN_NAMES, names, count);
}

/// The same, for the tags from `TAGZONE_FIRST_ENGINE_TAG` up.
///
/// # Safety
/// The array and its strings stay valid for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_set_engine_tag_names(names: *const *const c_char, count: usize) {
    set_names(&ENGINE_NAMES, names, count);
}
