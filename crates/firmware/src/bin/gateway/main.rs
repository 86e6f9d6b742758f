//! A gateway with two planted bugs, which runs out of memory and prints a snapshot.
//!
//! `Telemetry::encode` leaks, and `Sessions::issue_ticket` makes islands. Everything goes through
//! the global allocator, so only return addresses say who did it. `docs/viewer.md` finds both.

#![no_std]
#![no_main]

extern crate alloc;

mod services;

use alloc::vec::Vec;
use core::hint::black_box;

use fastrand::Rng;
use firmware::{Uart, board, context::Slots, timer};
use services::{Cache, Radio, Sessions, Telemetry};
use tagzone::diagnostics::{HistorySlot, Reason, Recording};

tagzone::tags! {
    fn tag_names;
    SETTINGS,
    ROUTES,
    RADIO,
    PARSER,
    CACHE,
    TELEMETRY,
    SESSIONS,
    ARCHIVE,
    UPDATE,
}

#[global_allocator]
static HEAP: tagzone::StaticHeap<{ 640 * 1024 }, board::Lock, Slots> = tagzone::StaticHeap::new();

macro_rules! log {
    ($($format:tt)*) => {
        firmware::say!("[{:6}] {}", milliseconds(), format_args!($($format)*))
    };
}

/// Roughly: the timer's period varies.
fn milliseconds() -> u64 {
    (timer::ticks() / 50).into()
}

firmware::entry!(main);

fn main() {
    static mut STACKS: [usize; 4096] = [0; 4096];
    static mut HISTORY: [HistorySlot; 64] = [HistorySlot::EMPTY; 64];
    // SAFETY: `main` runs once, and nothing else can name them.
    let (stacks, history) = unsafe {
        (
            (&raw mut STACKS).as_mut_unchecked(),
            (&raw mut HISTORY).as_mut_unchecked(),
        )
    };
    HEAP.set_tag_names(tag_names);
    HEAP.observe(Recording {
        clock: Some(milliseconds),
        backtrace: Some(tagzone_cpu::backtrace),
        stacks,
        history,
    });
    HEAP.set_out_of_memory_hook(|reason| _ = HEAP.snapshot(&mut Uart, "update", reason));
    timer::during(|| (), serve);
}

fn serve() {
    let random = &mut Rng::with_seed(3);
    let settings = HEAP.with_tag(SETTINGS, || services::load_settings(random));
    let routes = HEAP.with_tag(ROUTES, || services::load_routes(random));
    log!("boot: {} settings, {} routes", settings.len(), routes.len());
    let (mut radio, mut cache) = (Radio::default(), Cache::default());
    let (mut telemetry, mut sessions) = (Telemetry::default(), Sessions::default());

    for _ in 0..24 {
        let request = HEAP.advance_epoch();
        let fields = HEAP.with_tag(RADIO, || radio.receive(random));
        let fields = HEAP.with_tag(PARSER, || services::parse(fields));
        HEAP.with_tag(CACHE, || cache.remember(&fields));
        HEAP.with_tag(TELEMETRY, || telemetry.sample(random));
        log!("request {request}: {} fields", fields.len());
        if request == 4 {
            _ = HEAP.snapshot(&mut Uart, "warm", Reason::Request);
        }
        // A client signs in while a download holds much of the heap.
        if let Some(index) = [21, 22, 23].iter().position(|&it| it == request) {
            let download = HEAP.with_tag(ARCHIVE, || {
                services::read_archive([1100, 900, 300][index], random)
            });
            HEAP.with_tag(SESSIONS, || sessions.issue_ticket(random));
            log!("archive: sent {} entries", download.len());
        }
    }

    log!("update: staging an image");
    let mut image = Vec::<u8>::new();
    let staged = HEAP.with_tag(UPDATE, || {
        black_box(&mut image).try_reserve_exact(256 * 1024)
    });
    assert!(staged.is_err(), "the islands should have left no room");
    log!("update: out of memory");
}
