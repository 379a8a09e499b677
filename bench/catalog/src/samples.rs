//! Measurements of one thing.

use alloc::vec::Vec;
use core::fmt;
use core::num::ParseFloatError;
use core::str::FromStr;

/// In ascending order. As text, they are separated by spaces.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// By nearest rank, so that the answer is a value that was measured.
    ///
    /// # Panics
    /// If there are no samples.
    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100).saturating_sub(1)]
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn values(&self) -> &[f64] {
        &self.0
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|value| write!(f, " {value:.3}"))
    }
}

impl FromStr for Samples {
    type Err = ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_whitespace().map(str::parse).collect()
    }
}

#[test]
fn percentiles_are_by_nearest_rank() {
    let samples: Samples = (1..=200).rev().map(f64::from).collect();
    assert_eq!([0, 50, 99, 100].map(|at| samples.percentile(at)), [1.0, 100.0, 198.0, 200.0]);
    assert_eq!("5 1 4 2 3".parse::<Samples>().unwrap().median(), 3.0);
}
