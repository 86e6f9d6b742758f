//! Visiting the blocks in address order.

use core::ptr::NonNull;

use super::Zone;
use crate::error::{Checked, Damage, Fault};
use crate::format::{Flags, Site, Span, Used};
use crate::tag::AnyTag;

/// A live block.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct BlockInfo {
    /// The address of its payload.
    pub address: usize,
    /// The size that was asked for.
    pub size: usize,
    /// Its tag.
    pub tag: AnyTag,
}

impl BlockInfo {
    pub(crate) fn of(block: Used) -> Self {
        Self {
            address: block.payload(),
            size: block.shape.size(),
            tag: block.shape.tag(),
        }
    }
}

/// What one tag owns.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Usage {
    /// The sum of the sizes that were asked for.
    pub bytes: usize,
    /// The number of live blocks.
    pub blocks: usize,
}

impl Usage {
    fn add(&mut self, size: usize) {
        self.bytes += size;
        self.blocks += 1;
    }
}

/// A block of any state, whose two ends agree.
#[derive(Clone, Copy)]
pub(crate) enum Piece {
    /// Live, or held back.
    Used(Used),
    Deferred(Used),
    Free(Span),
}

impl Piece {
    pub fn span(self) -> Span {
        match self {
            Self::Used(block) | Self::Deferred(block) => block.span,
            Self::Free(span) => span,
        }
    }

    pub fn live(self) -> Option<Used> {
        match self {
            Self::Used(block) if !block.shape.flags().has(Flags::HELD) => Some(block),
            _ => None,
        }
    }
}

impl Zone {
    /// The site at the boundary `at`, or at the start of the next region if no block starts there.
    #[inline]
    pub(crate) fn seek(&self, at: usize) -> Checked<Option<Site>> {
        if let Some(site) = self.space.regions.home().site(at) {
            return Ok(Some(site));
        }
        let bounds = self
            .space
            .regions
            .first_from(at)?
            .map(|region| region.bounds);
        Ok(bounds.and_then(|bounds| bounds.site(at.max(bounds.span().first()))))
    }

    #[inline]
    pub(crate) fn piece_at(&self, site: Site) -> Checked<Piece> {
        let run = self.space.run.span();
        let piece = if site.address() == run.first() && run.extent() != 0 {
            Some(Piece::Free(run))
        } else if site.looks_free() {
            site.free_block().map(Piece::Free)
        } else {
            site.used_block().and_then(|block| match block.is_sealed() {
                true => Some(Piece::Used(block)),
                false => block.has_deferred_tail().then_some(Piece::Deferred(block)),
            })
        };
        piece.ok_or(Damage::at(site.address()))
    }

    /// The block at or after the boundary `at`, which then moves past it.
    #[inline]
    pub(crate) fn step(&self, at: &mut usize) -> Checked<Option<(Site, Piece)>> {
        let Some(site) = self.seek(*at)? else {
            return Ok(None);
        };
        let piece = self.piece_at(site)?;
        *at = piece.span().end();
        Ok(Some((site, piece)))
    }

    /// The live blocks, in address order. A whole walk takes time in the number of blocks.
    ///
    /// If it meets damage that hides the next block, its last item is the fault.
    pub fn blocks(&self) -> impl Iterator<Item = Result<BlockInfo, Fault>> {
        let mut position = Some(0);
        core::iter::from_fn(move || {
            loop {
                match self.step(position.as_mut()?) {
                    Ok(Some((_, piece))) if piece.live().is_none() => {}
                    Ok(found) => return found?.1.live().map(BlockInfo::of).map(Ok),
                    Err(damage) => {
                        position = None;
                        return Some(Err(self.explain(damage)));
                    }
                }
            }
        })
    }

    /// Whether `pointer`, which may be anything at all, is the payload of a live block.
    ///
    /// Walks its region up to there, and reads only headers and tails. It is `false` if damage
    /// stops the walk.
    pub fn contains(&self, pointer: *const u8) -> bool {
        let Some(mut at) = self.region_start(pointer.addr()) else {
            return false;
        };
        loop {
            if let Some(answer) = self.contains_step(&mut at, pointer.addr()) {
                return answer;
            }
        }
    }

    pub(crate) fn region_start(&self, address: usize) -> Option<usize> {
        self.space
            .regions
            .site(address)
            .map(|site| site.bounds().span().first())
    }

