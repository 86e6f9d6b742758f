//! Allocating, freeing and retagging.

use core::ffi::c_void;
use core::ptr::{self, NonNull};

use tagzone::{DIGITS, EMPTY_STRING, ZERO_SIZE};

use crate::heap::{self, HEAP, claimed, layout, place, request};
use crate::platform;
use crate::status::{Status, status_of};
use crate::tags::{self, TagId};

/// Gives the heap `size` bytes at `start`, at any alignment. Takes time in the number of regions.
///
/// On Linux the heap maps memory as it needs it. Once this succeeds it maps no more, unless the
/// library has `malloc`. Fails with `TAGZONE_BAD_REGION` or `TAGZONE_OVERLAPS`.
///
/// # Safety
/// Unless it is refused, the memory is the heap's for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_add_region(start: *mut c_void, size: usize) -> Status {
    HEAP.set_tag_names(heap::name_of);
    status_of(|| {
        // One request, so that no other finds the region before it has been noted.
        request(|| {
            // SAFETY: the caller's contract.
            unsafe { HEAP.add_region(start.cast(), size) }?;
            platform::note_own_region();
            Ok(())
        })
    })
}

/// Allocates `size` uninitialised bytes, owned by `tag`, in amortised constant time. Alignment 0
/// means that of `max_align_t`. A block of size 0 has an address of its own.
///
/// Stores the block in `*block`, or null if it fails: for want of memory, for a bad tag or
/// alignment, or with a fault.
///
/// # Safety
/// `block` is writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_allocate(
    size: usize,
    align: usize,
    tag: TagId,
    block: *mut *mut c_void,
) -> Status {
    let mut new = ptr::null_mut();
    let status = status_of(|| {
        new = heap::allocate(layout(size, align)?, tags::tag(tag)?)?.as_ptr();
        Ok(())
    });
    // SAFETY: the caller's contract.
    unsafe { block.write(new.cast()) };
    status
}

/// Gives `*block` a new size and alignment, and keeps its tag and contents. Costs at most an
/// allocation, a copy and a free, and fails as those do; `*block` is then as it was.
///
/// # Safety
/// `block` is readable and writable. If `*block` is a block, it is the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_resize(
    block: *mut *mut c_void,
    size: usize,
    align: usize,
) -> Status {
    status_of(|| {
        let new = layout(size, align)?;
        // SAFETY: the caller's contract.
        unsafe { *block = place(|| HEAP.resize(claimed(*block), new))?.as_ptr().cast() };
        Ok(())
    })
}

/// Frees a block in constant time. Null and static blocks are left alone. Fails with a fault.
///
/// # Safety
/// If `block` is a block, it is the caller's, and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_free(block: *mut c_void) -> Status {
    // SAFETY: the caller's contract.
    status_of(
        || Ok(NonNull::new(block.cast()).map_or(Ok(()), |block| unsafe { HEAP.free(block) })?),
    )
}

/// Gives a block another tag, in constant time. A static block keeps its own. Fails for a bad tag,
/// or with a fault.
///
/// # Safety
/// If `block` is a block, it is the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_retag(block: *mut c_void, tag: TagId) -> Status {
    // SAFETY: the caller's contract.
    status_of(|| Ok(unsafe { HEAP.retag(claimed(block), tags::tag(tag)?) }?))
}

/// Frees every block whose tag is from `first` to `last`, and stores how many in `*freed`, unless
/// that is null. Walks the heap. Fails for a bad tag, or with a fault; the blocks below the fault
/// have then been freed.
///
/// # Safety
/// None of those blocks, Rust's among them, is used again, and nobody allocates with these tags
/// meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_free_tags(
    first: TagId,
    last: TagId,
    freed: Option<&mut usize>,
) -> Status {
    status_of(|| {
        let range = tags::tag(first)?..=tags::tag(last)?;
        // SAFETY: the caller's contract.
        let count = platform::walking(|| unsafe { HEAP.free_tags(range) })?;
        if let Some(freed) = freed {
            *freed = count;
        }
        Ok(())
    })
}

/// The read-only static block that holds exactly these bytes, or null if there is none. There is
/// one for no bytes, for the empty string, and for each of the strings "0" to "9".
///
/// # Safety
/// If `size` is 1 or 2, `bytes` has that many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tagzone_static_block(bytes: *const c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's contract.
    let byte = |index| unsafe { *bytes.cast::<u8>().add(index) };
    let block = match size {
        0 => ZERO_SIZE.as_ptr(),
        1 if byte(0) == 0 => EMPTY_STRING.as_ptr(),
        2 if byte(0).is_ascii_digit() && byte(1) == 0 => {
            DIGITS[usize::from(byte(0) - b'0')].as_ptr()
        }
        _ => return ptr::null_mut(),
    };
    block.as_ptr().cast()
}
