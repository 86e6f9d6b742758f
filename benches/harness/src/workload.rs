//! Workloads, and the catalogue of them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::portable::contender::Contender;
use crate::portable::replay::{self, Call};
use crate::{adversarial, synthetic};

/// A sequence of calls that is safe to replay.
pub struct Workload {
    calls: Vec<Call>,
    /// How many calls come before those that are measured.
    prelude: usize,
    /// The most bytes that are live at once.
    pub peak: usize,
    pub slots: usize,
    max_align: usize,
    /// Whether each allocator gets only 2% more than the least region that it survives in.
    pub nearly_full: bool,
}

impl Workload {
    /// Panics if the calls could not have come from a correct program.
    pub fn new(calls: Vec<Call>, prelude: usize) -> Self {
        let mut sizes = Vec::new();
        let (mut live, mut peak, mut max_align) = (0, 0, 1);
        for (index, &call) in calls.iter().enumerate() {
            let (slot, was_live, size) = match call {
                Call::Allocate { slot, size, align } => {
                    assert!(align.is_power_of_two(), "call {index} has a bad alignment");
                    max_align = max_align.max(align.into());
                    (slot as usize, false, Some(size as usize))
                }
                Call::Free { slot } => (slot as usize, true, None),
                Call::Reallocate { slot, size } => (slot as usize, true, Some(size as usize)),
            };
            let in_range = size.is_none_or(|size| (1..=1 << 30).contains(&size));
            assert!(in_range, "call {index} has a size outside 1 B to 1 GiB");
            assert!(slot < calls.len(), "call {index} skips slots");
            sizes.resize(sizes.len().max(slot + 1), None);
            let old = std::mem::replace(&mut sizes[slot], size);
            assert!(old.is_some() == was_live, "call {index} misuses its slot");
            live = live - old.unwrap_or(0) + size.unwrap_or(0);
            peak = peak.max(live);
        }
        Self {
            calls,
            prelude,
            peak,
            slots: sizes.len(),
            max_align,
            nearly_full: false,
        }
    }

    pub fn prelude(&self) -> &[Call] {
        &self.calls[..self.prelude]
    }

    pub fn measured(&self) -> &[Call] {
        &self.calls[self.prelude..]
    }

    /// Whether the allocator can run it at all, and in reasonable time.
    pub fn suits(&self, contender: Contender) -> bool {
        let is_quadratic = contender == Contender::LinkedList && self.slots >= 100_000;
        self.max_align <= contender.max_align() && !is_quadratic
    }
}

/// A workload that has not been built yet.
pub struct Entry {
    pub name: String,
    pub build: Box<dyn Fn() -> Workload>,
}

impl Entry {
    pub fn new(name: impl Into<String>, build: impl Fn() -> Workload + 'static) -> Self {
        Self {
            name: name.into(),
            build: Box::new(build),
        }
    }
}

/// Workloads that share a table and a geometric mean.
pub struct Group {
    pub name: &'static str,
    pub entries: Vec<Entry>,
}

/// Every workload. The first group is the default.
pub fn catalogue() -> Vec<Group> {
    let group = |name, entries| Group { name, entries };
    vec![
        group("traces", traces("../traces")),
        group("held-out", traces("../traces/held-out")),
        group("synthetic", synthetic::mixes()),
        group("scaling", synthetic::scaling()),
        group("adversarial", adversarial::heaps()),
    ]
}

fn traces(directory: &str) -> Vec<Entry> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    let files = fs::read_dir(directory).expect("listing the traces");
    let mut paths: Vec<_> = files.map(|file| file.expect("a trace").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "trace"));
    paths.sort();
    let entry = |path: PathBuf| {
        let name = path.file_stem().unwrap_or_default().display().to_string();
        Entry::new(name, move || {
            let text = fs::read_to_string(&path).expect("reading a trace");
            Workload::new(replay::parse(&text).collect(), 0)
        })
    };
    paths.into_iter().map(entry).collect()
}
