//! Reads traces and plays them against a heap.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::adapters::Heap;
use super::span;

/// One call, on the block in a slot. The variants are span kinds 0, 1 and 2.
#[derive(Clone, Copy)]
pub enum Call {
    Allocate { slot: u32, size: u32, align: u16 },
    Free { slot: u32 },
    Reallocate { slot: u32, size: u32 },
}

/// The calls in a trace's text. Panics at a line that is not one.
pub fn parse(trace: &str) -> impl Iterator<Item = Call> {
    let lines = trace.lines().map(str::trim);
    lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| parse_line(line).unwrap_or_else(|| panic!("not a trace line: {line}")))
}

fn parse_line(line: &str) -> Option<Call> {
    let mut words = line.split_ascii_whitespace();
    let letter = words.next()?;
    let mut number = || words.next()?.parse::<u32>().ok();
    let slot = number()?;
    Some(match letter {
        "a" => Call::Allocate {
            slot,
            size: number()?,
            align: number()?.try_into().ok()?,
        },
        "f" => Call::Free { slot },
        "r" => Call::Reallocate {
            slot,
            size: number()?,
        },
        _ => return None,
    })
}

/// A live block.
#[derive(Clone, Copy)]
pub struct Slot {
    block: NonNull<u8>,
    layout: Layout,
}

impl Slot {
    pub const EMPTY: Self = Self {
        block: NonNull::dangling(),
        layout: Layout::new::<()>(),
    };
}

/// Makes the calls, each in a span if `MARKED`. Returns `None` at the first that the heap refuses.
///
/// Every heap runs this same code and is called through its table, so that none is inlined and an
/// empty allocator shows the harness's share exactly.
///
/// # Safety
///
/// Sizes are between 1 and 1 GiB, alignments are powers of two, and each slot that is freed or
/// reallocated holds a live block of this heap.
#[inline(never)]
pub unsafe fn replay<const MARKED: bool>(
    heap: &mut dyn Heap,
    calls: impl Iterator<Item = Call>,
    slots: &mut [Slot],
) -> Option<()> {
    let heap = core::hint::black_box(heap);
    for call in calls {
        // SAFETY: the caller's promise.
        unsafe {
            match call {
                Call::Allocate { slot, size, align } => {
                    let layout = Layout::from_size_align_unchecked(size as usize, align.into());
                    let block = marked::<MARKED, _>(0, || heap.allocate(layout))?;
                    slots[slot as usize] = Slot { block, layout };
                }
                Call::Free { slot } => {
                    let Slot { block, layout } = slots[slot as usize];
                    let freed = marked::<MARKED, _>(1, || heap.free(block, layout));
                    assert!(freed, "the heap reported a fault");
                }
                Call::Reallocate { slot, size } => {
                    let Slot { block, layout } = slots[slot as usize];
                    let size = size as usize;
                    let block = marked::<MARKED, _>(2, || heap.reallocate(block, layout, size))?;
                    let layout = Layout::from_size_align_unchecked(size, layout.align());
                    slots[slot as usize] = Slot { block, layout };
                }
            }
        }
    }
    Some(())
}

#[inline(always)]
fn marked<const MARKED: bool, T>(kind: usize, call: impl FnOnce() -> T) -> T {
    if MARKED {
        span::start();
    }
    let result = call();
    if MARKED {
        span::stop(kind);
    }
    result
}
