//! Many runs side by side: over seeds, or over the values of one setting.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::iter::{IntoParallelIterator, ParallelIterator};
use serde::Serialize;

use super::tally::Detail;
use super::{Percentiles, Simulation, Summary};
use crate::{Error, Usage};

const MAX_SEEDS: u64 = 10_000_000;
pub(super) const MAX_POINTS: usize = 1_000;
/// The share of a sweep's whole gain past which more is said to buy little.
const ENOUGH: f64 = 0.9;

/// What one scenario came to over many seeds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Seeds {
    /// How many were run.
    pub runs: u64,
    /// Their makespans.
    pub makespan_s: Percentiles,
    /// Their delegate runs, by the name of their status.
    pub outcomes: BTreeMap<&'static str, u64>,
    /// Their tokens and cost, together.
    pub usage: Usage,
    /// The runs in which a guarantee broke, or the host's code failed, in the order of their seeds.
    pub broken: Vec<Summary>,
}

/// What one scenario came to with each value of a setting.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sweep {
    /// The setting.
    pub setting: String,
    /// One run for each value, in the order given.
    pub points: Vec<SweepPoint>,
    /// The first value that gives nine tenths of the whole fall in makespan from the first value to
    /// the best, among those at which no work fails. `None` if the makespan never falls.
    pub enough: Option<String>,
}

impl Sweep {
    /// What to make of it, in a sentence or two.
    #[doc(hidden)]
    pub fn advice(&self) -> String {
        let failing = self.points.iter().filter(|it| it.summary.failures > 0).count();
        let advice = match &self.enough {
            _ if failing == self.points.len() => {
                return "Work fails at every value, so none is advised.".into();
            }
            Some(value) if self.points.last().is_some_and(|it| it.value == *value) => {
                format!("The last value, {}={value}, still gains, so try more.", self.setting)
            }
            Some(value) => format!(
                "Past {}={value}, more buys little: it has nine tenths of the gain.",
                self.setting
            ),
            None if failing > 0 => {
                "No value is faster than the first at which no work fails.".into()
            }
            None => "No value is faster than the first.".into(),
        };
        if failing > 0 {
            format!("{advice} Work fails at {failing} of the values, which are left out.")
        } else {
            advice
        }
    }
}

/// One run of a [`Sweep`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SweepPoint {
    /// The setting's value.
    pub value: String,
    /// What came of it.
    #[serde(flatten)]
    pub summary: Summary,
}

/// Runs simulations as parts of a study, which reports progress and keeps nothing.
pub(super) struct Study<'a> {
    whole: &'a Simulation,
    done: AtomicU64,
    total: u64,
}

impl<'a> Study<'a> {
    pub(super) fn new(whole: &'a Simulation, total: u64) -> Self {
        Self { whole, done: AtomicU64::new(0), total }
    }

    pub(super) fn run(&self, part: Simulation) -> Result<Summary, Error> {
        let summary = Simulation { journal: None, progress: None, ..part }.run()?;
        let done = self.done.fetch_add(1, Ordering::Relaxed) + 1;
        self.whole.progress.iter().for_each(|tell| tell(done, self.total));
        Ok(Summary { detail: Detail::default(), ..summary })
    }
}

pub(super) fn count(seeds: &RangeInclusive<u64>) -> Result<u64, Error> {
    let span = seeds.end().checked_sub(*seeds.start()).filter(|&span| span < MAX_SEEDS);
    span.map(|span| span + 1).ok_or_else(|| Error::Setting {
        setting: "seeds".into(),
        cause: format!("give from 1 to {MAX_SEEDS} of them, the lowest first"),
    })
}

pub(super) fn seeds(whole: &Simulation, seeds: RangeInclusive<u64>) -> Result<Seeds, Error> {
    let study = Study::new(whole, count(&seeds)?);
    let one = |seed| {
        let summary = study.run(whole.clone().seed(seed))?;
        let (usage, outcomes, makespans) =
            (summary.usage, summary.outcomes.clone(), vec![summary.makespan_s]);
        let broken = Some(summary).filter(Summary::is_broken);
        Ok::<_, Error>((
            Seeds {
                runs: 1,
                usage,
                outcomes,
                broken: broken.into_iter().collect(),
                ..Seeds::default()
            },
            makespans,
        ))
    };
    let (all, makespans) =
        seeds.into_par_iter().map(one).try_reduce(Default::default, |mut all, (more, times)| {
            (all.0.runs, all.0.usage) = (all.0.runs + more.runs, all.0.usage + more.usage);
            more.outcomes
                .into_iter()
                .for_each(|(name, count)| *all.0.outcomes.entry(name).or_default() += count);
            all.0.broken.extend(more.broken);
            all.1.extend(times);
            Ok(all)
        })?;
    Ok(Seeds { makespan_s: Percentiles::of(makespans), ..all })
}

pub(super) fn sweep(
    whole: &Simulation,
    setting: &str,
    values: impl Iterator<Item = String>,
) -> Result<Sweep, Error> {
    let values: Vec<String> = values.take(MAX_POINTS + 1).collect();
    if !(1..=MAX_POINTS).contains(&values.len()) {
        let cause = format!("a sweep takes from 1 to {MAX_POINTS} values");
        return Err(Error::Setting { setting: setting.into(), cause });
    }
    let study = Study::new(whole, values.len() as u64);
    let parts = values.into_iter().map(|value| Ok((whole.clone().set(setting, &value)?, value)));
    let points = parts.collect::<Result<Vec<_>, Error>>()?.into_par_iter();
    let points = points.map(|(part, value)| Ok(SweepPoint { value, summary: study.run(part)? }));
    let points: Vec<SweepPoint> = points.collect::<Result<_, Error>>()?;

    // Failing is quick, so it must not count as a gain.
    let sound = || points.iter().filter(|it| it.summary.failures == 0 && !it.summary.is_broken());
    let first = sound().next().map_or(0.0, |point| point.summary.makespan_s);
    let gain = |point: &SweepPoint| first - point.summary.makespan_s;
    let whole_gain = sound().map(gain).fold(0.0, f64::max);
    let enough = sound().find(|point| whole_gain > 0.0 && gain(point) >= ENOUGH * whole_gain);
    Ok(Sweep { setting: setting.into(), enough: enough.map(|point| point.value.clone()), points })
}
