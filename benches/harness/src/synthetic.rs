//! Random workloads, for what the traces have little of.

use crate::script::Script;
use crate::workload::{Entry, Workload};

const STEPS: u32 = 10_000;
const LIVE: u32 = 500;

/// Chooses a request's size and alignment.
type Request<'a> = &'a dyn Fn(&mut Script) -> (u32, u16);

pub fn mixes() -> Vec<Entry> {
    let mut entries = Vec::new();
    for (family, reallocs) in [("random", false), ("realloc", true)] {
        for limit in [200, 3_000, 30_000] {
            let build = move || churn(LIVE, reallocs, &|it| (it.pick(1..=limit), 8));
            entries.push(Entry::new(format!("{family}-{limit}"), build));
        }
    }
    entries.extend([
        Entry::new("align-16", || {
            churn(LIVE, false, &|it| (it.pick(1..=200), 16))
        }),
        Entry::new("align-64", || {
            churn(LIVE, false, &|it| (it.pick(1..=1_000), 64))
        }),
        Entry::new("align-mixed", || {
            let request = |it: &mut Script| (it.pick(1..=3_000), 1 << it.pick(3..=12));
            churn(LIVE, false, &request)
        }),
        Entry::new("vectors", vectors),
        Entry::new("nearly-full", || {
            let mut workload = churn(LIVE, false, &|it| (it.any_scale(11), 8));
            workload.nearly_full = true;
            workload
        }),
    ]);
    entries
}

pub fn scaling() -> Vec<Entry> {
    let entry = |live| {
        let build = move || churn(live, false, &|it| (it.pick(1..=200), 8));
        Entry::new(format!("live-{live}"), build)
    };
    [100, 1_000, 10_000, 100_000, 1_000_000].map(entry).into()
}

/// Holds about `live` blocks. Each step frees or allocates one at random, or reallocates one.
fn churn(live: u32, reallocs: bool, request: Request) -> Workload {
    let mut script = Script::new();
    let allocate = |script: &mut Script| {
        let (size, align) = request(script);
        script.allocate(size, align)
    };
    let mut held: Vec<u32> = (0..live).map(|_| allocate(&mut script)).collect();
    // A heap that has only been filled has no holes, so it is aged before it is measured.
    let ageing = STEPS.max(live / 2);
    for step in 0..ageing + 2 * STEPS {
        if step == ageing {
            script.measure_from_here();
        }
        let count = held.len() as u32;
        let victim = script.pick(0..=count - 1) as usize;
        if reallocs && script.pick(1..=3) == 1 {
            let (size, _) = request(&mut script);
            script.reallocate(held[victim], size);
        } else if script.pick(live / 2..=live + live / 2) < count {
            script.free(held.swap_remove(victim));
        } else {
            held.push(allocate(&mut script));
        }
    }
    script.finish()
}

/// 64 vectors that double in turn, each until it is dropped at a random size up to 16 KiB.
fn vectors() -> Workload {
    let mut script = Script::new();
    let mut vectors = [None; 64];
    for _ in 0..2 * STEPS {
        let vector = &mut vectors[script.pick(0..=63) as usize];
        *vector = match *vector {
            None => {
                let size = 8 * script.pick(1..=12);
                Some((script.allocate(size, 8), size, script.any_scale(14)))
            }
            Some((slot, size, limit)) if 2 * size <= limit => {
                script.reallocate(slot, 2 * size);
                Some((slot, 2 * size, limit))
            }
            Some((slot, ..)) => {
                script.free(slot);
                None
            }
        };
    }
    script.finish()
}
