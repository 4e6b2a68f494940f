//! One agent, as data. A queued or idle agent is nothing more than this.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use serde_json::Value;

use super::mailbox::{Due, Mailbox};
use super::run::{LiveRun, Permit, Phase};
use super::thread::Thread;
use crate::profile::Profile;
use crate::protocol::{
    AgentId, AgentState, Limits, ModelName, Origin, RemoteProgress, RunId, Timestamp, Usage,
};

#[derive(Clone, Debug)]
pub(crate) struct Agent {
    pub(crate) origin: Arc<Origin>,
    pub(crate) profile: Arc<Profile>,
    /// The model that it uses while its own is down.
    pub(crate) fallback: Option<ModelName>,
    pub(crate) depth: u32,
    /// The isolated agent whose worktree it works in: itself, or an ancestor.
    pub(crate) worktree_owner: Option<AgentId>,
    pub(crate) children: Vec<AgentId>,
    pub(crate) life: Life,
    pub(crate) stopped_by_host: bool,
    /// Whether a question of its is open.
    pub(crate) asks: bool,
    /// How many schedules it has.
    pub(crate) schedules: u32,
    /// Whether it has yet to be told where it is.
    pub(crate) needs_briefing: bool,
    /// The schema that came with the message that it works on.
    pub(crate) asked_schema: Option<Arc<Value>>,
    pub(crate) thread: Thread,
    pub(crate) remote_progress: Option<Box<RemoteProgress>>,
    pub(crate) mailbox: Mailbox,
    pub(crate) usage: Usage,
    pub(crate) last_run: Option<RunId>,
    pub(crate) runs: u32,
    /// The entry that it has in the session's alarms.
    pub(crate) alarm: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(crate) enum Life {
    Idle { since: Timestamp },
    Live(Box<LiveRun>),
    Closed,
}

impl Agent {
    pub(crate) fn run(&self) -> Option<&LiveRun> {
        match &self.life {
            Life::Live(run) => Some(run),
            Life::Idle { .. } | Life::Closed => None,
        }
    }

    pub(crate) fn run_mut(&mut self) -> Option<&mut LiveRun> {
        match &mut self.life {
            Life::Live(run) => Some(run),
            Life::Idle { .. } | Life::Closed => None,
        }
    }

    /// The model that it is on now.
    pub(crate) fn model(&self) -> Option<&ModelName> {
        self.fallback.as_ref().or(self.origin.model.as_ref())
    }

    /// The schema that its answer is held to. A fork has its parent's definition, and another task.
    pub(crate) fn checked_schema(&self) -> Option<&Arc<Value>> {
        let is_own = !self.origin.fork && self.origin.reply_schema.is_none();
        self.asked_schema.as_ref().or(self
            .profile
            .definition
            .output_schema
            .as_ref()
            .filter(|_| is_own))
    }

    /// That, or one that the host spawned it with and checks for itself.
    pub(crate) fn told_schema(&self) -> Option<&Arc<Value>> {
        self.checked_schema().or(self.origin.reply_schema.as_ref())
    }

    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.life, Life::Closed)
    }

    pub(crate) fn state(&self) -> AgentState {
        match &self.life {
            Life::Idle { .. } => AgentState::Idle,
            Life::Closed => AgentState::Closed,
            Life::Live(run) => match run.permit {
                Permit::Queued => AgentState::Queued,
                Permit::Running { .. } => AgentState::Running,
                Permit::Waiting => AgentState::Waiting,
            },
        }
    }

    /// Whether it is idle for a reason, which is an open question or a schedule.
    pub(crate) fn expects_mail(&self) -> bool {
        self.asks || self.schedules > 0
    }

    /// When its run times out, or it has been idle for too long. The coordinator has no such end.
    pub(crate) fn expiry(&self, limits: &Limits) -> Option<Timestamp> {
        self.origin.parent?;
        match &self.life {
            Life::Idle { since } => (!self.expects_mail()).then(|| *since + limits.idle_ttl),
            Life::Live(run) => match run.permit {
                Permit::Running { since } if run.held_since.is_none() => {
                    Some(since + limits.run_timeout.saturating_sub(run.ran_for))
                }
                _ => None,
            },
            Life::Closed => None,
        }
    }

    /// Whether it has mail that is worth a model call of its own.
    pub(crate) fn has_due_mail(&self, now: Timestamp) -> bool {
        let has_delegates = self.run().is_some_and(|run| !run.owned.is_empty());
        !self.mailbox.is_empty() && (self.mailbox.due() <= Due::At(now) || !has_delegates)
    }

    /// When it is woken for the results that it is gathering, if no other mail comes first.
    pub(crate) fn gathers_until(&self) -> Option<Timestamp> {
        let Due::At(until) = self.mailbox.due() else { return None };
        let run = self.run()?;
        (run.permit == Permit::Waiting && matches!(run.phase, Phase::Replied(_))).then_some(until)
    }

    /// The next moment at which time alone changes something for it.
    pub(crate) fn deadline(&self, limits: &Limits) -> Option<Timestamp> {
        let retry = self.run().and_then(|run| match (run.permit, &run.phase) {
            (Permit::Running { .. }, Phase::Backoff { until }) => Some(*until),
            _ => None,
        });
        retry.into_iter().chain(self.gathers_until()).chain(self.first_expiry(limits)).min()
    }

    /// The sooner of its own expiry and that of its requests.
    pub(crate) fn first_expiry(&self, limits: &Limits) -> Option<Timestamp> {
        let request = self
            .run()
            .and_then(LiveRun::calls)
            .and_then(|it| it.expiries.first().map(|&(at, _)| at));
        request.into_iter().chain(self.expiry(limits)).min()
    }
}

/// Every agent that a session has had, by id.
///
/// The fold uses `checked`, since a log can name anything. Decisions index, since their ids come from
/// the state, and agents are never removed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Agents(Vec<Agent>);

impl Agents {
    pub(crate) fn checked(&self, id: AgentId) -> Option<&Agent> {
        self.0.get(id.index())
    }

    pub(crate) fn checked_mut(&mut self, id: AgentId) -> Option<&mut Agent> {
        self.0.get_mut(id.index())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn next_id(&self) -> AgentId {
        AgentId(u32::try_from(self.0.len()).unwrap_or(u32::MAX))
    }

    pub(crate) fn push(&mut self, agent: Agent) {
        self.0.push(agent);
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = AgentId> + use<> {
        (0..self.next_id().0).map(AgentId)
    }
}

#[expect(clippy::indexing_slicing, reason = "see `Agents`")]
impl Index<AgentId> for Agents {
    type Output = Agent;

    fn index(&self, id: AgentId) -> &Agent {
        &self.0[id.index()]
    }
}

#[expect(clippy::indexing_slicing, reason = "see `Agents`")]
impl IndexMut<AgentId> for Agents {
    fn index_mut(&mut self, id: AgentId) -> &mut Agent {
        &mut self.0[id.index()]
    }
}
