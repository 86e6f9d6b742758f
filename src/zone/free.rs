//! Freeing: deferring a block, and merging it with its neighbours.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::{Claim, Live, Slices, Zone};
use crate::error::{Checked, Damage, Fault};
use crate::format::{Flags, GRAIN, Site, Span};
use crate::index::{DeferredLists, List, MAX_DEFERRED, MAX_SMALL};

/// How many deferred blocks are merged in one slice.
const MERGE_SLICE: usize = 4;

impl Zone {
    /// Frees a block, in constant time. A static block is left alone.
    ///
    /// # Errors
    /// A [`Fault`] if a guard of the block has been changed, if it is free already, if the
    /// layout's size is not its own, or if a neighbour that it would merge with is damaged. The
    /// heap is then unchanged.
    ///
    /// # Safety
    /// `block` came from this zone, or is a static block, and is not used again. A second free is
    /// caught only until the block's place is handed out again.
    #[inline(always)]
    pub unsafe fn deallocate(&mut self, block: NonNull<u8>, layout: Layout) -> Result<(), Fault> {
        // SAFETY: the caller's contract.
        unsafe { self.free_claim(Claim::sized(block, layout.size())) }
    }

    /// Frees a block by its pointer alone, as [`Zone::deallocate`] does.
    ///
    /// # Errors
    /// As there; and a foreign or interior pointer is a fault too. Nothing outside the zone's
    /// regions and its [static range](Zone::set_static_range) is read.
    ///
    /// # Safety
    /// If `block` is a live block, it is the caller's, and is not used again.
    #[inline(always)]
    pub unsafe fn free(&mut self, block: NonNull<u8>) -> Result<(), Fault> {
        // SAFETY: the caller's contract.
        unsafe { self.free_claim(Claim::bare(block)) }
    }

    /// # Safety
    /// As for [`Zone::free_fast`].
    #[inline(always)]
    pub(super) unsafe fn free_claim(&mut self, claim: Claim) -> Result<(), Fault> {
        // SAFETY: the caller's contract.
        unsafe {
            if self.free_fast(claim) {
                Ok(())
            } else {
                self.free_slow(claim.payload, claim.size)
            }
        }
    }

    /// Defers the block, and says whether it did. It changes nothing if it cannot.
    ///
    /// # Safety
    /// As for [`Zone::deallocate`], or for [`Zone::free`] if the claim has no size.
    #[inline(always)]
    pub(crate) unsafe fn free_fast(&mut self, claim: Claim) -> bool {
        // SAFETY: the caller's contract.
        let Some(block) = (unsafe { self.deferrable(claim, MAX_DEFERRED) }) else {
            return false;
        };
        let (size, extent) = (block.shape.size(), block.span.extent());
        let list = if size <= MAX_SMALL {
            DeferredLists::small(size)
        } else {
            self.deferred.ask_for_shared(extent)
        };
        if list.extent() != extent {
            return false;
        }
        self.deferred.push(list, block);
        self.figures.remove_block(extent);
        true
    }

    /// # Safety
    /// As for [`Zone::free_fast`].
    #[inline(never)]
    pub(super) unsafe fn free_slow(
        &mut self,
        payload: usize,
        size: Option<usize>,
    ) -> Result<(), Fault> {
        let claim = Claim { payload, size };
        match self
            .live(claim, Flags::OWNED)
            .and_then(|live| self.release(&live))
        {
            Ok(_) => Ok(()),
            // SAFETY: the caller's contract.
            Err(damage) => unsafe { self.excuse(claim, damage) }.map(drop),
        }
    }

    /// Frees a live block and merges it at once. Returns the free block that it is now part of.
    #[inline(always)]
    pub(crate) fn release(&mut self, live: &Live) -> Checked<Span> {
        let whole = self.merge(live.site, live.block.span, live.block.payload())?;
        self.figures.remove_block(live.block.span.extent());
        Ok(whole)
    }

    /// Turns the block `span`, which starts at `site`, into merged free space.
    #[inline]
    fn merge(&mut self, site: Site, span: Span, payload: usize) -> Checked<Span> {
        let before = self.space.free_before(site)?;
        let after = self.space.free_after(site.end_of(span))?;
        span.spoil_used(payload);
        // SAFETY: both have just been checked.
        unsafe {
            self.space.claim(before);
            self.space.claim(after);
        }
        let whole = before.join(span).join(after);
        self.space.cursors.sweep(whole);
        self.space.give_back(whole);
        if whole.extent() == site.bounds().span().extent() {
            self.has_emptied_region = true;
        }
        Ok(whole)
    }

    /// Merges the first block of a deferred list.
    #[inline]
    pub(super) fn merge_head(&mut self, list: List, head: Span) -> Checked<()> {
        let damaged = Damage::at(head.first());
        let site = self.space.regions.site(head.first()).ok_or(damaged)?;
        let link = site
            .used_block()
            .filter(|block| block.span.extent() == head.extent());
        let link = link
            .and_then(|block| block.deferred_link())
            .ok_or(damaged)?;
        self.merge(site, head, head.first())?;
        self.deferred.set_head(list, link);
        Ok(())
    }

    /// Merges a few deferred blocks, and says whether there were any.
    #[inline(never)]
    pub(crate) fn merge_slice(&mut self) -> Checked<bool> {
        let mut merged = 0;
        while merged < MERGE_SLICE && self.deferred_bytes() != 0 {
            let Some((list, head)) = self.deferred.any(&mut self.drain_hint) else {
                break;
            };
            self.merge_head(list, head)?;
            merged += 1;
        }
        Ok(merged != 0)
    }
}

/// Merges as much as is deferred now, however fast others free meanwhile.
pub(crate) fn merge_all(zone: &mut impl Slices) -> Checked<()> {
    for _ in 0..zone.slice(|zone| zone.deferred_bytes()) / GRAIN {
        if !zone.slice(Zone::merge_slice)? {
            break;
        }
    }
    Ok(())
}
