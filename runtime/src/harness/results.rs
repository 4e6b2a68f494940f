//! From trials to scores, differences and regressions.

use std::collections::BTreeMap;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::{Interval, Percentiles, Trial, Verdict};
use crate::{SessionId, Usage};

/// The rise in tokens that is a regression, if it is also past chance.
const TOKEN_RISE: f64 = 0.1;

/// What a suite came to. As JSON it can be kept, and read back as a baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    /// The suite's name.
    pub suite: String,
    /// One for each configuration, in order.
    pub scores: Vec<Score>,
    /// Each configuration against each one before it.
    pub differences: Vec<Difference>,
    /// All that was spent, on trials that were cut short too.
    pub usage: Usage,
    /// Every trial.
    pub trials: Vec<Trial>,
}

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
}

/// One configuration's figures less another's, paired by task. Each is `None` with under two tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The one that is measured.
    pub configuration: String,
    /// The one that is taken away.
    pub against: String,
    /// How many tasks both have a verdict on.
    pub tasks: u64,
    /// From -1 to 1.
    pub pass_rate: Option<Interval>,
    /// In seconds.
    pub makespan_s: Option<Interval>,
    /// For one trial.
    pub tokens: Option<Interval>,
    /// In dollars. It is also `None` if a model has no price.
    pub cost: Option<Interval>,
}

/// A way in which a configuration is worse than it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Regression {
    /// Its name.
    pub configuration: String,
    /// What got worse.
    pub message: String,
}

impl fmt::Display for Regression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} regressed: {}", self.configuration, self.message)
    }
}

type Measure = fn(&Trial) -> f64;
const PASSES: Measure = |trial| f64::from(trial.verdict == Verdict::Passed);
const TOKENS: Measure = |trial| trial.usage.total() as f64;
const COST: Measure = |trial| trial.usage.cost.map_or(f64::NAN, crate::Cost::dollars);

/// The judged trials of two configurations, for each task that both have.
struct Pairs<'a>(Vec<[Vec<&'a Trial>; 2]>);

