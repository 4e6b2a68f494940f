//! Following a recorded log. Whatever came from outside, and the order in which it came, is taken
//! as it was. Whatever an agent's loop decided is decided again.

use super::tools::{NEVER_STARTED, OUTCOME_UNKNOWN};
use super::{Attempt, Machine};
use crate::protocol::{AgentId, Event, EventKind, Status};
use crate::state::Inconsistent;
use crate::state::run::Slot;

/// Where a recorded event came from.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// A step of this agent's loop.
    Step(AgentId),
    /// This call of a tool behind the port.
    Tool(Attempt, u32),
    /// The host, a model, a permit or the clock.
    Outside,
}

impl Machine {
    /// Where the next event of a log came from.
    pub fn source_of(&self, event: &Event) -> Source {
        let Some(agent) = event.agent.filter(|&it| self.state.agents.checked(it).is_some()) else {
            return Source::Outside;
        };
        match &event.kind {
            EventKind::MailRead { .. }
            | EventKind::ModelRequested { .. }
            | EventKind::ToolStarted { .. }
            | EventKind::RunWaiting { .. } => Source::Step(agent),
            EventKind::RunFinished { outcome, .. } if outcome.status == Status::Completed => {
                Source::Step(agent)
            }
            EventKind::ToolFinished { call, result }
                if ![NEVER_STARTED, OUTCOME_UNKNOWN].contains(&&*result.content) =>
            {
                match self.calls(agent).and_then(|calls| calls.slot(*call)) {
                    Some(Slot::Pending) => Source::Step(agent),
                    Some(&Slot::Executing { seq }) => Source::Tool(Attempt { agent, seq }, *call),
                    _ => Source::Outside,
                }
            }
            _ => Source::Outside,
        }
    }

    /// Takes one step of one agent's loop, and none of those that would follow from it.
    pub fn step_once(&mut self, agent: AgentId) {
        self.advance(agent);
        self.marked.clear();
        self.effects.clear();
    }

    /// Takes an event as it was recorded.
    pub fn assume(&mut self, event: &Event) -> Result<(), Inconsistent> {
        self.state.apply(event)
    }
}
