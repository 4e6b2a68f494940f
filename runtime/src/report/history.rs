//! What each agent did and when, read from a session's log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::event::{Event, EventKind, Origin, Timestamp};
use crate::runtime::session::WakeCounter;
use crate::support::stats::{Load, Series};
use crate::{AgentId, AgentState, Party, Status, Usage};

/// Times count from the first turn's start, and leave out downtime and the time between turns.
#[derive(Debug, Default)]
pub(crate) struct History {
    pub(crate) agents: Vec<Agent>,
    pub(crate) stretches: Vec<Stretch>,
    pub(crate) load: Series,
    pub(crate) cap: u32,
    pub(crate) now: Duration,
    pub(crate) prompt: Option<Arc<str>>,
    pub(crate) in_turn: bool,
    /// Delegate runs, by the name of their status.
    pub(crate) outcomes: BTreeMap<&'static str, u64>,
    /// Begins the id of each thread, on a page that has several sessions.
    pub(crate) prefix: Arc<str>,
    pub(crate) counter: WakeCounter,
    last_at: Timestamp,
    current: Load,
    /// The last stretch after which a permit was given up, and the last of any run.
    last_release: Option<usize>,
    last_finish: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Agent {
    pub(crate) id: AgentId,
    pub(crate) origin: Arc<Origin>,
    pub(crate) usage: Usage,
    /// How its last run ended, unless that is still live.
    pub(crate) status: Option<Status>,
    pub(crate) events: Vec<(Duration, EventKind)>,
    /// Indexes into the history's stretches.
    pub(crate) stretches: Vec<usize>,
    prefix: Arc<str>,
    state: AgentState,
    /// Whether its last stretch goes on.
    busy: bool,
    /// The stretch that last sent it a message or an outcome.
    news: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Queued,
    Model,
    Tool,
    Backoff,
    Waiting,
}

impl Activity {
    pub(crate) const ALL: [Self; 5] =
        [Self::Queued, Self::Model, Self::Tool, Self::Backoff, Self::Waiting];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Backoff => "backoff",
            Self::Waiting => "waiting",
        }
    }
}

/// A time in which one agent did one thing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stretch {
    pub(crate) agent: usize,
    pub(crate) activity: Activity,
    pub(crate) from: Duration,
    pub(crate) to: Duration,
    /// The earlier stretch whose end let this one begin.
    after: Option<usize>,
}

impl Stretch {
    pub(crate) fn length(&self) -> Duration {
        self.to.saturating_sub(self.from)
    }
}

impl History {
    pub(crate) fn read(&mut self, event: &Event) {
        self.counter.see(event);
        let passed = event.at.since(std::mem::replace(&mut self.last_at, event.at));
        if self.in_turn && !matches!(event.kind, EventKind::SessionResumed { .. }) {
            self.now += passed;
        }
        match &event.kind {
            EventKind::SessionStarted { setup, .. } => self.cap = setup.limits.max_concurrent,
            EventKind::SessionResumed { limits, .. } => {
                self.cap = self.cap.max(limits.max_concurrent);
            }
            EventKind::TurnStarted { .. } => self.in_turn = true,
            EventKind::TurnFinished(_) => self.in_turn = false,
            kind => drop(event.agent.and_then(|agent| self.read_agent(agent, kind))),
        }
    }

    /// Ends the stretches of the runs that are still live.
    pub(crate) fn close(&mut self) {
        (0..self.agents.len()).for_each(|agent| self.end(agent));
    }

