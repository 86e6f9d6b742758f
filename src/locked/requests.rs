//! Allocate, free and reallocate on a locked zone.
//!
//! Each first tries to do everything in one hold. Whatever is unusual changes nothing there, and
//! is met again on the slow path, which can release the lock to copy, wait or report.

use core::alloc::Layout;
use core::hint::cold_path;
use core::ops::RangeInclusive;
use core::ptr::NonNull;

use super::{LockedZone, State};
use crate::error::{Checked, Error, Fault};
use crate::format::{Flags, Used};
use crate::index::Cursor;
use crate::lock::Lock;
use crate::tag::Tag;
use crate::zone::{Claim, Job, Live, Mode, copy_payload, goes_with};

/// The source location of a direct call. It takes no room unless diagnostics are built in.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    #[cfg(feature = "diagnostics")]
    pub location: Option<&'static core::panic::Location<'static>>,
    /// Whether the history has this call already, as a reallocation.
    #[cfg(feature = "diagnostics")]
    pub is_logged: bool,
}

impl Caller {
    pub const UNKNOWN: Self = Self {
        #[cfg(feature = "diagnostics")]
        location: None,
        #[cfg(feature = "diagnostics")]
        is_logged: false,
    };

    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn here() -> Self {
        Self {
            #[cfg(feature = "diagnostics")]
            location: Some(core::panic::Location::caller()),
            #[cfg(feature = "diagnostics")]
            is_logged: false,
        }
    }
}

/// How far the first hold of a free came.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freed {
    Yes,
    /// And a borrowed span may now be due back.
    AndEmptied,
    No,
}

impl<L: Lock, C> State<L, C> {
    #[inline(never)]
    fn try_allocate(&mut self, layout: Layout, tag: Tag) -> Option<NonNull<u8>> {
        if self.is_observed() {
            None
        } else {
            self.zone.allocate_compact(layout, tag)
        }
    }

    #[inline(never)]
    fn try_free(&mut self, claim: Claim) -> Freed {
        if self.is_observed() || !self.zone.free_compact(claim) {
            Freed::No
        } else if self.zone.mode.has(Mode::BORROWING) && self.zone.has_emptied_region {
            Freed::AndEmptied
        } else {
            Freed::Yes
        }
    }

    #[inline(never)]
    fn try_resize(
        &mut self,
        claim: Claim,
        new_size: usize,
        align: usize,
    ) -> Option<(NonNull<u8>, usize)> {
        if self.is_observed() {
            None
        } else {
            self.zone.resize_compact(claim, new_size, align)
        }
    }

    /// Frees any block that its caller has given up.
    fn give_up(&mut self, live: &Live) -> Checked<()> {
        if live.block.shape.is_compact() && !self.is_observed() {
            self.zone.put_away(live.block.span)
        } else {
            self.dispose(live)
        }
    }

    #[inline(always)]
    pub fn is_observed(&self) -> bool {
        cfg!(feature = "diagnostics") && self.zone.mode.has(Mode::OBSERVED)
    }
}

