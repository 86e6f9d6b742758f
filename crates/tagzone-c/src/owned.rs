//! Blocks with an owner variable, which may be purged.

use core::ffi::c_void;
use core::ptr;

use crate::heap::{HEAP, claimed, layout, place};
use crate::status::{Status, status_of};
use crate::tags::{self, TagId};

/// Allocates as `tagzone_allocate` does, a block with an owner variable. `*owner` gets the block's
/// address now, and null when the block goes, unless it has been pointed elsewhere.
///
/// The block costs 32 more bytes (48 on 64 bits) and cannot be resized. Once freed, its payload
/// stays as it was until the place is used again.
///
/// # Safety
/// `block` is writable. `owner` is null, or stays valid while it owns the block, or lies in a block
/// of this heap. No other thread uses it while one calls the heap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_allocate_owned(
    size: usize,
    align: usize,
    tag: TagId,
    owner: *mut *mut c_void,
    block: *mut *mut c_void,
) -> Status {
    let mut new = ptr::null_mut();
    let status = status_of(|| {
        let (layout, tag) = (layout(size, align)?, tags::tag(tag)?);
        // SAFETY: the caller's contract.
        new = place(|| unsafe { HEAP.allocate_owned(layout, tag, owner.cast()) })?.as_ptr();
        Ok(())
    });
    // SAFETY: the caller's contract.
    unsafe { block.write(new.cast()) };
    status
}

/// Gives an owned block another owner variable, which gets its address, in constant time. The old
/// one is left as it is. Fails with a fault.
///
/// # Safety
/// If `block` is a block, it is the caller's. `owner` is as for `tagzone_allocate_owned`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_set_owner(block: *mut c_void, owner: *mut *mut c_void) -> Status {
    // SAFETY: the caller's contract.
    status_of(|| Ok(unsafe { HEAP.set_owner(claimed(block), owner.cast()) }?))
}

/// Gives an owned block another tag, and says whether it may be purged, in constant time. When a
/// request would fail, purgeable blocks are freed, the one least recently passed here first.
///
/// Fails for a bad tag, or with a fault: `TAGZONE_MISUSE` if a purgeable block would have no owner.
///
/// # Safety
/// If `block` is a block, it is the caller's. While it is purgeable, any request may free it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_retag_owned(
    block: *mut c_void,
    tag: TagId,
    purgeable: bool,
) -> Status {
    // SAFETY: the caller's contract.
    status_of(|| Ok(unsafe { HEAP.retag_owned(claimed(block), tags::tag(tag)?, purgeable) }?))
}
