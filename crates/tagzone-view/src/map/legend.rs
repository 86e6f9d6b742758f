//! Sorts live blocks into coloured classes.

use std::cmp::Reverse;

use super::Scene;
use crate::snapshot::{Block, Record};
use crate::text::grouped;

/// Red is kept for damage.
const DISTINCT: [&str; 11] = [
    "#4c9be8", "#f2a541", "#45c4a0", "#b489f0", "#ee7fb0", "#c3d657", "#5fd4e8", "#c98b64",
    "#7f86f2", "#f3de8a", "#5aa85a",
];
const NEW_TO_OLD: [&str; 8] = [
    "#fbe96a", "#b9de5a", "#74cf70", "#3fbb8d", "#32a0a3", "#3f83b0", "#5865b5", "#7449ab",
];
const OTHER: &str = "#8793a6";
pub const FREE: &str = "#1c2433";
pub const HELD: &str = "#5c5148";
pub const DAMAGED: &str = "#ff4545";
pub const FILTERED_OUT: &str = "#364156";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Colouring {
    Tag,
    Site,
    Age,
}

impl Colouring {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tag => "tag",
            Self::Site => "call site",
            Self::Age => "age",
        }
    }
}

pub struct Class {
    pub name: String,
    pub colour: &'static str,
    pub bytes: u64,
}

pub struct Legend {
    pub classes: Vec<Class>,
    /// For each block, its index in `classes`. Meaningless for a block with no owner.
    pub class_of: Vec<usize>,
    /// The classes that hold a chosen block, in the order to list them.
    pub order: Vec<usize>,
}

impl Legend {
    pub fn new(scene: &Scene, colouring: Colouring) -> Self {
        let (snapshot, sites) = (scene.heap.snapshot, &scene.heap.sites);
        let blocks = snapshot.blocks.iter();
        let (names, class_of): (Vec<String>, Vec<usize>) = match colouring {
            Colouring::Tag => (
                (0..=u8::MAX).map(|tag| snapshot.tag_name(tag)).collect(),
                blocks.map(|block| block.tag.into()).collect(),
            ),
            Colouring::Site => (
                sites.all.iter().map(|site| site.label.clone()).collect(),
                blocks.map(|block| sites.index(block.record)).collect(),
            ),
            Colouring::Age => ages(scene),
        };
        let mut classes: Vec<Class> = names
            .into_iter()
            .map(|name| Class {
                name,
                colour: OTHER,
                bytes: 0,
            })
            .collect();
        let mut used = vec![false; classes.len()];
        for (index, block) in snapshot
            .blocks
            .iter()
            .enumerate()
            .filter(|&(index, _)| scene.chosen[index])
        {
            let class = &mut classes[class_of[index]];
            class.bytes = class.bytes.saturating_add(block.size);
            used[class_of[index]] = true;
        }
        let mut order: Vec<usize> = (0..classes.len()).filter(|&class| used[class]).collect();
        if colouring == Colouring::Age {
            classes
                .iter_mut()
                .zip(NEW_TO_OLD)
                .for_each(|(class, colour)| class.colour = colour);
        } else {
            order.sort_by_key(|&class| Reverse(classes[class].bytes));
            order
                .iter()
                .zip(DISTINCT)
                .for_each(|(&class, colour)| classes[class].colour = colour);
        }
        Self {
            classes,
            class_of,
            order,
        }
    }
}

/// Equal bands of age: by the clock if there is one, else by the operations since.
fn ages(scene: &Scene) -> (Vec<String>, Vec<usize>) {
    /// A block that is up to this much later than the snapshot was allocated during the walk.
    const WALK: u32 = 1 << 28;
    let snapshot = scene.heap.snapshot;
    let clock = snapshot.begin.as_ref().and_then(|begin| begin.time);
    let stamp = |record: Record| {
        if clock.is_some() {
            record.time
        } else {
            record.sequence
        }
    };
    let latest = || {
        snapshot
            .live()
            .filter_map(|block| block.record)
            .map(stamp)
            .max()
            .unwrap_or(0)
    };
    let now = clock.map_or_else(latest, |time| time as u32);
    let age = |block: &Block| {
        let age = now.wrapping_sub(stamp(block.record?));
        Some(if age > u32::MAX - WALK {
            0
        } else {
            u64::from(age)
        })
    };
    let bands = NEW_TO_OLD.len() as u64;
    let width = snapshot.live().filter_map(age).max().unwrap_or(0) / bands + 1;
    let unit = if clock.is_some() {
        "ticks"
    } else {
        "operations"
    };
    let name = |band| {
        format!(
            "{} to {} {unit} old",
            grouped(band * width),
            grouped((band + 1) * width - 1)
        )
    };
    let band = |block| age(block).map_or(bands, |age| (age / width).min(bands - 1)) as usize;
    let names = (0..bands).map(name).chain(["(not recorded)".into()]);
    (names.collect(), snapshot.blocks.iter().map(band).collect())
}
