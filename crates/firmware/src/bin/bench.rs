//! Replays the benchmarks' traces under the QEMU plugin, which counts instructions.
//!
//! Each line on the UART names one line of the plugin's counts. The first is the empty allocator's.

#![no_std]
#![no_main]

extern crate alloc;

#[allow(dead_code, reason = "the host's harness uses more of it")]
#[path = "../../../../benches/harness/src/portable/mod.rs"]
mod portable;

use alloc::{vec, vec::Vec};
use core::hint::black_box;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use firmware::say;
use portable::adapters::Heap;
use portable::contender::Contender;
use portable::replay::{self, Call, Slot};

macro_rules! traces {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../../../benches/traces/", $name, ".trace")))),*]
    };
}

static TRACES: [(&str, &str); 6] = traces!("cc1" "jq" "lua" "perl" "serde-json" "sqlite");

/// For the harness's own tables. It is of another type than the measured zone.
#[global_allocator]
static SCRATCH: tagzone::StaticHeap<{ 32 << 20 }> = tagzone::StaticHeap::new();

#[derive(Clone, Copy)]
#[repr(align(4096))]
struct Page(#[expect(dead_code, reason = "it is only memory")] [u8; 4096]);

firmware::entry!(main);

fn main() {
    let (slot, size, align) = (0, 8, 8);
    let each_kind = [
        Call::Allocate { slot, size, align },
        Call::Reallocate { slot, size },
        Call::Free { slot },
    ];
    measure("overhead", &each_kind, Contender::Empty);
    // Hidden from the compiler, so that tagzone's code is the same either way.
    let with_peers = black_box(option_env!("WITH_PEERS").is_some());
    for (name, text) in TRACES {
        let calls: Vec<Call> = replay::parse(text).collect();
        for &contender in Contender::ALL {
            if contender == Contender::Tagzone || contender.is_peer() && with_peers {
                measure(name, &calls, contender);
            }
        }
    }
}

fn measure(name: &str, calls: &[Call], contender: Contender) {
    // As on the host: twice the peak, and 64 KiB.
    let len = (2 * peak(calls) + 65_536).next_multiple_of(64);
    let mut pages = Vec::<MaybeUninit<Page>>::with_capacity(len.div_ceil(size_of::<Page>()));
    let start = NonNull::from(pages.spare_capacity_mut()).cast();
    let mut slots = vec![Slot::EMPTY; calls.len()];
    // SAFETY: the pages are the heap's alone, and the host's harness checks these same traces.
    let outcome = unsafe {
        let play =
            |heap: &mut dyn Heap| replay::replay::<true>(heap, calls.iter().copied(), &mut slots);
        contender.visit(NonNull::slice_from_raw_parts(start, len), play)
    };
    outcome.flatten().expect("a request was refused");
    portable::span::report();
    say!("{name} {}", contender.name());
}

/// The most bytes that are live at once.
fn peak(calls: &[Call]) -> usize {
    let mut sizes = vec![0; calls.len()];
    let (mut live, mut peak) = (0, 0);
    for &call in calls {
        let (slot, size) = match call {
            Call::Allocate { slot, size, .. } | Call::Reallocate { slot, size } => (slot, size),
            Call::Free { slot } => (slot, 0),
        };
        live = live + size - core::mem::replace(&mut sizes[slot as usize], size);
        peak = peak.max(live);
    }
    peak as usize
}
