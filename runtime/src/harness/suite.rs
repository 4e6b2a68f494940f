//! Describing a suite, and running it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::configuration::Configure;
use super::suite_run::SuiteRun;
use super::{Check, Configuration, Results, Task, workspace};
use crate::{Error, RuntimeBuilder, Usage};

const MAX_TRIALS: u64 = 1_000_000;
pub(super) const MAX_CONFIGURATIONS: usize = 50;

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
    pub(super) shared: Vec<Configure>,
    pub(super) judge: Option<Configure>,
    /// The files that its tasks were read from, which have the text of their hidden files.
    pub(super) sources: Vec<PathBuf>,
    pub(super) checkpoint: Option<PathBuf>,
    pub(super) is_fresh: bool,
    pub(super) progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    pub(super) spending: Option<Arc<dyn Fn(Usage) + Send + Sync>>,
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
            judge: None,
            sources: Vec::new(),
            checkpoint: None,
            is_fresh: false,
            progress: None,
            spending: None,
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

    /// Keeps only the first so many of the tasks that it has now.
    pub fn limit(mut self, tasks: usize) -> Self {
        self.tasks.truncate(tasks);
        self
    }

    /// Keeps only so many of the tasks that it has now, drawn from a seed and in their own order. With the same seed
    /// a larger sample has every task of a smaller one.
    pub fn sample(mut self, tasks: usize, seed: u64) -> Self {
        let lot = |task: &Task| xxh3_64_with_seed(task.id.as_bytes(), seed);
        let mut lots: Vec<u64> = self.tasks.iter().map(lot).collect();
        lots.sort_unstable();
        self.tasks.retain(|task| lots.get(tasks).is_none_or(|&first_out| lot(task) < first_out));
        self
    }

    /// Describes the runtime of the model that makes [judge checks](Check::judge).
    pub fn judge(
        self,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { judge: Some(Arc::new(configure)), ..self }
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
    /// out of budget, goes on without repeating them. If its [runtime](Self::runtime) has a journal, so does a
    /// trial that was cut short, from where it stood.
    pub fn checkpoint(self, file: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(file.into()), ..self }
    }

    /// Has it forget what its checkpoint holds before it starts.
    pub fn fresh(self, is_fresh: bool) -> Self {
        Self { is_fresh, ..self }
    }

    /// Calls `tell` with all that has been spent, whenever that grows.
    pub fn on_usage(self, tell: impl Fn(Usage) + Send + Sync + 'static) -> Self {
        Self { spending: Some(Arc::new(tell)), ..self }
    }

    /// Calls `tell` with how many trials are done and how many there are: at the start, and after each.
    pub fn on_progress(self, tell: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(tell)), ..self }
    }

    /// Runs every trial. A trial that fails is a result, and no error. Dropping the future stops
    /// those in flight.
    pub async fn run(&self) -> Result<Results, Error> {
        let suite_run = SuiteRun::open(self).await?;
        let results = suite_run.run().await;
        suite_run.shut_down().await;
        results.and_then(|results| suite_run.close(&results).map(|()| results))
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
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
        for Task { id, checks, workspace, prompt, files, hidden_files, .. } in &self.tasks {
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
            if let Some(path) =
                files.keys().chain(hidden_files.keys()).find(|it| !workspace::is_inside(it))
            {
                return Err(Error::setting(
                    "tasks",
                    format!("the file {path:?} of {id:?} would not be inside its workspace"),
                ));
            }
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
