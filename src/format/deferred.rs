//! Compact blocks that are freed but not merged, on singly linked lists.
//!
//! The header stays as it was, so that a double free can name the tag and size. The tail's state
//! changes, and the first word of the payload is the link. The link has a check: in the second
//! word on 32 bits, and in the tail on 64, where the least payload holds only the link.

use super::word::{Word, state};
use super::{HEADER, Span, USIZE, Used, load, store};

const NARROW: bool = USIZE == 4;
const DEFER: u8 = state::COMPACT ^ state::DEFERRED;

/// Folds a link to 24 bits. Any one changed bit changes the result.
#[inline(always)]
fn fold(link: usize) -> u32 {
    let link = link as u64;
    ((link ^ link << 24 ^ link << 48) >> 40) as u32
}

/// A deferred block. Its span is trusted; its contents are not.
#[derive(Clone, Copy)]
pub(crate) struct Parked(pub Span);

impl Parked {
    /// The next block of the list, or zero, unless the link has been written over.
    #[inline(always)]
    pub fn link(self) -> Option<usize> {
        let first = self.0.first;
        // SAFETY: a block has a header and at least one grain of payload.
        unsafe {
            let link: usize = load(first);
            let intact = if NARROW {
                load::<usize>(first + USIZE) == link ^ first
            } else {
                self.0.header_by_tail() == load::<Word>(first - HEADER).flip(DEFER, fold(link))
            };
            intact.then_some(link)
        }
    }
}

impl Used {
    /// Marks a compact block as deferred, with `link` as the next of its list.
    #[inline(always)]
    pub fn defer(self, link: usize) {
        let (first, tail) = (self.span.first, self.span.tail_address());
        // SAFETY: the block has been given back, and has at least one grain of payload.
        unsafe {
            store(first, link);
            if NARROW {
                store(first + USIZE, link ^ first);
                store(tail, state::DEFERRED);
            } else {
                store(tail, self.shape.header.seal(tail).flip(DEFER, fold(link)));
            }
        }
    }

    /// Whether the tail is that of a deferred block, as far as can be told without the link.
    #[inline(always)]
    pub fn has_deferred_tail(self) -> bool {
        let by_tail = self.span.header_by_tail();
        if NARROW {
            by_tail == self.shape.header.flip(DEFER, 0)
        } else {
            self.shape.is_compact() && by_tail.state() == state::DEFERRED
        }
    }

    /// The link, if the block is deferred and undamaged.
    #[inline]
    pub fn deferred_link(self) -> Option<usize> {
        self.has_deferred_tail().then(|| Parked(self.span).link())?
    }
}
