//! The interactive page: its data, style and script in one file.

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};

use super::Scene;
use super::legend::{self, Colouring, Legend};
use crate::snapshot::{Block, Record};
use crate::text::printable;

pub fn page(scene: &Scene) -> Result<String> {
    // With no `<` left in it, no name can close the script element.
    let data = data(scene).to_string().replace('<', "\\u003c");
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = concat!(include_str!("canvas.js"), include_str!("page.js")),
        data = data,
    ))
}

/// The `Data` type of `canvas.js`. Blocks go column by column, which is small and quick to load.
fn data(scene: &Scene) -> Value {
    let snapshot = scene.heap.snapshot;
    let blocks = &snapshot.blocks;
    let areas = snapshot.areas();
    let column = |field: &dyn Fn(&Block) -> Value| blocks.iter().map(field).collect::<Value>();
    let recorded = |field: fn(Record) -> u32| {
        column(&|block| {
            block
                .record
                .map_or(-1, |record| i64::from(field(record)))
                .into()
        })
    };
    // JavaScript's numbers cannot hold 64-bit addresses, so blocks are placed within their regions.
    let offsets = areas.iter().flat_map(|area| {
        blocks[area.blocks.clone()]
            .iter()
            .map(|block| block.start - area.range.start)
    });
    let place = |address: u64| {
        let region = areas
            .iter()
            .position(|area| area.range.contains(&address))?;
        Some(json!({ "region": region, "offset": address - areas[region].range.start }))
    };
    let regions = areas.iter().map(|area| {
        json!({
            "start": format!("{:#x}", area.range.start),
            "length": area.range.end - area.range.start,
            "first": area.blocks.start,
            "end": area.blocks.end,
        })
    });
    let legends = Colouring::value_variants().iter().map(|&colouring| {
        let legend = Legend::new(scene, colouring);
        let classes = legend.classes.iter().map(|class| json!({ "name": printable(&class.name), "colour": class.colour }));
        json!({ "name": colouring.name(), "classes": Value::from_iter(classes), "classOf": legend.class_of, "order": legend.order })
    });
    let islands = scene.islands.iter().map(|island| {
        let [name, cost] = scene.island_caption(island);
        json!({ "name": printable(&name), "cost": cost, "block": island.blocks[0], "at": place(blocks[island.blocks[0]].start) })
    });
    json!({
        "title": printable(&scene.heap.title()),
        "alerts": Value::from_iter(scene.alerts().iter().map(|alert| printable(alert))),
        "figures": scene.figures,
        "colouring": scene.colouring as usize,
        "colours": { "free": legend::FREE, "held": legend::HELD, "damaged": legend::DAMAGED, "out": legend::FILTERED_OUT },
        "regions": Value::from_iter(regions),
        "legends": Value::from_iter(legends),
        "islands": Value::from_iter(islands),
        "fault": snapshot.fault.as_ref().and_then(|fault| place(fault.address)),
        "offset": Value::from_iter(offsets),
        "extent": column(&|block| (block.end - block.start).into()),
        "lead": column(&|block| block.payload.saturating_sub(block.start).into()),
        "size": column(&|block| block.size.into()),
        "state": column(&|block| (block.state as u8).into()),
        "flags": column(&|block| (u8::from(block.movable) | u8::from(block.purgeable) << 1 | u8::from(block.guard_damaged) << 2).into()),
        "chosen": Value::from_iter(scene.chosen.iter().map(|&chosen| u8::from(chosen))),
        "sequence": recorded(|record| record.sequence),
        "time": recorded(|record| record.time),
        "epoch": recorded(|record| record.epoch),
    })
}
