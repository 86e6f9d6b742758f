//! Looking at a locked zone, one block for each hold of the lock.

use core::fmt;
use core::ptr::NonNull;

use super::LockedZone;
use crate::error::Fault;
use crate::format::{Used, largest_request};
use crate::index::Cursor;
use crate::lock::{Finally, Lock};
use crate::tag::AnyTag;
use crate::zone::{Audit, BlockInfo, Usage, largest_extent, usage_by_tag, usage_of};

impl<L: Lock, C> LockedZone<L, C> {
    /// Checks the whole heap, as [`Zone::validate`](crate::Zone::validate) does. Others may use
    /// it meanwhile; the figures are then not recounted.
    ///
    /// # Errors
    /// As there.
    pub fn validate(&self) -> Result<(), Fault> {
        let outcome = self.watching(Cursor::by_address(), |cursor| {
            let mut audit = self.hold(|state| Audit::new(&state.zone));
            while self.hold(|state| cursor.advance(|at| audit.step(&state.zone, at)))? {}
            Ok(())
        });
        #[cfg(feature = "diagnostics")]
        let outcome = outcome.and_then(|()| self.validate_held());
        outcome.map_err(|fault| self.named(fault))
    }

    /// Checks the next few blocks, as [`Zone::validate_step`](crate::Zone::validate_step) does.
    ///
    /// # Errors
    /// As there.
    pub fn validate_step(&self, blocks: usize) -> Result<bool, Fault> {
        for _ in 0..blocks {
            if self
                .hold(|state| state.zone.validate_step(1))
                .map_err(|fault| self.named(fault))?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Calls `visit`, with the lock released, for the live blocks in address order.
    ///
    /// The heap may change meanwhile, also from `visit`. Each block that lives throughout is
    /// visited exactly once. It takes time in the number of blocks.
    ///
    /// # Errors
    /// A [`Fault`] if damage stops the walk.
    pub fn walk(&self, mut visit: impl FnMut(BlockInfo)) -> Result<(), Fault> {
        self.walk_reading(BlockInfo::of, &mut visit)
    }

    /// `read` runs under the lock, and `visit` outside it.
    pub(crate) fn walk_reading<T>(
        &self,
        read: impl Fn(Used) -> T,
        mut visit: impl FnMut(T),
    ) -> Result<(), Fault> {
        let outcome = self.walking(|cursor| {
            let next = || {
                self.checked(|state| {
                    let found = cursor.advance(|at| state.zone.step(at))?;
                    Ok(found.map(|(_, piece)| piece.live().map(&read)))
                })
            };
            while let Some(found) = next()? {
                found.into_iter().for_each(&mut visit);
            }
            Ok(())
        });
        outcome.map_err(|fault| self.named(fault))
    }

    /// Runs a walk, during which no block is moved.
    pub(crate) fn walking<R>(&self, walk: impl FnOnce(&Cursor) -> R) -> R {
        self.hold(|state| state.walks += 1);
        let _done = Finally(|| self.hold(|state| state.walks -= 1));
        self.watching(Cursor::by_address(), walk)
    }

    /// What `tag` owns, as [`Zone::usage`](crate::Zone::usage) gives it.
    ///
    /// # Errors
    /// As there.
    pub fn usage(&self, tag: impl Into<AnyTag>) -> Result<Usage, Fault> {
        usage_of(|each| self.walk(each), tag.into())
    }

    /// What each tag owns, as [`Zone::usage_by_tag`](crate::Zone::usage_by_tag) gives it.
    ///
    /// # Errors
    /// As there.
    pub fn usage_by_tag(&self, visit: impl FnMut(AnyTag, Usage)) -> Result<(), Fault> {
        usage_by_tag(|each| self.walk(each), visit)
    }

    /// Prints as a table of what each tag owns, and the figures. Printing it costs
    /// [`LockedZone::usage_by_tag`]; a fault that stops that is printed too.
    pub fn table(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            let names = self.hold(|state| state.names);
            let mut written = writeln!(f, "{:>10} {:>8}  tag", "bytes", "blocks");
            let walked = self.usage_by_tag(|tag, Usage { bytes, blocks }| {
                written = written
                    .and_then(|()| writeln!(f, "{bytes:>10} {blocks:>8}  {}", tag.named(names)));
            });
            written?;
            if let Err(fault) = walked {
                writeln!(f, "stopped by {fault}")?;
            }
            let stats = self.stats();
            write!(
                f,
                "{} of {} bytes used, {} at the peak; {} failed requests",
                stats.used, stats.capacity, stats.peak, stats.failed_requests
            )
        })
    }

    /// The size and tag of a block, as [`Zone::info`](crate::Zone::info) gives them.
    ///
    /// # Errors
    /// As there.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn info(&self, block: NonNull<u8>) -> Result<BlockInfo, Fault> {
        // SAFETY: the caller's contract.
        self.hold(|state| unsafe { state.zone.info(block) })
            .map_err(|fault| self.named(fault))
    }

    /// Whether `pointer` is a live block, as [`Zone::contains`](crate::Zone::contains) says.
    pub fn contains(&self, pointer: *const u8) -> bool {
        self.watching(Cursor::by_address(), |cursor| {
            let start = self.hold(|state| {
                state
                    .zone
                    .region_start(pointer.addr())
                    .map(|at| cursor.at.set(at))
            });
            let step = || {
                self.hold(|state| cursor.advance(|at| state.zone.contains_step(at, pointer.addr())))
            };
            start.is_some() && core::iter::repeat_with(step).find_map(|answer| answer) == Some(true)
        })
    }

    /// The largest request that succeeds now without borrowing, purging or reclaiming, as
    /// [`Zone::largest_free`](crate::Zone::largest_free) gives it.
    pub fn largest_free(&self) -> usize {
        let flags = core::cfg_select! {
            feature = "diagnostics" => { self.hold(|state| state.observer.new_block_flags()) }
            _ => { crate::format::Flags::NONE }
        };
        largest_request(self.largest_extent(), flags)
    }

    /// The figure of [`Zone::fragmentation`](crate::Zone::fragmentation), from 0 to 100.
    pub fn fragmentation(&self) -> u8 {
        let largest = self.largest_extent();
        self.stats().fragmentation(largest)
    }

    fn largest_extent(&self) -> usize {
        self.watching(Cursor::by_list(), |cursor| largest_extent(self, cursor))
            .unwrap_or(0)
    }
}
