//! The fields of each kind of line.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;

use crate::snapshot::{
    Action, Begin, Block, Damage, FailedRequest, Fault, Figures, Operation, RawSite, Record,
    Snapshot, State,
};

/// The fields of a line that are still to be read. Those that were left off read as empty.
pub struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    pub fn new(line: &'a str) -> Self {
        Self(line)
    }

    pub fn raw(&mut self) -> &'a str {
        let end = self.0.bytes().position(|byte| byte == b',');
        let (field, rest) = end.map_or((self.0, ""), |end| (&self.0[..end], &self.0[end + 1..]));
        self.0 = rest;
        field
    }

    pub fn number<T: TryFrom<u64>>(&mut self, name: &str) -> Result<T> {
        hex(self.raw(), name)
    }

    fn optional<T: TryFrom<u64>>(&mut self, name: &str) -> Result<Option<T>> {
        let field = self.raw();
        (!field.is_empty()).then(|| hex(field, name)).transpose()
    }

    fn text(&mut self) -> String {
        text(self.raw())
    }

    fn range(&mut self) -> Result<Range<u64>> {
        let range = self.number("start")?..self.number("end")?;
        ensure!(!range.is_empty(), "its end is not above its start");
        Ok(range)
    }
}

fn hex<T: TryFrom<u64>>(field: &str, name: &str) -> Result<T> {
    let number = u64::from_str_radix(field, 16).ok();
    number
        .and_then(|number| number.try_into().ok())
        .with_context(|| format!("`{field:.40}` is not a valid {name}"))
}

fn text(field: &str) -> String {
    percent_decode_str(field).decode_utf8_lossy().into_owned()
}

fn call_site(field: &str) -> Result<RawSite> {
    if let Some((file, position)) = field.split_once(':') {
        let (line, column) = position
            .split_once(':')
            .context("the call site has no column")?;
        return Ok(RawSite::Source {
            file: text(file),
            line: hex(line, "source line")?,
            column: hex(column, "source column")?,
        });
    }
    let addresses = field
        .split('+')
        .map(|address| hex(address, "return address"));
    Ok(RawSite::Returns(addresses.collect::<Result<_>>()?))
}

/// Builds a snapshot from its lines.
#[derive(Default)]
pub struct Parser<'a> {
    pub snapshot: Snapshot,
    /// Most blocks repeat a call site, which is then not parsed again.
    known_sites: HashMap<&'a str, u32>,
    /// The site of each `stack` line, by its id.
    stacks: HashMap<u64, u32>,
}

impl<'a> Parser<'a> {
    /// Adds one line. Fails, adding nothing, if a field is missing or out of range.
    pub fn line(&mut self, kind: &str, fields: &mut Fields<'a>) -> Result<()> {
        if self.snapshot.unknown_version.is_some() {
            return Ok(());
        }
        match kind {
            "l" => self.block(State::Live, fields)?,
            "f" => self.block(State::Free, fields)?,
            "d" => self.block(State::Deferred, fields)?,
            "h" => self.block(State::Held, fields)?,
            "op" => self.operation(fields)?,
            "begin" => self.begin(fields)?,
            "region" => self.snapshot.regions.push(fields.range()?),
            "stack" => {
                let id = fields.number("stack id")?;
                let site = self.site(fields.raw())?.context("it has no addresses")?;
                self.stacks.insert(id, site);
            }
            "tag" => {
                self.snapshot
                    .tags
                    .insert(fields.number("tag")?, fields.text());
            }
            "fault" => {
                self.snapshot.fault = Some(Fault {
                    kind: fields.text(),
                    address: fields.number("address")?,
                    tag: fields.optional("tag")?,
                    size: fields.optional("size")?,
                });
            }
            "figures" => {
                self.snapshot.figures = Some(Figures {
                    capacity: fields.number("capacity")?,
                    used: fields.number("count of used bytes")?,
                    free: fields.number("count of free bytes")?,
                    peak: fields.number("peak")?,
                    live_blocks: fields.number("count of live blocks")?,
                    failed_requests: fields.number("count of failed requests")?,
                });
            }
            "damage" => {
                let range = fields.range()?;
                self.snapshot.blocks.push(Block {
                    start: range.start,
                    end: range.end,
                    state: State::Damaged,
                    ..Block::default()
                });
                self.snapshot.damage.push(Damage {
                    range,
                    kind: fields.text(),
                });
            }
            _ => {}
        }
        Ok(())
    }