impl<L: Lock, C> LockedZone<L, C> {
    /// Allocates a block owned by `tag`, as [`Zone::allocate`](crate::Zone::allocate) does.
    ///
    /// Before it gives up, it borrows from the [parent](LockedZone::set_parent), drops purgeable
    /// blocks, and runs the [reclaim hook](LockedZone::set_reclaim_hook), in that order.
    ///
    /// # Errors
    /// As there. A fault goes to the handler first.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub fn allocate(&self, layout: Layout, tag: Tag) -> Result<NonNull<u8>, Error> {
        self.allocate_after(|_| (), layout, tag, Caller::here())
    }

    /// Frees a block, as [`Zone::deallocate`](crate::Zone::deallocate) does.
    ///
    /// # Errors
    /// As there. The fault goes to the handler first.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) -> Result<(), Fault> {
        // SAFETY: the caller's contract.
        unsafe { self.free_after(|_| (), Claim::sized(block, layout.size()), Caller::here()) }
    }

    /// Frees a block by its pointer alone, as [`Zone::free`](crate::Zone::free) does.
    ///
    /// # Errors
    /// As there. The fault goes to the handler first.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    pub unsafe fn free(&self, block: NonNull<u8>) -> Result<(), Fault> {
        // SAFETY: the caller's contract.
        unsafe { self.free_after(|_| (), Claim::bare(block), Caller::UNKNOWN) }
    }

    /// Changes a block's size, as [`Zone::reallocate`](crate::Zone::reallocate) does. A copy is
    /// made with the lock released.
    ///
    /// # Errors
    /// As there. A fault goes to the handler first.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    #[cfg_attr(feature = "diagnostics", track_caller)]
    pub unsafe fn reallocate(
        &self,
        block: NonNull<u8>,
        layout: Layout,
        new_size: usize,
    ) -> Result<NonNull<u8>, Error> {
        let claim = Claim::sized(block, layout.size());
        // SAFETY: the caller's contract.
        unsafe { self.resize_after(|_| (), claim, new_size, layout.align(), Caller::here()) }
    }

    /// Reallocates a block by its pointer alone, as [`Zone::resize`](crate::Zone::resize) does.
    ///
    /// # Errors
    /// As there. A fault goes to the handler first.
    ///
    /// # Safety
    /// As there.
    #[inline(always)]
    pub unsafe fn resize(&self, block: NonNull<u8>, new: Layout) -> Result<NonNull<u8>, Error> {
        // SAFETY: the caller's contract.
        unsafe {
            self.resize_after(
                |_| (),
                Claim::bare(block),
                new.size(),
                new.align(),
                Caller::UNKNOWN,
            )
        }
    }

    /// Gives a block another tag, as [`Zone::retag`](crate::Zone::retag) does.
    ///
    /// # Errors
    /// As there. The fault goes to the handler first.
    ///
    /// # Safety
    /// As there.
    #[inline]
    pub unsafe fn retag(&self, block: NonNull<u8>, tag: Tag) -> Result<(), Fault> {
        // SAFETY: the caller's contract.
        self.hold(|state| unsafe { state.zone.retag(block, tag) })
            .map_err(|fault| self.report(fault))
    }

    /// Frees by tag, as [`Zone::free_tags`](crate::Zone::free_tags) does, one block for each hold
    /// of the lock. Blocks held through handles stay.
    ///
    /// # Errors
    /// As there. The fault goes to the handler first.
    ///
    /// # Safety
    /// As there; and no other context allocates with these tags meanwhile.
    pub unsafe fn free_tags(&self, tags: RangeInclusive<Tag>) -> Result<usize, Fault> {
        // SAFETY: the caller's contract.
        unsafe { self.free_chosen(usize::MAX, |block| goes_with(&tags, block)) }
    }

    /// Frees the first `most` live blocks that are chosen, and returns how many there were.
    ///
    /// # Safety
    /// None of them is used again.
    pub(crate) unsafe fn free_chosen(
        &self,
        most: usize,
        chosen: impl Fn(Used) -> bool,
    ) -> Result<usize, Fault> {
        let mut freed = 0;
        let outcome = self.watching(Cursor::by_address(), |cursor| {
            let step = |state: &mut State<L, C>| {
                let found = cursor.advance(|at| state.zone.next_chosen(at, &chosen))?;
                found
                    .map(|live| live.map_or(Ok(0), |live| state.dispose(&live).map(|()| 1)))
                    .transpose()
            };
            while freed < most {
                let Some(count) = self.checked(step)? else {
                    break;
                };
                freed += count;
            }
            Ok(())
        });
        self.repay();
        outcome.map(|()| freed).map_err(|fault| self.report(fault))
    }

    /// `prepare` runs first, in the same hold. A static heap takes up its arena there.
    #[inline(always)]
    pub(crate) fn allocate_after(
        &self,
        prepare: impl FnOnce(&mut State<L, C>),
        layout: Layout,
        tag: Tag,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        let block = self.hold(|state| {
            prepare(state);
            state.zone.allocate_small(layout, tag).or_else(|| {
                cold_path();
                state.try_allocate(layout, tag)
            })
        });
        block.map_or_else(|| self.allocate_slow(layout, tag, caller), Ok)
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn allocate_slow(
        &self,
        layout: Layout,
        tag: Tag,
        _caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        #[cfg(feature = "diagnostics")]
        if self.is_observed() {
            return self.allocate_observed(layout, tag, _caller);
        }
        self.pursue_unobserved(&Job::new(layout, tag))
    }

    /// # Safety
    /// As for [`LockedZone::deallocate`], or for [`LockedZone::free`] if the claim has no size.
    #[inline(always)]
    pub(crate) unsafe fn free_after(
        &self,
        prepare: impl FnOnce(&mut State<L, C>),
        claim: Claim,
        caller: Caller,
    ) -> Result<(), Fault> {
        let freed = self.hold(|state| {
            prepare(state);
            // SAFETY: the caller's contract.
            if unsafe { state.zone.free_small(claim) } {
                return Freed::Yes;
            }
            cold_path();
            state.try_free(claim)
        });
        if freed == Freed::Yes {
            return Ok(());
        }
        // SAFETY: the caller's contract.
        unsafe { self.free_slow(claim, freed, caller) }
    }

    /// # Safety
    /// As for [`LockedZone::free_after`].
    #[cold]
    #[inline(never)]
    unsafe fn free_slow(&self, claim: Claim, freed: Freed, _caller: Caller) -> Result<(), Fault> {
        #[cfg(feature = "diagnostics")]
        if freed == Freed::No && self.is_observed() {
            // SAFETY: the caller's contract.
            return unsafe { self.free_observed(claim, _caller) }.inspect(|()| self.repay());
        }
        if freed == Freed::No {
            // SAFETY: the caller's contract.
            unsafe { self.free_now(claim) }?;
        }
        self.repay();
        Ok(())
    }

    /// Frees any kind of block that a caller may free.
    ///
    /// # Safety
    /// As for [`LockedZone::free_after`].
    pub(crate) unsafe fn free_now(&self, claim: Claim) -> Result<(), Fault> {
        let outcome = self.hold(|state| {
            match state
                .zone
                .live(claim, Flags::MOVABLE)
                .and_then(|live| state.give_up(&live))
            {
                Ok(()) => Ok(()),
                // SAFETY: the caller's contract.
                Err(damage) => unsafe { state.zone.excuse(claim, damage) }.map(drop),
            }
        });
        outcome.map_err(|fault| self.report(fault))
    }

    /// # Safety
    /// As for [`LockedZone::free_after`], if this succeeds.
    #[inline(always)]
    pub(crate) unsafe fn resize_after(
        &self,
        prepare: impl FnOnce(&mut State<L, C>),
        claim: Claim,
        new_size: usize,
        align: usize,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        let placed = self.hold(|state| {
            prepare(state);
            // SAFETY: the caller's contract.
            let fast = unsafe { state.zone.resize_small(claim, new_size, align) };
            fast.map(|(old, new)| (new, old.shape.size()))
                .or_else(|| state.try_resize(claim, new_size, align))
        });
        // SAFETY: the caller's contract; and `keep` bytes fit in both blocks.
        unsafe {
            match placed {
                Some((new, keep)) => self.finish_resize(claim, new, keep, caller),
                None => self.resize_slow(claim, new_size, align, caller),
            }
        }
    }

    /// # Safety
    /// As for [`LockedZone::resize_after`].
    #[cold]
    #[inline(never)]
    unsafe fn resize_slow(
        &self,
        claim: Claim,
        new_size: usize,
        align: usize,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        // SAFETY: the caller's contract.
        let plan = self.hold(|state| unsafe { state.zone.plan_resize(claim, new_size, align) });
        let (job, keep) = plan.map_err(|fault| self.report(fault))?;
        #[cfg(feature = "diagnostics")]
        if self.is_observed() {
            // SAFETY: the caller's contract.
            return unsafe { self.resize_observed(claim, &job, keep, caller) };
        }
        let new = self.pursue_unobserved(&job)?;
        // SAFETY: the caller's contract; and `keep` bytes fit in both blocks.
        unsafe { self.finish_resize(claim, new, keep, caller) }
    }

    /// Moves the contents to `new`, if that is another block, and frees the old one.
    ///
    /// # Safety
    /// `new` has not been handed out, and both blocks have `keep` bytes.
    #[inline(always)]
    pub(crate) unsafe fn finish_resize(
        &self,
        old: Claim,
        new: NonNull<u8>,
        keep: usize,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        if new.addr().get() == old.payload {
            return Ok(new);
        }
        // SAFETY: the caller's contract.
        unsafe {
            copy_payload(old.payload, new, keep);
            if let Err(fault) = self.free_after(|_| (), old, caller) {
                let _ = self.free_now(Claim::bare(new));
                return Err(fault.into());
            }
        }
        Ok(new)
    }
}
