//! The longest hold of a locked zone's lock, with deferral on, in a small heap and a large one.

use std::alloc::Layout;
use std::cell::Cell;
use std::ptr::NonNull;

use tagzone::lock::Lock;
use tagzone::{Budget, Handles, LockedZone, Placement, Tag};

use crate::measure::Counter;
use crate::portable::contender::Contender;
use crate::portable::span;
use crate::table::Table;
use crate::trial::Arena;

const KINDS: [&str; 4] = ["requests", "inspection", "placed", "compaction"];

/// Marks each hold as a span of the current kind. A `Cell` keeps it to one thread.
struct Marked(Cell<()>);

thread_local!(static KIND: Cell<usize> = const { Cell::new(0) });

// SAFETY: the type is not `Sync`, and the benchmark has no signal handlers.
unsafe impl Lock for Marked {
    const FREE: Self = Self(Cell::new(()));

    #[inline(always)]
    fn with<R>(&self, work: impl FnOnce() -> R) -> R {
        let kind = KIND.get();
        span::start();
        let result = work();
        span::stop(kind);
        result
    }
}

/// Fills a heap of about `blocks` blocks, frees half, and then asks for what is hard to find.
fn exercise(arena: &mut Arena, blocks: usize) {
    let (zone, region) = (LockedZone::<Marked>::empty(), arena.region(256 * blocks));
    let mut random = fastrand::Rng::with_seed(1);
    let mut layout = |most: u32| {
        let align = if random.u8(..16) == 0 { 64 } else { 8 };
        Layout::from_size_align(random.u32(1..=most) as usize, align).unwrap()
    };
    // SAFETY: the zone goes before the arena is asked again, and each block is freed once.
    unsafe {
        KIND.set(0);
        zone.add_region(region.as_ptr().cast(), region.len())
            .unwrap();
        let handles = Handles::new(&zone, 200).unwrap();
        let mut live: Vec<NonNull<u8>> = Vec::new();
        while let Ok(block) = zone.allocate(
            layout(if live.len().is_multiple_of(20) {
                4000
            } else {
                250
            }),
            Tag::DEFAULT,
        ) {
            live.push(block);
        }
        live.iter()
            .step_by(2)
            .for_each(|&block| zone.free(block).unwrap());
        for block in live.iter().skip(1).step_by(2).take(500) {
            _ = zone.resize(*block, layout(6000));
        }
        _ = zone.allocate(Layout::from_size_align(8, 1 << 30).unwrap(), Tag::DEFAULT);

        KIND.set(1);
        zone.validate().unwrap();
        zone.usage_by_tag(|_, _| ()).unwrap();
        zone.largest_free();

        KIND.set(2);
        (0..200).for_each(|_| _ = zone.allocate(layout(300), Tag::DEFAULT.at(Placement::Top)));

        KIND.set(0);
        (0..200).for_each(|_| _ = handles.insert(&[0u8; 40], Tag::DEFAULT));
        zone.free_tags(Tag::DEFAULT..=Tag::DEFAULT).unwrap();
        KIND.set(3);
        assert!(
            handles
                .compact(Budget {
                    blocks: 1000,
                    bytes: 1 << 20
                })
                .unwrap()
                .blocks
                > 0
        );
    }
}

pub fn table(arena: &mut Arena, counter: &mut Counter) -> Table<'static> {
    let mut table = Table::new(
        "most instructions in one hold of the lock",
        0,
        &[Contender::Tagzone],
    );
    for blocks in [1_000, 100_000] {
        exercise(arena, blocks);
        for (kind, counts) in KINDS.iter().zip(counter.read().chunks(3)) {
            table.add(&format!("{kind}-{blocks}"), [Some(counts[2])]);
        }
    }
    table
}
