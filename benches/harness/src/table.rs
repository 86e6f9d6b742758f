//! Tables with a row for each workload and a column for each allocator. Lower is better in all.

use crate::portable::contender::Contender;

pub struct Table<'a> {
    title: String,
    decimals: usize,
    columns: &'a [Contender],
    rows: Vec<(String, Vec<Option<f64>>)>,
}

impl<'a> Table<'a> {
    pub fn new(title: &str, decimals: usize, columns: &'a [Contender]) -> Self {
        Self {
            title: title.into(),
            decimals,
            columns,
            rows: Vec::new(),
        }
    }

    pub fn add(&mut self, name: &str, cells: impl IntoIterator<Item = Option<f64>>) {
        let cells: Vec<_> = cells.into_iter().collect();
        if cells.iter().any(Option::is_some) {
            self.rows.push((name.into(), cells));
        }
    }

    /// The best peer's figure over that of the first column, if the first column is tagzone.
    fn lead(&self, cells: &[Option<f64>]) -> Option<f64> {
        let figures = || self.columns.iter().zip(cells);
        let ours = figures().find(|(it, _)| !it.is_peer() && **it != Contender::Empty)?;
        let peers = figures().filter_map(|(it, cell)| cell.filter(|_| it.is_peer()));
        Some(peers.reduce(f64::min)? / (*ours.1)?)
    }

    /// Prints the table with its geometric means. The mean lead is over each row's best peer.
    pub fn print(&self, context: &str) {
        if self.rows.is_empty() {
            return;
        }
        println!("\n{context}: {}", self.title);
        let names = self.columns.iter().map(|it| format!("{:>12}", it.name()));
        println!("{:20}{}{:>8}", "", String::from_iter(names), "lead");
        for (name, cells) in &self.rows {
            self.print_row(name, cells, self.lead(cells));
        }
        if self.rows.len() > 1 {
            let column = |index| geometric_mean(self.rows.iter().map(|row| row.1[index]));
            let means: Vec<_> = (0..self.columns.len()).map(column).collect();
            let lead = geometric_mean(self.rows.iter().map(|row| self.lead(&row.1)));
            self.print_row("geometric mean", &means, lead);
        }
    }

    /// Prints each figure on a line of its own, with tabs between the fields.
    pub fn print_figures(&self, context: &str) {
        for (name, cells) in &self.rows {
            for (column, cell) in self.columns.iter().zip(cells) {
                if let Some(figure) = cell {
                    let (title, column, decimals) = (&self.title, column.name(), self.decimals);
                    println!("{context}\t{title}\t{name}\t{column}\t{figure:.decimals$}");
                }
            }
        }
    }

    fn print_row(&self, name: &str, cells: &[Option<f64>], lead: Option<f64>) {
        let show = |cell: Option<f64>, decimals| match cell {
            Some(figure) => format!("{figure:.decimals$}"),
            None => "-".into(),
        };
        print!("{name:20}");
        for &cell in cells {
            print!("{:>12}", show(cell, self.decimals));
        }
        println!("{:>8}", show(lead, 3));
    }
}

/// `None` if any figure is missing.
fn geometric_mean(figures: impl ExactSizeIterator<Item = Option<f64>>) -> Option<f64> {
    let count = figures.len() as f64;
    let logarithms: Option<f64> = figures.map(|figure| figure.map(f64::ln)).sum();
    Some((logarithms? / count).exp())
}
