//! Looking at the heap. A fault is returned, and does not go to the handler.

use core::ffi::c_void;
use core::fmt::Write;
use core::mem::MaybeUninit;
use core::ptr;

use crate::heap::{HEAP, claimed};
use crate::platform::walking;
use crate::status::{Fault, Status, status_of};
use crate::tags::{self, TagId};
use crate::text::{Writer, to_writer};

/// A live or static block.
#[repr(C)]
#[derive(Debug)]
pub struct Block {
    /// Its payload.
    pub address: *mut c_void,
    /// The size that was asked for.
    pub size: usize,
    /// Its tag.
    pub tag: TagId,
}

impl From<tagzone::BlockInfo> for Block {
    fn from(block: tagzone::BlockInfo) -> Self {
        Self {
            address: ptr::with_exposed_provenance_mut(block.address),
            size: block.size,
            tag: block.tag.id().into(),
        }
    }
}

/// What one tag owns.
#[repr(C)]
#[derive(Debug)]
pub struct Usage {
    /// The sum of the sizes that were asked for.
    pub bytes: usize,
    /// The number of live blocks.
    pub blocks: usize,
}

impl From<tagzone::Usage> for Usage {
    fn from(tagzone::Usage { bytes, blocks }: tagzone::Usage) -> Self {
        Self { bytes, blocks }
    }
}

/// The heap's figures. Bytes are those of whole blocks, with header, tail and rounding.
#[repr(C)]
#[derive(Debug)]
pub struct Stats {
    /// The bytes that blocks can use.
    pub capacity: usize,
    /// The bytes in live blocks.
    pub used: usize,
    /// The most that `used` has been.
    pub peak: usize,
    /// The number of live blocks.
    pub live_blocks: usize,
    /// How many requests the heap has had no room for.
    pub failed_requests: usize,
}

/// Stores the heap's figures in `*stats`, in constant time.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_get_stats(stats: &mut MaybeUninit<Stats>) {
    let tagzone::Stats {
        capacity,
        used,
        peak,
        live_blocks,
        failed_requests,
        ..
    } = HEAP.stats();
    stats.write(Stats {
        capacity,
        used,
        peak,
        live_blocks,
        failed_requests,
    });
}

/// Stores a block's size and tag in `*info`, in constant time. Fails with a fault.
///
/// # Safety
/// If `block` points into the middle of a payload, no other thread is writing to that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_get_block(
    block: *const c_void,
    info: &mut MaybeUninit<Block>,
) -> Status {
    // SAFETY: the caller's contract.
    status_of(|| Ok(_ = info.write(unsafe { HEAP.info(claimed(block)) }?.into())))
}

/// Stores what `tag` owns in `*usage`. Walks the heap. Fails for a bad tag, or with a fault.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_get_usage(tag: TagId, usage: &mut MaybeUninit<Usage>) -> Status {
    status_of(|| {
        let tag = tags::tag(tag)?;
        usage.write(walking(|| HEAP.usage(tag))?.into());
        Ok(())
    })
}

/// Whether `pointer`, which may be anything at all, is a live block. Walks its region, and reads
/// nothing outside the heap. It is false for a static block, and if damage stops the walk.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_contains(pointer: *const c_void) -> bool {
    walking(|| HEAP.contains(pointer.cast()))
}

/// The largest request, at alignment 8 or less, that succeeds now without growing, purging or
/// reclaiming. Merges freed blocks first.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_largest_free() -> usize {
    walking(|| HEAP.largest_free())
}

/// Checks every block. Fails with the first fault, and stores it in `*fault` unless that is null.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_validate(fault: Option<&mut MaybeUninit<Fault>>) -> Status {
    let outcome = walking(|| HEAP.validate());
    if let (Err(found), Some(fault)) = (&outcome, fault) {
        fault.write(found.into());
    }
    status_of(|| Ok(outcome?))
}

/// Calls `visit` for each live block, in address order. Fails with a fault that stops the walk.
///
/// `visit` may use the heap. It must not `longjmp` or throw.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_walk(
    visit: extern "C" fn(context: *mut c_void, block: &Block),
    context: *mut c_void,
) -> Status {
    status_of(|| {
        Ok(walking(|| {
            HEAP.walk(|block| visit(context, &block.into()))
        })?)
    })
}

/// Writes a table of what each tag owns, in C and in Rust, and the figures. Walks the heap a few
/// times; a fault that stops that is written too.
///
/// `write` may use the heap. It must not `longjmp` or throw.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_write_table(write: Writer, context: *mut c_void) {
    let _ = walking(|| writeln!(to_writer(write, context), "{}", HEAP.table()));
}
