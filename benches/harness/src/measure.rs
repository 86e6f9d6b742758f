//! The three measurements: time, instructions and least memory.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use crate::forms::Form;
use crate::portable::contender::Contender;
use crate::portable::replay::Call;
use crate::portable::span;
use crate::table::Table;
use crate::trial::{Arena, Trial};
use crate::workload::Workload;

/// The rows and columns to measure.
pub struct Grid<'a> {
    pub workloads: &'a [(&'a str, Workload)],
    pub contenders: &'a [Contender],
    pub form: Form,
}

impl<'a> Grid<'a> {
    fn trial(&self, workload: &'a Workload, contender: Contender) -> Option<Trial<'a>> {
        let form = self.form;
        let trial = Trial {
            workload,
            contender,
            form,
        };
        trial.is_possible().then_some(trial)
    }

    fn trials(&self, workload: &'a Workload) -> impl Iterator<Item = Option<Trial<'a>>> {
        (self.contenders.iter()).map(move |&contender| self.trial(workload, contender))
    }

    /// The first column must be the empty allocator.
    pub fn time(&self, arena: &mut Arena) -> Vec<Table<'a>> {
        let mut gross = Table::new("ns a call, with the harness", 2, self.contenders);
        let mut net = Table::new(
            "ns a call, less the empty allocator",
            2,
            &self.contenders[1..],
        );
        for (name, workload) in self.workloads {
            let mut prepare = |trial| Timing::new(trial, arena);
            let timings = self.trials(workload).map(|it| it.map(&mut prepare));
            let mut timings: Vec<_> = timings.collect();
            // Each takes its turn in every round, so that a noisy spell hits all alike.
            while timings.iter().flatten().any(Timing::wants_more) {
                for timing in timings.iter_mut().flatten().filter(|it| it.wants_more()) {
                    timing.sample(arena);
                }
            }
            let times = timings.iter_mut().map(|it| it.as_mut().map(Timing::result));
            let times: Vec<_> = times.collect();
            net.add(name, times[1..].iter().map(|&it| Some(it? - times[0]?)));
            gross.add(name, times);
        }
        vec![gross, net]
    }

    pub fn memory(&self, arena: &mut Arena) -> Vec<Table<'a>> {
        let mut bytes = Table::new("least memory, bytes", 0, self.contenders);
        let mut ratio = Table::new("least memory over peak live bytes", 3, self.contenders);
        for (name, workload) in self.workloads {
            let mut least = |trial: Trial| {
                let len = trial.least_region(arena);
                (len + trial.contender.struct_size(len)) as f64
            };
            let row: Vec<_> = self.trials(workload).map(|it| it.map(&mut least)).collect();
            ratio.add(name, row.iter().map(|&it| Some(it? / workload.peak as f64)));
            bytes.add(name, row);
        }
        vec![bytes, ratio]
    }

    pub fn instructions(&self, arena: &mut Arena, counter: &mut Counter) -> Vec<Table<'a>> {
        let table = |title: &str, decimals| Table::new(title, decimals, self.contenders);
        let kinds = ["allocate", "free", "realloc"];
        let mut all = table("mean instructions a call", 1);
        let mut means = kinds.map(|kind| table(&format!("mean {kind}"), 1));
        let mut worsts = kinds.map(|kind| table(&format!("worst {kind}"), 0));
        let overhead = counter.overhead(self.form, arena);
        for (name, workload) in self.workloads {
            let mut count = |trial| counter.count(trial, arena, overhead);
            let row: Vec<_> = self.trials(workload).map(|it| it.map(&mut count)).collect();
            let calls = workload.measured().len() as f64;
            let mean = |tallies: Tallies| tallies.iter().map(|it| it.total).sum::<f64>() / calls;
            all.add(name, row.iter().map(|it| it.map(mean)));
            for kind in 0..kinds.len() {
                let tallies = row
                    .iter()
                    .map(|&it| Some(it?[kind]).filter(|it| it.spans > 0.0));
                means[kind].add(name, tallies.clone().map(|it| Some(it?.total / it?.spans)));
                worsts[kind].add(name, tallies.map(|it| Some(it?.worst)));
            }
        }
        [all].into_iter().chain(means).chain(worsts).collect()
    }
}

struct Timing<'a> {
    trial: Trial<'a>,
    len: usize,
    samples: Vec<Duration>,
    spent: Duration,
}

impl<'a> Timing<'a> {
    fn new(trial: Trial<'a>, arena: &mut Arena) -> Self {
        Self {
            trial,
            len: trial.region_len(arena),
            samples: Vec::new(),
            spent: Duration::ZERO,
        }
    }

    /// 101 rounds; a slow allocator stops after half a second, but not before 5.
    fn wants_more(&self) -> bool {
        let rounds = self.samples.len();
        rounds < 5 || (rounds < 101 && self.spent < Duration::from_millis(500))
    }

    fn sample(&mut self, arena: &mut Arena) {
        let start = Instant::now();
        match self.trial.run::<false>(arena, self.len) {
            Some(time) => self.samples.push(time),
            // Two threads interleave differently each time, and may need more than they did.
            None => self.len += self.len / 100,
        }
        self.spent += start.elapsed();
    }

    /// Nanoseconds a call. Noise only adds time, so the least counts; but two threads are fastest
    /// when they happen not to meet, so there the median does.
    fn result(&mut self) -> f64 {
        self.samples.sort();
        let threads = self.trial.form.threads();
        let rank = if threads > 1 {
            self.samples.len() / 2
        } else {
            0
        };
        self.samples[rank].as_nanos() as f64
            / (threads * self.trial.workload.measured().len()) as f64
    }
}

#[derive(Clone, Copy)]
struct Tally {
    spans: f64,
    total: f64,
    worst: f64,
}

/// For allocate, free and realloc.
type Tallies = [Tally; 3];

/// Reads back the lines that the QEMU plugin writes.
pub struct Counter(pub BufReader<File>);

impl Counter {
    /// For each kind of span since the last call: how many, their instructions, and the longest.
    pub fn read(&mut self) -> Vec<f64> {
        span::report();
        let mut line = String::new();
        self.0.read_line(&mut line).expect("reading the counts");
        let numbers: Vec<f64> = line.split_whitespace().flat_map(str::parse).collect();
        assert!(
            numbers.len() == 3 * span::KINDS,
            "the plugin counted nothing"
        );
        numbers
    }

    /// What a span of each kind takes with the empty allocator.
    fn overhead(&mut self, form: Form, arena: &mut Arena) -> [f64; 3] {
        let (slot, size, align) = (0, 8, 8);
        let calls = vec![
            Call::Allocate { slot, size, align },
            Call::Reallocate { slot, size: 16 },
            Call::Free { slot },
        ];
        let trial = Trial {
            workload: &Workload::new([calls.clone(), calls].concat(), 3),
            contender: Contender::Empty,
            form,
        };
        self.count(trial, arena, [0.0; 3]).map(|tally| tally.total)
    }

    fn count(&mut self, trial: Trial, arena: &mut Arena, overhead: [f64; 3]) -> Tallies {
        let len = trial.region_len(arena);
        trial.run::<true>(arena, len).expect("it has just fitted");
        let numbers = self.read();
        std::array::from_fn(|kind| Tally {
            spans: numbers[3 * kind],
            total: numbers[3 * kind + 1] - numbers[3 * kind] * overhead[kind],
            worst: numbers[3 * kind + 2] - overhead[kind],
        })
    }
}
