//! Rows of results, written as aligned text, CSV or JSON.

use std::cmp::Ordering;
use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::sites::Site;
use crate::text::{count, grouped, printable};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

/// A call site as a cell: equal and ordered by its label, so that two snapshots can be compared.
#[derive(Clone, Copy)]
pub struct ByLabel<'a>(pub &'a Site);

impl Ord for ByLabel<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.label.cmp(&other.0.label)
    }
}

impl PartialOrd for ByLabel<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByLabel<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByLabel<'_> {}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell<'a> {
    Empty,
    Number(u64),
    Change(i64),
    Address(u64),
    Text(String),
    /// Belongs in the column `site`, which CSV and JSON follow with `function`, `file` and `line`.
    Site(ByLabel<'a>),
}

impl<'a> Cell<'a> {
    pub fn site(site: &'a Site) -> Self {
        Self::Site(ByLabel(site))
    }

    pub fn optional(number: Option<impl Into<u64>>) -> Self {
        number.map_or(Self::Empty, |number| Self::Number(number.into()))
    }

    fn shown(&self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Number(number) => grouped(*number),
            Self::Change(0) => "0".into(),
            Self::Change(change @ ..0) => format!("-{}", grouped(change.unsigned_abs())),
            Self::Change(change) => format!("+{}", grouped(change.unsigned_abs())),
            Self::Address(address) => format!("{address:#x}"),
            Self::Text(text) => printable(text),
            Self::Site(site) => printable(&site.0.label),
        }
    }

    fn values(&self) -> Vec<Value> {
        match self {
            Self::Empty => vec![Value::Null],
            Self::Number(number) => vec![json!(number)],
            Self::Change(change) => vec![json!(change)],
            Self::Address(_) => vec![json!(self.shown())],
            Self::Text(text) => vec![json!(text)],
            Self::Site(ByLabel(Site { label, frame })) => {
                vec![
                    json!(label),
                    json!(frame.function),
                    json!(frame.file),
                    json!(frame.line),
                ]
            }
        }
    }
}

pub struct Table<'a> {
    columns: Vec<&'static str>,
    pub rows: Vec<Vec<Cell<'a>>>,
    left_out: usize,
}

impl<'a> Table<'a> {
    pub fn new(columns: &[&'static str], rows: impl IntoIterator<Item = Vec<Cell<'a>>>) -> Self {
        Self::first(
            usize::MAX,
            columns,
            rows.into_iter().collect::<Vec<_>>().into_iter(),
        )
    }

    /// A table of at most `most` rows, which says how many more there are.
    pub fn first(
        most: usize,
        columns: &[&'static str],
        rows: impl ExactSizeIterator<Item = Vec<Cell<'a>>>,
    ) -> Self {
        let left_out = rows.len().saturating_sub(most);
        Self {
            columns: columns.into(),
            rows: rows.take(most).collect(),
            left_out,
        }
    }

    /// Writes the table under a heading, or nothing if it has no rows.
    pub fn write_text(&self, heading: &str, out: &mut dyn Write) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        writeln!(out, "\n{}", printable(heading))?;
        let mut lines = vec![
            self.columns
                .iter()
                .map(|name| name.replace('_', " ").to_uppercase())
                .collect(),
        ];
        lines.extend(
            self.rows
                .iter()
                .map(|row| row.iter().map(Cell::shown).collect::<Vec<_>>()),
        );
        let layout: Vec<(usize, bool)> = (0..self.columns.len())
            .map(|column| {
                let width = lines
                    .iter()
                    .map(|line| line[column].width())
                    .max()
                    .unwrap_or(0);
                let numeric =
                    |row: &Vec<Cell>| matches!(row[column], Cell::Number(_) | Cell::Change(_));
                (width, self.rows.iter().any(numeric))
            })
            .collect();
        for line in lines {
            let mut text = String::new();
            for (cell, &(width, numeric)) in line.iter().zip(&layout) {
                let padding = " ".repeat(width - cell.width());
                text.extend(if numeric {
                    ["  ", &padding, cell]
                } else {
                    ["  ", cell, &padding]
                });
            }
            writeln!(out, "{}", text.trim_end())?;
        }
        if self.left_out > 0 {
            writeln!(
                out,
                "  and {} (raise --top)",
                count(self.left_out as u64, "more row")
            )?;
        }
        Ok(())
    }

    fn field_names(&self) -> impl Iterator<Item = &str> {
        self.columns
            .iter()
            .flat_map(|name| match *name {
                "site" => &["site", "function", "file", "line"],
                _ => std::slice::from_ref(name),
            })
            .copied()
    }

    pub fn write_csv(&self, out: &mut dyn Write) -> Result<()> {
        let mut csv = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(Vec::new());
        csv.write_record(self.field_names())?;
        for row in &self.rows {
            csv.write_record(row.iter().flat_map(Cell::values).map(|value| match value {
                Value::Null => String::new(),
                Value::String(text) => not_a_formula(&text),
                number => number.to_string(),
            }))?;
        }
        Ok(out.write_all(&csv.into_inner()?)?)
    }

    pub fn json(&self) -> Value {
        let object = |row: &Vec<Cell>| -> Value {
            self.field_names()
                .zip(row.iter().flat_map(Cell::values))
                .collect()
        };
        self.rows.iter().map(object).collect()
    }
}

/// Spreadsheets run a cell that starts like a formula, even a quoted one, unless an apostrophe leads.
fn not_a_formula(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}

pub fn write_json(value: &Value, out: &mut dyn Write) -> Result<()> {
    Ok(writeln!(out, "{value:#}")?)
}

pub fn write_lines(lines: impl IntoIterator<Item = String>, out: &mut dyn Write) -> Result<()> {
    lines
        .into_iter()
        .try_for_each(|line| Ok(writeln!(out, "{}", printable(&line))?))
}
