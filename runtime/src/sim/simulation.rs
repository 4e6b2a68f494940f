//! Describing a simulation, and running it.

use std::error::Error as StdError;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use deputize_actors::port::DynJournal;

use super::host::HostCode;
use super::provider::Behaviour;
use super::recording::Recording;
use super::tally::Progress;
use super::{
    Arrival, Dice, Goal, Grid, Profile, Scenario, Search, Seeds, Summary, Sweep, forecast, search,
    study,
};
use crate::journal::Journal;
use crate::model::{Reply, Request};
use crate::runtime::session::View;
use crate::{Error, RuntimeBuilder};

pub(super) type Configure = dyn Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync;

/// A scenario, with any code of yours, ready to run.
///
/// Running it blocks until it is over, on a thread and a paused clock of its own. From async code,
/// use `tokio::task::spawn_blocking` for one that is large.
///
/// ```
/// let simulation = deputize::sim::Simulation::new("pattern = 'fanout'".parse()?);
/// assert_eq!(simulation.set("max_concurrent", 25)?.run()?.makespan_s, 10.0);
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a simulation does nothing until it is run"]
pub struct Simulation {
    pub(super) scenario: Scenario,
    pub(super) seed: u64,
    pub(super) behaviour: Arc<Behaviour>,
    pub(super) configure: Vec<Arc<Configure>>,
    pub(super) host: Option<Arc<HostCode>>,
    pub(super) recording: Option<Arc<Recording>>,
    pub(super) profile: Arc<Profile>,
    pub(super) journal: Option<Arc<dyn DynJournal>>,
    pub(super) progress: Option<Arc<Progress>>,
}

impl Simulation {
    /// The scenario as it is written, from seed 1.
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            seed: 1,
            behaviour: Arc::new(|settings, request, dice| {
                settings.pattern.reply(settings, request, dice).into()
            }),
            configure: Vec::new(),
            host: None,
            recording: None,
            profile: Arc::default(),
            journal: None,
            progress: None,
        }
    }

    /// The workload of a real session, under the limits that it had. [`set`](Self::set) others to
    /// predict it under them.
    pub async fn of_session(session: &View) -> Result<Self, Error> {
        let recording = Arc::new(Recording::of(session).await?);
        let (played, priced, hosted) = (recording.clone(), recording.clone(), recording.clone());
        let simulation = Self::new("pattern = 'fanout'".parse()?)
            .runtime(move |builder| priced.models(builder))
            .host(move |arrival| hosted.clone().host(arrival));
        let behaviour: Arc<Behaviour> = Arc::new(move |_, request, _| played.act(request));
        Ok(Self { behaviour, recording: Some(recording), ..simulation })
    }

    /// Sets the seed, from which all chance comes.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Changes a limit, or any key of the scenario such as `faults.crash`.
    pub fn set(self, name: &str, value: impl fmt::Display) -> Result<Self, Error> {
        if self.recording.is_some() {
            Recording::check_setting(name)?;
        }
        Ok(Self { scenario: self.scenario.set(name, value)?, ..self })
    }

    /// Gives each model that a profile has measured its speed from there, in place of the scenario's or the
    /// recording's. The summary then has a [`Forecast`](super::Forecast).
    pub fn profile(self, profile: Profile) -> Self {
        Self { profile: Arc::new(Arc::unwrap_or_clone(self.profile).with(profile)), ..self }
    }

    /// Decides what every model says, in place of the scenario's pattern. The scenario still gives
    /// each call its time and its faults, and its tokens unless the reply states them.
    ///
    /// Decide from the request and the dice alone, since a call is made again after a fault.
    pub fn behaviour(
        self,
        decide: impl Fn(&Request, &mut Dice) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self { behaviour: Arc::new(move |_, request, dice| decide(request, dice).into()), ..self }
    }

    /// Adds to the simulated runtime: your own tools, definitions and hooks. A tool takes time with
    /// `tokio::time::sleep`, and must do no real I/O if the run is to repeat.
    pub fn runtime(
        mut self,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static,
    ) -> Self {
        self.configure.push(Arc::new(configure));
        self
    }

    /// Runs your own code for each session, such as a workflow, in place of one prompt to the
    /// coordinator. A crash drops the code, and after the downtime it is called again.
    pub fn host<F, E>(self, code: impl Fn(Arrival) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>>,
    {
        let host: Arc<HostCode> = Arc::new(move |arrival| {
            let running = code(arrival);
            Box::pin(async { running.await.map_err(Into::into) })
        });
        Self { host: Some(host), ..self }
    }

    /// Has [`run`](Self::run) copy its sessions to a journal when it is over.
    pub fn journal(self, journal: impl Journal) -> Self {
        Self { journal: Some(Arc::new(journal)), ..self }
    }

    /// Calls `tell` now and then with how much is done, and how much there is.
    pub fn on_progress(self, tell: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(tell)), ..self }
    }

    /// Runs it once. A guarantee that broke is in the summary, and is no error.
    pub fn run(&self) -> Result<Summary, Error> {
        forecast::run(self)
    }

    /// Runs it from each of these seeds, on all cores.
    pub fn run_seeds(&self, seeds: RangeInclusive<u64>) -> Result<Seeds, Error> {
        study::seeds(self, seeds)
    }

    /// Runs it with each value of one setting, on all cores.
    pub fn sweep(
        &self,
        setting: &str,
        values: impl IntoIterator<Item = impl fmt::Display>,
    ) -> Result<Sweep, Error> {
        study::sweep(self, setting, values.into_iter().map(|value| value.to_string()))
    }

    /// Runs every point of a grid from each of these seeds, on all cores, and finds the cheapest point that meets
    /// every goal on every seed with no failure.
    ///
    /// ```
    /// use deputize::sim::{Grid, Simulation};
    ///
    /// let grid = Grid::new().vary("max_concurrent", [3, 6, 12]).vary("delegate.latency", ["5s", "8s"]);
    /// let simulation = Simulation::new("pattern = 'fanout'".parse()?);
    /// let search = simulation.search(&grid, &["session_s.p95<60s".parse()?], 1..=3)?;
    /// assert_eq!(search.best.map(|it| it.settings["max_concurrent"].clone()).as_deref(), Some("12"));
    /// # Ok::<(), deputize::Error>(())
    /// ```
    pub fn search(
        &self,
        grid: &Grid,
        goals: &[Goal],
        seeds: RangeInclusive<u64>,
    ) -> Result<Search, Error> {
        search::run(self, grid, goals, seeds)
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("scenario", &self.scenario)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