    /// One block of the walk to `address`, and the answer once there is one.
    pub(crate) fn contains_step(&self, at: &mut usize, address: usize) -> Option<bool> {
        match self.step(at) {
            Ok(Some(_)) if *at <= address => None,
            Ok(Some((_, piece))) => {
                Some(piece.live().is_some_and(|block| block.payload() == address))
            }
            _ => Some(false),
        }
    }

    /// What `tag` owns. Walks the heap.
    ///
    /// # Errors
    /// A [`Fault`] if damage stops the walk.
    pub fn usage(&self, tag: impl Into<AnyTag>) -> Result<Usage, Fault> {
        usage_of(|each| self.each_block(each), tag.into())
    }

    fn each_block(&self, visit: &mut dyn FnMut(BlockInfo)) -> Result<(), Fault> {
        self.blocks().try_for_each(|block| block.map(&mut *visit))
    }

    /// Calls `visit` for each tag that owns anything, in order of id. Walks the heap once for
    /// every 16 such tags, which keeps the stack small.
    ///
    /// # Errors
    /// A [`Fault`] if damage stops a walk.
    pub fn usage_by_tag(&self, visit: impl FnMut(AnyTag, Usage)) -> Result<(), Fault> {
        usage_by_tag(|each| self.each_block(each), visit)
    }

    /// The size and tag of a live or static block, from its pointer alone, in constant time.
    ///
    /// # Errors
    /// A [`Fault`] if a guard of the block has been changed, or if it is no such block.
    ///
    /// # Safety
    /// If `block` points into the middle of a payload, nothing else is writing to that.
    pub unsafe fn info(&self, block: NonNull<u8>) -> Result<BlockInfo, Fault> {
        let claim = super::Claim::bare(block);
        match self.live(claim, Flags::NONE) {
            Ok(live) => Ok(BlockInfo::of(live.block)),
            Err(damage) => {
                // SAFETY: a claim without a size needs no promise.
                let (size, tag) = unsafe { self.excuse(claim, damage) }?;
                Ok(BlockInfo {
                    address: claim.payload,
                    size,
                    tag,
                })
            }
        }
    }
}

/// The total of one tag, from a `walk` that visits every live block.
pub(crate) fn usage_of(
    walk: impl FnOnce(&mut dyn FnMut(BlockInfo)) -> Result<(), Fault>,
    tag: AnyTag,
) -> Result<Usage, Fault> {
    let mut usage = Usage::default();
    walk(&mut |block| {
        if block.tag == tag {
            usage.add(block.size);
        }
    })?;
    Ok(usage)
}

/// Totals by tag, from any number of calls to `walk`, each of which visits every live block.
pub(crate) fn usage_by_tag(
    mut walk: impl FnMut(&mut dyn FnMut(BlockInfo)) -> Result<(), Fault>,
    mut visit: impl FnMut(AnyTag, Usage),
) -> Result<(), Fault> {
    totals(
        |each| walk(&mut |block| each(block.tag.id(), block.size)),
        |id, usage| visit(AnyTag::from_id(id), usage),
    )
}

/// Totals by key, in order of key, without allocating. Each call to `walk` gives the key and size
/// of every block, and settles the 16 least keys that are left.
pub(crate) fn totals<K: Ord + Copy>(
    mut walk: impl FnMut(&mut dyn FnMut(K, usize)) -> Result<(), Fault>,
    mut visit: impl FnMut(K, Usage),
) -> Result<(), Fault> {
    let mut settled = None;
    loop {
        let mut least = [None::<(K, Usage)>; 16];
        walk(&mut |key, size| {
            let index = least.partition_point(|entry| entry.is_some_and(|(other, _)| other < key));
            let Some(rest) = least
                .get_mut(index..)
                .filter(|rest| !rest.is_empty() && settled < Some(key))
            else {
                return;
            };
            if rest[0].is_some_and(|(other, _)| other != key) {
                rest.rotate_right(1);
                rest[0] = None;
            }
            rest[0].get_or_insert((key, Usage::default())).1.add(size);
        })?;
        least
            .into_iter()
            .flatten()
            .for_each(|(key, usage)| visit(key, usage));
        let [.., Some((last, _))] = least else {
            return Ok(());
        };
        settled = Some(last);
    }
}
