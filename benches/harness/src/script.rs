//! Writes workloads. The same seed gives the same calls on every target.

use std::ops::RangeInclusive;

use crate::portable::replay::Call;
use crate::workload::Workload;

pub struct Script {
    random: fastrand::Rng,
    calls: Vec<Call>,
    prelude: usize,
    vacant: Vec<u32>,
    slots: u32,
}

impl Script {
    pub fn new() -> Self {
        Self {
            random: fastrand::Rng::with_seed(1),
            calls: Vec::new(),
            prelude: 0,
            vacant: Vec::new(),
            slots: 0,
        }
    }

    pub fn pick(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.random.u32(range)
    }

    /// A size up to `1 << bits`, with each power of two as likely as any other.
    pub fn any_scale(&mut self, bits: u32) -> u32 {
        let limit = 1 << self.pick(3..=bits);
        self.pick(limit / 2..=limit)
    }

    /// Returns the new block's slot.
    pub fn allocate(&mut self, size: u32, align: u16) -> u32 {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots - 1
        });
        self.calls.push(Call::Allocate { slot, size, align });
        slot
    }

    pub fn free(&mut self, slot: u32) {
        self.vacant.push(slot);
        self.calls.push(Call::Free { slot });
    }

    pub fn reallocate(&mut self, slot: u32, size: u32) {
        self.calls.push(Call::Reallocate { slot, size });
    }

    /// Leaves the calls so far out of the measurement.
    pub fn measure_from_here(&mut self) {
        self.prelude = self.calls.len();
    }

    pub fn finish(self) -> Workload {
        Workload::new(self.calls, self.prelude)
    }
}
