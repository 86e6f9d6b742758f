//! Blocks that are built when compiling, and live outside every region.

use core::alloc::Layout;
use core::mem::offset_of;
use core::ptr::NonNull;

use super::word::{Word, state};
use super::{GRAIN, HEADER, load, pointer, round_up};
use crate::tag::{AnyTag, Tag};

/// A read-only block of `N` bytes, with a header and a tail like any other.
///
/// Freeing it does nothing, reallocating it gives a copy on the heap, and its size and tag read
/// like any block's. So code can return a constant where it would otherwise allocate.
///
/// ```
/// use tagzone::{StaticBlock, Tag, Zone};
///
/// static UNNAMED: StaticBlock<8> = StaticBlock::new(*b"unnamed\0", Tag::DEFAULT);
/// let mut zone = Zone::empty();
/// assert_eq!(unsafe { zone.deallocate(UNNAMED.as_ptr(), UNNAMED.layout()) }, Ok(()));
/// ```
#[repr(C)]
pub struct StaticBlock<const N: usize> {
    size: u32,
    header: Word,
    payload: Grains<N>,
    tail: Word,
}

/// Rounds the payload up, which is what keeps the tail aligned.
#[repr(C, align(8))]
struct Grains<const N: usize>([u8; N]);

static_assertions::const_assert_eq!(offset_of!(StaticBlock<0>, tail), 8);
static_assertions::const_assert_eq!(offset_of!(StaticBlock<11>, tail), 24);
static_assertions::const_assert_eq!(size_of::<StaticBlock<11>>(), 32);
static_assertions::const_assert_eq!(align_of::<StaticBlock<1>>(), GRAIN);

impl<const N: usize> StaticBlock<N> {
    /// Stops the build unless these offsets are the ones that a zone reads.
    ///
    /// ```
    /// const _: () = tagzone::StaticBlock::<11>::prove_layout(4, 8, 24);
    /// ```
    ///
    /// The unrounded layout, with the tail straight after the payload, does not compile:
    ///
    /// ```compile_fail,E0080
    /// const _: () = tagzone::StaticBlock::<11>::prove_layout(4, 8, 19);
    /// ```
    #[doc(hidden)]
    pub const fn prove_layout(header: usize, payload: usize, tail: usize) {
        assert!(N <= u32::MAX as usize, "a static block must be under 4 GiB");
        assert!(
            payload == GRAIN && header + HEADER == payload,
            "the header is out of place"
        );
        assert!(tail == payload + round_up(N), "the tail is misaligned");
    }

    /// Builds the block. It costs 16 bytes of read-only memory, plus `N` rounded up to 8. Its
    /// layout is proved when compiling, and the build fails for an `N` of 4 GiB or more.
    pub const fn new(bytes: [u8; N], tag: Tag) -> Self {
        const {
            Self::prove_layout(
                offset_of!(Self, header),
                offset_of!(Self, payload),
                offset_of!(Self, tail),
            )
        };
        // Const code has no addresses, so the tail is a plain copy of the header.
        let header = Word::new(state::STATIC, N as u16 as u32, tag.any().code());
        Self {
            size: N as u32,
            header,
            payload: Grains(bytes),
            tail: header,
        }
    }

    /// The payload, as a pointer that a zone accepts. It must not be written through.
    pub fn as_ptr(&'static self) -> NonNull<u8> {
        let start = core::ptr::from_ref(self).expose_provenance();
        // SAFETY: an address inside a reference is not zero.
        unsafe { pointer(start + offset_of!(Self, payload)) }
    }

    /// The payload.
    pub const fn bytes(&self) -> &[u8; N] {
        &self.payload.0
    }

    /// The layout to free or reallocate it with.
    pub const fn layout(&self) -> Layout {
        Layout::new::<[u8; N]>()
    }
}

/// The block with no bytes.
pub static ZERO_SIZE: StaticBlock<0> = StaticBlock::new([], Tag::DEFAULT);

/// The empty C string: one zero byte.
pub static EMPTY_STRING: StaticBlock<1> = StaticBlock::new([0], Tag::DEFAULT);

/// The C strings `"0"` to `"9"`.
pub static DIGITS: [StaticBlock<2>; 10] = {
    let mut digits = [const { StaticBlock::new([0; 2], Tag::DEFAULT) }; 10];
    let mut digit = 0;
    while digit < digits.len() {
        digits[digit].payload.0[0] = b'0' + digit as u8;
        digit += 1;
    }
    digits
};

/// Whether `payload` is one of the blocks above.
pub(crate) fn is_ready_made(payload: usize) -> bool {
    let mut all = DIGITS
        .iter()
        .map(StaticBlock::as_ptr)
        .chain([ZERO_SIZE.as_ptr(), EMPTY_STRING.as_ptr()]);
    all.any(|block| block.addr().get() == payload)
}

/// The size and tag of the static block at `payload`, if it is one and its tail ends by `limit`.
///
/// # Safety
/// The grain before `payload` is readable. If it holds a static header, so is all up to `limit`
/// or to that block's tail.
pub(crate) unsafe fn static_block_at(payload: usize, limit: usize) -> Option<(usize, AnyTag)> {
    if !payload.is_multiple_of(GRAIN) {
        return None;
    }
    // SAFETY: the caller's contract.
    let (size, header) = unsafe { (load::<u32>(payload - GRAIN), load::<Word>(payload - HEADER)) };
    if header != Word::new(state::STATIC, size & 0xFFFF, header.tag()) {
        return None;
    }
    let tail = payload
        .checked_add(size as usize)?
        .checked_next_multiple_of(GRAIN)?;
    // SAFETY: the caller's contract.
    let sealed = tail.checked_add(HEADER)? <= limit && unsafe { load::<Word>(tail) } == header;
    sealed.then_some((size as usize, AnyTag::from_code(header.tag())))
}
