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
        (trials > 0 && passes <= trials).then(|| {
            let (n, z) = (trials as f64, Normal::standard().inverse_cdf(UPPER));
            let estimate = passes as f64 / n;
            let reach = z * (z * z + 4.0 * n * estimate * (1.0 - estimate)).sqrt();
            let end = |reach: f64| (2.0 * n * estimate + z * z + reach) / (2.0 * (n + z * z));
            Self {
                estimate,
                low: end(-reach).clamp(0.0, estimate),
                high: end(reach).clamp(estimate, 1.0),
            }
        })
    }

    /// Student's t interval for a mean. `None` for fewer than two values.
    pub fn of_mean(values: &[f64]) -> Option<Self> {
        let n = values.len() as f64;
        let t = StudentsT::new(0.0, 1.0, n - 1.0).ok()?.inverse_cdf(UPPER);
        let (estimate, reach) = (values.mean(), t * values.std_dev() / n.sqrt());
        Some(Self { estimate, low: estimate - reach, high: estimate + reach })
    }
}

/// As in `0.75 (0.47 to 0.91)`. The format's precision applies to all three numbers.
impl std::fmt::Display for Interval {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self { estimate, low, high }, digits) = (self, f.precision().unwrap_or(2));
        write!(f, "{estimate:.digits$} ({low:.digits$} to {high:.digits$})")
    }
}
