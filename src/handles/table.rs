//! The slots behind handles. Each method that takes the zone's state runs under its lock.

use core::alloc::Layout;
use core::ptr::{self, NonNull};

use super::HandleError;
use crate::error::Checked;
use crate::format::Flags;
use crate::index::Cursor;
use crate::lock::Lock;
use crate::locked::State;
use crate::zone::{Claim, Live};

/// Who is using a slot's block: nobody, a number of shared pins, or one of the cases below.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Access(u16);

impl Access {
    pub const IDLE: Self = Self(0);
    pub const EXCLUSIVE: Self = Self(u16::MAX - 2);
    pub const MOVING: Self = Self(u16::MAX - 1);
    const VACANT: Self = Self(u16::MAX);

    /// With one more shared pin, if that is allowed.
    pub fn shared(self) -> Option<Self> {
        (self.0 < Self::EXCLUSIVE.0 - 1).then(|| Self(self.0 + 1))
    }

    /// With one pin, of either kind, less.
    pub fn unpinned(self) -> Self {
        if self == Self::EXCLUSIVE {
            Self::IDLE
        } else {
            Self(self.0 - 1)
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Slot {
    /// The block's owner variable, so it is null once the block is purged.
    pub payload: *mut u8,
    /// The number of items. In a vacant slot, the index of the next vacant one.
    pub len: usize,
    pub generation: u32,
    pub access: Access,
    pub align_log: u8,
    pub purgeable: bool,
}

impl Slot {
    /// Whether a handle of this generation still has its block.
    pub fn check(&self, generation: u32) -> Result<(), HandleError> {
        if self.generation != generation {
            Err(HandleError::Stale)
        } else if self.payload.is_null() {
            Err(HandleError::Purged)
        } else {
            Ok(())
        }
    }

    pub fn may_be_purged(&self) -> bool {
        self.purgeable && self.access == Access::IDLE
    }
}

/// What a table keeps besides its slots.
pub(super) struct Ledger {
    /// The first vacant slot, or the capacity.
    vacant: usize,
    /// Where the search for purged slots carries on.
    rover: usize,
    pub is_compacting: bool,
    /// Whether this round of compaction has moved anything yet.
    pub has_moved: bool,
}

#[repr(C)]
struct Head {
    /// Where compaction carries on.
    cursor: Cursor,
    ledger: Ledger,
    slots: [Slot; 0],
}

pub(super) struct Table {
    head: NonNull<Head>,
    capacity: usize,
}

impl Table {
    pub fn layout(capacity: usize) -> Option<Layout> {
        Some(
            Layout::new::<Head>()
                .extend(Layout::array::<Slot>(capacity).ok()?)
                .ok()?
                .0,
        )
    }

    /// # Safety
    /// `block` has the layout for `capacity`, and is the table's alone for as long as that is used.
    pub unsafe fn new(block: NonNull<u8>, capacity: usize) -> Self {
        let table = Self {
            head: block.cast(),
            capacity,
        };
        let ledger = Ledger {
            vacant: 0,
            rover: 0,
            is_compacting: false,
            has_moved: false,
        };
        // SAFETY: the caller's contract.
        unsafe {
            table.head.write(Head {
                cursor: Cursor::by_address(),
                ledger,
                slots: [],
            });
            for index in 0..capacity {
                let slot = Slot {
                    payload: ptr::null_mut(),
                    len: index + 1,
                    generation: 0,
                    access: Access::VACANT,
                    align_log: 0,
                    purgeable: false,
                };
                table.slot_pointer(index).write(slot);
            }
        }
        table
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn as_block(&self) -> NonNull<u8> {
        self.head.cast()
    }

    pub fn cursor(&self) -> &Cursor {
        // SAFETY: the head is valid, and the cursor is never borrowed mutably.
        unsafe { &(*self.head.as_ptr()).cursor }
    }

    /// The owner variable of a slot's block.
    pub fn owner(&self, index: usize) -> *mut *mut u8 {
        self.slot_pointer(index).cast()
    }

    fn slot_pointer(&self, index: usize) -> *mut Slot {
        self.head
            .as_ptr()
            .wrapping_add(1)
            .cast::<Slot>()
            .wrapping_add(index)
    }

    pub fn address_of(&self, index: usize) -> usize {
        self.slot_pointer(index).addr()
    }

    /// The index of the slot at `address`, if it is one of this table's.
    pub fn index_of(&self, address: usize) -> Option<usize> {
        Some(address.wrapping_sub(self.address_of(0)) / size_of::<Slot>())
            .filter(|&index| index < self.capacity)
    }

    /// `index` is below the capacity. Borrowing the state shows that the lock is held, and keeps
    /// the zone from writing to the slot meanwhile.
    pub fn slot<'s, L, C>(&self, _state: &'s mut State<L, C>, index: usize) -> &'s mut Slot {
        debug_assert!(index < self.capacity);
        // SAFETY: as documented.
        unsafe { &mut *self.slot_pointer(index) }
    }

    pub fn ledger<'s, L, C>(&self, _state: &'s mut State<L, C>) -> &'s mut Ledger {
        // SAFETY: as for `slot`.
        unsafe { &mut (*self.head.as_ptr()).ledger }
    }

    /// The block of a slot, checked, if it has one.
    pub fn block<L: Lock, C>(
        &self,
        state: &mut State<L, C>,
        index: usize,
    ) -> Checked<Option<Live>> {
        let Some(payload) = NonNull::new(self.slot(state, index).payload) else {
            return Ok(None);
        };
        let live = state.zone.live(Claim::bare(payload), Flags::NONE);
        live.map(Some).map_err(|_| state.zone.blame(payload))
    }

    /// Takes a vacant slot. If there is none, looks whether one more slot was purged.
    pub fn reserve<L, C>(&self, state: &mut State<L, C>) -> Option<usize> {
        if self.ledger(state).vacant == self.capacity {
            let rover = self.ledger(state).rover;
            self.ledger(state).rover = if rover + 1 == self.capacity {
                0
            } else {
                rover + 1
            };
            let slot = self.slot(state, rover);
            if slot.access == Access::IDLE && slot.payload.is_null() {
                self.vacate(state, rover);
            }
        }
        let index = Some(self.ledger(state).vacant).filter(|&index| index < self.capacity)?;
        let slot = self.slot(state, index);
        (slot.access, slot.purgeable) = (Access::EXCLUSIVE, false);
        self.ledger(state).vacant = slot.len;
        Some(index)
    }

    /// Makes every handle to the slot stale. A slot that has run out of generations is retired.
    pub fn vacate<L, C>(&self, state: &mut State<L, C>, index: usize) {
        let next = self.ledger(state).vacant;
        let slot = self.slot(state, index);
        (slot.access, slot.len) = (Access::VACANT, next);
        slot.generation += 1;
        if slot.generation != u32::MAX {
            self.ledger(state).vacant = index;
        }
    }
}
