//! The still picture. Its size depends on its pixels, not on the number of blocks.

use std::fmt::Write;

use anyhow::Result;

use super::Scene;
use super::legend::{self, Legend};
use crate::snapshot::{Area, State};
use crate::text::{printable, rounded};

const WIDTH: u64 = 1200;
const MARGIN: u64 = 24;
const MAP_LEFT: u64 = 152;
const MAP_WIDTH: u64 = 1024;
const MOST_ROWS: u64 = 32;
const ROW_PITCH: u64 = 16;
const LINE_PITCH: u64 = 22;
const LEGEND_ROWS: usize = 11;
const INK: &str = "#e6ebf4";
const ALARM: &str = "#ffc9c4";
const FAINT: &str = "#93a0b5";

/// SVG under construction, and how far down it has come.
#[derive(Default)]
struct Sheet {
    svg: String,
    y: u64,
}

impl Sheet {
    /// Writes text, cut to `most` characters, on the current line.
    fn text(&mut self, x: u64, colour: &str, style: &str, most: usize, text: &str) -> Result<()> {
        let mut text = printable(text);
        if let Some((cut, _)) = text.char_indices().nth(most) {
            text.replace_range(cut.., "…");
        }
        let (y, text) = (self.y, html_escape::encode_text(&text));
        Ok(writeln!(
            self.svg,
            r#"<text x="{x}" y="{y}" fill="{colour}" {style}>{text}</text>"#
        )?)
    }

    fn bar(&mut self, x: u64, y: u64, width: u64, colour: &str) -> Result<()> {
        let height = ROW_PITCH - 2;
        Ok(writeln!(
            self.svg,
            r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>"#
        )?)
    }

    fn badge(&mut self, x: u64, y: u64, colour: &str, mark: &str) -> Result<()> {
        Ok(writeln!(
            self.svg,
            r##"<circle cx="{x}" cy="{y}" r="9" fill="{colour}" stroke="#0e131c" stroke-width="2"/><text x="{x}" y="{}" fill="#0e131c" font-size="11" font-weight="bold" text-anchor="middle">{mark}</text>"##,
            y + 4
        )?)
    }
}

pub fn picture(scene: &Scene) -> Result<String> {
    let mut sheet = Sheet {
        y: 38,
        ..Sheet::default()
    };
    sheet.text(
        MARGIN,
        INK,
        r#"font-size="19" font-weight="bold""#,
        90,
        &scene.heap.title(),
    )?;
    let figures: Vec<String> = scene
        .figures
        .iter()
        .map(|(name, value)| format!("{name} {value}"))
        .collect();
    sheet.y += LINE_PITCH + 2;
    sheet.text(MARGIN, FAINT, "", 160, &figures.join("  ·  "))?;
    for alert in scene.alerts() {
        sheet.y += LINE_PITCH;
        sheet.text(MARGIN, ALARM, "", 160, &alert)?;
    }
    let legend = Legend::new(scene, scene.colouring);
    let areas = scene.heap.snapshot.areas();
    let bytes = areas
        .iter()
        .map(|area| area.range.end - area.range.start)
        .fold(0, u64::saturating_add);
    let row_bytes = bytes.div_ceil(MOST_ROWS).next_power_of_two().max(64);
    for area in &areas {
        draw_area(&mut sheet, scene, &legend, area, row_bytes)?;
    }
    draw_keys(&mut sheet, scene, &legend)?;
    let (height, body) = (sheet.y + MARGIN, sheet.svg);
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="system-ui, sans-serif" font-size="13" role="img">
<title>tagzone heap map</title>
<rect width="{WIDTH}" height="{height}" rx="10" fill="#0e131c"/>
{body}</svg>
"##
    ))
}

