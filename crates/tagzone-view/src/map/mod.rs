//! The `map` command, and what its two pictures share.

mod html;
mod legend;
mod svg;

use anyhow::{Context, Result, bail};

use crate::blame::blame;
use crate::cli::Map;
use crate::heap::Heap;
use crate::islands::{FreeSpace, Island};
use crate::text::{grouped, rounded};
pub use legend::Colouring;

const ISLANDS: usize = 5;

/// All that a picture shows.
struct Scene<'a> {
    heap: &'a Heap<'a>,
    /// For each block, whether it is live and passes the filter.
    chosen: Vec<bool>,
    islands: Vec<Island>,
    /// Headline figures: a name and a value.
    figures: Vec<(&'static str, String)>,
    colouring: Colouring,
}

impl Scene<'_> {
    /// What the reader must see first, worst first.
    fn alerts(&self) -> Vec<String> {
        let heap = self.heap;
        let fault = heap.snapshot.fault.iter();
        let findings = fault.flat_map(|fault| blame(heap, fault.address).findings);
        heap.incomplete()
            .into_iter()
            .chain(heap.cause())
            .chain(findings)
            .collect()
    }

    /// Who allocated an island, and what it costs.
    fn island_caption(&self, island: &Island) -> [String; 2] {
        let snapshot = self.heap.snapshot;
        let blocks = || island.blocks.iter().map(|&index| &snapshot.blocks[index]);
        let first = &snapshot.blocks[island.blocks[0]];
        let mut name = match self.heap.sites.index(first.record) {
            0 => snapshot.tag_name(first.tag),
            site => self.heap.sites.all[site].label.clone(),
        };
        if island.blocks.len() > 1 {
            name += &format!(" and {} more", island.blocks.len() - 1);
        }
        let size = blocks()
            .map(|block| block.size)
            .fold(0, u64::saturating_add);
        [
            name,
            format!(
                "{} splits a free run of {}",
                rounded(size),
                rounded(island.opens_bytes())
            ),
        ]
    }
}

/// Writes the file. Fails if its name ends in neither `.html` nor `.svg`, or it cannot be written.
pub fn write(heap: &Heap, options: &Map) -> Result<()> {
    let path = &options.output;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let draw = match extension.to_str() {
        Some("html" | "htm") => html::page,
        Some("svg") => svg::picture,
        _ => bail!("the name {} must end in .html or .svg", path.display()),
    };
    let snapshot = heap.snapshot;
    let chosen: Vec<bool> = snapshot
        .blocks
        .iter()
        .map(options.filter.test(heap))
        .collect();
    let free_space = FreeSpace::of(snapshot);
    let mut figures = Vec::new();
    if let Some(device) = &snapshot.figures {
        let sizes = [
            ("capacity", device.capacity),
            ("used", device.used),
            ("peak", device.peak),
            ("free", device.free),
        ];
        figures.extend(sizes.map(|(name, bytes)| (name, rounded(bytes))));
    }
    figures.push(("largest free run", rounded(free_space.largest_run())));
    figures.push(("live blocks", grouped(snapshot.live().count() as u64)));
    let islands = free_space.islands(ISLANDS, |index| chosen[index]);
    let scene = Scene {
        heap,
        chosen,
        islands,
        figures,
        colouring: options.colour,
    };
    std::fs::write(path, draw(&scene)?).with_context(|| format!("cannot write {}", path.display()))
}
