//! How a set of times is spread.

use serde::{Deserialize, Serialize};

/// Percentiles of some values, such as seconds, by nearest rank. All are zero if there were none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Percentiles {
    /// The median.
    pub p50: f64,
    /// Nine in ten took no longer.
    pub p90: f64,
    /// 95 in 100 took no longer.
    #[serde(default)]
    pub p95: f64,
    /// 99 in 100 took no longer.
    pub p99: f64,
    /// The longest.
    pub max: f64,
}

impl Percentiles {
    /// The percentiles of these times.
    pub fn of(seconds: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = seconds.into_iter().collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let [p50, p90, p95, p99, max] = [50, 90, 95, 99, 100].map(|percent| {
            let rank = (sorted.len() * percent).div_ceil(100);
            sorted.get(rank.saturating_sub(1)).copied().unwrap_or_default()
        });
        Self { p50, p90, p95, p99, max }
    }
}
