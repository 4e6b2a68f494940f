//! Confidence intervals.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::statistics::Statistics;

/// The quantile that leaves 2.5% on each side.
const UPPER: f64 = 0.975;

/// An estimate, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interval {
    /// The figure that was seen.
    pub estimate: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

impl Interval {
    /// Wilson's score interval for a proportion. `None` if there are no trials, or fewer than passes.
    pub fn of_proportion(passes: u64, trials: u64) -> Option<Self> {
        (trials > 0 && passes <= trials)
            .then(|| Self::wilson(passes as f64 / trials as f64, trials as f64))
    }

    /// Student's t interval for a mean. `None` for fewer than two values.
    pub fn of_mean(values: &[f64]) -> Option<Self> {
        let n = values.len() as f64;
        let t = StudentsT::new(0.0, 1.0, n - 1.0).ok()?.inverse_cdf(UPPER);
        let (estimate, reach) = (values.mean(), t * values.std_dev() / n.sqrt());
        Some(Self { estimate, low: estimate - reach, high: estimate + reach })
    }

    /// For the mean of values from 0 to 1 that come in clusters, each given as its sum and its count. This is Student's
    /// interval with a cluster-robust error. Where that would have no width, since there is one cluster or every value
    /// is at one end, it is Wilson's over the clusters.
    pub(super) fn of_clusters(clusters: &[(f64, f64)]) -> Option<Self> {
        let (sum, count) =
            clusters.iter().fold((0.0, 0.0), |(sum, count), it| (sum + it.0, count + it.1));
        let (estimate, groups) =
            (Some(sum / count).filter(|it: &f64| it.is_finite())?, clusters.len() as f64);
        let Some(t) = StudentsT::new(0.0, 1.0, groups - 1.0)
            .ok()
            .filter(|_| estimate > 0.0 && estimate < 1.0)
        else {
            return Some(Self::wilson(estimate, groups));
        };
        let squares: f64 =
            clusters.iter().map(|(sum, count)| (sum - estimate * count).powi(2)).sum();
        let reach = t.inverse_cdf(UPPER) * (squares * groups / (groups - 1.0)).sqrt() / count;
        Some(Self { estimate, low: estimate - reach, high: estimate + reach }.within(0.0, 1.0))
    }

    pub(super) fn within(self, least: f64, most: f64) -> Self {
        Self { low: self.low.max(least), high: self.high.min(most), ..self }
    }

    fn wilson(estimate: f64, n: f64) -> Self {
        let z = Normal::standard().inverse_cdf(UPPER);
        let reach = z * (z * z + 4.0 * n * estimate * (1.0 - estimate)).sqrt();
        let end = |reach: f64| (2.0 * n * estimate + z * z + reach) / (2.0 * (n + z * z));
        Self {
            estimate,
            low: end(-reach).clamp(0.0, estimate),
            high: end(reach).clamp(estimate, 1.0),
        }
    }
}

/// As in `0.75 (0.47 to 0.91)`. The format's precision applies to all three numbers.
impl std::fmt::Display for Interval {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self { estimate, low, high }, digits) = (self, f.precision().unwrap_or(2));
        write!(f, "{estimate:.digits$} ({low:.digits$} to {high:.digits$})")
    }
}
