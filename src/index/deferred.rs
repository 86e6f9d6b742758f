//! Freed blocks that wait, unmerged, for the next request of their exact extent.

use crate::error::{Checked, Damage};
use crate::format::{GRAIN, Parked, Span, Used, compact_extent};

/// Each size up to this has a list of its own.
pub(crate) const MAX_SMALL: usize = 256;
/// Sizes from there up to this share a few lists, each serving one extent at a time. Programs
/// use few such sizes, but use them often.
pub(crate) const MAX_DEFERRED: usize = 2040;
const SMALL_LISTS: usize = MAX_SMALL / GRAIN;
const SHARED_LISTS: usize = if usize::BITS == 32 { 16 } else { 64 };
const LISTS: usize = SMALL_LISTS + SHARED_LISTS;

/// The lists. The heads and extents are trusted; a link is followed only if its check holds.
pub(crate) struct DeferredLists {
    /// Zero for an empty list.
    heads: [usize; LISTS],
    /// The extent of the blocks on each shared list.
    extents: [u16; SHARED_LISTS],
}

/// One of the lists, with the extent that it serves.
#[derive(Clone, Copy)]
pub(crate) struct List {
    index: usize,
    extent: usize,
}

#[inline(always)]
fn shared_slot(extent: usize) -> usize {
    // Folding in the high bits keeps powers of two apart.
    let grains = extent / GRAIN;
    (grains + grains / SHARED_LISTS) % SHARED_LISTS
}

impl DeferredLists {
    pub const EMPTY: Self = Self {
        heads: [0; _],
        extents: [0; _],
    };

    /// The list for a size in `1..=MAX_SMALL`.
    #[inline(always)]
    pub fn small(size: usize) -> List {
        let extent = compact_extent(size);
        List {
            index: extent / GRAIN - 2,
            extent,
        }
    }

    /// The shared list that now serves a larger size, up to [`MAX_DEFERRED`].
    #[inline(always)]
    pub fn shared(&self, size: usize) -> Option<List> {
        let extent = compact_extent(size);
        let slot = shared_slot(extent);
        (usize::from(self.extents[slot]) == extent).then_some(List {
            index: SMALL_LISTS + slot,
            extent,
        })
    }

    /// The shared list that `extent` would use, after turning it over to that extent if it was
    /// empty. It may still serve another.
    #[inline(always)]
    pub fn ask_for_shared(&mut self, extent: usize) -> List {
        let slot = shared_slot(extent);
        if self.heads[SMALL_LISTS + slot] == 0 {
            self.extents[slot] = extent as u16;
        }
        List {
            index: SMALL_LISTS + slot,
            extent: self.extents[slot].into(),
        }
    }

    /// Some list that has a block. `hint` remembers which, so that draining them all is linear.
    #[inline]
    pub fn any(&self, hint: &mut u8) -> Option<(List, Span)> {
        let mut index = usize::from(*hint);
        for _ in 0..LISTS {
            if self.heads.get(index).is_some_and(|&head| head != 0) {
                *hint = index as u8;
                let shared = self.extents.get(index.wrapping_sub(SMALL_LISTS));
                let extent = shared.map_or((index + 2) * GRAIN, |&extent| extent.into());
                let list = List { index, extent };
                return Some((list, self.head(list)?));
            }
            index = index.checked_sub(1).unwrap_or(LISTS - 1);
        }
        None
    }

    #[inline(always)]
    fn head_mut(&mut self, list: List) -> &mut usize {
        // SAFETY: every `List` is made above, with an index in range.
        unsafe { self.heads.get_unchecked_mut(list.index) }
    }

    /// The first block of the list.
    #[inline(always)]
    pub fn head(&self, list: List) -> Option<Span> {
        // SAFETY: as in `head_mut`.
        let first = *unsafe { self.heads.get_unchecked(list.index) };
        // SAFETY: a head is a block of its list's extent.
        (first != 0).then(|| unsafe { Span::new(first, list.extent) })
    }

    /// Takes `head`, the first block, off the list.
    #[inline(always)]
    pub fn pop(&mut self, list: List, head: Span) -> Checked<()> {
        self.set_head(list, Parked(head).link().ok_or(Damage::at(head.first()))?);
        Ok(())
    }

    /// Makes `link`, the checked link of the first block, the head.
    #[inline(always)]
    pub fn set_head(&mut self, list: List, link: usize) {
        *self.head_mut(list) = link;
    }

    /// Puts a compact block of the list's extent on it.
    #[inline(always)]
    pub fn push(&mut self, list: List, block: Used) {
        block.defer(core::mem::replace(self.head_mut(list), block.span.first()));
    }
}

impl List {
    #[inline(always)]
    pub fn extent(self) -> usize {
        self.extent
    }
}
