//! Figures as Markdown tables and SVG charts.

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use plotters::prelude::*;

/// Figures by row and column, both in order of first use. The first column is charted.
pub struct Table {
    title: String,
    cells: Vec<Cell>,
}

struct Cell {
    row: String,
    column: String,
    figure: f64,
}

pub fn quantile(figures: &mut [f64], share: f64) -> f64 {
    let rank = ((figures.len() - 1) as f64 * share).round() as usize;
    *figures.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// Three significant digits, or all before the point.
fn rounded(figure: f64) -> String {
    let decimals = if figure == 0.0 { 0.0 } else { (2.0 - figure.abs().log10().floor()).max(0.0) };
    format!("{figure:.*}", decimals as usize)
}

impl Table {
    pub fn new(title: impl ToString) -> Self {
        Self { title: title.to_string(), cells: Vec::new() }
    }

    pub fn set(&mut self, row: impl ToString, column: impl ToString, figure: f64) {
        self.cells.push(Cell { row: row.to_string(), column: column.to_string(), figure });
    }

    /// Joins runs that filled the same cells of the same tables.
    pub fn medians(mut runs: Vec<Vec<Self>>) -> Vec<Self> {
        let mut tables = runs.pop().unwrap_or_default();
        for (number, table) in tables.iter_mut().enumerate() {
            for (position, cell) in table.cells.iter_mut().enumerate() {
                let others = runs.iter().map(|run| run[number].cells[position].figure);
                cell.figure = quantile(&mut others.chain([cell.figure]).collect::<Vec<_>>(), 0.5);
            }
        }
        tables.retain(|table| !table.cells.is_empty());
        tables
    }

    fn names<'t>(&'t self, of: fn(&'t Cell) -> &'t str) -> Vec<&'t str> {
        self.cells.iter().map(of).fold(Vec::new(), |mut names, name| {
            names.extend((!names.contains(&name)).then_some(name));
            names
        })
    }

    fn markdown(&self) -> String {
        let columns = self.names(|cell| &cell.column);
        let mut text =
            format!("## {}\n\n| | {} |\n|{}\n", self.title, columns.join(" | "), " --- |".repeat(columns.len() + 1));
        for row in self.names(|cell| &cell.row) {
            let figure = |column: &&str| {
                let cell = self.cells.iter().find(|cell| cell.row == row && cell.column == *column);
                cell.map_or_else(String::new, |cell| rounded(cell.figure))
            };
            _ = writeln!(text, "| {row} | {} |", columns.iter().map(figure).collect::<Vec<_>>().join(" | "));
        }
        text
    }

    fn draw(&self, path: &Path) -> Result<(), Box<dyn Error>> {
        let column = &self.cells[0].column;
        let bars: Vec<&Cell> = self.cells.iter().filter(|cell| cell.column == *column).collect();
        let longest = bars.iter().map(|bar| bar.figure).fold(f64::MIN_POSITIVE, f64::max);
        let canvas = SVGBackend::new(path, (760, 50 + 26 * bars.len() as u32)).into_drawing_area();
        let font = ("sans-serif", 15).into_text_style(&canvas);
        canvas.fill(&WHITE)?;
        canvas.draw_text(&format!("{}: {column}", self.title), &font, (10, 12))?;
        for (bar, top) in bars.into_iter().zip((40..).step_by(26)) {
            let end = 260 + (bar.figure / longest * 420.0) as i32;
            canvas.draw_text(&bar.row, &font, (10, top + 4))?;
            canvas.draw(&Rectangle::new([(260, top), (end, top + 19)], RGBColor(47, 111, 180).filled()))?;
            canvas.draw_text(&rounded(bar.figure), &font, (end + 6, top + 4))?;
        }
        Ok(canvas.present()?)
    }
}

/// `report.md` and its charts. It is written anew with each table, so an interrupted run leaves what it has.
pub struct Report {
    folder: PathBuf,
    text: String,
}

impl Report {
    pub fn new(folder: PathBuf, versions: &[String]) -> Self {
        fs::create_dir_all(&folder).expect("the report's folder is created");
        let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = processors.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let arguments = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
        let mut text = format!("# Benchmarks\n\n- {cores} cores, {}\n", model.unwrap_or("unknown model"));
        for line in [&format!("tenantstore-bench {arguments}")].into_iter().chain(versions) {
            _ = writeln!(text, "- `{line}`");
        }
        Self { folder, text }
    }

    pub fn add(&mut self, table: &Table) {
        let words = table.title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let chart = words.collect::<Vec<_>>().join("-").to_lowercase() + ".svg";
        table.draw(&self.folder.join(&chart)).expect("the chart is written");
        let markdown = table.markdown();
        println!("{markdown}");
        _ = write!(self.text, "\n{markdown}\n![{}]({chart})\n", table.title);
        fs::write(self.folder.join("report.md"), &self.text).expect("the report is written");
    }
}
