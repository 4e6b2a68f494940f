//! One run of a suite: its runtimes, its spending, and its trials side by side.

use std::collections::HashMap;

use futures::stream::{self, StreamExt};
use parking_lot::Mutex;

use super::check::Kind;
use super::logs::LogKeeper;
use super::plan::Plan;
use super::trial_store::TrialStore;
use super::{Configuration, Results, Suite, Trial, Verdict, judge, referee};
use crate::definition::Level;
use crate::model::ModelName;
use crate::{Error, Refusal, Runtime, RuntimeBuilder, Usage};

pub(super) struct SuiteRun<'a> {
    pub(super) suite: &'a Suite,
    /// One for each configuration.
    pub(super) runtimes: Vec<Runtime>,
    pub(super) judge: Option<Runtime>,
    pub(super) store: Mutex<TrialStore>,
    /// By the agents and by the judge, in this run and in those before it.
    spent: Mutex<(Usage, Usage)>,
}

impl<'a> SuiteRun<'a> {
    /// `build` gives a configuration's runtime, from a builder that has what they all share.
    pub(super) fn new(
        suite: &'a Suite,
        build: impl Fn(&Configuration, RuntimeBuilder) -> Result<Runtime, Error>,
    ) -> Result<Self, Error> {
        suite.validate()?;
        let shared = || {
            suite.shared.iter().fold(Runtime::builder(), |builder, configure| configure(builder))
        };
        let runtimes = suite
            .configurations
            .iter()
            .map(|it| build(it, (it.configure)(shared())))
            .collect::<Result<_, _>>()?;
        let own = suite
            .tasks
            .iter()
            .flat_map(|it| &it.checks)
            .chain(suite.configurations.iter().flat_map(|it| &it.checks));
        let judge = match &suite.judge {
            _ if !own.chain(&suite.checks).any(|it| matches!(it.0, Kind::Judge(_))) => None,
            Some(configure) => Some(judge::runtime(configure(shared()))?),
            None => {
                Err(Error::setting("judge", "a judge check needs a [judge] table with its model"))?
            }
        };
        Ok(Self { suite, runtimes, judge, store: Mutex::default(), spent: Mutex::default() })
    }

    /// For trials that call their agents, with what the checkpoint has.
    pub(super) async fn open(suite: &'a Suite) -> Result<Self, Error> {
        let suite_run =
            Self::new(suite, |configuration, builder| team(suite, configuration, builder))?;
        let judge_cost = suite_run
            .judge
            .as_ref()
            .and_then(|it| it.inner.teams.fixed.as_ref())
            .map(|it| &it.models);
        if suite.max_cost.is_some()
            && judge_cost.is_some_and(|it| {
                it.default.as_ref().is_none_or(|model| it.info(model).price.is_none())
            })
        {
            return Err(Error::setting(
                "judge",
                "the suite has a cost limit, but its model has no price",
            ));
        }
        let Some(path) = &suite.checkpoint else { return Ok(suite_run) };
        if suite.is_fresh {
            TrialStore::open(path)?.close()?;
        }
        let store = TrialStore::open(path)?;
        let mut spent = store.spent;
        for (session, runtime) in
            store.unfinished_sessions().into_iter().zip(suite_run.runtimes.iter().take(1).cycle())
        {
            if let Ok(view) = runtime.view(session).await {
                spent.0 += view.usage().await?;
            }
        }
        Ok(Self { store: Mutex::new(store), spent: Mutex::new(spent), ..suite_run })
    }

    pub(super) async fn shut_down(&self) {
        for runtime in self.runtimes.iter().chain(&self.judge) {
            runtime.shutdown().await;
        }
    }

