//! A scratch area that is emptied once a frame.

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;

use allocator_api2::alloc::{AllocError, Allocator};

/// One block, handed out piece by piece and taken back all at once.
///
/// ```
/// use core::alloc::Layout;
/// use tagzone::{Scratch, StaticHeap};
///
/// static HEAP: StaticHeap<4096> = StaticHeap::new();
///
/// let mut scratch = Scratch::new(1024, &HEAP)?;
/// for frame in 0..100 {
///     let parts = [Layout::new::<[u32; 4]>(), Layout::new::<[u8; 900]>()];
///     let [header, pixels] = scratch.reserve(parts).unwrap();
///     (header[0], pixels[0]) = (frame, 255);
///     assert!(scratch.reserve(parts).is_none());
///     scratch.reset();
/// }
/// # Ok::<(), allocator_api2::alloc::AllocError>(())
/// ```
///
/// It cannot be reset between two parts of one upload:
///
/// ```compile_fail,E0502
/// # use core::alloc::Layout;
/// # static HEAP: tagzone::StaticHeap<4096> = tagzone::StaticHeap::new();
/// let mut scratch = tagzone::Scratch::new(1024, &HEAP).unwrap();
/// let [header] = scratch.reserve([Layout::new::<u32>()]).unwrap();
/// scratch.reset();
/// header[0] = 1;
/// ```
#[derive(Debug)]
pub struct Scratch<A: Allocator> {
    block: NonNull<u8>,
    layout: Layout,
    used: Cell<usize>,
    allocator: A,
}

// SAFETY: the scratch area owns its block.
unsafe impl<A: Allocator + Send> Send for Scratch<A> {}

impl<A: Allocator> Scratch<A> {
    /// Allocates an area of `capacity` bytes. A [tagged](crate::Tagged) allocator gives it a tag.
    ///
    /// # Errors
    /// If that allocation fails.
    pub fn new(capacity: usize, allocator: A) -> Result<Self, AllocError> {
        let layout = Layout::from_size_align(capacity, 8).map_err(|_| AllocError)?;
        let block = allocator.allocate(layout)?.cast();
        Ok(Self {
            block,
            layout,
            used: Cell::new(0),
            allocator,
        })
    }

    /// Reserves a zeroed part for each layout, or none of them if they do not all fit. It costs
    /// the zeroing.
    #[expect(clippy::mut_from_ref, reason = "each part is handed out once")]
    pub fn reserve<const N: usize>(&self, parts: [Layout; N]) -> Option<[&mut [u8]; N]> {
        let base = self.block.addr().get();
        let (mut offsets, mut used) = ([0; N], self.used.get());
        for (offset, part) in offsets.iter_mut().zip(parts) {
            *offset = (base + used).checked_next_multiple_of(part.align())? - base;
            used = offset
                .checked_add(part.size())
                .filter(|&end| end <= self.layout.size())?;
        }
        self.used.set(used);
        Some(core::array::from_fn(|index| {
            let size = parts[index].size();
            // SAFETY: the part is in the block, above every earlier one, and `reset` and `drop`
            // cannot run while it is borrowed.
            unsafe {
                let start = self.block.add(offsets[index]);
                start.write_bytes(0, size);
                NonNull::slice_from_raw_parts(start, size).as_mut()
            }
        }))
    }

    /// The bytes that are not reserved, in constant time.
    pub fn remaining(&self) -> usize {
        self.layout.size() - self.used.get()
    }

    /// Takes back every part, in constant time.
    pub fn reset(&mut self) {
        self.used.set(0);
    }
}

impl<A: Allocator> Drop for Scratch<A> {
    fn drop(&mut self) {
        // SAFETY: the block came from this allocator with this layout.
        unsafe { self.allocator.deallocate(self.block, self.layout) };
    }
}
