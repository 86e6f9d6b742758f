//! Reallocation. It is split around the copy, which a locked zone makes with its lock released.

use core::alloc::Layout;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::allocate::capped;
use super::{Claim, Job, Live, Zone};
use crate::error::{Checked, Error, Fault};
use crate::format::{Flags, Shape, Span, Used, compact_extent};
use crate::index::{DeferredLists, List, MAX_SMALL, Need};

impl Zone {
    /// Changes a block's size, and keeps its alignment, its tag and its contents.
    ///
    /// A block always shrinks in place. It grows in place if the space after it is free, unless
    /// it passes 64 KiB, or is small and a freed block of the new size is waiting. Otherwise it
    /// moves, as a static block does. The cost is that of an allocation, a copy and a free.
    ///
    /// # Errors
    /// Those of [`Zone::allocate`] and [`Zone::deallocate`]. The old block is then intact, and
    /// still the caller's.
    ///
    /// # Safety
    /// As for [`Zone::deallocate`], if this succeeds.
    #[inline(always)]
    pub unsafe fn reallocate(
        &mut self,
        block: NonNull<u8>,
        layout: Layout,
        new_size: usize,
    ) -> Result<NonNull<u8>, Error> {
        // SAFETY: the caller's contract.
        unsafe { self.resize_claim(block, Some(layout.size()), new_size, layout.align()) }
    }

    /// [Reallocates](Zone::reallocate) a block by its pointer alone, to any size and alignment.
    ///
    /// # Errors
    /// Those of [`Zone::allocate`] and [`Zone::free`].
    ///
    /// # Safety
    /// As for [`Zone::free`], if this succeeds.
    #[inline(always)]
    pub unsafe fn resize(&mut self, block: NonNull<u8>, new: Layout) -> Result<NonNull<u8>, Error> {
        // SAFETY: the caller's contract.
        unsafe { self.resize_claim(block, None, new.size(), new.align()) }
    }

    #[inline(always)]
    unsafe fn resize_claim(
        &mut self,
        block: NonNull<u8>,
        size: Option<usize>,
        new_size: usize,
        align: usize,
    ) -> Result<NonNull<u8>, Error> {
        let claim = Claim {
            payload: block.addr().get(),
            size,
        };
        // SAFETY: the contract of the two callers.
        let Some((old, new)) = (unsafe { self.resize_fast(claim, new_size, align) }) else {
            // SAFETY: as above.
            return unsafe { self.resize_slow(claim.payload, size, new_size, align) };
        };
        if new.addr().get() != claim.payload {
            // SAFETY: the new block is larger, and is another block.
            unsafe { copy_payload(claim.payload, new, old.shape.size()) };
            self.deferred
                .push(DeferredLists::small(old.shape.size()), old);
            self.figures.remove_block(old.span.extent());
        }
        Ok(new)
    }

    /// Resizes a small block within its extent, or allocates a larger one for it by the fast path.
    /// Returns the old block and the new payload. It changes nothing if it cannot.
    ///
    /// # Safety
    /// As for [`Zone::free_fast`].
    #[inline(always)]
    pub(crate) unsafe fn resize_fast(
        &mut self,
        claim: Claim,
        new_size: usize,
        align: usize,
    ) -> Option<(Used, NonNull<u8>)> {
        // SAFETY: the caller's contract.
        let old = unsafe { self.deferrable(claim, MAX_SMALL) }?;
        if new_size.wrapping_sub(1) >= MAX_SMALL {
            return None;
        }
        let shape = Shape::compact(new_size, old.shape.tag());
        let list = DeferredLists::small(new_size);
        let aligned = |first: usize| first & (align - 1) == 0;
        if list.extent() <= old.span.extent() {
            let fits = list.extent() == old.span.extent() && aligned(claim.payload);
            return fits.then(|| (old, Used::create(old.span, shape).pointer()));
        }
        // Growing in place while blocks of the new size wait would leave those to pile up.
        let span = match self.deferred.head(list) {
            Some(head) if head.first() != old.span.end() && aligned(head.first()) => {
                self.deferred.pop(list, head).ok()?;
                head
            }
            _ => {
                let window = self.space.run.window();
                let may_grow = old.span.end() == window.first() || self.may_grow_into(old);
                if may_grow
                    || window.extent() < compact_extent(new_size)
                    || !aligned(window.first())
                {
                    return None;
                }
                self.space.run.cut(list.extent())
            }
        };
        Some((old, self.create(span, shape)))
    }

