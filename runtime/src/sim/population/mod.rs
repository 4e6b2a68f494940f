//! Populations: agents on a network, who play a game round by round.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../../docs/populations.md"))]

mod census;
mod file;
mod game;
mod games;
mod member;
mod network;
mod play;
#[cfg(feature = "report")]
mod report;
mod results;
mod stage;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use deputize_actors::port::DynJournal;
use rayon::iter::{IntoParallelIterator, ParallelIterator};

use self::file::PopulationFile;
use self::game::DynGame;
pub use self::game::Game;
pub use self::member::{Member, Neighbour};
pub use self::results::{Observation, Observations};
use super::simulation::Configure;
use super::tally::Progress;
use super::{Grid, world};
use crate::journal::Journal;
use crate::support::toml_file::TomlFile;
use crate::{Error, RuntimeBuilder};

/// A population's scenario, with any code of yours, ready to run.
///
/// Running it blocks until it is over, on threads of its own.
///
/// ```
/// use deputize::sim::population::Population;
///
/// let voters: Population = "game = 'voter'\nagents = 12\nrounds = 500\ngroups.all.state = ['A', 'B']".parse()?;
/// assert!(voters.run()?.consensus.is_some());
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "a population does nothing until it is run"]
pub struct Population {
    file: PopulationFile,
    game: Option<Arc<dyn DynGame>>,
    seed: u64,
    configure: Vec<Arc<Configure>>,
    journal: Option<Arc<dyn DynJournal>>,
    progress: Option<Arc<Progress>>,
}

impl Population {
    /// Reads a population's scenario file, with the tables that it names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::of(TomlFile::read(path.as_ref())?)
    }

    /// Whether a scenario file is a population's, which it is if it names a `game`.
    #[doc(hidden)]
    pub fn is_in(path: &Path) -> bool {
        TomlFile::read(path)
            .and_then(|it| it.parse::<toml::Table>())
            .is_ok_and(|it| it.contains_key("game"))
    }

    /// Has it play a game of your own. The file's `game` is then only a name.
    pub fn game(self, game: impl Game) -> Self {
        Self { game: Some(Arc::new(game)), ..self }
    }

    /// Sets the seed, from which all chance comes but a real model's. The default is 1.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Changes a limit, or any key of the scenario such as `groups.minority.share`.
    pub fn set(self, name: &str, value: impl fmt::Display) -> Result<Self, Error> {
        let file = self.file.source.with_setting(name, &value.to_string(), PopulationFile::read)?;
        Ok(Self { file, ..self })
    }

    /// Sets up the runtime of its real models, with providers, prices and hooks. The runtime's model is the first
    /// that an agent has, so that is the one whose server [`base_url`](RuntimeBuilder::base_url) sets.
    pub fn runtime(
        mut self,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static,
    ) -> Self {
        self.configure.push(Arc::new(configure));
        self
    }

    /// Keeps each run in a journal, under an id that is made from its scenario and its seed. The same run again
    /// then goes on from where that one stopped, and makes no call that is recorded.
    pub fn journal(self, journal: impl Journal) -> Self {
        Self { journal: Some(Arc::new(journal)), ..self }
    }

    /// Calls `tell` now and then with how much is done, and how much there is.
    pub fn on_progress(self, tell: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(tell)), ..self }
    }

    /// Whether a real model decides for any of its agents.
    #[doc(hidden)]
    pub fn has_models(&self) -> bool {
        !self.file.models().is_empty()
    }

    /// Runs it once. A budget or a provider that [stopped](Observation::stopped) it is no error.
    pub fn run(&self) -> Result<Observation, Error> {
        self.check()?;
        world::apart(|| world::in_real_time(Box::pin(play::run(self))))
    }

    /// Runs every point of a grid from each of these seeds. Rules run on all cores, and real models one run at a time.
    pub fn study(&self, grid: &Grid, seeds: RangeInclusive<u64>) -> Result<Observations, Error> {
        let mut points = Vec::new();
        for settings in grid.points(&seeds)? {
            let part = settings
                .iter()
                .try_fold(self.clone(), |part, (name, value)| part.set(name, value))?;
            part.check()?;
            points.push((settings, part));
        }
        let runs: Vec<_> =
            points.iter().flat_map(|point| seeds.clone().map(move |seed| (point, seed))).collect();
        let (done, total) = (AtomicU64::new(0), runs.len() as u64);
        let run = |((settings, part), seed): (&(super::grid::Point, Self), u64)| {
            let progress = part.progress.clone().filter(|_| total == 1);
            let observation = Self { seed, progress, ..part.clone() }.run()?;
            let done = done.fetch_add(1, Ordering::Relaxed) + 1;
            self.progress.iter().for_each(|tell| tell(done, total));
            Ok(Observation { settings: settings.clone(), ..observation })
        };
        let runs: Result<_, Error> = if points.iter().any(|(_, part)| part.has_models()) {
            runs.into_iter().map(run).collect()
        } else {
            runs.into_par_iter().map(run).collect()
        };
        Ok(Observations { game: self.file.settings.game.get_ref().clone(), runs: runs? })
    }

    /// The file itself has passed, so a fault is of what was set since, and has no line.
    fn check(&self) -> Result<(), Error> {
        self.file.check().map_err(|error| match error {
            Error::File(diagnostic) => Error::in_file(&diagnostic.path, None, diagnostic.message),
            error => error,
        })
    }

    fn of(source: TomlFile) -> Result<Self, Error> {
        let (game, configure, journal, progress) = Default::default();
        let file = PopulationFile::read(source)?;
        file.check().map(|()| Self { file, seed: 1, game, configure, journal, progress })
    }
}

impl FromStr for Population {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::of(TomlFile { path: "scenario".into(), text: text.into() })
    }
}

impl fmt::Debug for Population {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Population")
            .field("file", &self.file.source)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}