    pub(crate) fn stretches_of<'a>(
        &'a self,
        agent: &'a Agent,
    ) -> impl Iterator<Item = &'a Stretch> {
        agent.stretches.iter().filter_map(|&index| self.stretches.get(index))
    }

    /// The chain of stretches that set the session's length, the last first. It goes through whoever
    /// held the permit that a run waited for, so making any of them shorter would have helped.
    pub(crate) fn critical_path(&self) -> Vec<&Stretch> {
        let live = || self.stretches.len().checked_sub(1);
        let last = self.last_finish.filter(|_| !self.in_turn).or_else(live);
        let stretch = |index: Option<usize>| self.stretches.get(index?);
        std::iter::successors(stretch(last), |later| stretch(later.after)).collect()
    }

    fn read_agent(&mut self, id: AgentId, kind: &EventKind) -> Option<()> {
        if let EventKind::AgentSpawned(origin) = kind {
            self.agents.push(Agent::new(id, origin.clone(), self.prefix.clone()));
        }
        let (index, own) = (id.index(), self.last_stretch(Party::Agent(id)));
        let agent = self.agents.get_mut(index)?;
        agent.usage += kind.usage().unwrap_or_default();
        agent.events.push((self.now, kind.clone()));
        let news = agent.news;
        if let Some(state) = kind.agent_state().filter(|_| id != AgentId::MAIN) {
            self.current.shift(std::mem::replace(&mut agent.state, state), state);
            self.load.set(self.now, self.current);
        }
        match kind {
            EventKind::RunQueued { started_by, .. } => {
                agent.status = None;
                self.begin(
                    index,
                    Activity::Queued,
                    self.last_stretch(*started_by).or(self.last_finish),
                );
            }
            EventKind::RunRequeued { .. } => self.begin(index, Activity::Queued, news.or(own)),
            EventKind::ModelRequested { .. } => self.work(index, Activity::Model),
            EventKind::ToolStarted { .. } => self.work(index, Activity::Tool),
            EventKind::ModelRetrying { .. } => self.work(index, Activity::Backoff),
            EventKind::RunWaiting { .. } => {
                self.begin(index, Activity::Waiting, own);
                self.last_release = own.filter(|_| id != AgentId::MAIN).or(self.last_release);
            }
            EventKind::RunFinished { owner, outcome, .. } => {
                agent.status = Some(outcome.status.clone());
                self.end(index);
                self.last_finish = own;
                if id != AgentId::MAIN {
                    self.last_release = own;
                    *self.outcomes.entry(outcome.status.name()).or_default() += 1;
                }
                self.agents.get_mut(owner.agent()?.index())?.news = own;
            }
            EventKind::CommandFinished { .. } => agent.news = own,
            EventKind::MessageSent(envelope) => {
                self.prompt.get_or_insert_with(|| envelope.body.clone());
                self.agents.get_mut(index)?.news = self.last_stretch(envelope.from).or(own);
            }
            _ => {}
        }
        Some(())
    }

    fn last_stretch(&self, of: Party) -> Option<usize> {
        self.agents.get(of.agent()?.index())?.stretches.last().copied()
    }

    /// Begins a stretch with a permit in hand. The calls of one reply make one stretch.
    fn work(&mut self, agent: usize, activity: Activity) {
        let own = self.agents.get(agent).and_then(|agent| agent.stretches.last()).copied();
        match own.and_then(|index| self.stretches.get(index)) {
            Some(last) if last.activity == Activity::Tool && activity == Activity::Tool => {}
            Some(last) if last.activity == Activity::Queued && last.from < self.now => {
                self.begin(agent, activity, self.last_release.or(own));
            }
            _ => self.begin(agent, activity, own),
        }
    }

    fn begin(&mut self, agent: usize, activity: Activity, after: Option<usize>) {
        self.end(agent);
        if let Some(record) = self.agents.get_mut(agent) {
            record.busy = true;
            record.stretches.push(self.stretches.len());
            self.stretches.push(Stretch { agent, activity, from: self.now, to: self.now, after });
        }
    }

    fn end(&mut self, agent: usize) {
        let open = self
            .agents
            .get_mut(agent)
            .and_then(|agent| agent.stretches.last().filter(|_| std::mem::take(&mut agent.busy)));
        if let Some(stretch) = open.and_then(|&index| self.stretches.get_mut(index)) {
            stretch.to = self.now;
        }
    }
}

impl Agent {
    fn new(id: AgentId, origin: Arc<Origin>, prefix: Arc<str>) -> Self {
        Self {
            id,
            prefix,
            origin,
            usage: Usage::default(),
            status: None,
            events: Vec::new(),
            stretches: Vec::new(),
            state: AgentState::Idle,
            busy: false,
            news: None,
        }
    }

    pub(crate) fn is_troubled(&self) -> bool {
        self.status.as_ref().is_some_and(Status::is_abnormal)
    }

    pub(crate) fn status_name(&self) -> String {
        let unended = if self.stretches.is_empty() { "idle" } else { "unfinished" };
        self.status.as_ref().map_or(unended, Status::name).replace('_', " ")
    }

    /// The id of its thread in the page.
    pub(crate) fn anchor(&self) -> String {
        format!("{}agent-{}", self.prefix, self.id.index())
    }
}
