//! A hunt for broken guarantees. Each seed draws a world of its own, with unruly models, an unruly host and
//! faults at every port, and runs the real runtime in it.

mod acts;
mod checks;
mod feature;
mod host;
mod journal;
mod ledger;
mod models;
mod ports;
mod replies;
#[cfg(feature = "report")]
mod report;
mod script;
mod shrink;
mod workflow;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use deputize_actors::probe::Probe;
use futures::future::BoxFuture;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;

pub use self::script::StoryStep;
use super::tally::Progress;
use super::{Dice, Guarantee, study};
use crate::event::Event;
use crate::workflow::{Flow, WorkflowError};
use crate::{Error, RuntimeBuilder, Tool};

/// Past this many, broken seeds are only counted.
const MOST_KEPT: usize = 20;

type Configure = dyn Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync;
type Arguments = dyn Fn(&mut Dice) -> Value + Send + Sync;
type WorkflowCode = dyn Fn(Flow) -> BoxFuture<'static, Result<(), WorkflowError>> + Send + Sync;
type Invariant = dyn Fn(&[Event]) -> Result<(), String> + Send + Sync;

/// Looks for seeds that break a guarantee, or an invariant of yours. Running it blocks, and uses all cores.
///
/// ```
/// use deputize::sim::Hunt;
///
/// let findings = Hunt::new()
///     .invariant("short logs", |log| if log.len() < 100_000 { Ok(()) } else { Err("too long".into()) })
///     .run(1..=5)?;
/// assert_eq!(findings.violations, []);
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "a hunt does nothing until it is run"]
pub struct Hunt {
    tools: Vec<(Tool, Arc<Arguments>)>,
    configure: Vec<Arc<Configure>>,
    workflow: Option<Arc<WorkflowCode>>,
    invariants: Vec<(String, Arc<Invariant>)>,
    only: Option<BTreeSet<String>>,
    progress: Option<Arc<Progress>>,
}

/// What a hunt found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Findings {
    /// How many seeds were played.
    pub seeds: u64,
    /// How many of them broke something.
    pub broken_seeds: u64,
    /// The first thing that each of the first 20 of those broke.
    pub violations: Vec<Finding>,
    /// How often each rare branch of the kernel was reached. A 0 is a blind spot.
    pub probes: BTreeMap<&'static str, u64>,
    /// How many events the seeds recorded.
    pub events: u64,
    /// A hash of all those events, which is the same whenever the same seeds are played on the same code.
    pub digest: String,
}

/// Something that a seed broke, cut down to the steps that it takes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The seed.
    pub seed: u64,
    /// Which guarantee, unless it is an invariant of yours or of the kernel's.
    pub guarantee: Option<Guarantee>,
    /// The checker that saw it, or the name of your invariant.
    pub check: String,
    /// The event at which it showed, or 0.
    pub seq: u64,
    /// What happened.
    pub message: String,
    /// All that was out of the ordinary in the shortened run. [`Hunt::only`] plays it again.
    pub story: Vec<StoryStep>,
    /// That run's log.
    #[serde(skip)]
    pub log: Vec<Event>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what =
            self.guarantee.map_or_else(|| format!("{:?}", self.check), |it| format!("{it:?}"));
        write!(f, "seed {} broke {what} at event {}: {}", self.seed, self.seq, self.message)
    }
}

#[derive(Default)]
struct Totals {
    probes: Vec<u64>,
    events: u64,
    digest: u64,
    broken_seeds: u64,
    first_broken: Vec<u64>,
}

impl Totals {
    fn and(mut self, later: Self) -> Self {
        self.probes.resize(Probe::NAMES.len(), 0);
        self.probes.iter_mut().zip(later.probes).for_each(|(sum, more)| *sum += more);
        self.events += later.events;
        self.digest = self.digest.wrapping_add(later.digest);
        self.broken_seeds += later.broken_seeds;
        self.first_broken.extend(later.first_broken);
        self.first_broken.truncate(MOST_KEPT);
        self
    }
}

impl Hunt {
    /// A hunt in the runtime's own code alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has models call a tool of yours too, with the arguments that you draw and with bad ones. It takes time
    /// with `tokio::time::sleep`, and must do no real I/O if a seed is to repeat.
    pub fn tool(
        mut self,
        tool: Tool,
        arguments: impl Fn(&mut Dice) -> Value + Send + Sync + 'static,
    ) -> Self {
        self.tools.push((tool, Arc::new(arguments)));
        self
    }

    /// Adds to each runtime that a seed builds: your definitions, hooks and rules. Leave its models and journal be.
    pub fn runtime(
        mut self,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static,
    ) -> Self {
        self.configure.push(Arc::new(configure));
        self
    }

    /// Makes each seed's session this workflow of yours. It is cancelled if it is still waiting when the faults
    /// stop. An error that it returns is no violation, but a panic is, and so is a step that differs on a resume.
    pub fn workflow<F>(self, code: impl Fn(Flow) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), WorkflowError>> + Send + 'static,
    {
        Self { workflow: Some(Arc::new(move |flow| Box::pin(code(flow)))), ..self }
    }

    /// Holds each session's whole log against a rule of yours.
    pub fn invariant(
        mut self,
        name: impl Into<String>,
        holds: impl Fn(&[Event]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.invariants.push((name.into(), Arc::new(holds)));
        self
    }

    /// Plays only the [steps](StoryStep::id) that are named. All else is ordinary: no fault, and a plain answer.
    pub fn only(self, steps: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(steps.into_iter().map(Into::into).collect()), ..self }
    }

    /// Calls `tell` with how many seeds are done, and how many there are.
    pub fn on_progress(self, tell: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(tell)), ..self }
    }

    /// Plays each seed, and cuts down those that break something. That is in the findings, and is no error.
    pub fn run(&self, seeds: RangeInclusive<u64>) -> Result<Findings, Error> {
        let (count, done) = (study::count(&seeds)?, AtomicU64::new(0));
        let play = |seed| {
            let played = world::play(self, seed, self.only.clone())?;
            self.progress
                .iter()
                .for_each(|tell| tell(done.fetch_add(1, Ordering::Relaxed) + 1, count));
            let first_broken: Vec<u64> = played.finding.iter().map(|_| seed).collect();
            let (probes, events, digest) = (played.probes, played.events, played.digest);
            Ok::<_, Error>(Totals {
                probes,
                events,
                digest,
                broken_seeds: first_broken.len() as u64,
                first_broken,
            })
        };
        // In the pool even for one seed, since the caller's thread may be inside another tokio runtime.
        rayon::scope(|_| {
            let totals = seeds
                .into_par_iter()
                .map(play)
                .try_reduce(Totals::default, |all, more| Ok(all.and(more)))?;
            let shrunk = totals.first_broken.par_iter().map(|&seed| shrink::shortest(self, seed));
            Ok(Findings {
                seeds: count,
                broken_seeds: totals.broken_seeds,
                violations: shrunk.collect::<Result<_, Error>>()?,
                probes: Probe::NAMES.iter().copied().zip(totals.probes).collect(),
                events: totals.events,
                digest: format!("{:016x}", totals.digest),
            })
        })
    }
}

impl fmt::Debug for Hunt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hunt").field("only", &self.only).finish_non_exhaustive()
    }
}