impl<'a> Pairs<'a> {
    fn of(sides: [(&'a [Trial], &str); 2]) -> Self {
        let mut tasks = BTreeMap::<&str, [Vec<&Trial>; 2]>::new();
        for (side, (trials, name)) in sides.into_iter().enumerate() {
            for trial in
                trials.iter().filter(|it| it.configuration == name && it.verdict.is_judged())
            {
                tasks
                    .entry(&trial.task)
                    .or_default()
                    .iter_mut()
                    .skip(side)
                    .take(1)
                    .for_each(|it| it.push(trial));
            }
        }
        Self(tasks.into_values().filter(|pair| pair.iter().all(|side| !side.is_empty())).collect())
    }

    /// For each task, the mean of each side.
    fn means(&self, measure: Measure) -> impl Iterator<Item = [f64; 2]> {
        self.0
            .iter()
            .map(move |pair| pair.each_ref().map(|side| side.iter().copied().map(measure).mean()))
    }

    fn overall(&self, measure: Measure) -> [f64; 2] {
        [self.means(measure).map(|[it, _]| it).mean(), self.means(measure).map(|[_, it]| it).mean()]
    }

    fn difference(&self, measure: Measure) -> Option<Interval> {
        let differences: Vec<f64> = self.means(measure).map(|[own, other]| own - other).collect();
        Interval::of_mean(&differences).filter(|it| it.estimate.is_finite())
    }
}

impl Results {
    pub(super) fn of(suite: &str, trials: Vec<Trial>, usage: Usage) -> Self {
        let mut scores: Vec<Score> = Vec::new();
        let mut differences = Vec::new();
        for Trial { configuration: name, .. } in &trials {
            if scores.iter().any(|score| score.configuration == *name) {
                break;
            }
            differences
                .extend(scores.iter().map(|it| Difference::of(&trials, name, &it.configuration)));
            scores.push(Score::of(&trials, name));
        }
        Self { suite: suite.into(), scores, differences, usage, trials }
    }

    /// What is worse than in `baseline`, on the tasks that both have: a pass rate that fell by more
    /// than `tolerance`, from 0 to 1; tokens that rose by over a tenth and past chance; and a
    /// configuration that can no longer be compared.
    pub fn regressions(&self, baseline: &Self, tolerance: f64) -> Vec<Regression> {
        let mut regressions = Vec::new();
        for Score { configuration: name, .. } in
            baseline.scores.iter().filter(|it| it.pass_rate.is_some())
        {
            let pairs = Pairs::of([(&self.trials, name), (&baseline.trials, name)]);
            let mut note =
                |message| regressions.push(Regression { configuration: name.clone(), message });
            let ([rate, old_rate], [tokens, old_tokens]) =
                (pairs.overall(PASSES), pairs.overall(TOKENS));
            if pairs.0.is_empty() {
                note("it has no verdict on any task of the baseline".into());
            } else if old_rate - rate > tolerance + 1e-9 {
                note(format!(
                    "its pass rate fell from {:.1}% to {:.1}%",
                    old_rate * 100.0,
                    rate * 100.0
                ));
            }
            if tokens > old_tokens * (1.0 + TOKEN_RISE)
                && pairs.difference(TOKENS).is_some_and(|it| it.low > 0.0)
            {
                note(format!("its tokens for one trial rose from {old_tokens:.0} to {tokens:.0}"));
            }
        }
        regressions
    }

    /// Writes a row for each trial. Text that a spreadsheet would take for a formula gets a `'` first.
    pub fn write_csv(&self, to: impl io::Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(to);
        csv.write_record([
            "task",
            "configuration",
            "repeat",
            "verdict",
            "makespan_s",
            "queue_s",
            "delegations",
            "input_tokens",
            "output_tokens",
            "cost",
            "session",
            "cause",
            "answer",
        ])?;
        for it in &self.trials {
            let (usage, session) = (it.usage, it.session.as_ref().map(SessionId::as_str));
            csv.serialize((
                (cell(&it.task), cell(&it.configuration), it.repeat, it.verdict),
                (
                    it.makespan_s,
                    it.queue_s,
                    it.delegations,
                    usage.input_tokens,
                    usage.output_tokens,
                    usage.cost,
                ),
                (session, cell(&it.cause), cell(&it.answer)),
            ))?;
        }
        csv.flush()
    }
}

/// Text that neither a spreadsheet nor a terminal will act on.
fn cell(text: &str) -> String {
    let text = text
        .replace("\r\n", "\n")
        .replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}");
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

impl Score {
    fn of(trials: &[Trial], name: &str) -> Self {
        let own = || trials.iter().filter(|trial| trial.configuration == name);
        let judged = || own().filter(|trial| trial.verdict.is_judged());
        let count = |verdict| own().filter(|trial| trial.verdict == verdict).count() as u64;
        let mean =
            |measure: Measure| Some(judged().map(measure).mean()).filter(|it| it.is_finite());
        let (passed, failed) = (count(Verdict::Passed), count(Verdict::Failed));
        Self {
            configuration: name.into(),
            passed,
            failed,
            provider_errors: count(Verdict::ProviderError),
            skipped: count(Verdict::Skipped),
            pass_rate: Interval::of_proportion(passed, passed + failed),
            makespan_s: Percentiles::of(judged().map(|trial| trial.makespan_s)),
            mean_tokens: mean(TOKENS).unwrap_or_default(),
            mean_cost: mean(COST),
            mean_delegations: mean(|trial| trial.delegations as f64).unwrap_or_default(),
            mean_queue_s: mean(|trial| trial.queue_s).unwrap_or_default(),
        }
    }
}

impl Difference {
    fn of(trials: &[Trial], name: &str, against: &str) -> Self {
        let pairs = Pairs::of([(trials, name), (trials, against)]);
        let within_bounds =
            |it: Interval| Interval { low: it.low.max(-1.0), high: it.high.min(1.0), ..it };
        Self {
            configuration: name.into(),
            against: against.into(),
            tasks: pairs.0.len() as u64,
            pass_rate: pairs.difference(PASSES).map(within_bounds),
            makespan_s: pairs.difference(|trial| trial.makespan_s),
            tokens: pairs.difference(TOKENS),
            cost: pairs.difference(COST),
        }
    }
}
