//! The ways in which a program reaches an allocator.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::{self, NonNull};

use allocator_api2::alloc::{AllocError, Allocator};
use spin::mutex::SpinMutex;

use crate::portable::adapters::{Block, Empty, Heap};
use crate::portable::contender::{Contender, Visitor};

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The unlocked core.
    Zone,
    /// `GlobalAlloc`, with its lock.
    Global,
    /// `GlobalAlloc`, with two threads that each play the workload.
    Threads,
    /// `Allocator`, with its lock.
    Allocator,
    /// The C interface, or a peer's `GlobalAlloc`, at the alignment of `malloc`.
    C,
}

impl Form {
    pub const ALL: &[Self] = &[
        Self::Zone,
        Self::Global,
        Self::Threads,
        Self::Allocator,
        Self::C,
    ];

    pub fn name(self) -> &'static str {
        ["zone", "global", "threads", "allocator", "c"][self as usize]
    }

    pub fn threads(self) -> usize {
        if self == Self::Threads { 2 } else { 1 }
    }
}

/// A heap with a lock.
pub trait Shared: GlobalAlloc + Allocator + Sync {}
impl<T: GlobalAlloc + Allocator + Sync> Shared for T {}

/// Sets up the contender's locked form in `region`. Returns `None` if it has none or refuses.
///
/// # Safety
///
/// As for [`Contender::visit`].
pub unsafe fn with_shared<T>(
    contender: Contender,
    region: NonNull<[u8]>,
    run: &mut dyn FnMut(&dyn Shared) -> T,
) -> Option<T> {
    let (start, len) = (region.as_ptr().cast::<u8>(), region.len());
    // SAFETY: the caller's promise; no heap outlives `run`.
    unsafe {
        match contender {
            Contender::Empty => Some(run(&Unlocked)),
            Contender::Tagzone => {
                let heap: tagzone::LockedZone = tagzone::LockedZone::empty();
                heap.add_region(start, len).ok()?;
                Some(run(&heap))
            }
            Contender::Bounded => None,
            Contender::Talc => {
                let heap = talc::TalcLock::<SpinMutex<()>, _>::new(talc::source::Manual);
                heap.lock().claim(start, len)?;
                Some(run(&heap))
            }
            _ => contender.visit(region, Lock(run)),
        }
    }
}

struct Lock<'a, T>(&'a mut dyn FnMut(&dyn Shared) -> T);

impl<T> Visitor for Lock<'_, T> {
    type Output = T;
    fn visit(self, heap: impl Heap) -> T {
        self.0(&Locked(SpinMutex::new(heap)))
    }
}

/// A core behind the spin lock that tagzone and talc are given.
struct Locked<H>(SpinMutex<H>);

// SAFETY: the lock serialises all access, and no peer is tied to a thread.
unsafe impl<H> Sync for Locked<H> {}

/// The empty allocator takes no lock, so that the others' locks are counted.
struct Unlocked;

/// Implements both traits over an expression that gives a [`Heap`].
macro_rules! share {
    ([$($generics:tt)*] $type:ty, |$this:ident| $heap:expr) => {
        // SAFETY: each call goes to a heap with the same contract. `Unlocked`'s blocks are not
        // memory, and only `replay`, which touches none, sees them.
        unsafe impl<$($generics)*> GlobalAlloc for $type {
            unsafe fn alloc(&$this, layout: Layout) -> *mut u8 {
                // SAFETY: the caller's promise.
                unsafe { $heap.allocate(layout) }.map_or(ptr::null_mut(), NonNull::as_ptr)
            }
            unsafe fn dealloc(&$this, block: *mut u8, layout: Layout) {
                // SAFETY: the caller's promise.
                unsafe { $heap.free(NonNull::new_unchecked(block), layout) };
            }
            unsafe fn realloc(&$this, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
                // SAFETY: the caller's promise.
                unsafe { $heap.reallocate(NonNull::new_unchecked(block), layout, size) }
                    .map_or(ptr::null_mut(), NonNull::as_ptr)
            }
        }

        // SAFETY: as above; `replay` asks for no empty block and never changes an alignment.
        unsafe impl<$($generics)*> Allocator for $type {
            fn allocate(&$this, layout: Layout) -> Allocation {
                // SAFETY: as above.
                sized(unsafe { $heap.allocate(layout) }, layout)
            }
            unsafe fn deallocate(&$this, block: NonNull<u8>, layout: Layout) {
                // SAFETY: the caller's promise.
                unsafe { $heap.free(block, layout) };
            }
            unsafe fn grow(&$this, block: NonNull<u8>, old: Layout, new: Layout) -> Allocation {
                // SAFETY: the caller's promise.
                sized(unsafe { $heap.reallocate(block, old, new.size()) }, new)
            }
            unsafe fn shrink(&$this, block: NonNull<u8>, old: Layout, new: Layout) -> Allocation {
                // SAFETY: the caller's promise.
                sized(unsafe { $heap.reallocate(block, old, new.size()) }, new)
            }
        }
    };
}

share!([H: Heap] Locked<H>, |self| self.0.lock());
share!([] Unlocked, |self| Empty);

type Allocation = Result<NonNull<[u8]>, AllocError>;

fn sized(block: Block, layout: Layout) -> Allocation {
    let block = block.ok_or(AllocError)?;
    Ok(NonNull::slice_from_raw_parts(block, layout.size()))
}

/// One thread's way to a shared heap: through `Allocator` if `API`, or else `GlobalAlloc`.
pub struct Handle<'a, const API: bool>(pub &'a dyn Shared);

impl Heap for Handle<'_, false> {
    unsafe fn allocate(&mut self, layout: Layout) -> Block {
        // SAFETY: the caller's promise.
        NonNull::new(unsafe { self.0.alloc(layout) })
    }
    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.0.dealloc(block.as_ptr(), layout) };
        true
    }
    unsafe fn reallocate(&mut self, block: NonNull<u8>, layout: Layout, size: usize) -> Block {
        // SAFETY: the caller's promise.
        NonNull::new(unsafe { self.0.realloc(block.as_ptr(), layout, size) })
    }
}

impl Heap for Handle<'_, true> {
    unsafe fn allocate(&mut self, layout: Layout) -> Block {
        self.0.allocate(layout).ok().map(NonNull::cast)
    }
    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.0.deallocate(block, layout) };
        true
    }
    unsafe fn reallocate(&mut self, block: NonNull<u8>, old: Layout, size: usize) -> Block {
        let resize = if size >= old.size() {
            Allocator::grow
        } else {
            Allocator::shrink
        };
        // SAFETY: the caller's promise, and the direction was just chosen.
        let resized = unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            resize(self.0, block, old, new)
        };
        resized.ok().map(NonNull::cast)
    }
}
