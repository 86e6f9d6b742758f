//! Validation. It only reads, and it moves up through the heap, so it ends on any contents.

use super::figures::Figures;
use super::{Piece, Zone};
use crate::error::{Checked, Damage, Fault, FaultKind};
use crate::format::Site;

/// The sums of one pass over the heap.
pub(crate) struct Audit {
    /// The figures, and the deferred bytes, when the pass began.
    began_with: (Figures, usize),
    used: usize,
    blocks: usize,
    deferred: usize,
    total: usize,
}

impl Audit {
    pub fn new(zone: &Zone) -> Self {
        let began_with = (zone.figures, zone.deferred_bytes());
        Self {
            began_with,
            used: 0,
            blocks: 0,
            deferred: 0,
            total: 0,
        }
    }

    /// Checks the block at `at` and moves past it. Says whether there was one.
    pub fn step(&mut self, zone: &Zone, at: &mut usize) -> Result<bool, Fault> {
        let Some(piece) = zone
            .checked_step(at)
            .map_err(|damage| zone.explain(damage))?
        else {
            return self.recount(zone).map(|()| false);
        };
        let extent = piece.span().extent();
        self.total = self.total.wrapping_add(extent);
        match piece {
            Piece::Used(_) => {
                (self.used, self.blocks) = (self.used.wrapping_add(extent), self.blocks + 1)
            }
            Piece::Deferred(_) => self.deferred = self.deferred.wrapping_add(extent),
            Piece::Free(_) => {}
        }
        Ok(true)
    }

    /// The sums mean nothing if the heap changed between two steps.
    fn recount(&self, zone: &Zone) -> Result<(), Fault> {
        let stats = zone.stats();
        let figures = (
            stats.used,
            stats.live_blocks,
            zone.deferred_bytes(),
            stats.capacity,
        );
        let changed = self.began_with != (zone.figures, zone.deferred_bytes());
        if changed || figures == (self.used, self.blocks, self.deferred, self.total) {
            return Ok(());
        }
        Err(Fault::new(
            FaultKind::Figures,
            zone.space.regions.home().span().first(),
        ))
    }
}

impl Zone {
    /// Checks every header, tail, canary and link, and recounts the figures.
    ///
    /// Only reads, takes time in the number of blocks, and ends whatever the heap holds.
    ///
    /// # Errors
    /// The [`Fault`] at the lowest address.
    pub fn validate(&self) -> Result<(), Fault> {
        let (mut audit, mut at) = (Audit::new(self), 0);
        while audit.step(self, &mut at)? {}
        Ok(())
    }

    /// Checks the next `blocks` blocks, carrying on from the last call, and says whether that
    /// finished a round of the heap. An idle loop that calls this finds damage soon after it is
    /// done. Unlike [`Zone::validate`], it does not recount the figures.
    ///
    /// # Errors
    /// The first [`Fault`]. The next call starts a new round.
    pub fn validate_step(&mut self, blocks: usize) -> Result<bool, Fault> {
        for _ in 0..blocks {
            if self
                .patrol()
                .map_err(|damage| self.explain(damage))?
                .is_none()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Checks the block at the zone's own cursor. After the last, the cursor starts again.
    pub(super) fn patrol(&mut self) -> Checked<Option<Piece>> {
        let mut at = core::mem::take(&mut self.space.cursors.patrol);
        let piece = self.checked_step(&mut at)?;
        if piece.is_some() {
            self.space.cursors.patrol = at;
        }
        Ok(piece)
    }

    fn checked_step(&self, at: &mut usize) -> Checked<Option<Piece>> {
        let Some((site, piece)) = self.step(at)? else {
            return Ok(None);
        };
        if self.is_sound(site, piece) {
            Ok(Some(piece))
        } else {
            Err(Damage::at(site.address()))
        }
    }

    /// The checks that go beyond a block's two ends.
    pub(crate) fn is_sound(&self, site: Site, piece: Piece) -> bool {
        match piece {
            Piece::Used(block) => block.is_intact(),
            Piece::Deferred(block) => block.span.deferred_link().is_some(),
            Piece::Free(span) => {
                span.first() == self.space.run.span().first()
                    || self.space.checked_free(site).is_ok()
            }
        }
    }
}