    /// Whether the block after `old` seems free, or is deferred and could be taken off its list.
    #[inline(always)]
    fn may_grow_into(&self, old: Used) -> bool {
        match old.span.next_compact_extent() {
            Some(extent) => self.deferred_head_at(old.span.end(), extent).is_some(),
            None => true,
        }
    }

    #[inline(always)]
    fn deferred_head_at(&self, first: usize, extent: usize) -> Option<(List, Span)> {
        let list = self.list_for(extent)?;
        self.deferred
            .head(list)
            .filter(|head| head.first() == first)
            .map(|head| (list, head))
    }

    /// # Safety
    /// As for [`Zone::free_fast`].
    #[inline(never)]
    unsafe fn resize_slow(
        &mut self,
        payload: usize,
        size: Option<usize>,
        new_size: usize,
        align: usize,
    ) -> Result<NonNull<u8>, Error> {
        let claim = Claim { payload, size };
        // SAFETY: the caller's contract.
        let (job, keep) = unsafe { self.plan_resize(claim, new_size, align) }?;
        let new = self.pursue(&job)?;
        if new.addr().get() != payload {
            // SAFETY: both blocks have `keep` bytes, and the caller gives up the old one. If that
            // cannot be freed, the new one has not been handed out.
            unsafe {
                copy_payload(payload, new, keep);
                let mut fault = None;
                for claim in [claim, Claim::sized(new, new_size)] {
                    match self.free_claim(claim) {
                        Ok(()) => break,
                        Err(found) => fault = fault.or(Some(found)),
                    }
                }
                fault.map_or(Ok(()), Err)?;
            }
        }
        Ok(new)
    }

    /// The job that resizes a block, and how many bytes a move must keep.
    ///
    /// # Safety
    /// As for [`Zone::free_fast`].
    #[inline(always)]
    pub(crate) unsafe fn plan_resize(
        &self,
        claim: Claim,
        new_size: usize,
        align: usize,
    ) -> Result<(Job, usize), Fault> {
        let (job, size) = match self.live(claim, Flags::OWNED) {
            Ok(live) => (
                Job::resizing(live, new_size, align),
                live.block.shape.size(),
            ),
            Err(damage) => {
                // SAFETY: the caller's contract.
                let (size, tag) = unsafe { self.excuse(claim, damage) }?;
                let shape = Shape::new(capped(new_size), tag, Flags::NONE);
                (
                    Job {
                        need: Need::new(shape, align),
                        old: None,
                    },
                    size,
                )
            }
        };
        Ok((job, size.min(new_size)))
    }

    /// Gives `old` the shape that `need` has, where it is, and says whether it could.
    #[inline]
    pub(super) fn resize_in_place(&mut self, old: &Live, need: &Need) -> Checked<bool> {
        let Live { site, block } = *old;
        if need.shape.prefix() != block.shape.prefix() || block.payload() & need.align_mask != 0 {
            return Ok(false);
        }
        let next = site.end_of(block.span);
        if need.extent > block.span.extent()
            && let Some(extent) = block.span.next_compact_extent()
            && let Some((list, head)) = self.deferred_head_at(next.address(), extent)
        {
            self.merge_head(list, head)?;
        }
        let after = self.space.free_after(next)?;
        let whole = block.span.join(after);
        if whole.extent() < need.extent {
            return Ok(false);
        }
        // SAFETY: it has just been checked.
        unsafe { self.space.claim(after) };
        block.span.spoil();
        self.space.cursors.sweep(whole);
        let (span, rest) = whole.split(need.extent);
        self.space.give_back(rest);
        Used {
            span,
            shape: need.shape,
        }
        .seal();
        self.figures.remove_block(block.span.extent());
        self.figures.add_block(span.extent());
        Ok(true)
    }
}

/// Copies `bytes` of payload.
///
/// # Safety
/// Both are payloads of at least that size, of different blocks, and nobody else is using them.
#[inline(always)]
pub(crate) unsafe fn copy_payload(from: usize, to: NonNull<u8>, bytes: usize) {
    let from = core::ptr::with_exposed_provenance::<MaybeUninit<u8>>(from);
    // SAFETY: the caller's contract.
    unsafe { from.copy_to_nonoverlapping(to.as_ptr().cast(), bytes) };
}
