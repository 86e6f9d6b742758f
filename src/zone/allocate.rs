//! Allocation: the fast path, the general attempt, and the rescue when that fails.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::{Live, Mode, Piece, Zone};
use crate::error::{Checked, Error};
use crate::format::{Flags, GRAIN, Shape, Span, Used, compact_extent};
use crate::index::{Cursor, DeferredLists, List, MAX_DEFERRED, MAX_SMALL, Need, Search};
use crate::tag::Tag;

/// How far the fast path may cut into the run before holes and deferred blocks are considered.
const WINDOW: usize = 2048;
/// Deferred blocks are merged while they are more than this part of the merged free space.
const PRESSURE: usize = 1;

/// A request, and the block that it replaces if that could be resized in place instead.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub need: Need,
    pub old: Option<Live>,
}

impl Job {
    #[inline(always)]
    pub fn new(layout: Layout, tag: Tag) -> Self {
        let shape = Shape::new(layout.size(), tag.any(), tag.flags);
        Self {
            need: Need::new(shape, layout.align()),
            old: None,
        }
    }

    #[inline(always)]
    pub fn resizing(old: Live, new_size: usize, align: usize) -> Self {
        let shape = old.block.shape;
        Self {
            need: Need::new(
                Shape::new(capped(new_size), shape.tag(), shape.flags()),
                align,
            ),
            old: Some(old),
        }
    }

    /// The request, unless it is too large to be one.
    pub fn layout(&self) -> Option<Layout> {
        Layout::from_size_align(self.need.shape.size(), self.need.align_mask + 1).ok()
    }
}

/// A size that is too large still fits in no region after this, and sums on it cannot wrap.
#[inline(always)]
pub(super) fn capped(size: usize) -> usize {
    size.min(isize::MAX as usize)
}

/// How far the rescue of one request has come.
pub(crate) struct Rescue<'a> {
    /// Caps the merging at what was deferred at the start, however fast others free.
    merges_left: usize,
    search: Search<'a>,
}

impl Zone {
    /// Allocates a block for `layout`, owned by `tag`. Its contents are not initialised.
    ///
    /// The payload is at least 8-aligned. A block under 64 KiB takes its size rounded up to 8
    /// (and at least 8), plus 8. The cost is amortised constant; only a request that is about to
    /// fail searches the blocks of its own size class.
    ///
    /// # Errors
    /// [`Error::Full`] or [`Error::Fragmented`] if no free space fits it, or [`Error::Fault`] if
    /// the free space that it would use is damaged.
    #[inline(always)]
    pub fn allocate(&mut self, layout: Layout, tag: Tag) -> Result<NonNull<u8>, Error> {
        match self.allocate_fast(layout, tag) {
            Some(block) => Ok(block),
            None => self.allocate_slow(layout, tag),
        }
    }

