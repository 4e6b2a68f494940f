//! Forecasting a suite's bill from a few of its trials.

use serde::Serialize;

use super::suite_run::SuiteRun;
use super::{Interval, Suite, Trial};
use crate::{Error, Usage};

/// What a whole suite is likely to take. Its intervals are Student's over the tasks that were tried.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The trials of the whole suite.
    pub trials: u64,
    /// Those that were run for this, and ended in a pass or a failure.
    pub trials_tried: u64,
    /// What has been spent so far.
    pub usage: Usage,
    /// The tokens of the whole suite, the judge's included. `None` with under two tasks to go on.
    pub tokens: Option<Interval>,
    /// Its dollars. It is also `None` if a model has no price.
    pub cost: Option<Interval>,
    /// Its seconds, if its trials side by side are as fast as these were.
    pub seconds: Option<Interval>,
}

impl Suite {
    /// Runs a [sample](Self::sample) of so many tasks once under each configuration, and scales up what they took.
    /// With a [checkpoint](Self::checkpoint), a later [`run`](Self::run) does not pay for them again.
    pub async fn estimate(&self, tasks: usize) -> Result<Estimate, Error> {
        self.validate()?;
        let few = self.clone().sample(tasks, 1).repeats(1);
        let suite_run = SuiteRun::open(&few).await?;
        let results = suite_run.run().await;
        suite_run.shut_down().await;
        let results = results?;

        let whole = |of_task: &&[Trial]| of_task.iter().all(|it| it.verdict.is_judged());
        let tried: Vec<&[Trial]> =
            results.trials.chunks(self.configurations.len()).filter(whole).collect();
        let times = self.tasks.len() as f64 * f64::from(self.repeats);
        let in_all = |measure: &dyn Fn(&Trial) -> Option<f64>| {
            let totals = tried
                .iter()
                .map(|trials| trials.iter().map(measure).sum::<Option<f64>>().map(|it| it * times));
            Interval::of_mean(&totals.collect::<Option<Vec<_>>>()?)
                .map(|it| it.within(0.0, f64::MAX))
        };
        let trials =
            (self.tasks.len() * self.configurations.len()) as u64 * u64::from(self.repeats);
        Ok(Estimate {
            trials,
            trials_tried: tried.iter().map(|it| it.len() as u64).sum(),
            usage: results.usage + results.judge_usage,
            tokens: in_all(&|it| Some((it.usage + it.judge_usage).total() as f64)),
            cost: in_all(&|it| Some((it.usage + it.judge_usage).cost?.dollars())),
            seconds: in_all(&|it| Some(it.makespan_s / trials.min(self.parallel.into()) as f64)),
        })
    }
}