    /// Runs every trial that the checkpoint does not have. Configurations take turns, so that an early end or a
    /// slow hour falls on all alike.
    pub(super) async fn run(&self) -> Result<Results, Error> {
        let Suite { tasks, configurations, repeats, parallel, .. } = self.suite;
        let (mut trials, mut waiting) = (Vec::new(), Vec::new());
        for (repeat, task) in
            (1..=*repeats).flat_map(|repeat| tasks.iter().map(move |task| (repeat, task)))
        {
            for (configuration, runtime) in configurations.iter().zip(&self.runtimes) {
                let plan = Plan {
                    suite: self.suite,
                    suite_run: self,
                    task,
                    configuration,
                    runtime,
                    repeat,
                };
                let key = plan.key();
                let stored = self.store.lock().take(key);
                waiting.extend(stored.is_none().then_some((trials.len(), plan, key)));
                trials.push(stored);
            }
        }
        let (total, mut done) = (trials.len() as u64, (trials.len() - waiting.len()) as u64);
        let (mut logs, mut held) = (LogKeeper::default(), HashMap::new());
        let waiting: Vec<_> = waiting
            .into_iter()
            .map(|(place, plan, key)| async move { (place, Box::pin(plan.run(key)).await) })
            .collect();
        let mut running = stream::iter(waiting).buffer_unordered(*parallel as usize);
        loop {
            self.suite.progress.iter().for_each(|tell| tell(done, total));
            let Some((place, ran)) = running.next().await else { break };
            let (trial, log) = ran?;
            trials.get_mut(place).into_iter().for_each(|it| *it = Some(trial.clone()));
            held.insert(place, log);
            done += 1;
            let first = place - place % configurations.len();
            let together = trials.get(first..first + configurations.len()).unwrap_or_default();
            if together.iter().all(Option::is_some) {
                let with_log = |(place, trial): (usize, &Trial)| {
                    (trial.clone(), held.remove(&place).unwrap_or_default())
                };
                logs.take((first..).zip(together.iter().flatten()).map(with_log).collect());
            }
        }
        Ok(Results { logs: logs.finish(), ..self.results(trials.into_iter().flatten().collect()) })
    }

    pub(super) fn results(&self, trials: Vec<Trial>) -> Results {
        let (usage, judge_usage) = *self.spent.lock();
        Results { usage, judge_usage, ..Results::of(self.suite, trials) }
    }

    /// Forgets the trials, unless some have yet to run.
    pub(super) fn close(&self, results: &Results) -> Result<(), Error> {
        let is_complete = results.trials.iter().all(|trial| trial.verdict != Verdict::Skipped);
        if is_complete { std::mem::take(&mut *self.store.lock()).close() } else { Ok(()) }
    }

    pub(super) fn judge_model(&self) -> Option<&ModelName> {
        self.judge.as_ref()?.inner.teams.fixed.as_ref()?.models.default.as_ref()
    }

    pub(super) fn charge(&self, usage: Usage) {
        self.spent.lock().0 += usage;
        self.suite.spending.iter().for_each(|tell| tell(self.spent()));
    }

    pub(super) fn charge_judge(&self, usage: Usage) {
        self.spent.lock().1 += usage;
        self.charge(Usage::default());
    }

    pub(super) fn is_over_budget(&self) -> bool {
        let spent = self.spent();
        self.suite.max_tokens.is_some_and(|max| spent.total() >= max)
            || self.suite.max_cost.zip(spent.cost).is_some_and(|(max, cost)| cost.dollars() >= max)
    }

    fn spent(&self) -> Usage {
        let (agents, judge) = *self.spent.lock();
        agents + judge
    }
}

/// A broken agent file is refused, since the team would not be the one that was meant.
fn team(
    suite: &Suite,
    configuration: &Configuration,
    builder: RuntimeBuilder,
) -> Result<Runtime, Error> {
    let refuse = |error| Error::setting(format!("configuration {}", configuration.name), error);
    let secrets =
        suite.sources.iter().filter(|_| suite.tasks.iter().any(|it| !it.hidden_files.is_empty()));
    let builder =
        secrets.fold(builder, |builder, path| builder.deny(format!("Read(/{})", path.display())));
    let runtime = referee::build(builder, configuration.pattern).map_err(refuse)?;
    if let Some(error) = runtime.files().diagnostics().iter().find(|it| it.level == Level::Error) {
        return Err(Error::File(Box::new(error.clone())));
    }
    let team = runtime.inner.teams.fixed.as_ref();
    if team.is_some_and(|it| it.models.default.is_none() && it.coordinator.model.is_none()) {
        return Err(refuse(Refusal::NoModel.into()));
    }
    Ok(runtime)
}
