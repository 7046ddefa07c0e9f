//! Results, printed as Markdown as they come, and kept for the closing table and the plots.

use std::fmt;

use crate::race::Score;
use crate::samples::Samples;

/// What a run has found so far.
#[derive(Debug, Default)]
pub struct Report {
    targets: Vec<Vec<String>>,
    /// What the parts want drawn.
    pub charts: Vec<Chart>,
}

/// Bars for one figure. Charts that name the same file are drawn one below the other.
#[derive(Debug)]
pub struct Chart {
    /// The file's name, without its extension.
    pub file: &'static str,
    /// The work and the unit.
    pub title: String,
    /// Ours first.
    pub scores: Vec<Score>,
}

/// Where a figure's median should lie.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This or less.
    AtMost(f64),
    /// This or more.
    AtLeast(f64),
    /// Less than this.
    Below(f64),
    /// More than this.
    Above(f64),
}

impl Target {
    fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::AtMost(bound) => value <= bound,
            Self::AtLeast(bound) => value >= bound,
            Self::Below(bound) => value < bound,
            Self::Above(bound) => value > bound,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(bound) => write!(f, "at most {bound}"),
            Self::AtLeast(bound) => write!(f, "at least {bound}"),
            Self::Below(bound) => write!(f, "below {bound}"),
            Self::Above(bound) => write!(f, "above {bound}"),
        }
    }
}

impl Report {
    /// Prints a table under a heading.
    pub fn table(&self, title: &str, head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        println!("\n### {title}\n\n| {} |", head.join(" | "));
        println!("|{}", "---|".repeat(head.len()));
        for row in rows {
            println!("| {} |", row.join(" | "));
        }
    }

    /// Prints scores in `unit`, each with its ratio to the first.
    pub fn compare(&self, title: &str, unit: &str, scores: &[Score]) {
        let first = &scores[0];
        let rows = scores.iter().enumerate().map(|(index, it)| {
            let ratio = match index {
                0 => String::new(),
                _ => it.samples.over(&first.samples).to_string(),
            };
            vec![it.name.clone(), it.samples.to_string(), ratio]
        });
        self.table(title, &["", unit, &format!("÷ {}", first.name)], rows);
    }

    /// Prints a paragraph.
    pub fn note(&self, text: &str) {
        println!("\n{text}");
    }

    /// Keeps scores for a plot.
    pub fn chart(&mut self, file: &'static str, title: impl Into<String>, scores: &[Score]) {
        let (title, scores) = (title.into(), scores.to_vec());
        self.charts.push(Chart {
            file,
            title,
            scores,
        });
    }

    /// Adds a row to the closing table.
    pub fn target(&mut self, work: &str, figure: &str, measured: &Samples, target: Target) {
        let met = target.is_met_by(measured.median());
        let verdict = if met { "yes" } else { "**no**" };
        let (measured, target) = (measured.to_string(), target.to_string());
        self.row([work, figure, &measured, &target, verdict]);
    }

    /// Says, here and in the closing table, that `work` was left out.
    pub fn left_out(&mut self, work: &str, why: &str) {
        self.note(&format!("{work}: not measured, because {why}."));
        self.row([work, why, "not measured", "", ""]);
    }

    fn row(&mut self, cells: [&str; 5]) {
        self.targets.push(cells.map(str::to_owned).into());
    }

    pub(crate) fn print_targets(&self) {
        if !self.targets.is_empty() {
            let head = ["Work", "Figure", "Measured", "Target", "Met"];
            self.table("Targets", &head, self.targets.clone());
        }
    }
}
