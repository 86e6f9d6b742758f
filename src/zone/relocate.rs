//! Finding a lower place for a block that may move.

use super::{Live, Zone};
use crate::error::Checked;
use crate::format::{Flags, Shape, Used};
use crate::index::Need;

/// A new block that is ready for the old one's contents.
#[derive(Clone, Copy)]
pub(crate) enum Relocation {
    /// The old block is still live, and is to be freed after the copy.
    Apart(Used),
    /// It has swallowed the old block, and is to be shrunk after the copy, which overlaps.
    Sliding(Used),
}

impl Zone {
    /// Makes room for `old` in the lowest hole found that fits it, or else by sliding it down
    /// into the free space just before it. The new block's prefix is blank.
    pub(crate) fn relocate(&mut self, old: &Live, align: usize) -> Checked<Option<Relocation>> {
        let Live { site, block } = *old;
        let (size, tag, flags) = (
            block.shape.size(),
            block.shape.tag(),
            block.shape.flags().without(Flags::TOP),
        );
        let need = Need::new(Shape::new(size, tag, flags), align);
        if let Some(hole) = self
            .space
            .placed_fit(&need)?
            .filter(|hole| hole.first() < block.span.first())
        {
            // SAFETY: the search has just checked it.
            let span = unsafe { self.take(hole, &need) };
            self.figures.add_block(span.extent());
            return Ok(Some(Relocation::Apart(Used::create(span, need.shape))));
        }

        let before = self.space.free_before(site)?;
        let whole = before.join(block.span);
        let Some(gap) = need.gap_in(whole).filter(|&gap| gap < before.extent()) else {
            return Ok(None);
        };
        // SAFETY: it has just been checked.
        unsafe { self.space.claim(before) };
        block.span.spoil_used(block.payload());
        self.space.cursors.sweep(whole);
        let (gap, span) = whole.split(gap);
        self.space.give_back(gap);
        self.figures.remove_block(block.span.extent());
        self.figures.add_block(span.extent());
        // The payload ends where it did, so nothing that is yet to be copied is written over.
        let shape = Shape::new(
            size.max(1) + (span.extent() - block.span.extent()),
            tag,
            flags,
        );
        Ok(Some(Relocation::Sliding(Used::create(span, shape))))
    }
}
