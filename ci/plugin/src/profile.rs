//! Where the instructions inside spans go: by function, by source line and by address.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{c_uint, c_void};
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::program::Frame;
use crate::spans;

pub struct Site {
    assembly: String,
    runs: AtomicU64,
}

static SITES: Mutex<BTreeMap<u64, &'static Site>> = Mutex::new(BTreeMap::new());

/// The counter for the instruction at `address`.
pub fn site(address: u64, assembly: impl FnOnce() -> String) -> &'static Site {
    SITES.lock().unwrap().entry(address).or_insert_with(|| {
        Box::leak(Box::new(Site {
            assembly: assembly(),
            runs: AtomicU64::new(0),
        }))
    })
}

/// Called before each instruction, with its [`Site`].
pub extern "C" fn count(_cpu: c_uint, site: *mut c_void) {
    if spans::INSIDE.load(Relaxed) {
        // SAFETY: this callback is registered only with a leaked `Site`.
        let site = unsafe { &*site.cast::<Site>() };
        site.runs.fetch_add(1, Relaxed);
    }
}

/// Writes the profile. Every figure is instructions for each span.
pub fn write(out: &mut impl Write) -> io::Result<()> {
    let frames_at = crate::program().symbolizer();
    let spans = spans::ENDED.load(Relaxed) as f64;
    let mut totals = [(); 3].map(|()| HashMap::<String, f64>::new());
    let mut listing = Vec::new();
    let mut heading = String::new();
    for (&address, site) in SITES.lock().unwrap().iter() {
        let share = site.runs.load(Relaxed) as f64 / spans;
        if share == 0.0 {
            continue;
        }
        let frames = frames_at(address);
        let outer = &frames[frames.len() - 1];
        // A line of `core::ptr` says less than the line that called it.
        let is_own = |frame: &&Frame| !frame.line.contains("/library/");
        let inner = frames.iter().find(is_own).unwrap_or(outer);
        let line = inner.line.rsplit("/src/").next().unwrap_or_default();
        let keys = [&outer.function, &inner.function, line];
        for (total, key) in totals.iter_mut().zip(keys) {
            *total.entry(key.to_owned()).or_default() += share;
        }
        if heading != outer.function {
            heading.clone_from(&outer.function);
            writeln!(listing, "\n{heading}:")?;
        }
        let assembly = site.assembly.replace('\t', " ");
        writeln!(listing, "{share:9.3}  {address:x}  {assembly:40} {line}")?;
    }
    let titles = ["function", "inlined function", "line"];
    for (title, total) in titles.into_iter().zip(totals) {
        let mut rows = Vec::from_iter(total);
        rows.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        writeln!(out, "By {title}")?;
        for (name, share) in rows.iter().take(30) {
            writeln!(out, "{share:9.3}  {name}")?;
        }
        writeln!(out)?;
    }
    writeln!(out, "By address")?;
    out.write_all(&listing)
}
