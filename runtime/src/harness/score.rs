//! How one configuration did.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::results::{COST, Measure, PASSES, TOKENS};
use super::{Configuration, Diagnosis, Interval, Percentiles, Trial, Verdict};

/// How one configuration did. Rates, times and means are over the trials that passed or failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Score {
    /// Its name.
    pub configuration: String,
    /// Trials that passed.
    pub passed: u64,
    /// Trials that failed.
    pub failed: u64,
    /// Trials that a provider spoiled.
    pub provider_errors: u64,
    /// Trials for which the budget was spent.
    pub skipped: u64,
    /// From 0 to 1. `None` if no trial passed or failed.
    pub pass_rate: Option<Interval>,
    /// How long its trials took.
    pub makespan_s: Percentiles,
    /// The tokens of one trial.
    pub mean_tokens: f64,
    /// The dollars of one trial. `None` if a model has no price.
    pub mean_cost: Option<f64>,
    /// The delegates of one trial.
    pub mean_delegations: f64,
    /// How long the delegates of one trial waited for permits, added up.
    pub mean_queue_s: f64,
    /// Its [pattern](super::Pattern).
    #[serde(default)]
    pub pattern: String,
    /// Trials whose setup or checks could not run.
    #[serde(default)]
    pub errors: u64,
    /// The pass rate, with an interval that takes the repeats of a task as one cluster. So it speaks of other tasks
    /// like these, where `pass_rate` speaks of these.
    #[serde(default)]
    pub clustered_pass_rate: Option<Interval>,
    /// The mean of the trials' scores, with the same kind of interval.
    #[serde(default)]
    pub mean_score: Option<Interval>,
    /// For each k, pass@k: the chance that at least one of k tries at a task passes. It is the unbiased estimate, over
    /// the tasks that have k trials or more.
    #[serde(default)]
    pub pass_at_k: BTreeMap<u32, Interval>,
    /// For each k, pass^k: the chance that all k pass.
    #[serde(default)]
    pub pass_all_k: BTreeMap<u32, Interval>,
    /// All its tokens, over the trials that passed. `None` if none did.
    #[serde(default)]
    pub tokens_per_solved: Option<f64>,
    /// The same in dollars.
    #[serde(default)]
    pub cost_per_solved: Option<f64>,
    /// Whether a judge gave any of its grades.
    #[serde(default)]
    pub model_labelled: bool,
    /// The means of its trials' diagnoses.
    #[serde(default)]
    pub diagnosis: Diagnosis,
}

impl Score {
    pub(super) fn of(configuration: &Configuration, trials: &[&Trial]) -> Self {
        let own =
            || trials.iter().copied().filter(|trial| trial.configuration == configuration.name);
        let judged: Vec<&Trial> = own().filter(|trial| trial.verdict.is_judged()).collect();
        let count = |verdict| own().filter(|trial| trial.verdict == verdict).count() as u64;
        let mean = |measure: Measure| {
            Some(judged.iter().copied().map(measure).mean()).filter(|it| it.is_finite())
        };
        let (passed, failed) = (count(Verdict::Passed), count(Verdict::Failed));
        let per_solved = |measure| {
            Some(mean(measure)? * judged.len() as f64 / passed as f64).filter(|it| it.is_finite())
        };
        let by_task = |measure: Measure| {
            let mut tasks = BTreeMap::<&str, (f64, f64)>::new();
            for &trial in &judged {
                let (sum, count) = tasks.entry(&trial.task).or_default();
                (*sum, *count) = (*sum + measure(trial), *count + 1.0);
            }
            tasks.into_values().collect::<Vec<_>>()
        };
        let tallies = by_task(PASSES);
        Self {
            configuration: configuration.name.clone(),
            passed,
            failed,
            provider_errors: count(Verdict::ProviderError),
            skipped: count(Verdict::Skipped),
            pass_rate: Interval::of_proportion(passed, passed + failed),
            makespan_s: Percentiles::of(judged.iter().map(|trial| trial.makespan_s)),
            mean_tokens: mean(TOKENS).unwrap_or_default(),
            mean_cost: mean(COST),
            mean_delegations: mean(|trial| trial.delegations as f64).unwrap_or_default(),
            mean_queue_s: mean(|trial| trial.queue_s).unwrap_or_default(),
            pattern: configuration.pattern.to_string(),
            errors: count(Verdict::Error),
            clustered_pass_rate: Interval::of_clusters(&tallies),
            mean_score: Interval::of_clusters(&by_task(|trial| trial.score)),
            pass_at_k: for_each_k(&tallies, |passes, tries, k| {
                1.0 - all_drawn(tries - passes, tries, k)
            }),
            pass_all_k: for_each_k(&tallies, all_drawn),
            tokens_per_solved: per_solved(TOKENS),
            cost_per_solved: per_solved(COST),
            model_labelled: judged.iter().flat_map(|it| &it.grades).any(|it| it.model_labelled),
            diagnosis: Diagnosis::mean(judged.iter().map(|it| it.diagnosis)),
        }
    }
}

/// The chance that `k` drawn from `all`, with none put back, are all among `some` of them.
fn all_drawn(some: f64, all: f64, k: u32) -> f64 {
    (0..k).map(f64::from).map(|drawn| (some - drawn).max(0.0) / (all - drawn)).product()
}

/// Each k up to 10, and then the round ones. `tasks` has the passes and the tries of each.
fn for_each_k(
    tasks: &[(f64, f64)],
    chance: impl Fn(f64, f64, u32) -> f64,
) -> BTreeMap<u32, Interval> {
    let at = |k: u32| {
        let enough = tasks.iter().filter(|(_, tries)| *tries >= f64::from(k));
        Some((
            k,
            Interval::of_clusters(
                &enough.map(|&(passes, tries)| (chance(passes, tries, k), 1.0)).collect::<Vec<_>>(),
            )?,
        ))
    };
    (1..=10).chain([16, 20, 32, 50, 64, 100, 200, 500, 1_000]).map_while(at).collect()
}
