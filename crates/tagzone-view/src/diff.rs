//! The `diff` command: what grew between two snapshots.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde_json::json;

use crate::Outcome;
use crate::cli::Diff;
use crate::heap::Heap;
use crate::report::describe;
use crate::table::{Cell, Format, Table, write_json, write_lines};
use crate::text::{bytes, count};
use crate::totals::{Total, totals};

fn change(old: u64, new: u64) -> i64 {
    (i128::from(new) - i128::from(old)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

pub fn diff(heaps: [&Heap; 2], options: &Diff, out: &mut dyn Write) -> Result<Outcome> {
    let mut groups: BTreeMap<Vec<Cell>, [Total; 2]> = BTreeMap::new();
    for (side, heap) in heaps.into_iter().enumerate() {
        for (cells, total) in totals(heap, &options.filter, &options.by) {
            groups.entry(cells).or_default()[side] = total;
        }
    }
    let mut changed = Vec::from_iter(groups);
    changed.retain(|(_, [old, new])| (old.bytes, old.blocks) != (new.bytes, new.blocks));
    changed.sort_by_key(|(_, [old, new])| Reverse(change(old.bytes, new.bytes)));

    // What shrank is not set against what grew, or a cache that empties would hide a leak.
    let grown = changed
        .iter()
        .map(|(_, pair)| pair)
        .filter(|[old, new]| (new.bytes, new.blocks) > (old.bytes, old.blocks));
    let groups_grown = grown.clone().count() as u64;
    let growth = grown
        .map(|[old, new]| new.bytes - old.bytes)
        .fold(0, u64::saturating_add);
    let partial = heaps
        .iter()
        .any(|heap| !heap.snapshot.is_whole() || !heap.snapshot.damage.is_empty());
    let grew = format!(
        "Grew by {} in {}",
        bytes(growth),
        count(groups_grown, "group")
    );
    let (outcome, verdict) = match options.allow {
        _ if partial => (
            Outcome::Incomplete,
            "No verdict: blocks are missing, through lost lines or a damaged range.".into(),
        ),
        _ if groups_grown == 0 => (Outcome::Fine, "Nothing grew.".into()),
        None => (Outcome::Grew, format!("{grew}.")),
        Some(allowed) if growth > allowed => (
            Outcome::Grew,
            format!("{grew}, over the {} allowed.", bytes(allowed)),
        ),
        Some(allowed) => (
            Outcome::Fine,
            format!("{grew}, within the {} allowed.", bytes(allowed)),
        ),
    };

    let mut columns = vec![
        "bytes_change",
        "blocks_change",
        "bytes_before",
        "bytes_after",
    ];
    columns.extend(options.by.iter().map(|key| key.column()));
    let rows = changed.into_iter().map(|(cells, [old, new])| {
        let changes =
            [change(old.bytes, new.bytes), change(old.blocks, new.blocks)].map(Cell::Change);
        changes
            .into_iter()
            .chain([old.bytes, new.bytes].map(Cell::Number))
            .chain(cells)
            .collect()
    });
    let table = Table::first(options.output.rows(), &columns, rows);
    let [old, new] = heaps;
    match options.output.format {
        Format::Csv => table.write_csv(out)?,
        Format::Json => {
            let document = json!({
                "before": describe(old.snapshot),
                "after": describe(new.snapshot),
                "growth": growth,
                "passed": outcome == Outcome::Fine,
                "changes": table.json(),
            });
            write_json(&document, out)?;
        }
        Format::Table => {
            write_lines(
                [
                    format!("Before: {}", old.title()),
                    format!("After:  {}", new.title()),
                ],
                out,
            )?;
            write_lines(heaps.iter().filter_map(|heap| heap.incomplete()), out)?;
            table.write_text("Changes in live blocks", out)?;
            write_lines([String::new(), verdict], out)?;
        }
    }
    Ok(outcome)
}
