//! An interrupt pins and rewrites movable blocks while the main loop compacts them.

use alloc::boxed::Box;

use fastrand::Rng;
use firmware::context::{Shared, Slots};
use firmware::{say, timer};
use tagzone::{Budget, Handle, HandleError, Handles};

use crate::{HEAP, Lock, MAIN};

const BLOCKS: usize = 8;
type Table = Handles<'static, Lock, Slots>;

struct State {
    table: Option<&'static Table>,
    /// Each handle, and the first of the consecutive numbers that its block holds.
    blocks: [Option<(Handle<'static, u32>, u32)>; BLOCKS],
    pinned: u32,
    busy: u32,
}

static STATE: Shared<State> = Shared::new(State {
    table: None,
    blocks: [None; BLOCKS],
    pinned: 0,
    busy: 0,
});

/// A write that went to a block's old place would be missed by the next tick's check.
fn tick() {
    STATE.with(|state| {
        for (handle, first) in state.blocks.iter_mut().flatten() {
            match state.table.unwrap().pin_mut(*handle) {
                Ok(mut words) => {
                    for (word, expected) in words.iter_mut().zip(*first..) {
                        assert_eq!(*word, expected, "a moved block has wrong data");
                        *word += 1;
                    }
                    *first += 1;
                    state.pinned += 1;
                }
                // The main loop pins nothing, so the block is being moved.
                Err(HandleError::Busy) => state.busy += 1,
                Err(other) => panic!("{other}"),
            }
        }
    });
}

pub fn pinning_while_compacting() {
    let owner = Box::into_raw(Box::new(Table::new(&HEAP, BLOCKS).unwrap()));
    // SAFETY: it is freed below, once no reference to it is left.
    let table = unsafe { &*owner };
    STATE.with(|state| state.table = Some(table));
    let (mut random, mut moved) = (Rng::with_seed(1), 0);
    let budget = Budget {
        blocks: 3,
        bytes: 1024,
    };
    timer::during(tick, || {
        for round in 0.. {
            if STATE.with(|state| state.busy >= 200 && round >= 1000) {
                break;
            }
            assert!(round < 1_000_000, "no interrupt met a block being moved");
            let index = random.usize(..BLOCKS);
            if let Some((old, _)) = STATE.with(|state| state.blocks[index].take()) {
                table.free(old).unwrap();
            }
            let first = round << 8;
            let new = table.insert_with(random.usize(1..60), MAIN, |at| first + at as u32);
            STATE.with(|state| state.blocks[index] = Some((new.unwrap(), first)));
            moved += table.compact(budget).unwrap().blocks;
        }
    });
    tick();
    let (pinned, busy) = STATE.with(|state| {
        (state.table, state.blocks) = (None, [None; BLOCKS]);
        (state.pinned, state.busy)
    });
    say!("  {moved} blocks moved; {pinned} pins had the right data, and {busy} found it busy");
    assert!(moved >= 200 && pinned > busy);
    // SAFETY: it came from `into_raw`.
    drop(unsafe { Box::from_raw(owner) });
}
