//! When deferred blocks are merged although no request has failed yet.
//!
//! Merging late is what makes a zone fast, and merging too late is what would fragment it.

use super::{Mode, Zone};

/// Once merged free space is down to this many eighths of the heap, deferred blocks may be only
/// the given part of it. Until then they may equal it.
const TIGHT_EIGHTHS: usize = 3;
const TIGHT_PART: usize = 32;
/// Deferred blocks count as many from this part of the heap up.
const PEPPERED_PART: usize = 64;
/// The holes count as far more from this many times their bytes up.
const PEPPERED_RATIO: usize = 8;
/// A block of more than this extent is one that islands would keep out.
const LARGE: usize = 4096;

impl Zone {
    /// Whether a few blocks should be merged before free space is cut. So a roomy heap seldom
    /// merges, and a tight one merges before it has cut up its last large block.
    #[inline(always)]
    pub(super) fn is_under_pressure(&self) -> bool {
        let (deferred, merged) = (self.deferred_bytes(), self.space.bytes());
        let is_tight = merged <= self.figures.capacity / 8 * TIGHT_EIGHTHS;
        deferred > merged / TIGHT_PART && (is_tight || deferred > merged)
            || self.mode.has(Mode::DRAINING)
    }

    /// Whether all should be merged before a large block is cut: many blocks wait, and far more
    /// bytes lie in holes, which they may be all that splits. That is so at the end of a level, say,
    /// and if they were reused where they are, they would be islands for another.
    #[inline(always)]
    pub(crate) fn is_peppered(&self, extent: usize) -> bool {
        let deferred = self.deferred_bytes();
        extent > LARGE
            && deferred > self.figures.capacity / PEPPERED_PART
            && self.space.bytes_in_holes() / PEPPERED_RATIO > deferred
    }
}
