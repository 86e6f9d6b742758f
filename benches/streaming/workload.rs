//! A seeded workload shaped like a console game that streams its world.
//!
//! Each level loads 12,000 small blocks and about 1,360 resources: 900 movable ones in 6 MB, and
//! 460 fixed ones in 14 MB. Half of each kind's bytes stay for the level. The other half is a
//! budget that resources stream in and out of. Each frame makes 100 to 700 calls, and a few blocks
//! of each level outlive it.

use fastrand::Rng;

const FRAMES: usize = 100;
const SMALL_BLOCKS: usize = 12_000;
pub const MAX_SMALL: usize = 256;
const LASTING_PER_LEVEL: usize = 5;
/// The count and the bytes of the movable resources, and of the fixed ones.
const RESOURCES: [(usize, usize); 2] = [(900, 6_000_000), (460, 14_000_000)];

/// How long a block will live, which the program knows when it asks for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Passing,
    Level,
    Lasting,
}

#[derive(Clone, Copy)]
pub enum Event {
    Load {
        slot: u32,
        size: u32,
        life: Life,
        movable: bool,
    },
    Unload {
        slot: u32,
    },
    EndFrame,
}

/// A heap under the workload. It keeps its blocks by slot.
pub trait Player {
    /// Says whether there was room.
    fn load(&mut self, slot: usize, size: usize, life: Life, movable: bool) -> bool;
    fn unload(&mut self, slot: usize);
    fn end_frame(&mut self) {}
}

#[derive(Default)]
pub struct Workload {
    events: Vec<Event>,
    /// The size in each slot, while the workload is being made.
    sizes: Vec<usize>,
    spare_slots: Vec<u32>,
    live_bytes: usize,
    pub peak_bytes: usize,
}

/// Blocks that go together, within a budget of bytes.
#[derive(Default)]
struct Pool {
    slots: Vec<u32>,
    bytes: usize,
}

/// Log-normal, as file sizes are: many near the median, and a few that are 20 times the mean.
fn log_normal(rng: &mut Rng, mean: usize) -> usize {
    const SIGMA: f64 = 1.2;
    let normal = (0..12).map(|_| rng.f64()).sum::<f64>() - 6.0;
    let size = mean as f64 * (SIGMA * normal - SIGMA * SIGMA / 2.0).exp();
    (size as usize).clamp(MAX_SMALL + 1, 32 * mean)
}

fn small_size(rng: &mut Rng) -> usize {
    let limit = [32, 64, 64, 128, MAX_SMALL][rng.usize(..5)];
    rng.usize(8..=limit)
}

impl Workload {
    pub fn new(seed: u64, levels: usize) -> Self {
        let (mut workload, mut rng, mut lasting) =
            (Self::default(), Rng::with_seed(seed), Pool::default());
        for _ in 0..levels {
            workload.level(&mut rng, &mut lasting);
        }
        workload
    }

    fn level(&mut self, rng: &mut Rng, lasting: &mut Pool) {
        let mut small = Pool::default();
        // For each kind of resource, those that stay and those that stream.
        let mut pools: [[Pool; 2]; 2] = Default::default();
        for _ in 0..SMALL_BLOCKS {
            self.load(&mut small, small_size(rng), Life::Passing, false);
            let (kind, streams) = (usize::from(rng.u8(..3) == 0), rng.bool());
            let (size, pool) = (
                log_normal(rng, RESOURCES[kind].1 / RESOURCES[kind].0),
                &mut pools[kind][usize::from(streams)],
            );
            if rng.u8(..7) == 0 && pool.bytes + size <= RESOURCES[kind].1 / 2 {
                self.load(
                    pool,
                    size,
                    if streams { Life::Passing } else { Life::Level },
                    kind == 0,
                );
            }
        }
        for _ in 0..FRAMES {
            for _ in 0..rng.usize(50..=350) {
                if rng.u8(..100) == 0 {
                    let kind = usize::from(rng.u8(..3) == 0);
                    let (size, pool) = (
                        log_normal(rng, RESOURCES[kind].1 / RESOURCES[kind].0),
                        &mut pools[kind][1],
                    );
                    while pool.bytes + size > RESOURCES[kind].1 / 2 {
                        self.unload(pool, rng.usize(..pool.slots.len()));
                    }
                    self.load(pool, size, Life::Passing, kind == 0);
                } else {
                    // Most small blocks die young.
                    let among = if rng.u8(..5) == 0 { SMALL_BLOCKS } else { 500 };
                    self.unload(&mut small, SMALL_BLOCKS - 1 - rng.usize(..among));
                    self.load(&mut small, small_size(rng), Life::Passing, false);
                }
            }
            if rng.usize(..FRAMES) < LASTING_PER_LEVEL {
                if lasting.slots.len() == 10 * LASTING_PER_LEVEL {
                    self.unload(lasting, rng.usize(..lasting.slots.len()));
                }
                self.load(lasting, log_normal(rng, 2000), Life::Lasting, false);
            }
            self.events.push(Event::EndFrame);
        }
        for pool in pools.iter_mut().flatten().chain([&mut small]) {
            while let Some(last) = pool.slots.len().checked_sub(1) {
                self.unload(pool, last);
            }
        }
    }

    fn load(&mut self, pool: &mut Pool, size: usize, life: Life, movable: bool) {
        let slot = self.spare_slots.pop().unwrap_or_else(|| {
            self.sizes.push(0);
            self.sizes.len() as u32 - 1
        });
        self.sizes[slot as usize] = size;
        pool.slots.push(slot);
        pool.bytes += size;
        self.live_bytes += size;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        self.events.push(Event::Load {
            slot,
            size: size as u32,
            life,
            movable,
        });
    }

    fn unload(&mut self, pool: &mut Pool, index: usize) {
        let slot = pool.slots.swap_remove(index);
        pool.bytes -= self.sizes[slot as usize];
        self.live_bytes -= self.sizes[slot as usize];
        self.spare_slots.push(slot);
        self.events.push(Event::Unload { slot });
    }

    /// The most blocks that are ever live.
    pub fn slots(&self) -> usize {
        self.sizes.len()
    }

    /// Plays until a request fails. The error is the level, from 1, in which one did.
    pub fn play(&self, player: &mut impl Player) -> Result<(), usize> {
        let mut frames = 0;
        for &event in &self.events {
            match event {
                Event::Load {
                    slot,
                    size,
                    life,
                    movable,
                } => {
                    if !player.load(slot as usize, size as usize, life, movable) {
                        return Err(frames / FRAMES + 1);
                    }
                }
                Event::Unload { slot } => player.unload(slot as usize),
                Event::EndFrame => {
                    frames += 1;
                    player.end_frame();
                }
            }
        }
        Ok(())
    }
}