    pub fn finish(mut self) -> Snapshot {
        self.snapshot.blocks.sort_by_key(|block| block.start);
        self.snapshot.regions.sort_by_key(|region| region.start);
        self.snapshot
    }

    fn begin(&mut self, fields: &mut Fields) -> Result<()> {
        let version = fields.number("version")?;
        if version != 1 {
            self.snapshot.unknown_version = Some(version);
            return Ok(());
        }
        let mut begin = Begin {
            pointer_bits: fields.number("pointer width")?,
            bias: fields.number("bias")?,
            time: fields.optional("time")?,
            epoch: fields.number("epoch")?,
            label: fields.text(),
            reason: fields.text(),
            failed: None,
        };
        if begin.reason == "oom" {
            begin.failed = Some(FailedRequest {
                size: fields.number("size")?,
                alignment: fields.number("alignment")?,
                cause: fields.text(),
            });
        }
        self.snapshot.begin = Some(begin);
        Ok(())
    }

    fn block(&mut self, state: State, fields: &mut Fields<'a>) -> Result<()> {
        let start: u64 = fields.number("start")?;
        let after = |bytes| {
            start
                .checked_add(bytes)
                .context("it runs past the last address")
        };
        let end = after(fields.number("extent")?)?;
        ensure!(end > start, "its extent is zero");
        let mut block = Block {
            start,
            end,
            state,
            ..Block::default()
        };
        if state.is_owned() {
            block.payload = after(fields.number("offset")?)?;
            block.size = fields.number("size")?;
            block.tag = fields.number("tag")?;
            let flags = fields.raw();
            block.movable = flags.contains('m');
            block.purgeable = flags.contains('p');
            block.guard_damaged = flags.contains('x');
            block.record = self.record(fields)?;
        }
        self.snapshot.blocks.push(block);
        Ok(())
    }

    fn operation(&mut self, fields: &mut Fields<'a>) -> Result<()> {
        let action = match fields.raw() {
            "a" => Action::Allocate,
            "f" => Action::Free,
            "r" => Action::Reallocate,
            "x" => Action::Failed,
            _ => return Ok(()),
        };
        let operation = Operation {
            action,
            address: fields.number("address")?,
            size: fields.number("size")?,
            tag: fields.optional("tag")?,
            record: self.record(fields)?,
            old_address: fields.optional("old address")?,
        };
        self.snapshot.history.push(operation);
        Ok(())
    }

    fn record(&mut self, fields: &mut Fields<'a>) -> Result<Option<Record>> {
        let numbers = (
            fields.optional("sequence number")?,
            fields.optional("time")?,
            fields.optional("epoch")?,
        );
        let site = self.site(fields.raw())?;
        if let (Some(sequence), Some(time), Some(epoch)) = numbers {
            return Ok(Some(Record {
                sequence,
                time,
                epoch,
                site,
            }));
        }
        ensure!(numbers == (None, None, None), "its record is not complete");
        Ok(None)
    }

    fn site(&mut self, field: &'a str) -> Result<Option<u32>> {
        if field.is_empty() {
            return Ok(None);
        }
        if let Some(id) = field.strip_prefix('@') {
            // If the stack's line was lost, that is reported, and the block still counts.
            return Ok(self.stacks.get(&hex(id, "stack id")?).copied());
        }
        if let Some(&index) = self.known_sites.get(field) {
            return Ok(Some(index));
        }
        let index = self
            .snapshot
            .sites
            .insert_full(call_site(field)?)
            .0
            .try_into()?;
        self.known_sites.insert(field, index);
        Ok(Some(index))
    }
}
