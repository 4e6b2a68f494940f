//! Describing a suite, and running it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;

use super::configuration::Configure;
use super::trial::Plan;
use super::trial_store::TrialStore;
use super::{Check, Configuration, Results, Task, Verdict};
use crate::definition::Level;
use crate::{Error, Refusal, Runtime, RuntimeBuilder};

const MAX_TRIALS: u64 = 1_000_000;
const MAX_CONFIGURATIONS: usize = 50;

/// Tasks times configurations times repeats.
///
/// ```
/// # async fn compare() -> Result<(), deputize::Error> {
/// let results = deputize::harness::Suite::load("suite.toml")?.repeats(5).run().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use = "a suite does nothing until it is run"]
pub struct Suite {
    pub(super) name: String,
    pub(super) tasks: Vec<Task>,
    pub(super) configurations: Vec<Configuration>,
    pub(super) checks: Vec<Check>,
    pub(super) workspace: Option<PathBuf>,
    pub(super) repeats: u32,
    pub(super) parallel: u32,
    pub(super) timeout: Duration,
    pub(super) max_tokens: Option<u64>,
    pub(super) max_cost: Option<f64>,
    shared: Vec<Configure>,
    checkpoint: Option<PathBuf>,
    progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Suite {
    /// An empty suite.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            tasks: Vec::new(),
            configurations: Vec::new(),
            checks: Vec::new(),
            workspace: None,
            repeats: 1,
            parallel: 4,
            timeout: Duration::from_mins(30),
            max_tokens: None,
            max_cost: None,
            shared: Vec::new(),
            checkpoint: None,
            progress: None,
        }
    }

    /// Adds a task.
    pub fn task(mut self, task: Task) -> Self {
        self.tasks.push(task);
        self
    }

    /// Adds several tasks.
    pub fn tasks(self, tasks: impl IntoIterator<Item = Task>) -> Self {
        tasks.into_iter().fold(self, Self::task)
    }

    /// Adds a configuration, which is compared with each one before it.
    pub fn configuration(mut self, configuration: Configuration) -> Self {
        self.configurations.push(configuration);
        self
    }

    /// Adds a check to every trial.
    pub fn check(mut self, check: Check) -> Self {
        self.checks.push(check);
        self
    }

    /// Sets the folder that each trial gets a copy of. The default is an empty one.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Sets how often each task is run under each configuration. The default is once.
    pub fn repeats(self, repeats: u32) -> Self {
        Self { repeats, ..self }
    }

    /// Sets how many trials run side by side. The default is 4.
    pub fn parallel(self, trials: u32) -> Self {
        Self { parallel: trials, ..self }
    }

    /// Sets the time after which a trial is stopped and fails. The default is 30 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Bounds the tokens of all trials together. The calls in flight can pass it.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Bounds the cost, in dollars, of all trials together. The calls in flight can pass it.
    pub fn max_cost(self, dollars: f64) -> Self {
        Self { max_cost: Some(dollars), ..self }
    }

    /// Sets up every configuration's runtime before the configuration does: with providers, tools, or
    /// a journal that keeps the trials' sessions.
    pub fn runtime(
        mut self,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static,
    ) -> Self {
        self.shared.push(Arc::new(configure));
        self
    }

    /// Keeps finished trials in a file until all have run, so that a suite which is interrupted, or
    /// out of budget, goes on without repeating them.
    pub fn checkpoint(self, file: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(file.into()), ..self }
    }

    /// Calls `tell` with how many trials are done and how many there are: at the start, and after each.
    pub fn on_progress(self, tell: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(tell)), ..self }
    }

    /// Runs every trial. A trial that fails is a result, and no error. Dropping the future stops
    /// those in flight.
    pub async fn run(&self) -> Result<Results, Error> {
        self.validate()?;
        let runtimes =
            self.configurations.iter().map(|it| self.build(it)).collect::<Result<Vec<_>, _>>()?;
        let results = self.run_on(&runtimes).await;
        for runtime in runtimes {
            runtime.shutdown().await;
        }
        results
    }

    async fn run_on(&self, runtimes: &[Runtime]) -> Result<Results, Error> {
        let mut store =
            self.checkpoint.as_deref().map(TrialStore::open).transpose()?.unwrap_or_default();
        let (spent, mut trials, mut waiting) = (Mutex::new(store.spent), Vec::new(), Vec::new());
        // Configurations take turns, so that an early end or a slow hour falls on all alike.
        for repeat in 1..=self.repeats {
            for task in &self.tasks {
                for (configuration, runtime) in self.configurations.iter().zip(runtimes) {
                    let plan =
                        Plan { suite: self, task, configuration, runtime, repeat, spent: &spent };
                    let (key, place) = (plan.key(), trials.len() + waiting.len());
                    match store.take(key) {
                        Some(trial) => trials.push((place, trial)),
                        None => {
                            waiting.push(async move { (key, place, Box::pin(plan.run()).await) });
                        }
                    }
                }
            }
        }
        let (total, mut waiting, mut running) =
            (trials.len() + waiting.len(), waiting.into_iter(), FuturesUnordered::new());
        loop {
            self.progress.iter().for_each(|tell| tell(trials.len() as u64, total as u64));
            running.extend(waiting.by_ref().take(self.parallel as usize - running.len()));
            let Some((key, place, trial)) = running.next().await else { break };
            let trial = trial?;
            store.record(key, &trial)?;
            trials.push((place, trial));
        }
        if trials.iter().all(|(_, trial)| trial.verdict != Verdict::Skipped) {
            store.close()?;
        }
        trials.sort_unstable_by_key(|(place, _)| *place);
        Ok(Results::of(
            &self.name,
            trials.into_iter().map(|(_, trial)| trial).collect(),
            *spent.lock(),
        ))
    }

    /// A broken agent file is refused, since the team would not be the one that was meant.
    fn build(&self, configuration: &Configuration) -> Result<Runtime, Error> {
        let builder =
            self.shared.iter().fold(Runtime::builder(), |builder, configure| configure(builder));
        let refuse = |error| Error::setting(format!("configuration {}", configuration.name), error);
        let runtime = configuration.apply(builder).build().map_err(refuse)?;
        if let Some(error) =
            runtime.files().diagnostics().iter().find(|it| it.level == Level::Error)
        {
            return Err(Error::File(Box::new(error.clone())));
        }
        let team = runtime.inner.teams.fixed.as_ref();
        if team.is_some_and(|it| it.models.default.is_none() && it.coordinator.model.is_none()) {
            return Err(refuse(Refusal::NoModel.into()));
        }
        Ok(runtime)
    }

    fn validate(&self) -> Result<(), Error> {
        let require = |holds: bool, setting, cause: &dyn fmt::Display| {
            if holds { Ok(()) } else { Err(Error::setting(setting, cause)) }
        };
        let (tasks, configurations) = (self.tasks.len(), self.configurations.len());
        let trials = (tasks as u64)
            .saturating_mul(configurations as u64)
            .saturating_mul(self.repeats.into());
        require(tasks > 0, "tasks", &"the suite has none")?;
        require(
            (1..=MAX_CONFIGURATIONS).contains(&configurations),
            "configurations",
            &format_args!("give from 1 to {MAX_CONFIGURATIONS}"),
        )?;
        require(
            (1..=MAX_TRIALS).contains(&trials),
            "repeats",
            &format_args!("a suite has from 1 to {MAX_TRIALS} trials, not {trials}"),
        )?;
        require(self.parallel > 0, "parallel", &"it must be at least 1")?;
        require(self.max_cost.is_none_or(|cost| cost > 0.0), "max_cost", &"it must be above zero")?;
        let (mut names, mut ids) = (BTreeSet::new(), BTreeSet::new());
        for Configuration { name, .. } in &self.configurations {
            require(names.insert(name), "configurations", &format_args!("two are named {name:?}"))?;
        }
        for Task { id, checks, workspace, prompt } in &self.tasks {
            require(ids.insert(id), "tasks", &format_args!("two have the id {id:?}"))?;
            require(
                !checks.is_empty() || !self.checks.is_empty(),
                "tasks",
                &format_args!("{id:?} has no check, so any answer would pass"),
            )?;
            let fits = !prompt.trim().is_empty()
                && prompt.len() <= deputize_actors::protocol::MAX_MESSAGE_BYTES;
            require(
                fits,
                "tasks",
                &format_args!("the prompt of {id:?} is empty, or past the limit of 1 MiB"),
            )?;
            workspace
                .iter()
                .chain(&self.workspace)
                .try_for_each(|it| crate::runtime::session::workspace(it).map(drop))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite")
            .field("name", &self.name)
            .field("tasks", &self.tasks)
            .field("configurations", &self.configurations)
            .finish_non_exhaustive()
    }
}
