//! Says who owned an address, and what happened to it.

use std::ops::Range;

use crate::heap::Heap;
use crate::snapshot::{Action, Block, Operation, State};
use crate::table::{Cell, Table};
use crate::totals::Key;

pub struct Blame<'a> {
    pub address: u64,
    /// The verdict in words.
    pub findings: Vec<String>,
    /// The block at the address and the one below it.
    pub blocks: Table<'a>,
    pub history: Table<'a>,
}

pub fn blame<'a>(heap: &'a Heap, address: u64) -> Blame<'a> {
    let snapshot = heap.snapshot;
    let holding = snapshot
        .blocks
        .iter()
        .filter(|block| (block.start..block.end).contains(&address));
    // A free block that overlaps another was merely seen at another moment.
    let block = holding.max_by_key(|block| !block.state.is_free());
    let watched = match block {
        Some(block) if block.state.is_owned() => block.start..block.end,
        // Damage starts at the metadata of the block that could not be parsed.
        Some(block) if block.state == State::Damaged => {
            let payloads = snapshot.history.iter().map(|operation| operation.address);
            let next = payloads
                .filter(|&payload| (address..block.end).contains(&payload))
                .min();
            address..next.unwrap_or(address).saturating_add(1)
        }
        _ => address..address.saturating_add(1),
    };
    let history: Vec<&Operation> = snapshot
        .history
        .iter()
        .filter(|op| touches(op, &watched))
        .collect();

    let mut findings = Vec::new();
    let owner = |block: &Block| heap.owner(block.size, Some(block.tag), block.record);
    match block {
        Some(block) if block.state.is_owned() => findings.push(format!("Owner: {}.", owner(block))),
        _ => {
            findings.push(match block {
                Some(block) if block.state.is_free() => "That address is free memory now.".into(),
                Some(_) => "That address is in a damaged range.".into(),
                None => "No block of the snapshot holds that address.".into(),
            });
            findings.extend(last_owner(heap, address, &history));
        }
    }
    if block.is_none_or(|block| block.state != State::Live)
        && let Some(free) = history
            .iter()
            .rev()
            .take_while(|op| op.action == Action::Free)
            .last()
    {
        findings.push(format!("Freed by {}.", heap.sites.of(free.record).label));
    }
    let below = block
        .filter(|block| !block.state.is_free())
        .and_then(|block| {
            snapshot
                .blocks
                .iter()
                .find(|below| below.end == block.start && below.state.is_owned())
        });
    findings.extend(below.map(|below| format!("Just below it: {}.", owner(below))));
    Blame {
        address,
        findings,
        blocks: block_table(
            heap,
            block
                .into_iter()
                .chain(below)
                .filter(|block| block.state.is_owned()),
        ),
        history: history_table(heap, &history),
    }
}

fn touches(operation: &Operation, watched: &Range<u64>) -> bool {
    let end = operation.address.saturating_add(operation.size.max(1));
    let overlaps = operation.address < watched.end && watched.start < end;
    operation.action != Action::Failed
        && (overlaps
            || operation
                .old_address
                .is_some_and(|old| watched.contains(&old)))
}

/// The owner of a block that is gone: from the history, else from what the fault itself knew.
fn last_owner(heap: &Heap, address: u64, history: &[&Operation]) -> Option<String> {
    if let Some(op) = history.iter().rfind(|op| op.action != Action::Free) {
        return Some(format!(
            "Last owner: {}.",
            heap.owner(op.size, op.tag, op.record)
        ));
    }
    let fault = heap
        .snapshot
        .fault
        .as_ref()
        .filter(|fault| fault.address == address)?;
    let owner = match fault.size {
        Some(size) => heap.owner(size, fault.tag, None),
        None => format!("\"{}\"", heap.snapshot.tag_name(fault.tag?)),
    };
    Some(format!("Last owner: {owner}."))
}

pub fn block_table<'a>(heap: &'a Heap, blocks: impl Iterator<Item = &'a Block>) -> Table<'a> {
    let rows = blocks.map(|block| {
        let [address, epoch, tag, site] =
            [Key::Address, Key::Epoch, Key::Tag, Key::Site].map(|key| key.cell(heap, block));
        vec![
            address,
            Cell::Text(block.state.name().into()),
            Cell::Number(block.size),
            epoch,
            tag,
            site,
        ]
    });
    Table::new(&["address", "state", "bytes", "epoch", "tag", "site"], rows)
}

pub fn history_table<'a>(heap: &'a Heap, operations: &[&Operation]) -> Table<'a> {
    let rows = operations.iter().map(|op| {
        vec![
            Cell::optional(op.record.map(|record| record.sequence)),
            Cell::optional(op.record.map(|record| record.time)),
            Cell::optional(op.record.map(|record| record.epoch)),
            Cell::Text(op.action.name().into()),
            if op.action == Action::Failed {
                Cell::Empty
            } else {
                Cell::Address(op.address)
            },
            Cell::Number(op.size),
            op.tag
                .map_or(Cell::Empty, |tag| Cell::Text(heap.snapshot.tag_name(tag))),
            Cell::site(heap.sites.of(op.record)),
        ]
    });
    Table::new(
        &[
            "sequence",
            "time",
            "epoch",
            "operation",
            "address",
            "bytes",
            "tag",
            "site",
        ],
        rows,
    )
}
