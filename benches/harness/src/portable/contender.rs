//! The allocators that are compared, and how each is set up.

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;

use super::adapters::{Empty, Heap, OneRegion, Rlsf, ViaGlobal};

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    Empty,
    Tagzone,
    /// tagzone with deferral off.
    Bounded,
    Talc,
    Rlsf,
    #[cfg(feature = "o1heap")]
    O1heap,
    Dlmalloc,
    LinkedList,
}

/// Receives a heap of whichever type.
pub trait Visitor {
    type Output;
    fn visit(self, heap: impl Heap) -> Self::Output;
}

impl<T, F: FnOnce(&mut dyn Heap) -> T> Visitor for F {
    type Output = T;
    fn visit(self, mut heap: impl Heap) -> T {
        self(&mut heap)
    }
}

type Talc = talc::TalcCell<talc::source::Manual>;

impl Contender {
    /// All but [`Self::Empty`].
    pub const ALL: &[Self] = &[
        Self::Tagzone,
        Self::Bounded,
        Self::Talc,
        Self::Rlsf,
        #[cfg(feature = "o1heap")]
        Self::O1heap,
        Self::Dlmalloc,
        Self::LinkedList,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Tagzone => "tagzone",
            Self::Bounded => "bounded",
            Self::Talc => "talc",
            Self::Rlsf => "rlsf",
            #[cfg(feature = "o1heap")]
            Self::O1heap => "o1heap",
            Self::Dlmalloc => "dlmalloc",
            Self::LinkedList => "linked-list",
        }
    }

    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Empty | Self::Tagzone | Self::Bounded)
    }

    /// The largest alignment that it can give.
    pub fn max_align(self) -> usize {
        #[cfg(feature = "o1heap")]
        if self == Self::O1heap {
            return o1heap::ALIGNMENT;
        }
        usize::MAX
    }

    /// The size of the allocator's own struct, for a region of `len` bytes.
    pub fn struct_size(self, len: usize) -> usize {
        match self {
            Self::Empty => 0,
            Self::Tagzone | Self::Bounded => size_of::<tagzone::Zone>(),
            Self::Talc => size_of::<Talc>(),
            Self::Rlsf => least_rlsf_size(len),
            #[cfg(feature = "o1heap")]
            Self::O1heap => size_of::<o1heap::O1Heap>(),
            Self::Dlmalloc => size_of::<dlmalloc::Dlmalloc<OneRegion>>(),
            Self::LinkedList => size_of::<linked_list_allocator::Heap>(),
        }
    }

    /// Finishes setting up a heap that will move no more. dlmalloc takes its region at the first
    /// request, and points to itself from then on.
    pub fn settle(self, heap: &mut dyn Heap) {
        let layout = Layout::new::<u8>();
        if self == Self::Dlmalloc {
            // SAFETY: the size is not zero, and the block is freed as it was allocated.
            unsafe { heap.allocate(layout).map(|block| heap.free(block, layout)) };
        }
    }

    /// Sets the allocator up in `region` and visits it. Returns `None` if it refuses the region.
    ///
    /// # Safety
    ///
    /// The region is writable, 64-aligned, at least 64 bytes long, and the heap's alone until this
    /// returns.
    pub unsafe fn visit<V: Visitor>(self, region: NonNull<[u8]>, visitor: V) -> Option<V::Output> {
        let (start, len) = (region.as_ptr().cast::<u8>(), region.len());
        // SAFETY: the caller's promise; no heap outlives the visit.
        Some(unsafe {
            match self {
                Self::Empty => visitor.visit(Empty),
                Self::Tagzone | Self::Bounded => {
                    let mut zone = tagzone::Zone::empty();
                    if self == Self::Bounded {
                        zone.set_deferral(false);
                    }
                    zone.add_region(start, len).ok()?;
                    visitor.visit(zone)
                }
                Self::Talc => {
                    let heap = Talc::new(talc::source::Manual);
                    heap.claim(start, len)?;
                    visitor.visit(ViaGlobal(heap))
                }
                // Levels beyond the heap's size change neither placement nor the code's path, so
                // one type serves for each width of bitmap.
                Self::Rlsf if len <= rlsf::GRANULARITY << 16 => {
                    let mut heap = Rlsf::<u16, 16>::new();
                    heap.insert_free_block_ptr(region)?;
                    visitor.visit(heap)
                }
                Self::Rlsf => {
                    let mut heap = Rlsf::<u32, 26>::new();
                    heap.insert_free_block_ptr(region)?;
                    visitor.visit(heap)
                }
                #[cfg(feature = "o1heap")]
                Self::O1heap => {
                    let heap = o1heap::O1Heap::empty();
                    heap.init(start, len).ok()?;
                    visitor.visit(ViaGlobal(heap))
                }
                Self::Dlmalloc => {
                    let system = OneRegion(Cell::new(Some(region)));
                    let mut heap = dlmalloc::Dlmalloc::new_with_allocator(system);
                    // Its documentation's settings for an embedded heap.
                    assert!(heap.set_granularity(32 * size_of::<usize>()));
                    heap.set_max_release_check_rate(0);
                    visitor.visit(heap)
                }
                Self::LinkedList => visitor.visit(linked_list_allocator::Heap::new(start, len)),
            }
        })
    }
}

/// The size of the smallest [`Rlsf`] whose lists cover `len` bytes.
fn least_rlsf_size(len: usize) -> usize {
    macro_rules! try_levels {
        ($bitmap:ty: $($levels:literal)*) => {$(
            if len <= rlsf::GRANULARITY << $levels {
                return size_of::<Rlsf<$bitmap, $levels>>();
            }
        )*};
    }
    try_levels!(u16: 8 9 10 11 12 13 14 15 16);
    try_levels!(u32: 17 18 19 20 21 22 23 24 25);
    size_of::<Rlsf<u32, 26>>()
}
