//! A timer interrupt and the main loop use the global allocator at once.

use alloc::{boxed::Box, vec::Vec};
use core::hint::black_box;
use core::ptr::NonNull;

use fastrand::Rng;
use firmware::context::{self, CONTEXTS, Shared};
use firmware::{board, say, timer};
use tagzone::Tag;
use tagzone::lock::Lock as _;

use crate::{HEAP, Lock, MAIN, SECOND_MAIN, SECOND_TIMER, TIMER};

const TAGS: [Tag; CONTEXTS] = [MAIN, TIMER, SECOND_MAIN, SECOND_TIMER];
const LEAST_TICKS: u32 = 5_000;
const LEAST_ROUNDS: u32 = 2_000;

/// One context's buffers. Each is filled with a byte that no other has.
struct Worker {
    random: Rng,
    buffers: [Vec<u8>; 6],
}

impl Worker {
    fn new(seed: usize) -> Self {
        Self {
            random: Rng::with_seed(seed as u64),
            buffers: Default::default(),
        }
    }

    /// Checks a buffer, then replaces, grows or shrinks it, under the running context's tag.
    fn step(&mut self) {
        let index = self.random.usize(..self.buffers.len());
        let (buffer, fill) = (
            &mut self.buffers[index],
            (16 * context::current() + index) as u8,
        );
        assert!(buffer.iter().all(|&byte| byte == fill), "data was changed");
        if self.random.bool() {
            *buffer = Vec::new();
        }
        let longest = if self.random.u8(..8) == 0 { 240 } else { 40 };
        let len = self.random.usize(1..=longest);
        buffer.reserve_exact(len.saturating_sub(buffer.len()));
        buffer.resize(len, fill);
        buffer.shrink_to_fit();
        assert_tag(&buffer[0], TAGS[context::current()]);
    }

    /// A walk must see each of this context's blocks once, and no other with its tag.
    fn check_walk(&self) {
        let mut visits = [0; 6];
        let walked = HEAP.walk(|block| {
            let is_it = |buffer: &Vec<u8>| buffer.as_ptr().addr() == block.address;
            let index = self.buffers.iter().position(is_it);
            let has_tag = block.tag == TAGS[context::current()];
            assert_eq!(index.is_some(), has_tag, "the tags crossed: {block:?}");
            index.inspect(|&index| visits[index] += 1);
        });
        assert_eq!(walked, Ok(()));
        let expected = self.buffers.each_ref().map(|it| u32::from(!it.is_empty()));
        assert_eq!(visits, expected);
    }
}

fn assert_tag(first: &u8, tag: Tag) {
    // SAFETY: it is the first byte of a live block.
    let found = unsafe { HEAP.info(NonNull::from(first)) }.unwrap().tag;
    assert_eq!(found, tag, "the tags crossed");
}

static IN_INTERRUPT: Shared<[Option<Worker>; 2]> = Shared::new([None, None]);

fn swap_worker(worker: Option<Worker>) -> Option<Worker> {
    IN_INTERRUPT.with(|workers| core::mem::replace(&mut workers[board::core()], worker))
}

fn tick() {
    // The main loop is inside `with_tag`, which must not reach here.
    let untagged = black_box(Box::new(0u8));
    assert_tag(&untagged, Tag::DEFAULT);
    let mut worker = swap_worker(None).unwrap();
    HEAP.with_tag(TAGS[context::current()], || worker.step());
    swap_worker(Some(worker));
}

/// Returns how many rounds the main loop made, and how many walks were interrupted.
fn contend() -> (u32, u32) {
    let mut worker = Worker::new(context::current());
    swap_worker(Some(Worker::new(context::current() + 1)));
    let (mut rounds, mut interrupted_walks) = (0, 0);
    let main_loop = || {
        while rounds < LEAST_ROUNDS || timer::ticks() < LEAST_TICKS || interrupted_walks < 100 {
            rounds += 1;
            worker.step();
            HEAP.validate_step(1).unwrap();
            if rounds % 16 == 0 {
                let before = timer::ticks();
                worker.check_walk();
                interrupted_walks += u32::from(timer::ticks() != before);
                assert_eq!(HEAP.validate(), Ok(()));
            }
        }
    };
    HEAP.with_tag(TAGS[context::current()], || timer::during(tick, main_loop));
    swap_worker(None);
    (rounds, interrupted_walks)
}

pub fn allocating() {
    let (rounds, walks) = contend();
    let ticks = timer::ticks();
    say!("  {ticks} interrupts allocated during {rounds} rounds; {walks} walks were interrupted");
}

pub fn without_deferral() {
    HEAP.set_deferral(false);
    allocating();
    HEAP.set_deferral(true);
}

#[cfg(target_arch = "riscv64")]
pub fn two_cores() {
    static ARRIVED: Shared<u32> = Shared::new(0);
    board::on_both_cores(|| {
        ARRIVED.with(|count| *count += 1);
        while ARRIVED.with(|count| *count) < 2 {}
        contend();
    });
}

/// The lock holds interrupts off, also after an inner one is released, and then lets them in.
pub fn mask() {
    let spins_until = |ticks, limit| (0..limit).take_while(|_| timer::ticks() < ticks).count();
    let (outer, inner) = (Lock::FREE, Lock::FREE);
    let test = || {
        let long = spins_until(20, u32::MAX) as u32;
        let held_at = outer.with(|| {
            let ticks = timer::ticks();
            inner.with(|| spins_until(u32::MAX, long));
            spins_until(u32::MAX, long);
            assert_eq!(timer::ticks(), ticks, "an interrupt got through");
            ticks
        });
        spins_until(held_at + 1, u32::MAX);
        assert!(timer::ticks() > held_at, "interrupts stayed masked");
    };
    timer::during(|| (), test);
}
