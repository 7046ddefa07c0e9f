//! One figure as each round measured it.

use std::fmt;

/// A value for each round, in order. Displays as `median [lower quartile, upper quartile]`.
#[derive(Clone, Debug)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// The middle value.
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The value that `share` of the rounds lie below.
    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let place = (sorted.len() - 1) as f64 * share;
        let [below, above] = [place.floor(), place.ceil()].map(|index| sorted[index as usize]);
        below + (above - below) * place.fract()
    }

    /// Changes the figure of each round.
    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        self.0.iter().copied().map(change).collect()
    }

    /// Combines two figures round by round.
    pub fn zip(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        let pairs = self.0.iter().zip(&other.0);
        pairs.map(|(&a, &b)| combine(a, b)).collect()
    }

    /// The ratio to `other`. A busy machine slows a whole round, so it is taken within each.
    pub fn over(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a / b)
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(rounds: I) -> Self {
        Self(Vec::from_iter(rounds))
    }
}

impl From<f64> for Samples {
    fn from(only: f64) -> Self {
        Self(vec![only])
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&number(self.median()))?;
        if self.0.len() > 1 {
            let [low, high] = [0.25, 0.75].map(|share| number(self.quantile(share)));
            write!(f, " [{low}, {high}]")?;
        }
        Ok(())
    }
}

/// `value` to about three digits.
pub fn number(value: f64) -> String {
    match value.abs() {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ if value < 0.0 => format!("{value:.0}"),
        _ => count(value.round() as usize),
    }
}

/// `value` with its thousands separated.
pub fn count(value: usize) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}
