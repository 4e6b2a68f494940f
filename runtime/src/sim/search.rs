//! Goals, and the search for the cheapest settings that meet them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use deputize_actors::protocol::did_you_mean;
use rayon::iter::{IntoParallelIterator, ParallelIterator};
use serde::Serialize;
use serde_json::{Value, json};

use super::grid::Point;
use super::study::{self, Study};
use super::{Forecast, Grid, Percentiles, Simulation, Summary};
use crate::{Error, Usage};

/// A bound on one figure of a [`Summary`], such as `session_s.p95<60s` or `session_cost.p50<=$0.25`.
///
/// ```
/// let goal: deputize::sim::Goal = "session_s.p95<60s".parse()?;
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    written: String,
    figure: String,
    is_upper: bool,
    is_strict: bool,
    bound: f64,
}

/// What each point of a grid came to over some seeds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Search {
    /// The goals, as they were written.
    pub goals: Vec<String>,
    /// How many seeds each point was run from.
    pub seeds: u64,
    /// Every point, in the grid's order.
    pub points: Vec<SearchPoint>,
    /// The cheapest that meets the goals: in dollars, or in tokens if a model has no price. Of two that cost the
    /// same, it is the first.
    pub best: Option<SearchPoint>,
}

/// One point of a [`Search`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SearchPoint {
    /// The value of each setting.
    pub settings: BTreeMap<String, String>,
    /// Whether every goal held on every seed, no work failed and nothing broke.
    pub meets: bool,
    /// For each goal, its figure on the seed where that was worst.
    pub worst: Vec<f64>,
    /// The makespans of its seeds.
    pub makespan_s: Percentiles,
    /// The tokens of one run.
    pub mean_tokens: f64,
    /// The dollars of one run. `None` if a model has no price.
    pub mean_cost: Option<f64>,
    /// The [work that was not done](Summary::failures), over all seeds.
    pub failures: u64,
    /// The [caveats](Forecast::caveats) of its first seed.
    pub caveats: Vec<String>,
    /// The runs in which a guarantee broke, or the host's code failed.
    pub broken: Vec<Summary>,
}

impl FromStr for Goal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |cause: String| Error::setting(format!("goal {text}"), cause);
        let how = || {
            refuse("write it as a figure, < or >, and a bound, such as session_s.p95<60s".into())
        };
        let (figure, rest) = text.split_once(['<', '>']).ok_or_else(how)?;
        let (figure, bound) =
            (figure.trim().to_lowercase(), rest.trim_start_matches('=').trim().to_lowercase());
        let known = figures();
        if !known.contains(&figure) {
            let hint = did_you_mean(&figure, known.iter().map(String::as_str));
            return Err(refuse(format!("a summary has no figure {figure:?}{hint}")));
        }
        let time = || humantime::parse_duration(&bound).ok().map(|it| it.as_secs_f64());
        let is_time = figure.split('.').any(|part| part.ends_with("_s"));
        let number = bound.trim_start_matches('$').parse().ok().filter(|it: &f64| it.is_finite());
        let bound = number.or_else(|| time().filter(|_| is_time)).ok_or_else(how)?;
        Ok(Self {
            written: text.trim().into(),
            figure,
            is_upper: text.contains('<'),
            is_strict: !rest.starts_with('='),
            bound,
        })
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.written)
    }
}

/// The path of each number that a summary can have.
fn figures() -> Vec<String> {
    let (session_cost, forecast) = (Some(Percentiles::default()), Some(Forecast::default()));
    let summary = json!(Summary { forecast, session_cost, ..Summary::default() });
    let paths = |(name, value): (&String, &Value)| match value {
        Value::Object(inner) => inner
            .iter()
            .filter(|it| it.1.is_number())
            .map(|(key, _)| format!("{name}.{key}"))
            .collect(),
        Value::Number(_) => vec![name.clone()],
        _ => Vec::new(),
    };
    summary.as_object().into_iter().flatten().flat_map(paths).collect()
}

impl Goal {
    fn worst(&self, runs: &[Summary]) -> Result<f64, Error> {
        let pointer = format!("/{}", self.figure.replace('.', "/"));
        let figures: Option<Vec<f64>> =
            runs.iter().map(|it| json!(it).pointer(&pointer)?.as_f64()).collect();
        let worst = figures
            .and_then(|it| it.into_iter().reduce(if self.is_upper { f64::max } else { f64::min }));
        let cause = "this run has no such figure: a cost needs a price for each model, and a forecast needs a profile";
        worst.ok_or_else(|| Error::setting(format!("goal {self}"), cause))
    }

    fn is_met_by(&self, figure: f64) -> bool {
        let margin = if self.is_upper { self.bound - figure } else { figure - self.bound };
        if self.is_strict { margin > 0.0 } else { margin >= 0.0 }
    }
}

pub(super) fn run(
    whole: &Simulation,
    grid: &Grid,
    goals: &[Goal],
    seeds: RangeInclusive<u64>,
) -> Result<Search, Error> {
    let with = |point: Point| {
        let part =
            point.iter().try_fold(whole.clone(), |part, (name, value)| part.set(name, value))?;
        Ok((point, part))
    };
    let parts: Vec<_> = grid.points(&seeds)?.into_iter().map(with).collect::<Result<_, Error>>()?;
    let count = study::count(&seeds)?;
    let study = Study::new(whole, count * parts.len() as u64);
    let run_point = |(settings, part): (Point, Simulation)| {
        let runs = seeds.clone().into_par_iter().map(|seed| study.run(part.clone().seed(seed)));
        SearchPoint::of(settings, runs.collect::<Result<_, _>>()?, goals)
    };
    let points: Vec<_> = parts.into_par_iter().map(run_point).collect::<Result<_, _>>()?;

    let are_priced = points.iter().all(|it| it.mean_cost.is_some());
    let price = |it: &SearchPoint| it.mean_cost.filter(|_| are_priced).unwrap_or(it.mean_tokens);
    let best =
        points.iter().filter(|it| it.meets).min_by(|a, b| price(a).total_cmp(&price(b))).cloned();
    Ok(Search { goals: goals.iter().map(Goal::to_string).collect(), seeds: count, points, best })
}

impl SearchPoint {
    fn of(settings: Point, runs: Vec<Summary>, goals: &[Goal]) -> Result<Self, Error> {
        let worst: Vec<f64> =
            goals.iter().map(|goal| goal.worst(&runs)).collect::<Result<_, _>>()?;
        let (usage, count): (Usage, _) = (runs.iter().map(|it| it.usage).sum(), runs.len() as f64);
        let failures = runs.iter().map(|it| it.failures).sum();
        let is_sound = failures == 0 && !runs.iter().any(Summary::is_broken);
        Ok(Self {
            settings,
            meets: is_sound
                && goals.iter().zip(&worst).all(|(goal, &figure)| goal.is_met_by(figure)),
            worst,
            makespan_s: Percentiles::of(runs.iter().map(|it| it.makespan_s)),
            mean_tokens: usage.total() as f64 / count,
            mean_cost: usage.cost.map(|it| it.dollars() / count),
            failures,
            caveats: runs.first().and_then(|it| it.forecast.clone()).unwrap_or_default().caveats,
            broken: runs.into_iter().filter(Summary::is_broken).collect(),
        })
    }
}
