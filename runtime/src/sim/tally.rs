//! Adding up a simulation's events.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Checker, Forecast, Percentiles, Violation};
use crate::event::{Event, EventKind, Timestamp};
use crate::support::stats::{Load, Series};
use crate::{AgentId, AgentState, SessionId, Usage};

/// What a simulation came to. Times are virtual, and counts are over all sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The seed that repeats it.
    pub seed: u64,
    /// Sessions started.
    pub sessions: u64,
    /// Delegates spawned.
    pub agents: u64,
    /// Delegate runs, by the name of their status.
    pub outcomes: BTreeMap<&'static str, u64>,
    /// The coordinators' runs, likewise.
    pub coordinator_outcomes: BTreeMap<&'static str, u64>,
    /// Model calls, retries included.
    pub model_calls: u64,
    /// Tool calls, those of the delegation tools included.
    pub tool_calls: u64,
    /// Messages that agents sent.
    pub messages: u64,
    /// Model calls that failed and were to be made again.
    pub retries: u64,
    /// Agents restarted after a panic.
    pub restarts: u64,
    /// Sessions resumed after a crash.
    pub resumes: u64,
    /// Tokens and cost.
    pub usage: Usage,
    /// Seconds from the start until the last session was over.
    pub makespan_s: f64,
    /// For a simulation of a real session, the seconds that its turns took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_makespan_s: Option<f64>,
    /// How far the makespan could be off, if it rests on a profile or on a real session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<Forecast>,
    /// How long each session took, from its arrival.
    pub session_s: Percentiles,
    /// How long the agents of each session waited, added up: for permits, a provider's rates and a server's slots.
    pub session_queue_s: Percentiles,
    /// What each session cost, in dollars. `None` if a model has no price.
    pub session_cost: Option<Percentiles>,
    /// The work that was not done: runs that were cut short, and spawns and messages that were refused.
    pub failures: u64,
    /// How long each delegate run waited for permits.
    pub queue_wait_s: Percentiles,
    /// The share of the permits that were held during turns, from 0 to 1.
    pub cap_use: f64,
    /// The most delegates that ran at once in any one session.
    pub peak_concurrent: u32,
    /// The most delegates that were open at once.
    pub peak_open_agents: u64,
    /// Events recorded.
    pub events: u64,
    /// The guarantees that broke.
    pub violations: Vec<Violation>,
    /// The errors that the [host's code](super::Simulation::host) returned, and how often.
    pub host_errors: BTreeMap<String, u64>,
    /// A hash of every event, in the order of their commits.
    pub digest: String,
    /// The ids that the sessions were given in the [journal](super::Simulation::journal).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<SessionId>,
    #[serde(skip)]
    pub(crate) detail: Detail,
}

/// What a report draws.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Detail {
    pub(crate) load: Series,
    pub(crate) first_log: Arc<Vec<Event>>,
}

impl fmt::Debug for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detail").finish_non_exhaustive()
    }
}

impl Summary {
    pub(super) fn is_broken(&self) -> bool {
        !self.violations.is_empty() || !self.host_errors.is_empty()
    }

    /// The events of the first session to arrive.
    pub fn first_log(&self) -> &[Event] {
        &self.detail.first_log
    }
}

pub(super) type Progress = dyn Fn(u64, u64) + Send + Sync;

#[derive(Default)]
pub(super) struct Tally {
    pub(super) summary: Summary,
    /// What the provider saw, which must all have been recorded first.
    pub(super) calls_received: u64,
    /// What is told of each delegate's first outcome, and how many are expected.
    pub(super) progress: Option<(Arc<Progress>, u64)>,
    finished: u64,
    origin: Timestamp,
    load: Load,
    open_agents: u64,
    queue_waits: Vec<f64>,
    /// The length, the time in queues and the usage of each session that is over.
    sessions: Vec<(Duration, Duration, Usage)>,
    permits_held: Duration,
    permits_offered: Duration,
    hasher: Xxh3Default,
    json: Vec<u8>,
}

pub(super) struct SessionTally {
    checker: Checker,
    cap: u32,
    load: Load,
    open_agents: u64,
    /// By index. The coordinator has a place that is never used.
    agents: Vec<Delegate>,
    /// The times of its first event and its latest.
    span: Option<(Timestamp, Timestamp)>,
    pub(super) queued_for: Duration,
    held_since: BTreeMap<Option<AgentId>, Timestamp>,
    usage: Usage,
}

impl Default for SessionTally {
    fn default() -> Self {
        let checker = Checker::new().in_virtual_time();
        let (cap, load, open_agents, agents, span, queued_for, held_since, usage) =
            Default::default();
        Self { checker, cap, load, open_agents, agents, span, queued_for, held_since, usage }
    }
}

struct Delegate {
    state: AgentState,
    has_finished: bool,
    since: Timestamp,
    queued_for: Duration,
}

impl Tally {
    pub(super) fn new(origin: Timestamp) -> Self {
        Self { origin, ..Self::default() }
    }

    pub(super) fn observe(&mut self, session: &mut SessionTally, event: &Event) {
        session.checker.observe(event);
        self.json.clear();
        // An event is plain data, which always has a form in JSON.
        let _ = serde_json::to_writer(&mut self.json, event);
        self.hasher.update(&self.json);
        self.count(session, event);
        if let Some((agent, state)) = event.agent.zip(event.kind.agent_state()) {
            self.move_agent(session, agent, state, event);
        }
    }

