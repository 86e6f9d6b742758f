//! Results, as C sees them.

use core::ffi::{CStr, c_char, c_int};

use tagzone::{Error, FaultKind, RegionError};

use crate::tags::{TAGZONE_NO_TAG, TagId};
use crate::text::c_string;

/// How a call ended: `TAGZONE_OK`, or one of the values after it.
pub type Status = c_int;

/// The call did its job.
pub const TAGZONE_OK: Status = 0;
/// All the free bytes together are too few.
pub const TAGZONE_FULL: Status = 1;
/// There are enough free bytes, but not in one suitable piece.
pub const TAGZONE_FRAGMENTED: Status = 2;
/// The tag is neither a shared one, an engine's, nor `TAGZONE_MALLOC_TAG`.
pub const TAGZONE_BAD_TAG: Status = 3;
/// The alignment is neither 0 nor a power of two.
pub const TAGZONE_BAD_ALIGNMENT: Status = 4;
/// The region starts at null, wraps around, or has no room for a block.
pub const TAGZONE_BAD_REGION: Status = 5;
/// The region overlaps one that the heap has.
pub const TAGZONE_OVERLAPS: Status = 6;
/// A reservation in the scratch area has not been released.
pub const TAGZONE_BUSY: Status = 7;
/// The pointer is null, foreign or interior, or its header is destroyed. This and all higher
/// values are faults: a guard fired.
pub const TAGZONE_NOT_A_BLOCK: Status = 8;
/// Bytes after the payload were changed.
pub const TAGZONE_OVERRUN: Status = 9;
/// Bytes before the payload were changed.
pub const TAGZONE_UNDERRUN: Status = 10;
/// The block had been freed already.
pub const TAGZONE_DOUBLE_FREE: Status = 11;
/// A block was written to after it was freed.
pub const TAGZONE_WRITE_AFTER_FREE: Status = 12;
/// The call does not serve this kind of block, or would leave a purgeable one without an owner.
pub const TAGZONE_MISUSE: Status = 13;
/// The heap's own data is damaged.
pub const TAGZONE_DAMAGED: Status = 14;

/// Says what a status means, in a few words. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn tagzone_status_text(status: Status) -> *const c_char {
    let text: &CStr = match status {
        TAGZONE_OK => c"no error",
        TAGZONE_FULL => c"out of memory: the heap is full",
        TAGZONE_FRAGMENTED => c"out of memory: the heap is fragmented",
        TAGZONE_BAD_TAG => c"the tag is out of range",
        TAGZONE_BAD_ALIGNMENT => c"the alignment is not a power of two",
        TAGZONE_BAD_REGION => c"the region is null, too small, or wraps around",
        TAGZONE_OVERLAPS => c"the region overlaps one that the heap has",
        TAGZONE_BUSY => c"a reservation has not been released",
        TAGZONE_NOT_A_BLOCK => c"not-a-block",
        TAGZONE_OVERRUN => c"overrun",
        TAGZONE_UNDERRUN => c"underrun",
        TAGZONE_DOUBLE_FREE => c"double-free",
        TAGZONE_WRITE_AFTER_FREE => c"write-after-free",
        TAGZONE_MISUSE => c"misuse",
        TAGZONE_DAMAGED => c"damaged-metadata",
        _ => c"no such status",
    };
    text.as_ptr()
}

/// Damage or misuse that a guard caught.
#[repr(C)]
#[derive(Debug)]
pub struct Fault {
    /// Its kind.
    pub status: Status,
    /// The block's tag, or `TAGZONE_NO_TAG` if that cannot be trusted.
    pub tag: TagId,
    /// The payload of the block at fault, or else the place of the damage.
    pub address: usize,
    /// The block's size, or `SIZE_MAX` if that cannot be trusted.
    pub size: usize,
    /// All of it as one line, with the tag's name.
    pub report: [c_char; 128],
}

impl From<&tagzone::Fault> for Fault {
    fn from(fault: &tagzone::Fault) -> Self {
        Self {
            status: Failure::from(*fault).0,
            tag: fault.tag.map_or(TAGZONE_NO_TAG, |tag| tag.id().into()),
            address: fault.address,
            size: fault.size.unwrap_or(usize::MAX),
            report: c_string(format_args!("{fault}")),
        }
    }
}

/// A status other than `TAGZONE_OK`, which `?` makes from each of the library's errors.
pub(crate) struct Failure(pub Status);

#[inline(always)]
pub(crate) fn status_of(call: impl FnOnce() -> Result<(), Failure>) -> Status {
    call().map_or_else(|failure| failure.0, |()| TAGZONE_OK)
}

impl From<tagzone::Fault> for Failure {
    #[inline]
    fn from(fault: tagzone::Fault) -> Self {
        Self(match fault.kind {
            FaultKind::NotABlock => TAGZONE_NOT_A_BLOCK,
            FaultKind::Overrun => TAGZONE_OVERRUN,
            FaultKind::Underrun => TAGZONE_UNDERRUN,
            FaultKind::DoubleFree => TAGZONE_DOUBLE_FREE,
            FaultKind::WriteAfterFree => TAGZONE_WRITE_AFTER_FREE,
            FaultKind::Misuse | FaultKind::WrongSize => TAGZONE_MISUSE,
            _ => TAGZONE_DAMAGED,
        })
    }
}

impl From<Error> for Failure {
    #[inline]
    fn from(error: Error) -> Self {
        match error {
            Error::Full => Self(TAGZONE_FULL),
            Error::Fragmented => Self(TAGZONE_FRAGMENTED),
            Error::Fault(fault) => fault.into(),
        }
    }
}

impl From<RegionError> for Failure {
    fn from(error: RegionError) -> Self {
        match error {
            RegionError::BadRange | RegionError::TooSmall => Self(TAGZONE_BAD_REGION),
            RegionError::Overlaps => Self(TAGZONE_OVERLAPS),
            RegionError::Fault(fault) => fault.into(),
        }
    }
}