fn draw_area(
    sheet: &mut Sheet,
    scene: &Scene,
    legend: &Legend,
    area: &Area,
    row_bytes: u64,
) -> Result<()> {
    let snapshot = scene.heap.snapshot;
    let pixel = |address: u64| {
        let offset = address.min(area.range.end) - area.range.start;
        (u128::from(offset) * u128::from(MAP_WIDTH) / u128::from(row_bytes)) as usize
    };
    // Where blocks share a pixel, the most telling one shows: damage, then live, then the largest.
    let mut pixels: Vec<Option<(u8, u64, &str)>> = vec![None; pixel(area.range.end) + 1];
    for index in area.blocks.clone() {
        let block = &snapshot.blocks[index];
        let (rank, colour) = match block.state {
            state if state == State::Damaged || block.guard_damaged => (4, legend::DAMAGED),
            State::Live if scene.chosen[index] => {
                (3, legend.classes[legend.class_of[index]].colour)
            }
            State::Live => (2, legend::FILTERED_OUT),
            State::Held => (1, legend::HELD),
            _ => (0, legend::FREE),
        };
        let first = pixel(block.start);
        for shown in &mut pixels[first..pixel(block.end).max(first + 1)] {
            *shown = Some((rank, block.end - block.start, colour)).max(*shown);
        }
    }
    pixels.truncate(pixel(area.range.end).max(1));

    let top = sheet.y + 20;
    for (row, pixels) in (0..).zip(pixels.chunks(MAP_WIDTH as usize)) {
        let y = top + row * ROW_PITCH;
        sheet.y = y + 11;
        if row % 4 == 0 {
            let address = format!("{:#x}", area.range.start + row * row_bytes);
            let style = r#"font-family="monospace" font-size="11" text-anchor="end""#;
            sheet.text(MAP_LEFT - 10, FAINT, style, 18, &address)?;
        }
        let mut x = MAP_LEFT;
        for run in pixels.chunk_by(|a, b| a.map(|shown| shown.2) == b.map(|shown| shown.2)) {
            if let Some((.., colour)) = run[0] {
                sheet.bar(x, y, run.len() as u64, colour)?;
            }
            x += run.len() as u64;
        }
    }
    let islands = (1..).zip(&scene.islands).map(|(rank, island)| {
        (
            snapshot.blocks[island.blocks[0]].start,
            INK,
            format!("{rank}"),
        )
    });
    let fault = snapshot
        .fault
        .iter()
        .map(|fault| (fault.address, ALARM, "!".to_owned()));
    for (address, colour, mark) in islands
        .chain(fault)
        .filter(|(address, ..)| area.range.contains(address))
    {
        let at = pixel(address) as u64;
        sheet.badge(
            MAP_LEFT + at % MAP_WIDTH,
            top + at / MAP_WIDTH * ROW_PITCH - 7,
            colour,
            &mark,
        )?;
    }
    Ok(())
}

/// The legend on the left, the islands on the right.
fn draw_keys(sheet: &mut Sheet, scene: &Scene, legend: &Legend) -> Result<()> {
    const HEADING: &str = r#"font-weight="bold""#;
    const RIGHT: u64 = 640;
    let top = sheet.y + 40;
    sheet.y = top;
    sheet.text(
        MARGIN,
        INK,
        HEADING,
        40,
        &format!("Live bytes by {}", scene.colouring.name()),
    )?;
    let mut classes = legend.order.iter().map(|&class| &legend.classes[class]);
    let mut entries: Vec<_> = classes
        .by_ref()
        .take(LEGEND_ROWS)
        .map(|class| (class.colour, rounded(class.bytes), class.name.as_str()))
        .collect();
    if let Some(class) = classes.clone().next() {
        let bytes = classes
            .map(|class| class.bytes)
            .fold(0, u64::saturating_add);
        entries.push((class.colour, rounded(bytes), "all others"));
    }
    let blocks = &scene.heap.snapshot.blocks;
    let plain = [
        (legend::FREE, "free", true),
        (
            legend::HELD,
            "held back",
            blocks.iter().any(|block| block.state == State::Held),
        ),
        (
            legend::DAMAGED,
            "damaged",
            blocks
                .iter()
                .any(|block| block.state == State::Damaged || block.guard_damaged),
        ),
    ];
    entries.extend(
        plain
            .into_iter()
            .filter(|entry| entry.2)
            .map(|(colour, name, _)| (colour, String::new(), name)),
    );
    for (colour, bytes, name) in entries {
        sheet.y += LINE_PITCH;
        sheet.bar(MARGIN, sheet.y - 12, 14, colour)?;
        sheet.text(MARGIN + 96, FAINT, r#"text-anchor="end""#, 20, &bytes)?;
        sheet.text(MARGIN + 108, INK, "", 64, name)?;
    }
    let bottom = std::mem::replace(&mut sheet.y, top);
    sheet.text(
        RIGHT,
        INK,
        HEADING,
        40,
        if scene.islands.is_empty() {
            "No islands"
        } else {
            "Islands"
        },
    )?;
    for (rank, island) in (1..).zip(&scene.islands) {
        let [name, cost] = scene.island_caption(island);
        sheet.y += LINE_PITCH;
        sheet.badge(RIGHT + 9, sheet.y - 4, INK, &format!("{rank}"))?;
        sheet.text(RIGHT + 26, INK, "", 66, &name)?;
        sheet.y += LINE_PITCH - 5;
        sheet.text(RIGHT + 26, FAINT, "", 66, &cost)?;
    }
    sheet.y = sheet.y.max(bottom);
    Ok(())
}
