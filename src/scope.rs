//! An allocator whose blocks all go when it does.

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;

use crate::context::{Context, DefaultContext};
use crate::error::{Error, Fault};
use crate::heap::{Heap, allocator};
use crate::lock::{DefaultLock, Lock};
use crate::locked::LockedZone;
use crate::tag::{AnyTag, Tag};

const SCOPES: u32 = (AnyTag::FIRST_FOREIGN - AnyTag::FIRST_SCOPE) as u32;

/// An [`Allocator`](allocator_api2::alloc::Allocator) whose blocks are all freed when it is
/// dropped, even those that were leaked. It has a reserved tag to itself, so no other block goes.
///
/// Dropping it is free if no block is left, and otherwise walks the heap up to the last one.
///
/// ```
/// use allocator_api2::boxed::Box;
/// use tagzone::StaticHeap;
///
/// static HEAP: StaticHeap<4096> = StaticHeap::new();
///
/// let level = HEAP.scope().unwrap();
/// let map: &mut [u8; 100] = Box::leak(Box::new_in([0; 100], &level));
/// map[0] = 1;
/// drop(level);
/// assert_eq!(HEAP.stats().live_blocks, 0);
/// ```
///
/// No block can outlive it:
///
/// ```compile_fail,E0505
/// # use {allocator_api2::boxed::Box, tagzone::StaticHeap};
/// # static HEAP: StaticHeap<4096> = StaticHeap::new();
/// let level = HEAP.scope().unwrap();
/// let map: &mut [u8; 100] = Box::leak(Box::new_in([0; 100], &level));
/// drop(level);
/// map[0] = 1;
/// ```
#[derive(Debug)]
pub struct Scope<'z, L: Lock = DefaultLock, C: Context = DefaultContext>(Counted<'z, L, C>);

/// The scope as a heap. It is private, because it would give away the reserved tag.
#[derive(Debug)]
struct Counted<'z, L: Lock, C> {
    zone: &'z LockedZone<L, C>,
    index: u8,
    blocks: Cell<usize>,
}

impl<L: Lock, C: Context> LockedZone<L, C> {
    /// Opens a scope, in constant time. It is `None` if the zone has 30 open already.
    pub fn scope(&self) -> Option<Scope<'_, L, C>> {
        self.hold(|state| {
            let index = Some(state.scopes.trailing_ones()).filter(|&index| index < SCOPES)?;
            state.scopes |= 1 << index;
            Some(Scope(Counted {
                zone: self,
                index: index as u8,
                blocks: Cell::new(0),
            }))
        })
    }
}

impl<L: Lock, C: Context> Scope<'_, L, C> {
    /// The tag that reports show for this scope's blocks.
    pub fn tag(&self) -> AnyTag {
        self.0.current_tag().any()
    }
}

impl<L: Lock, C: Context> Drop for Scope<'_, L, C> {
    fn drop(&mut self) {
        let (
            Counted {
                zone,
                index,
                blocks,
            },
            tag,
        ) = (&self.0, self.tag());
        // SAFETY: only this scope has the tag, and whatever borrowed the scope has gone.
        let free_all =
            || unsafe { zone.free_chosen(blocks.get(), |block| block.shape.tag() == tag) };
        // After a fault some blocks may keep the tag, so no other scope may have it.
        if blocks.get() == 0 || free_all().is_ok() {
            zone.hold(|state| state.scopes &= !(1 << index));
        }
    }
}

// SAFETY: the zone's own contract. The blocks stay until the scope is dropped.
unsafe impl<L: Lock, C: Context> Heap for Counted<'_, L, C> {
    #[inline]
    fn current_tag(&self) -> Tag {
        Tag::reserved(AnyTag::from_id(AnyTag::FIRST_SCOPE + self.index))
    }

    #[inline]
    fn obtain(&self, layout: Layout, tag: Tag) -> Result<NonNull<u8>, Error> {
        self.zone
            .obtain(layout, tag)
            .inspect(|_| self.blocks.update(|blocks| blocks + 1))
    }

    #[inline]
    unsafe fn release(&self, block: NonNull<u8>, layout: Layout) -> Result<(), Fault> {
        // SAFETY: the caller's contract.
        unsafe { self.zone.release(block, layout) }
            .inspect(|()| self.blocks.update(|blocks| blocks.wrapping_sub(1)))
    }

    #[inline]
    unsafe fn replace(
        &self,
        block: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<u8>, Error> {
        // SAFETY: the caller's contract.
        unsafe { self.zone.replace(block, old, new) }
    }
}

allocator!([L: Lock, C: Context] Scope<'_, L, C>, |scope| &scope.0, scope.0.current_tag());
