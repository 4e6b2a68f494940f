//! What a suite came to: its scores, their differences, and regressions from a baseline.

use std::collections::BTreeMap;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::logs::Logs;
use super::{Interval, Score, Suite, Trial, Verdict, conclusion};
use crate::support::table::inert;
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
    /// The scores on each group of tasks.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, Vec<Score>>,
    /// What the judge used, which is no part of `usage`.
    #[serde(default)]
    pub judge_usage: Usage,
    /// Whether the best team beat the best rival at equal spending, in one sentence. `None` unless there are both.
    #[serde(default)]
    pub conclusion: Option<String>,
    #[serde(skip)]
    pub(crate) logs: Logs,
}

/// One configuration's figures minus another's, paired by task. Each is `None` with under two tasks.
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

pub(super) type Measure = fn(&Trial) -> f64;
pub(super) const PASSES: Measure = |trial| f64::from(trial.verdict == Verdict::Passed);
pub(super) const TOKENS: Measure = |trial| trial.usage.total() as f64;
pub(super) const COST: Measure = |trial| trial.usage.cost.map_or(f64::NAN, crate::Cost::dollars);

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
    /// With nothing spent.
    pub(super) fn of(suite: &Suite, trials: Vec<Trial>) -> Self {
        let scores_of = |trials: &[&Trial]| {
            suite.configurations.iter().map(|it| Score::of(it, trials)).collect::<Vec<_>>()
        };
        let scores = scores_of(&trials.iter().collect::<Vec<_>>());
        let mut groups = BTreeMap::<&str, Vec<&Trial>>::new();
        for trial in &trials {
            trial.group.iter().for_each(|group| groups.entry(group).or_default().push(trial));
        }
        let pairs = scores
            .iter()
            .enumerate()
            .flat_map(|(index, own)| scores.iter().take(index).map(move |other| (own, other)));
        Self {
            suite: suite.name.clone(),
            differences: pairs
                .map(|(own, other)| {
                    Difference::of(&trials, &own.configuration, &other.configuration)
                })
                .collect(),
            groups: groups
                .into_iter()
                .map(|(group, trials)| (group.into(), scores_of(&trials)))
                .collect(),
            conclusion: conclusion::of(&scores, &trials),
            usage: Usage::default(),
            judge_usage: Usage::default(),
            logs: Logs::default(),
            scores,
            trials,
        }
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
            "group",
            "score",
            "model_labelled",
            "judge_tokens",
            "judge_cost",
            "repeated_work",
            "unread_results",
            "refused_calls",
            "loops",
            "coordinator_share",
        ])?;
        for it in &self.trials {
            let (usage, session) = (it.usage, it.session.as_ref().map(SessionId::as_str));
            let found = it.diagnosis;
            csv.serialize((
                (inert(&it.task), inert(&it.configuration), it.repeat, it.verdict),
                (
                    it.makespan_s,
                    it.queue_s,
                    it.delegations,
                    usage.input_tokens,
                    usage.output_tokens,
                    usage.cost,
                ),
                (session, inert(&it.cause), inert(&it.answer)),
                (
                    it.group.as_deref().map(inert),
                    it.score,
                    it.grades.iter().any(|it| it.model_labelled),
                ),
                (it.judge_usage.total(), it.judge_usage.cost),
                (
                    found.repeated_work,
                    found.unread_results,
                    found.refused_calls,
                    found.loops,
                    found.coordinator_share,
                ),
            ))?;
        }
        csv.flush()
    }
}

impl Difference {
    pub(super) fn of(trials: &[Trial], name: &str, against: &str) -> Self {
        let pairs = Pairs::of([(trials, name), (trials, against)]);
        Self {
            configuration: name.into(),
            against: against.into(),
            tasks: pairs.0.len() as u64,
            pass_rate: pairs.difference(PASSES).map(|it| it.within(-1.0, 1.0)),
            makespan_s: pairs.difference(|trial| trial.makespan_s),
            tokens: pairs.difference(TOKENS),
            cost: pairs.difference(COST),
        }
    }
}
