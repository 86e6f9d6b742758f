//! The per-frame scratch area. A count of reservations stands in for Rust's borrows.

use core::alloc::Layout;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

use tagzone::Tagged;
use tagzone::context::NoSlot;

use crate::heap::{self, HEAP, layout, request};
use crate::platform::HeapLock;
use crate::status::{
    Failure, Status, TAGZONE_BUSY, TAGZONE_FULL, TAGZONE_MISUSE, TAGZONE_OK, status_of,
};
use crate::tags::{self, TagId};

/// An area that is handed out piece by piece and taken back all at once, for one thread at a time.
#[derive(Debug)]
pub struct Scratch {
    area: tagzone::Scratch<Tagged<'static, tagzone::LockedZone<HeapLock, NoSlot>>>,
    reservations: usize,
}

/// One part of a reservation.
#[repr(C)]
#[derive(Debug)]
pub struct Part {
    /// The bytes that are wanted.
    pub size: usize,
    /// Their alignment, or 0 for that of `max_align_t`.
    pub align: usize,
    /// Set by a reservation that succeeds.
    pub address: *mut c_void,
}

/// Makes an area of `capacity` bytes, and stores it in `*scratch`. It takes two blocks with `tag`,
/// so freeing the tag ends it too. Fails as `tagzone_allocate` does, and stores null.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_scratch_create(
    capacity: usize,
    tag: TagId,
    scratch: &mut MaybeUninit<*mut Scratch>,
) -> Status {
    let scratch = scratch.write(ptr::null_mut());
    status_of(|| {
        let tag = tags::tag(tag)?;
        let area = request(|| tagzone::Scratch::new(capacity, HEAP.tagged(tag)));
        let area = area.map_err(|_| Failure(TAGZONE_FULL))?;
        let place = heap::allocate(Layout::new::<Scratch>(), tag)?.cast();
        // SAFETY: the block is new, and has this type's layout.
        unsafe {
            place.write(Scratch {
                area,
                reservations: 0,
            })
        };
        *scratch = place.as_ptr();
        Ok(())
    })
}

/// Reserves all `count` parts, zeroed, or none of them. Costs the zeroing. Fails with
/// `TAGZONE_FULL` or `TAGZONE_BAD_ALIGNMENT`.
///
/// # Safety
/// `parts` has `count` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_scratch_reserve(
    scratch: &mut Scratch,
    parts: *mut Part,
    count: usize,
) -> Status {
    // SAFETY: the caller's contract.
    let parts = (0..count).map(|index| unsafe { &mut *parts.add(index) });
    let append = |whole: Layout, part: &Part| {
        whole
            .extend(layout(part.size, part.align)?)
            .map_err(|_| Failure(TAGZONE_FULL))
    };
    let nothing = Layout::new::<()>();
    status_of(|| {
        let whole = parts.clone().try_fold(nothing, |whole, part| {
            append(whole, part).map(|(whole, _)| whole)
        })?;
        let [bytes] = scratch.area.reserve([whole]).ok_or(Failure(TAGZONE_FULL))?;
        let (start, mut placed) = (bytes.as_mut_ptr(), nothing);
        for part in parts {
            let (longer, offset) = append(placed, part)?;
            (placed, part.address) = (longer, start.wrapping_add(offset).cast());
        }
        scratch.reservations += 1;
        Ok(())
    })
}

/// Says that the parts of one reservation are no longer used, in constant time. Fails with
/// `TAGZONE_MISUSE` if none is outstanding.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_scratch_release(scratch: &mut Scratch) -> Status {
    let Some(left) = scratch.reservations.checked_sub(1) else {
        return TAGZONE_MISUSE;
    };
    scratch.reservations = left;
    TAGZONE_OK
}

/// Takes back the whole area, in constant time. Fails with `TAGZONE_BUSY` until every reservation
/// has been released.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_scratch_reset(scratch: &mut Scratch) -> Status {
    if scratch.reservations != 0 {
        return TAGZONE_BUSY;
    }
    scratch.area.reset();
    TAGZONE_OK
}

/// Frees the area, in constant time. Fails as `tagzone_scratch_reset` does, or with a fault.
///
/// # Safety
/// `scratch` is an area, and is not used again unless this fails with `TAGZONE_BUSY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_scratch_destroy(scratch: NonNull<Scratch>) -> Status {
    // SAFETY: the caller's contract.
    unsafe {
        if scratch.as_ref().reservations != 0 {
            return TAGZONE_BUSY;
        }
        scratch.drop_in_place();
        status_of(|| Ok(HEAP.free(scratch.cast())?))
    }
}
