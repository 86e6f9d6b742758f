//! Heaps that drive an allocator with segregated lists and boundary tags down its longest paths.
//!
//! They know no allocator's size classes, so they sweep sizes across all of them.

use crate::script::Script;
use crate::workload::{Entry, Workload};

const ROUNDS: u32 = 3_000;

pub fn heaps() -> Vec<Entry> {
    vec![
        Entry::new("merge-split", || merge_and_split(15, 3)),
        Entry::new("merge-split-large", || merge_and_split(18, 3)),
        Entry::new("merge-split-aligned", || merge_and_split(15, 12)),
        Entry::new("near-misses", near_misses),
        Entry::new("comb", comb),
    ]
}

/// Frees a block between two holes, then cuts requests from the hole that results.
///
/// Each hole is alone in its list or not, at random, and so is the list that a merged hole or a
/// remainder joins: every mix of unlinking, linking and bitmap changes comes up.
fn merge_and_split(size_bits: u32, align_bits: u32) -> Workload {
    let mut script = Script::new();
    for _ in 0..ROUNDS {
        let sizes = [(); 3].map(|()| script.any_scale(size_bits));
        let [left, middle, right] = sizes.map(|size| script.allocate(size, 8));
        let mut held = vec![script.allocate(24, 8)];
        let mut holes = vec![left, right];
        let merged = sizes.iter().sum();
        for size in [sizes[0], sizes[0], sizes[2], sizes[2], merged, merged / 2] {
            if script.pick(0..=1) == 0 {
                let place = script.pick(0..=holes.len() as u32);
                holes.insert(place as usize, script.allocate(size, 8));
                held.push(script.allocate(24, 8));
            }
        }
        holes.into_iter().for_each(|hole| script.free(hole));
        script.free(middle);
        for size in [merged / 2, script.any_scale(size_bits), script.any_scale(6)] {
            let align = 1 << script.pick(3..=align_bits);
            held.push(script.allocate(size, align));
        }
        while !held.is_empty() {
            let victim = script.pick(0..=held.len() as u32 - 1);
            script.free(held.swap_remove(victim as usize));
        }
    }
    script.finish()
}

/// Fills a list with holes that are just too small, then asks for more than they hold.
fn near_misses() -> Workload {
    let mut script = Script::new();
    for size in [40, 264, 520, 1_032, 4_104] {
        let pins = leave_holes(&mut script, 500, size);
        let larger = [8, 16, 24, 64].map(|extra| script.allocate(size + extra, 8));
        for slot in larger.into_iter().chain(pins) {
            script.free(slot);
        }
    }
    script.finish()
}

/// Frees thousands of small blocks, then asks for the room that they leave only once merged.
fn comb() -> Workload {
    let mut script = Script::new();
    for size in [8, 56, 200] {
        let pins = leave_holes(&mut script, ROUNDS, size);
        pins.into_iter().for_each(|pin| script.free(pin));
        let whole = script.allocate(ROUNDS * size, 8);
        script.free(whole);
    }
    script.finish()
}

/// Leaves `count` holes with a live block after each, and returns those blocks.
fn leave_holes(script: &mut Script, count: u32, size: u32) -> Vec<u32> {
    let pair = |_| (script.allocate(size, 8), script.allocate(24, 8));
    let (holes, pins): (Vec<_>, Vec<_>) = (0..count).map(pair).unzip();
    holes.into_iter().for_each(|hole| script.free(hole));
    pins
}
