//! The contexts that can run, and state that they keep or share.

use core::cell::{RefCell, UnsafeCell};

use tagzone::Tag;
use tagzone::context::TagSlot;
use tagzone::lock::Lock;

use crate::board;

/// How many contexts there can be: a main loop and an interrupt, on each of two cores.
pub const CONTEXTS: usize = 4;

pub(crate) static IN_INTERRUPT: PerCore<bool> = PerCore::new(false);

/// The running context, below [`CONTEXTS`]. Interrupts have the odd numbers.
pub fn current() -> usize {
    2 * board::core() + usize::from(IN_INTERRUPT.get())
}

/// A tag slot for each context.
pub struct Slots;

impl Slots {
    fn current() -> &'static PerCore<Tag> {
        static MAIN: PerCore<Tag> = PerCore::new(Tag::DEFAULT);
        static INTERRUPT: PerCore<Tag> = PerCore::new(Tag::DEFAULT);
        if IN_INTERRUPT.get() && !cfg!(feature = "without-slots") {
            &INTERRUPT
        } else {
            &MAIN
        }
    }
}

impl TagSlot for Slots {
    fn get() -> Tag {
        Self::current().get()
    }

    fn set(tag: Tag) {
        Self::current().set(tag);
    }
}

/// A value for each core, which needs no lock and no atomics. It is for values of one word, and for
/// those that only one of a core's two contexts uses.
pub(crate) struct PerCore<T>([UnsafeCell<T>; 2]);

// SAFETY: no core reaches another's value, and an interrupt cannot split the access to a word.
unsafe impl<T: Send> Sync for PerCore<T> {}

impl<T: Copy> PerCore<T> {
    pub const fn new(value: T) -> Self {
        Self([UnsafeCell::new(value), UnsafeCell::new(value)])
    }

    pub fn get(&self) -> T {
        // SAFETY: as for `Sync`.
        unsafe { self.0[board::core()].get().read_volatile() }
    }

    pub fn set(&self, value: T) {
        // SAFETY: as for `Sync`.
        unsafe { self.0[board::core()].get().write_volatile(value) }
    }
}

/// A value behind the board's lock.
pub struct Shared<T>(board::Lock, RefCell<T>);

// SAFETY: the value is reached only under the lock.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// Wraps a value.
    pub const fn new(value: T) -> Self {
        Self(Lock::FREE, RefCell::new(value))
    }

    /// Runs `work` with interrupts masked. It must not come back to this value.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        self.0.with(|| work(&mut self.1.borrow_mut()))
    }
}
