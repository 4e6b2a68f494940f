//! Every combination of the values of some settings.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use super::study::{self, MAX_POINTS};
use crate::Error;

/// Each run's result is kept.
const MAX_RUNS: u64 = 100_000;

/// The value of each setting, at one point of a grid.
pub(super) type Point = BTreeMap<String, String>;

/// Settings to vary, each over some values. One that varies nothing has a single point.
///
/// ```
/// // Six points.
/// let grid = deputize::sim::Grid::new()
///     .vary("max_concurrent", [3, 6, 12])
///     .vary("delegate.latency", ["5s", "8s"]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Grid(Vec<(String, Vec<String>)>);

impl Grid {
    /// A grid that varies nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a setting, which is a limit or any key of the scenario. The one added last changes fastest.
    pub fn vary(
        mut self,
        setting: impl Into<String>,
        values: impl IntoIterator<Item = impl Display>,
    ) -> Self {
        self.0.push((
            setting.into(),
            values.into_iter().take(MAX_POINTS + 1).map(|it| it.to_string()).collect(),
        ));
        self
    }

    /// Its points, unless they are too many to run from each of these seeds.
    pub(super) fn points(&self, seeds: &RangeInclusive<u64>) -> Result<Vec<Point>, Error> {
        let mut points = vec![Point::new()];
        for (setting, values) in &self.0 {
            if points.iter().any(|it| it.contains_key(setting)) {
                return Err(Error::setting(setting, "it is swept twice"));
            }
            if !(1..=MAX_POINTS).contains(&(points.len() * values.len())) {
                return Err(Error::setting(
                    setting,
                    format!("a sweep takes from 1 to {MAX_POINTS} points in all"),
                ));
            }
            let with = |point: &Point, value: &String| {
                point.clone().into_iter().chain([(setting.clone(), value.clone())]).collect()
            };
            points = points
                .iter()
                .flat_map(|point| values.iter().map(|value| with(point, value)))
                .collect();
        }
        let runs = study::count(seeds)? * points.len() as u64;
        if runs > MAX_RUNS {
            return Err(Error::setting(
                "seeds",
                format!("points times seeds is {runs}, past the limit of {MAX_RUNS}"),
            ));
        }
        Ok(points)
    }
}

/// Such as `agents=10, max_concurrent=3`.
#[cfg(feature = "report")]
pub(super) fn label(point: &Point) -> String {
    point.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(", ")
}
