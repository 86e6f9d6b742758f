//! When and where something was allocated.

use core::fmt;
use core::panic::Location;

use super::Observer;
use crate::format::{RecordWords, Used};

/// Where a call came from.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum CallSite {
    /// Not known: there is no backtrace hook or no room, or the zone itself made the call.
    Unknown,
    /// A direct call.
    Source(&'static Location<'static>),
    /// Return addresses, innermost first, the allocator's own among them.
    Stack(&'static [usize]),
}

impl fmt::Display for CallSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("an unknown call site"),
            Self::Source(location) => location.fmt(f),
            Self::Stack(frames) => {
                let mut separators = core::iter::once("").chain(core::iter::repeat(" < "));
                frames
                    .iter()
                    .zip(&mut separators)
                    .try_for_each(|(frame, before)| write!(f, "{before}{frame:#x}"))
            }
        }
    }
}

/// When and where an operation happened.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The operation's number, from 1. It wraps.
    pub sequence: u32,
    /// The low 32 bits of the clock, or 0 without one.
    pub time: u32,
    /// The epoch.
    pub epoch: u32,
    /// The call site.
    pub site: CallSite,
}

/// A record as it is stored. All zero means none.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Stamp {
    pub sequence: u32,
    pub time: u32,
    pub epoch: u32,
    /// The call stack's id, or zero.
    pub stack: u32,
    /// The exposed address of a `Location`, or zero.
    pub location: usize,
}

/// What a block's prefix holds.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Stored {
    pub stamp: Stamp,
    /// Nonzero once the block is held back and poisoned.
    pub next_held: usize,
    padding: [u8; PADDING],
}

const PADDING: usize = size_of::<RecordWords>() - size_of::<Stamp>() - size_of::<usize>();

static_assertions::assert_eq_size!(Stored, RecordWords, [u8; 32]);

impl Stamp {
    pub const NONE: Self = Self {
        sequence: 0,
        time: 0,
        epoch: 0,
        stack: 0,
        location: 0,
    };
}

impl Stored {
    pub fn new(stamp: Stamp) -> Self {
        Self {
            stamp,
            next_held: 0,
            padding: [0; PADDING],
        }
    }

    pub fn of(block: Used) -> Option<Self> {
        // SAFETY: both are plain integers, of one size and without gaps.
        block
            .record()
            .map(|words| unsafe { core::mem::transmute::<RecordWords, Self>(words) })
    }

    pub fn write(self, block: Used) {
        // SAFETY: as in `of`.
        block.set_record(unsafe { core::mem::transmute::<Self, RecordWords>(self) });
    }
}

impl Observer {
    pub(super) fn resolve(&self, stamp: Stamp) -> Record {
        let location = core::ptr::with_exposed_provenance::<Location<'static>>(stamp.location);
        // SAFETY: it is null or came from a `'static` reference, and a block's prefix has a check.
        let source = unsafe { location.as_ref() }.map(CallSite::Source);
        let site = source
            .or(self.stacks.get(stamp.stack).map(CallSite::Stack))
            .unwrap_or(CallSite::Unknown);
        Record {
            sequence: stamp.sequence,
            time: stamp.time,
            epoch: stamp.epoch,
            site,
        }
    }
}

/// The block's stamp, if it has one.
pub(super) fn stamp_of(block: Used) -> Option<Stamp> {
    Stored::of(block)
        .map(|stored| stored.stamp)
        .filter(|stamp| stamp.sequence != 0)
}
