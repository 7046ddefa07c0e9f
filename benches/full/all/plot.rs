//! Bar charts as SVG. A bar is a median, from zero, and the line across its end the quartiles.

use std::path::Path;
use std::{fs, io};

use benches::report::Chart;
use benches::samples::number;

const WIDTH: usize = 640;
const ROW: usize = 22;
const BARS_FROM: f64 = 250.0;
const LONGEST_BAR: f64 = 320.0;

pub fn write(charts: &[Chart], folder: &Path) -> io::Result<()> {
    for charts in charts.chunk_by(|a, b| a.file == b.file) {
        let path = folder.join(charts[0].file).with_extension("svg");
        fs::create_dir_all(folder)?;
        fs::write(&path, svg(charts))?;
        eprintln!("wrote {}", path.display());
    }
    Ok(())
}

fn svg(charts: &[Chart]) -> String {
    let (mut shapes, mut height) = (String::new(), 0);
    for chart in charts {
        shapes += &panel(chart, height);
        height += (chart.scores.len() + 2) * ROW;
    }
    // The background keeps it legible on a dark page.
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
{shapes}</svg>
"##
    )
}

fn panel(chart: &Chart, top: usize) -> String {
    let ends = chart.scores.iter().map(|it| it.samples.quantile(0.75));
    let scale = LONGEST_BAR / ends.fold(f64::MIN_POSITIVE, f64::max);
    let mut shapes = text(12.0, top + ROW, r#" font-weight="bold""#, &chart.title);
    for (index, score) in chart.scores.iter().enumerate() {
        let y = top + (index + 2) * ROW;
        let x = |share| BARS_FROM + score.samples.quantile(share) * scale;
        let [low, median, high] = [0.25, 0.5, 0.75].map(x);
        let colour = if index == 0 { "#2f81f7" } else { "#afb8c1" };
        shapes += &text(BARS_FROM - 8.0, y, r#" text-anchor="end""#, &score.name);
        shapes += &line([BARS_FROM, median], y - 4, colour, 15);
        shapes += &line([low, high], y - 4, "#1f2328", 1);
        shapes += &text(high + 6.0, y, "", &number(score.samples.median()));
    }
    shapes
}

fn line([from, to]: [f64; 2], y: usize, colour: &str, width: usize) -> String {
    format!("<path d=\"M{from:.1} {y}H{to:.1}\" stroke=\"{colour}\" stroke-width=\"{width}\"/>\n")
}

fn text(x: f64, y: usize, attributes: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x:.1}\" y=\"{y}\"{attributes}>{words}</text>\n")
}
