//! The state as the host is shown it.

use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::session::SessionState;
use crate::protocol::{
    AgentId, AgentState, BoardTask, Definition, Message, Origin, Outcome, Party, Question, Refusal,
    RunId, Status, Timestamp, Turn, Usage,
};

/// Part of a list. Lists only grow, so an item keeps its position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// The items asked for.
    pub items: Vec<T>,
    /// The length of the whole list.
    pub total: usize,
}

impl<T> Page<T> {
    fn of(range: Range<usize>, total: usize, item: impl Fn(usize) -> Option<T>) -> Self {
        Self { items: (range.start..range.end.min(total)).filter_map(item).collect(), total }
    }
}

/// An agent at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentInfo {
    /// Its id.
    pub id: AgentId,
    /// How it was spawned.
    #[serde(flatten)]
    pub origin: Arc<Origin>,
    /// Where it is in its life.
    pub state: AgentState,
    /// What it has used, over all its runs.
    pub usage: Usage,
    /// Its live run, or else its last.
    pub run: Option<RunId>,
    /// The question that it is waiting to have answered.
    pub question: Option<Question>,
}

/// A run at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunInfo {
    /// Its id.
    pub id: RunId,
    /// The agent that does the work.
    pub agent: AgentId,
    /// Who gets the outcome.
    pub owner: Party,
    /// When it was asked for.
    pub queued_at: Timestamp,
    /// When it first ran.
    pub started_at: Option<Timestamp>,
    /// How it ended, if it has.
    pub outcome: Option<Arc<Outcome>>,
}

impl SessionState {
    /// The agent with this name or id.
    pub fn agent_named(&self, name: &str) -> Result<AgentInfo, Refusal> {
        self.find(name).map(|id| self.agent_info(id))
    }

    fn agent_info(&self, id: AgentId) -> AgentInfo {
        let agent = &self.agents[id];
        let (origin, state, question) =
            (agent.origin.clone(), agent.state(), self.question(id).cloned());
        AgentInfo { id, origin, state, usage: agent.usage, run: agent.last_run, question }
    }

    /// An agent's last run, how many it has had, and its definition.
    pub fn progress(&self, id: AgentId) -> Option<(RunId, u32, Arc<Definition>)> {
        let agent = self.agents.checked(id)?;
        Some((agent.last_run?, agent.runs, agent.profile.definition.clone()))
    }

    /// How an agent was spawned.
    pub fn origin(&self, agent: AgentId) -> &Arc<Origin> {
        &self.agents[agent].origin
    }

    /// The question that an agent is waiting to have answered.
    pub(crate) fn question(&self, agent: AgentId) -> Option<&Question> {
        match &self.outcome(*self.questions.get(&agent)?)?.status {
            Status::AwaitingReply(question) => Some(question),
            _ => None,
        }
    }

    /// Agents in the order of spawning, the coordinator first.
    pub fn agents(&self, range: Range<usize>) -> Page<AgentInfo> {
        Page::of(range, self.agents.len(), |index| {
            Some(self.agent_info(AgentId(index.try_into().ok()?)))
        })
    }

    /// Runs in the order in which they were queued.
    pub fn runs(&self, range: Range<usize>) -> Page<RunInfo> {
        Page::of(range, self.runs.len(), |index| self.run_info(index))
    }

    fn run_info(&self, index: usize) -> Option<RunInfo> {
        let run = self.runs.get(index)?;
        Some(RunInfo {
            id: RunId((index + 1).try_into().ok()?),
            agent: run.agent,
            owner: run.owner,
            queued_at: run.queued_at,
            started_at: run.started_at,
            outcome: run.outcome.clone(),
        })
    }

    /// One agent's runs, in order.
    pub fn runs_of(&self, agent: AgentId, range: Range<usize>) -> Page<RunInfo> {
        let own: Vec<usize> =
            (0..).zip(&self.runs).filter(|(_, run)| run.agent == agent).map(|(at, _)| at).collect();
        Page::of(range, own.len(), |index| self.run_info(*own.get(index)?))
    }

    /// The turns that have finished, in order.
    pub fn turns(&self, range: Range<usize>) -> Page<Turn> {
        Page::of(range, self.turns.len(), |index| Some((**self.turns.get(index)?).clone()))
    }

    /// An agent's whole transcript, what was compacted away included.
    pub fn thread(&self, agent: AgentId, range: Range<usize>) -> Page<Message> {
        let messages = self.agents.checked(agent).map_or(&[][..], |agent| &agent.thread.messages);
        Page::of(range, messages.len(), |index| messages.get(index).cloned())
    }

    /// The task board.
    pub fn board(&self, range: Range<usize>) -> Page<BoardTask> {
        Page::of(range, self.board.len(), |index| Some((**self.board.get(index)?).clone()))
    }
}