    fn count(&mut self, session: &mut SessionTally, event: &Event) {
        let summary = &mut self.summary;
        summary.events += 1;
        if let Some(usage) = event.kind.usage() {
            summary.usage += usage;
            session.usage += usage;
        }
        session.span.get_or_insert((event.at, event.at)).1 = event.at;
        match &event.kind {
            EventKind::ModelHeld { .. } => _ = session.held_since.insert(event.agent, event.at),
            EventKind::ModelReleased { .. } => {
                let since = session.held_since.remove(&event.agent);
                session.queued_for += since.map_or(Duration::ZERO, |it| event.at.since(it));
            }
            EventKind::ToolFinished { result, .. } if result.is_error => {
                summary.failures += u64::from(matches!(&*result.name, "Agent" | "SendMessage"));
            }
            EventKind::SessionStarted { setup, .. } => {
                summary.sessions += 1;
                session.cap = setup.limits.max_concurrent;
            }
            EventKind::SessionResumed { .. } => summary.resumes += 1,
            EventKind::TurnFinished(turn) => self.permits_offered += turn.duration() * session.cap,
            EventKind::AgentSpawned(origin) if origin.parent.is_some() => {
                (summary.agents, session.open_agents) =
                    (summary.agents + 1, session.open_agents + 1);
                self.open_agents += 1;
                summary.peak_open_agents = summary.peak_open_agents.max(self.open_agents);
            }
            EventKind::AgentClosed { .. } => {
                session.open_agents = session.open_agents.saturating_sub(1);
                self.open_agents = self.open_agents.saturating_sub(1);
            }
            EventKind::AgentRestarted { .. } => summary.restarts += 1,
            EventKind::ModelRequested { .. } => summary.model_calls += 1,
            EventKind::ModelRetrying { .. } => summary.retries += 1,
            EventKind::ToolStarted { .. } => summary.tool_calls += 1,
            EventKind::MessageSent(envelope) if envelope.from.agent().is_some() => {
                summary.messages += 1;
            }
            EventKind::RunFinished { outcome, .. } => {
                let is_main = event.agent == Some(AgentId::MAIN);
                let outcomes =
                    if is_main { &mut summary.coordinator_outcomes } else { &mut summary.outcomes };
                *outcomes.entry(outcome.status.name()).or_default() += 1;
                summary.failures += u64::from(outcome.status.is_abnormal());
            }
            _ => {}
        }
    }

    fn move_agent(
        &mut self,
        session: &mut SessionTally,
        agent: AgentId,
        state: AgentState,
        event: &Event,
    ) {
        if agent.index() == session.agents.len() {
            session.agents.push(Delegate {
                state,
                has_finished: false,
                since: event.at,
                queued_for: Duration::ZERO,
            });
        }
        let Some(delegate) =
            session.agents.get_mut(agent.index()).filter(|_| agent != AgentId::MAIN)
        else {
            return;
        };
        let left = std::mem::replace(&mut delegate.state, state);
        let stretch = event.at.since(std::mem::replace(&mut delegate.since, event.at));
        match left {
            AgentState::Queued => {
                delegate.queued_for += stretch;
                session.queued_for += stretch;
            }
            AgentState::Running => self.permits_held += stretch,
            _ => {}
        }
        session.load.shift(left, state);
        self.load.shift(left, state);
        self.summary.peak_concurrent = self.summary.peak_concurrent.max(session.load.running);
        self.summary.detail.load.set(event.at.since(self.origin), self.load);
        if matches!(event.kind, EventKind::RunFinished { .. }) {
            self.queue_waits.push(std::mem::take(&mut delegate.queued_for).as_secs_f64());
            self.finished += u64::from(!std::mem::replace(&mut delegate.has_finished, true));
            if let Some((tell, expected)) =
                self.progress.as_ref().filter(|_| self.finished.is_multiple_of(256))
            {
                tell(self.finished, self.finished.max(*expected));
            }
        }
    }

    pub(super) fn close(&mut self, session: SessionTally) {
        self.open_agents = self.open_agents.saturating_sub(session.open_agents);
        let length = session.span.map(|(first, last)| last.since(first));
        self.sessions.extend(length.map(|length| (length, session.queued_for, session.usage)));
        self.summary.violations.extend(session.checker.finish());
    }

    pub(super) fn take_summary(&mut self) -> Summary {
        let offered = self.permits_offered.as_secs_f64();
        let costs: Option<Vec<_>> =
            self.sessions.iter().map(|it| Some(it.2.cost?.dollars())).collect();
        Summary {
            session_s: Percentiles::of(self.sessions.iter().map(|it| it.0.as_secs_f64())),
            session_queue_s: Percentiles::of(self.sessions.iter().map(|it| it.1.as_secs_f64())),
            session_cost: costs.map(Percentiles::of),
            queue_wait_s: Percentiles::of(std::mem::take(&mut self.queue_waits)),
            cap_use: if offered > 0.0 { self.permits_held.as_secs_f64() / offered } else { 0.0 },
            digest: format!("{:032x}", self.hasher.digest128()),
            ..std::mem::take(&mut self.summary)
        }
    }
}
