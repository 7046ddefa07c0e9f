//! Hit ratios on recorded traces, and on patterns that defeat simple eviction policies.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::iter;

use benches::race::Score;
use benches::report::Target;
use benches::samples::{Samples, count};
use benches::{Report, is_quick, scaled};
use benches_full::caches::{Lru, Moka, Ours, PlainQuick, Subject};
use flate2::read::GzDecoder;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

const FOLDER: &str = "../shared/traces";
const TRACES: [(&str, [usize; 2]); 4] = [
    ("web07", [500, 3000]),
    ("web12", [500, 3000]),
    ("orm-busy", [1000, 5000]),
    ("orm-night", [1000, 5000]),
];
const NAMES: [&str; 4] = [Ours::NAME, PlainQuick::NAME, Moka::NAME, Lru::NAME];

/// The hit ratios of one workload, in percent and in the order of `NAMES`.
struct Replayed {
    name: String,
    ratios: [Samples; 4],
}

pub fn hit_ratios(report: &mut Report) {
    match traces() {
        Ok(rows) => on_traces(report, rows),
        Err(error) => {
            let why = format!("the traces in `{FOLDER}` cannot be read ({error})");
            report.left_out("Hit ratio on traces", &why);
        }
    }
    print(report, "Hit ratio on patterns, in percent", &patterns());
}

fn on_traces(report: &mut Report, mut rows: Vec<Replayed>) {
    let work = "Hit ratio on traces";
    let leads = rows.iter().map(|row| (row.name.clone(), row.lead()));
    let worst = leads.min_by(|a, b| a.1.median().total_cmp(&b.1.median()));
    let (worst, lead) = worst.expect("there are traces");

    let traces = rows.len() as f64;
    let ratios = std::array::from_fn(|cache| {
        let ratios = rows.iter().map(|row| row.ratios[cache].clone());
        let sum = ratios.reduce(|sum, it| sum.zip(&it, |a, b| a + b));
        sum.expect("there are traces").map(|sum| sum / traces)
    });
    let name = "Mean".to_owned();
    let mean = Replayed { name, ratios };
    let figure = "points above the best peer";
    report.target(
        work,
        &format!("{figure}, mean"),
        &mean.lead(),
        Target::Above(0.0),
    );
    report.target(
        work,
        &format!("{figure}, at worst ({worst})"),
        &lead,
        Target::AtLeast(-1.0),
    );

    let scores = iter::zip(NAMES, mean.ratios.clone()).map(|(name, samples)| Score {
        name: name.to_owned(),
        samples,
    });
    let title = "Mean hit ratio on the traces: percent, higher is better";
    report.chart("ratio", title, &Vec::from_iter(scores));
    rows.push(mean);
    print(report, &format!("{work}, in percent"), &rows);
    report.note("The traces are by Jens Wilke, headissue GmbH (cache2k), under CC BY 4.0.");
}

fn traces() -> io::Result<Vec<Replayed>> {
    let mut rows = Vec::new();
    for (name, capacities) in TRACES {
        let file = File::open(crate::project().join(format!("{FOLDER}/{name}.txt.gz")))?;
        let lines = BufReader::new(GzDecoder::new(file)).lines();
        let keys = lines.map(|line| line?.parse::<i64>().map_err(io::Error::other));
        let keys = keys.map(|key| key.map(|key| key as usize));
        let keys: Vec<_> = keys.collect::<io::Result<_>>()?;
        rows.extend(capacities.map(|capacity| replay(name, capacity, &keys)));
    }
    Ok(rows)
}

fn patterns() -> Vec<Replayed> {
    const CAPACITY: usize = 1000;
    const REQUESTS: usize = 200_000;
    let mut random = SmallRng::seed_from_u64(4);
    let zipf = Zipf::new(2.0 * CAPACITY as f64, 1.0).expect("the parameters are valid");
    let popular = Vec::from_iter((0..REQUESTS).map(|_| random.sample(zipf) as usize));

    let pattern = |name, key: &dyn Fn(usize) -> usize| {
        replay(name, CAPACITY, &Vec::from_iter((0..REQUESTS).map(key)))
    };
    vec![
        pattern("Loop", &|at| at % (CAPACITY * 3 / 2)),
        pattern("Scan", &|at| match at / CAPACITY % 10 {
            ..8 => popular[at],
            _ => REQUESTS + at,
        }),
        pattern("Shifting working set", &|at| {
            popular[at] + at / (20 * CAPACITY) * REQUESTS
        }),
    ]
}

/// Replays several times, because caches that seed their hashes at random differ from run to run.
fn replay(name: &str, capacity: usize, keys: &[usize]) -> Replayed {
    fn ratio<S: Subject>(capacity: usize, keys: &[usize]) -> Samples {
        let once = |_| {
            let (_, loads) = S::holding(capacity).read_all(keys.iter().copied());
            100.0 * (1.0 - loads as f64 / keys.len() as f64)
        };
        (0..if is_quick() { 1 } else { 3 }).map(once).collect()
    }
    let keys = &keys[..scaled(keys.len())];
    let caches = [
        ratio::<Ours>,
        ratio::<PlainQuick>,
        ratio::<Moka>,
        ratio::<Lru>,
    ];
    Replayed {
        name: format!("{name}, {}", count(capacity)),
        ratios: caches.map(|ratio| ratio(capacity, keys)),
    }
}

impl Replayed {
    /// How many points ours lies above the best of the others.
    fn lead(&self) -> Samples {
        let [ours, quick, moka, lru] = &self.ratios;
        let best = quick.zip(moka, f64::max).zip(lru, f64::max);
        ours.zip(&best, |ours, best| ours - best)
    }
}

fn print(report: &Report, title: &str, rows: &[Replayed]) {
    let head = [&["Workload, capacity"][..], &NAMES, &["Lead"]].concat();
    let rows = rows.iter().map(|row| {
        let mut cells = vec![row.name.clone()];
        cells.extend(row.ratios.iter().map(|it| format!("{:.1}", it.median())));
        cells.push(row.lead().to_string());
        cells
    });
    report.table(title, &head, rows);
}
