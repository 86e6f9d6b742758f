//! Checks the block that a caller hands back, and explains whatever check fails.

use core::ptr::NonNull;

use super::Zone;
use crate::error::{Checked, Damage, Fault, FaultKind};
use crate::format::{Flags, GRAIN, Site, Used, is_ready_made, static_block_at};
use crate::tag::{AnyTag, Tag};

/// What a caller says is a block.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub payload: usize,
    /// From the caller's layout. Without one, the pointer may be anything at all.
    pub size: Option<usize>,
}

impl Claim {
    #[inline(always)]
    pub fn sized(block: NonNull<u8>, size: usize) -> Self {
        Self {
            payload: block.addr().get(),
            size: Some(size),
        }
    }

    #[inline(always)]
    pub fn bare(block: NonNull<u8>) -> Self {
        Self {
            payload: block.addr().get(),
            size: None,
        }
    }
}

/// A live block whose guards are intact, and the site where it starts.
#[derive(Clone, Copy)]
pub(crate) struct Live {
    pub site: Site,
    pub block: Used,
}

impl Zone {
    /// The live block that `claim` names, if it has none of the `barred` flags.
    #[inline]
    pub(crate) fn live(&self, claim: Claim, barred: Flags) -> Checked<Live> {
        let find = || {
            let site = self.space.regions.site(claim.payload)?.start_of_payload()?;
            let block = site.used_block()?;
            let sound = block.payload() == claim.payload
                && claim.size.is_none_or(|size| size == block.shape.size())
                && !block.shape.flags().has(barred.with(Flags::HELD))
                && block.is_intact();
            sound.then_some(Live { site, block })
        };
        find().ok_or(Damage::CLAIM)
    }

    /// The tag and placement of the live block that `claim` names.
    pub(crate) fn tag_of(&self, claim: Claim) -> Option<Tag> {
        let shape = self.live(claim, Flags::OWNED).ok()?.block.shape;
        Some(Tag::reserved(shape.tag()).with_flags(shape.flags().only(Flags::PLACED)))
    }

    /// The damage of a block that the zone itself knows to be at `payload`.
    pub(crate) fn blame(&self, payload: NonNull<u8>) -> Damage {
        let site = self
            .space
            .regions
            .site(payload.addr().get())
            .and_then(Site::start_of_payload);
        Damage::at(site.map_or(payload.addr().get(), Site::address))
    }

    /// The block that `claim` names, if it is small enough to defer, intact, and may be deferred.
    ///
    /// # Safety
    /// A claim with a size is of a block of this zone, or a static one.
    #[inline(always)]
    pub(super) unsafe fn deferrable(&self, claim: Claim, max_size: usize) -> Option<Used> {
        let size = match claim.size {
            Some(size) => size,
            None => {
                let site = self.space.regions.home().site(claim.payload)?;
                site.compact_size()
                    .filter(|size| size + GRAIN <= site.room_after())?
            }
        };
        let in_range = claim.payload.wrapping_sub(self.deferrable_first) < self.deferrable_len;
        if size.wrapping_sub(1) >= max_size || !in_range {
            return None;
        }
        // SAFETY: the caller's contract, or else the header and its extent are in the region.
        unsafe { Used::intact_compact(claim.payload, size) }
    }

    /// After `claim` has led to `damage`: the size and tag of the static block that it names, or
    /// else the fault.
    ///
    /// # Safety
    /// As for [`Zone::deferrable`].
    #[cold]
    #[inline(never)]
    pub(crate) unsafe fn excuse(
        &self,
        claim: Claim,
        damage: Damage,
    ) -> Result<(usize, AnyTag), Fault> {
        if damage != Damage::CLAIM {
            return Err(self.explain(damage));
        }
        let payload = claim.payload;
        let site = self.space.regions.site(payload);
        let limit = if let Some(site) = site {
            Some(payload + site.room_after())
        } else if claim.size.is_some() || is_ready_made(payload) {
            Some(usize::MAX)
        } else {
            let inside = self.statics.start + GRAIN <= payload && payload < self.statics.end;
            inside.then_some(self.statics.end)
        };
        // SAFETY: up to `limit` is a region, the static range, or a block by the contract.
        let found = limit.and_then(|limit| unsafe { static_block_at(payload, limit) });
        if let Some((size, tag)) = found {
            if claim.size.is_none_or(|claimed| claimed == size) {
                return Ok((size, tag));
            }
            return Err(Fault {
                tag: Some(tag),
                size: Some(size),
                ..Fault::new(FaultKind::WrongSize, payload)
            });
        }
        Err(self.fault_at(payload, Some(claim)))
    }

    /// The fault behind damage that the zone met by itself.
    #[inline]
    pub(crate) fn explain(&self, damage: Damage) -> Fault {
        if damage.is_before() {
            return Fault::new(FaultKind::Neighbour, damage.address());
        }
        self.fault_at(damage.address(), None)
    }

    /// Examines the block that starts at `address`, or whose payload a caller says is there.
    #[cold]
    #[inline(never)]
    fn fault_at(&self, address: usize, claim: Option<Claim>) -> Fault {
        let unknown = if claim.is_some() {
            FaultKind::NotABlock
        } else {
            FaultKind::Metadata
        };
        let mut fault = Fault::new(unknown, address);
        let mut site = match self.space.regions.first_from(address) {
            Ok(region) => region.and_then(|region| region.bounds.site(address)),
            Err(descriptor) => return Fault::new(FaultKind::Metadata, descriptor.address()),
        };
        if claim.is_some() {
            site = site.and_then(Site::start_of_payload);
        }
        let Some((kind, block)) = site.map(|site| site.examine(claim.is_some())) else {
            return fault;
        };
        fault.kind = kind.unwrap_or(unknown);
        if let Some(block) = block.filter(|block| claim.is_none() || block.payload() == address) {
            let shape = block.shape;
            (fault.address, fault.tag, fault.size) =
                (block.payload(), Some(shape.tag()), Some(shape.size()));
            if let (None, Some(claim)) = (kind, claim) {
                fault.kind = if shape.flags().has(Flags::HELD) {
                    FaultKind::DoubleFree
                } else if claim.size.is_some_and(|size| size != shape.size()) {
                    FaultKind::WrongSize
                } else {
                    FaultKind::Misuse
                };
            }
        }
        fault
    }
}
