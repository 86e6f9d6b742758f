//! The steps of a locked allocate, free and reallocate.
//!
//! The first hold is the zone's fast path, inlined. The second serves any compact block. Whatever
//! is unusual changes nothing in either, and is met again by the third step, which can release the
//! lock to wait, reclaim or report.

use core::alloc::Layout;
use core::hint::cold_path;
use core::ptr::NonNull;

use super::{LockedZone, State};
use crate::error::{Checked, Error, Fault};
use crate::format::Flags;
use crate::lock::Lock;
use crate::tag::Tag;
use crate::zone::{Claim, Job, Live, Mode, copy_grains, copy_payload};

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

/// What must be in order before a zone is used: nothing, or that a static heap has not moved.
pub(crate) trait Arena<L, C>: Copy {
    fn is_ready(self, state: &State<L, C>) -> bool;
    fn prepare(self, state: &mut State<L, C>);
}

impl<L, C> Arena<L, C> for () {
    #[inline(always)]
    fn is_ready(self, _: &State<L, C>) -> bool {
        true
    }

    #[inline(always)]
    fn prepare(self, _: &mut State<L, C>) {}
}

impl<L: Lock, C> State<L, C> {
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
    #[inline(always)]
    pub(crate) fn allocate_in(
        &self,
        arena: impl Arena<L, C>,
        layout: Layout,
        tag: Tag,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        let block = self.hold(
            #[inline(always)]
            |state| {
                if arena.is_ready(state) {
                    state.zone.allocate_small(layout, tag)
                } else {
                    None
                }
            },
        );
        if let Some(block) = block {
            return Ok(block);
        }
        cold_path();
        self.allocate_slow(arena, layout, tag, caller)
    }

    #[inline(never)]
    fn allocate_slow(
        &self,
        arena: impl Arena<L, C>,
        layout: Layout,
        tag: Tag,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        let block = self.hold(
            #[inline(always)]
            |state| {
                arena.prepare(state);
                if state.is_observed() {
                    None
                } else {
                    state.zone.allocate_compact(layout, tag)
                }
            },
        );
        block.map_or_else(|| self.allocate_any(layout, tag, caller), Ok)
    }

    #[inline(never)]
    fn allocate_any(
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
    pub(crate) unsafe fn free_in(
        &self,
        arena: impl Arena<L, C>,
        claim: Claim,
        caller: Caller,
    ) -> Result<(), Fault> {
        // SAFETY: the caller's contract.
        unsafe {
            if self.hold(
                #[inline(always)]
                |state| arena.is_ready(state) && state.zone.free_small(claim),
            ) {
                return Ok(());
            }
            cold_path();
            self.free_slow(arena, claim, caller)
        }
    }

    /// # Safety
    /// As for [`LockedZone::free_in`].
    #[inline(never)]
    unsafe fn free_slow(
        &self,
        arena: impl Arena<L, C>,
        claim: Claim,
        caller: Caller,
    ) -> Result<(), Fault> {
        let (is_freed, may_repay) = self.hold(
            #[inline(always)]
            |state| {
                arena.prepare(state);
                let is_freed = !state.is_observed() && state.zone.free_compact(claim);
                (
                    is_freed,
                    state.zone.mode.has(Mode::BORROWING) && state.zone.has_emptied_region,
                )
            },
        );
        if !is_freed {
            // SAFETY: the caller's contract.
            return unsafe { self.free_any(claim, caller) };
        }
        if may_repay {
            self.repay();
        }
        Ok(())
    }

    /// # Safety
    /// As for [`LockedZone::free_in`].
    #[inline(never)]
    unsafe fn free_any(&self, claim: Claim, _caller: Caller) -> Result<(), Fault> {
        #[cfg(feature = "diagnostics")]
        if self.is_observed() {
            // SAFETY: the caller's contract.
            return unsafe { self.free_observed(claim, _caller) }.inspect(|()| self.repay());
        }
        // SAFETY: the caller's contract.
        unsafe { self.free_now(claim) }.inspect(|()| self.repay())
    }

    /// Frees any kind of block that a caller may free.
    ///
    /// # Safety
    /// As for [`LockedZone::free_in`].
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
    /// As for [`LockedZone::free_in`], if this succeeds.
    #[inline(always)]
    pub(crate) unsafe fn resize_in(
        &self,
        arena: impl Arena<L, C>,
        claim: Claim,
        new_size: usize,
        align: usize,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        // SAFETY: the caller's contract; and a new block is larger, and is not handed out yet.
        unsafe {
            let placed = self.hold(
                #[inline(always)]
                |state| {
                    if arena.is_ready(state) {
                        state.zone.resize_small(claim, new_size, align)
                    } else {
                        None
                    }
                },
            );
            let Some((old, new)) = placed else {
                cold_path();
                return self.resize_slow(arena, claim, new_size, align, caller);
            };
            if new.addr().get() == claim.payload {
                return Ok(new);
            }
            copy_grains(old.span, new);
            if self.hold(
                #[inline(always)]
                |state| state.zone.defer_if_admitted(old.span),
            ) {
                return Ok(new);
            }
            cold_path();
            self.finish_resize(claim, new, 0, caller)
        }
    }

    /// # Safety
    /// As for [`LockedZone::resize_in`].
    #[inline(never)]
    unsafe fn resize_slow(
        &self,
        arena: impl Arena<L, C>,
        claim: Claim,
        new_size: usize,
        align: usize,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        let placed = self.hold(
            #[inline(always)]
            |state| {
                arena.prepare(state);
                if state.is_observed() {
                    None
                } else {
                    state.zone.resize_compact(claim, new_size, align)
                }
            },
        );
        // SAFETY: the caller's contract; and `keep` bytes fit in both blocks.
        unsafe {
            match placed {
                Some((new, _)) if new.addr().get() == claim.payload => Ok(new),
                Some((new, keep)) => self.finish_resize(claim, new, keep, caller),
                None => self.resize_any(claim, new_size, align, caller),
            }
        }
    }

    /// # Safety
    /// As for [`LockedZone::resize_in`].
    #[inline(never)]
    unsafe fn resize_any(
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
        if !job.is_apart(new) {
            return Ok(new);
        }
        // SAFETY: the caller's contract; and `keep` bytes fit in both blocks.
        unsafe { self.finish_resize(claim, new, keep, caller) }
    }

    /// Copies the contents to `new`, which is another block, and frees the old one.
    ///
    /// # Safety
    /// `new` has not been handed out, and both blocks have `keep` bytes.
    #[inline(never)]
    pub(crate) unsafe fn finish_resize(
        &self,
        old: Claim,
        new: NonNull<u8>,
        keep: usize,
        caller: Caller,
    ) -> Result<NonNull<u8>, Error> {
        // SAFETY: the caller's contract.
        unsafe {
            copy_payload(old.payload, new, keep);
            if let Err(fault) = self.free_in((), old, caller) {
                let _ = self.free_now(Claim::bare(new));
                return Err(fault.into());
            }
        }
        Ok(new)
    }
}
