//! What a zone does when an attempt fails: it merges what was deferred, then searches whole lists.

use core::ptr::NonNull;

use super::{Job, Mode, Piece, Zone};
use crate::error::{Checked, Error};
use crate::format::GRAIN;
use crate::index::{Cursor, Need, Search};

/// How far the rescue of one request has come.
pub(crate) struct Rescue<'a> {
    /// Caps the merging at what was deferred at the start, however fast others free.
    merges_left: usize,
    search: Search<'a>,
    /// How often the patrol has come to the end of the heap.
    rounds: u8,
}

impl Zone {
    /// Tries a job until it is done or nothing more can be tried.
    #[inline(never)]
    pub(super) fn pursue(&mut self, job: &Job) -> Result<NonNull<u8>, Error> {
        let cursor = Cursor::by_list();
        let mut rescue = self.start_rescue(job, &cursor);
        loop {
            let has_more = match self.attempt(job) {
                Ok(Some(block)) => return Ok(block),
                Ok(None) => self.rescue_slice(job, &mut rescue),
                Err(damage) => Err(damage),
            };
            match has_more {
                Ok(true) => {}
                Ok(false) => return Err(self.refuse(&job.need)),
                Err(damage) => return Err(self.explain(damage).into()),
            }
        }
    }

    /// Counts a failure, and says why it happened.
    #[inline(always)]
    pub(crate) fn refuse(&mut self, need: &Need) -> Error {
        self.figures.failed = self.figures.failed.saturating_add(1);
        if self.figures.free() < need.extent {
            Error::Full
        } else {
            Error::Fragmented
        }
    }

    #[inline(always)]
    pub(crate) fn start_rescue<'a>(&self, job: &Job, cursor: &'a Cursor) -> Rescue<'a> {
        Rescue {
            merges_left: self.deferred_bytes(),
            search: Search::new(job.need.extent, cursor),
            rounds: 0,
        }
    }

    /// One bounded slice of the work that may let a failed attempt succeed. Says whether there
    /// was any left to do.
    #[inline]
    pub(crate) fn rescue_slice(&mut self, job: &Job, rescue: &mut Rescue<'_>) -> Checked<bool> {
        if self.mode.has(Mode::BOUNDED) {
            return Ok(false);
        }
        if rescue.merges_left != 0 && self.merge_slice()? {
            rescue.merges_left -= GRAIN;
            return Ok(true);
        }
        if self.space.search_slice(&job.need, &mut rescue.search)? {
            return Ok(true);
        }
        // Only a walk finds the strays of 64-bit targets. The patrol's place is kept between
        // requests, so filling all of them takes one round.
        if !self.space.has_strays() || job.need.extent != 2 * GRAIN {
            return Ok(false);
        }
        match self.patrol()? {
            Some(Piece::Free(span))
                if job.need.gap_in(span).is_some()
                    && span.first() != self.space.run.span().first() =>
            {
                // SAFETY: the patrol has just checked it.
                unsafe { self.space.make_run(span) };
            }
            None => rescue.rounds += 1,
            _ => {}
        }
        // Strays may all be misaligned for it. The first round is only the rest of one.
        Ok(rescue.rounds < 2)
    }
}
