//! What only tagzone does: retagging, and freeing by tag.

use std::alloc::Layout;
use std::hint::black_box;
use std::ptr::{self, NonNull};
use std::time::{Duration, Instant};

use tagzone::{Tag, Zone};
use tagzone_c::{HEAP, TAGZONE_OK, TagId};

use crate::c::Interface;
use crate::measure::Counter;
use crate::portable::contender::Contender;
use crate::portable::span;
use crate::table::Table;
use crate::trial::Arena;

const TAGS: [Tag; 2] = [Tag::new(1).unwrap(), Tag::new(2).unwrap()];
const RETAGS: usize = 10_000;
const RETAGGED_BLOCKS: usize = 1_000;

/// Prepares a heap, and passes the work to be measured to its argument.
type Case<'a> = &'a mut dyn FnMut(&mut dyn FnMut(&mut dyn FnMut()));

/// Sizes up to 200, each with one of the two tags. They are the same on every target.
fn requests(count: usize) -> impl Iterator<Item = (Layout, Tag)> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(move |_| {
        let layout = Layout::from_size_align(random.u32(1..=200) as usize, 8).unwrap();
        (layout, TAGS[usize::from(random.bool())])
    })
}

fn zone_with(arena: &mut Arena, count: usize) -> (Zone, Vec<NonNull<u8>>) {
    let (mut zone, region) = (Zone::empty(), arena.region(256 * count));
    // SAFETY: each case drops its zone before it asks the arena again.
    unsafe { zone.add_region(region.as_ptr().cast(), region.len()) }.unwrap();
    let blocks = requests(count).map(|(layout, tag)| zone.allocate(layout, tag).unwrap());
    let blocks = blocks.collect();
    (zone, blocks)
}

/// Retags blocks at random, by an indirect call each.
fn retags(
    blocks: &[NonNull<u8>],
    measure: &mut dyn FnMut(&mut dyn FnMut()),
    retag: &mut dyn FnMut(NonNull<u8>, Tag) -> bool,
) {
    let mut random = fastrand::Rng::with_seed(2);
    let mut pick = |count: usize| random.u32(..count as u32) as usize;
    let calls: Vec<_> = (0..RETAGS)
        .map(|_| (blocks[pick(blocks.len())], TAGS[pick(2)]))
        .collect();
    let retag = black_box(retag);
    measure(&mut || {
        calls
            .iter()
            .for_each(|&(block, tag)| assert!(retag(block, tag)))
    });
}

/// Instructions if there is a counter, or else the least nanoseconds of 21 rounds.
fn cost(counter: &mut Option<&mut Counter>, case: Case) -> f64 {
    if let Some(counter) = counter {
        case(&mut |work| {
            span::start();
            work();
            span::stop(0);
        });
        return counter.read()[1];
    }
    let mut least = Duration::MAX;
    for _ in 0..21 {
        case(&mut |work| {
            let start = Instant::now();
            work();
            least = least.min(start.elapsed());
        });
    }
    least.as_nanos() as f64
}

pub fn tables(arena: &mut Arena, mut counter: Option<&mut Counter>) -> [Table<'static>; 2] {
    let unit = if counter.is_some() {
        "instructions"
    } else {
        "ns"
    };
    let table = |title| Table::new(&format!("{unit} {title}"), 1, &[Contender::Tagzone]);
    let id = |tag: Tag| TagId::from(tag.id());

    let mut retag = table("a retag, less the loop");
    let empty = cost(&mut counter, &mut |measure| {
        retags(&[NonNull::dangling()], measure, &mut |_, _| true)
    });
    let mut add = |name, case: Case| {
        retag.add(
            name,
            [Some((cost(&mut counter, case) - empty) / RETAGS as f64)],
        )
    };
    add("zone", &mut |measure| {
        let (mut zone, blocks) = zone_with(arena, RETAGGED_BLOCKS);
        retags(&blocks, measure, &mut |block, tag| {
            // SAFETY: the blocks are this case's.
            unsafe { zone.retag(block, tag) }.is_ok()
        });
    });
    add("c", &mut |measure| {
        let _heap = Interface::ready();
        let blocks =
            requests(RETAGGED_BLOCKS).map(|(layout, tag)| HEAP.allocate(layout, tag).unwrap());
        // SAFETY: as above.
        retags(&Vec::from_iter(blocks), measure, &mut |block, tag| unsafe {
            tagzone_c::tagzone_retag(block.as_ptr().cast(), id(tag)) == TAGZONE_OK
        });
    });
    // What Doom's `Z_ChangeTag` calls. One of the tags is purgeable.
    add("doom", &mut |measure| {
        let mut owners = vec![ptr::null_mut(); RETAGGED_BLOCKS];
        let _heap = Interface::ready();
        let blocks = requests(RETAGGED_BLOCKS)
            .zip(&mut owners)
            .map(|((layout, tag), owner)| {
                // SAFETY: the owners outlive the blocks.
                unsafe { HEAP.allocate_owned(layout, tag, owner) }.unwrap()
            });
        // SAFETY: as above, and nothing is allocated that could purge one.
        retags(&Vec::from_iter(blocks), measure, &mut |block, tag| unsafe {
            tagzone_c::tagzone_retag_owned(block.as_ptr().cast(), id(tag), tag == TAGS[1])
                == TAGZONE_OK
        });
    });

    let mut free = table("a block in the heap, to free a tag that half of them have");
    for count in [1_000, 100_000] {
        let mut add = |form, case: Case| {
            free.add(
                &format!("{form}-{count}"),
                [Some(cost(&mut counter, case) / count as f64)],
            );
        };
        add("zone", &mut |measure| {
            let (mut zone, _) = zone_with(arena, count);
            measure(&mut || {
                // SAFETY: the blocks are not used.
                assert!(unsafe { zone.free_tags(TAGS[0]..=TAGS[0]) }.unwrap() > count / 3)
            });
        });
        add("c", &mut |measure| {
            let (_heap, mut freed) = (Interface::ready(), 0);
            requests(count).for_each(|(layout, tag)| _ = HEAP.allocate(layout, tag).unwrap());
            measure(&mut || {
                // SAFETY: as above.
                _ = unsafe {
                    tagzone_c::tagzone_free_tags(id(TAGS[0]), id(TAGS[0]), Some(&mut freed))
                }
            });
            assert!(freed > count / 3);
        });
    }
    [retag, free]
}