    /// Reuses a deferred block or cuts from the window. It changes nothing if it cannot.
    #[inline(always)]
    pub(crate) fn allocate_fast(&mut self, layout: Layout, tag: Tag) -> Option<NonNull<u8>> {
        if tag.flags != Flags::NONE {
            return None;
        }
        let (size, align) = (layout.size(), layout.align());
        let aligned = |span: &Span| span.first() & (align - 1) == 0;
        let span = 'found: {
            let list = if size.wrapping_sub(1) < MAX_SMALL {
                Some(DeferredLists::small(size))
            } else if size.wrapping_sub(1) < MAX_DEFERRED {
                self.deferred.shared(size)
            } else {
                return None;
            };
            if let Some(list) = list
                && let Some(head) = self.deferred.head(list).filter(aligned)
            {
                self.deferred.pop(list, head).ok()?;
                break 'found head;
            }
            let window = self.space.run.window();
            if window.extent() < compact_extent(size) || !aligned(&window) {
                return None;
            }
            self.space.run.cut(compact_extent(size))
        };
        Some(self.create(span, Shape::compact(size, tag.any())))
    }

    #[inline(always)]
    pub(super) fn create(&mut self, span: Span, shape: Shape) -> NonNull<u8> {
        self.figures.add_block(span.extent());
        Used::create(span, shape).pointer()
    }

    #[inline(never)]
    fn allocate_slow(&mut self, layout: Layout, tag: Tag) -> Result<NonNull<u8>, Error> {
        self.pursue(&Job::new(layout, tag))
    }

    /// Tries a job until it is done or nothing more can be tried.
    #[inline]
    pub(super) fn pursue(&mut self, job: &Job) -> Result<NonNull<u8>, Error> {
        let mut outcome = self.attempt(job);
        if outcome == Ok(None) {
            outcome = self.rescue(job);
        }
        match outcome {
            Ok(Some(block)) => Ok(block),
            Ok(None) => Err(self.refuse(&job.need)),
            Err(damage) => Err(self.explain(damage).into()),
        }
    }

    #[cold]
    fn rescue(&mut self, job: &Job) -> Checked<Option<NonNull<u8>>> {
        let cursor = Cursor::by_list();
        let mut rescue = self.start_rescue(job, &cursor);
        while self.rescue_slice(job, &mut rescue)? {
            if let Some(block) = self.attempt(job)? {
                return Ok(Some(block));
            }
        }
        Ok(None)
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

    /// One bounded try at a job. The result is the old block's payload if it was resized in place.
    #[inline(never)]
    pub(crate) fn attempt(&mut self, job: &Job) -> Checked<Option<NonNull<u8>>> {
        let need = &job.need;
        if let Some(old) = &job.old
            && self.resize_in_place(old, need)?
        {
            return Ok(Some(old.block.pointer()));
        }
        let span = match self.deferred_for(need) {
            Some((list, head)) => {
                self.deferred.pop(list, head)?;
                head
            }
            None => {
                if self.deferred_bytes() > self.space.bytes() / PRESSURE {
                    self.merge_slice()?;
                }
                let placed = need.shape.flags().has(Flags::PLACED);
                let source = if placed {
                    self.space.placed_fit(need)
                } else {
                    self.space.good_fit(need)
                };
                let Some(source) = source? else {
                    return Ok(None);
                };
                // SAFETY: the search has just checked it.
                unsafe { self.take(source, need) }
            }
        };
        Ok(Some(self.create(span, need.shape)))
    }

    /// Does a job in the region at `start`, which is new and has room for it.
    pub(crate) fn attempt_in_span(
        &mut self,
        start: usize,
        job: &Job,
    ) -> Checked<Option<NonNull<u8>>> {
        let Some(site) = self.seek(start)? else {
            return Ok(None);
        };
        let source = self.space.free_after(site)?;
        // SAFETY: it has just been checked.
        let span = job
            .need
            .gap_in(source)
            .map(|_| unsafe { self.take(source, &job.need) });
        Ok(span.map(|span| self.create(span, job.need.shape)))
    }

    /// The deferred list that serves a compact block of this extent now.
    #[inline(always)]
    pub(super) fn list_for(&self, extent: usize) -> Option<List> {
        match extent - GRAIN {
            size @ ..=MAX_SMALL => Some(DeferredLists::small(size)),
            size => self.deferred.shared(size),
        }
    }

    #[inline(always)]
    fn deferred_for(&self, need: &Need) -> Option<(List, Span)> {
        let list = self
            .list_for(need.extent)
            .filter(|_| need.shape.is_compact())?;
        let head = self.deferred.head(list)?;
        (head.first() & need.align_mask == 0).then_some((list, head))
    }

    /// Cuts the block for `need` out of `source`, where it fits, and gives back the rest.
    ///
    /// # Safety
    /// `source` is the run, or a free block that has just been checked.
    #[inline(always)]
    pub(crate) unsafe fn take(&mut self, source: Span, need: &Need) -> Span {
        let (gap, block, rest) = need.carve(source);
        // SAFETY: the caller's contract.
        unsafe { self.space.claim(source) };
        // More small requests tend to follow, so they get what is left of this block.
        let small = need.extent <= MAX_SMALL + GRAIN && need.shape.is_compact();
        if small && rest.extent() > GRAIN {
            self.space.replace_run(rest);
        } else {
            self.space.give_back(rest);
        }
        if small && !self.mode.has(Mode::OBSERVED) {
            self.space.run.open_window(WINDOW);
        }
        self.space.give_back(gap);
        block
    }

    #[inline(always)]
    pub(crate) fn start_rescue<'a>(&self, job: &Job, cursor: &'a Cursor) -> Rescue<'a> {
        let merges_left = self.deferred_bytes() / GRAIN;
        Rescue {
            merges_left,
            search: Search::new(job.need.extent, cursor),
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
            rescue.merges_left -= 1;
            return Ok(true);
        }
        if self.space.search_slice(&job.need, &mut rescue.search)? {
            return Ok(true);
        }
        // Only a walk finds the strays of 64-bit targets. The patrol's place is kept between
        // requests, so filling all of them takes one round.
        let wants_stray = job.need.extent == 2 * GRAIN && job.need.align_mask < GRAIN;
        if !(self.space.has_strays() && wants_stray) {
            return Ok(false);
        }
        if let Some(Piece::Free(span)) = self.patrol()?
            && span.extent() == job.need.extent
            && span.first() != self.space.run.span().first()
        {
            // SAFETY: the patrol has just checked it.
            unsafe { self.space.make_run(span) };
        }
        Ok(true)
    }
}
