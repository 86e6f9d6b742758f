//! All that a locked zone tries before it lets a request fail.

use core::ptr::NonNull;

use super::{LockedZone, State};
use crate::error::{Error, Fault};
use crate::index::Cursor;
use crate::lock::Lock;
use crate::zone::{Job, rescue};

impl<L: Lock, C> State<L, C> {
    /// Whether the zone is to act as if it were full.
    pub fn is_capped(&self, _job: &Job) -> bool {
        core::cfg_select! {
            feature = "diagnostics" => { self.observer.is_over_cap(self.zone.stats().used, _job) }
            _ => { false }
        }
    }
}

impl<L: Lock, C> LockedZone<L, C> {
    pub(super) fn pursue_unobserved(&self, job: &Job) -> Result<NonNull<u8>, Error> {
        let outcome = self.pursue(job);
        #[cfg(feature = "diagnostics")]
        let outcome = outcome.inspect_err(|&error| self.announce(job, error));
        outcome
    }

    /// Tries a job until it is done or nothing more can be tried.
    pub(crate) fn pursue(&self, job: &Job) -> Result<NonNull<u8>, Error> {
        loop {
            let outcome = self.rescue_or_borrow(job);
            // What was freed or merged may have emptied a span.
            self.repay();
            if let Some(block) = outcome.map_err(|fault| self.report(fault))? {
                return Ok(block);
            }
            if !self.make_room(job)? {
                return Err(self.give_up(job, false));
            }
            self.repay();
        }
    }

    /// Counts a failure, and says why it happened.
    pub(crate) fn give_up(&self, job: &Job, on_purpose: bool) -> Error {
        self.hold(|state| {
            let error = state.zone.refuse(&job.need);
            if on_purpose || state.is_capped(job) {
                Error::Full
            } else {
                error
            }
        })
    }

    /// Frees something, the cheapest to lose first, and says whether it could.
    fn make_room(&self, job: &Job) -> Result<bool, Fault> {
        #[cfg(feature = "diagnostics")]
        if self.let_go_down_to(0)? {
            return Ok(true);
        }
        let (purge, reclaim) = self.hold(|state| (state.purgeable.purge, state.reclaim));
        let purged = purge
            .map_or(Ok(false), |purge| purge(self, job))
            .map_err(|fault| self.report(fault))?;
        Ok(purged
            || reclaim
                .zip(job.layout())
                .is_some_and(|(hook, layout)| hook(layout)))
    }

    fn rescue_or_borrow(&self, job: &Job) -> Result<Option<NonNull<u8>>, Fault> {
        if cfg!(feature = "diagnostics") && self.hold(|state| state.is_capped(job)) {
            return Ok(None);
        }
        let mut outcome = self.hold(|state| state.zone.first_attempt(job));
        if outcome == Ok(None) {
            outcome = self.watching(Cursor::by_list(), |cursor| rescue(self, job, cursor));
        }
        match outcome.map_err(|damage| self.explain(damage))? {
            None => self
                .hold(|state| state.loan.borrow)
                .map_or(Ok(None), |borrow| borrow(self, job)),
            block => Ok(block),
        }
    }
}
