//! Works out what is wrong with a block that failed a check. This runs only after a fault.

use super::word::{Word, state};
use super::{GRAIN, MAX_COMPACT, Shape, Site, Used};
use crate::error::FaultKind;

impl Site {
    /// Names the fault of the block that starts here, and the block if one end can be trusted.
    /// `given_back` says that a caller passed it as live. An undamaged live block has no kind.
    pub fn examine(self, given_back: bool) -> (Option<FaultKind>, Option<Used>) {
        let by_header = self.used_block();
        if let Some(block) = by_header {
            if !block.has_inner_headers() {
                return (
                    Some(FaultKind::Underrun),
                    block.is_sealed().then_some(block),
                );
            }
            let (header, by_tail) = (block.shape.header, block.span.header_by_tail());
            if block.has_deferred_tail() {
                let kind = if given_back {
                    FaultKind::DoubleFree
                } else {
                    FaultKind::WriteAfterFree
                };
                return (Some(kind), by_header);
            }
            if by_tail.flip_state(by_tail.state() ^ header.state()) == header {
                return (
                    (!block.is_intact()).then_some(FaultKind::Overrun),
                    by_header,
                );
            }
        }
        // The ends disagree. If the block's own tail is still there, the header was hit.
        if let Some(block) = self.block_by_tail() {
            return (Some(FaultKind::Underrun), Some(block));
        }
        let header = self.header();
        let kind = match (by_header, given_back) {
            (Some(_), _) => FaultKind::Overrun,
            (None, false) if self.free_block().is_some() => FaultKind::WriteAfterFree,
            (None, false) => FaultKind::Metadata,
            (None, true) if header.is_free() || header.state() == state::SPOILED => {
                FaultKind::DoubleFree
            }
            (None, true) => FaultKind::NotABlock,
        };
        (Some(kind), by_header)
    }

    /// Looks ahead for a compact tail that says that its block starts here.
    fn block_by_tail(self) -> Option<Used> {
        let mut extent = GRAIN;
        while extent <= MAX_COMPACT + GRAIN {
            extent += GRAIN;
            let span = self.span(extent)?;
            let tail = core::ptr::with_exposed_provenance::<Word>(span.tail_address());
            // SAFETY: the word is in the region. It may be payload, in use or never written, so
            // the read is volatile, and its value only words a report.
            let header = unsafe { tail.read_volatile() }.seal(tail.addr());
            let shape = Shape {
                header,
                size: header.field().into(),
            };
            let block = Used { span, shape };
            if shape.is_compact() && shape.extent() == extent && block.has_canary() {
                return Some(block);
            }
        }
        None
    }
}
