//! Following a recorded log. Whatever came from outside, and the order in which it came, is taken
//! as it was. Whatever an agent's loop decided is decided again.

use super::{CallTag, Machine};
use crate::prompt::calls::{NEVER_STARTED, OUTCOME_UNKNOWN};
use crate::protocol::{AgentId, Event, EventKind, Reminder, Status};
use crate::state::Inconsistent;
use crate::state::run::CallState;

/// Where a recorded event came from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum EventSource {
    /// A step of this agent's loop.
    Step(AgentId),
    /// This call of a tool behind the port.
    Tool(CallTag, u32),
    /// The host, a model, a permit or the clock.
    Outside,
}

impl Machine {
    /// Where the next event of a log came from.
    pub(crate) fn source_of(&self, event: &Event) -> EventSource {
        let Some(agent) = event.agent.filter(|&it| self.state.agents.checked(it).is_some()) else {
            return EventSource::Outside;
        };
        let slot = |call: &u32| self.calls(agent).and_then(|calls| calls.slot(*call));
        match &event.kind {
            EventKind::ToolStarted { call, .. } | EventKind::ApprovalRequested { call, .. }
                if matches!(slot(call), Some(CallState::Screening { .. })) =>
            {
                EventSource::Outside
            }
            EventKind::ApprovalRequested { call, .. }
                if matches!(slot(call), Some(CallState::Executing { .. })) =>
            {
                EventSource::Outside
            }
            EventKind::AgentReminded { reason, .. } if *reason != Reminder::Retry => {
                EventSource::Step(agent)
            }
            EventKind::MailRead { .. }
            | EventKind::AgentBriefed { .. }
            | EventKind::ModelRequested { .. }
            | EventKind::ModelRerouted { cause: None, .. }
            | EventKind::ToolScreening { .. }
            | EventKind::ApprovalRequested { .. }
            | EventKind::ToolStarted { .. }
            | EventKind::RunWaiting { .. } => EventSource::Step(agent),
            EventKind::RunFinished { outcome, .. } if outcome.status == Status::Completed => {
                EventSource::Step(agent)
            }
            EventKind::ToolFinished { call, result }
                if ![NEVER_STARTED, OUTCOME_UNKNOWN].contains(&&*result.content) =>
            {
                match slot(call) {
                    Some(CallState::Pending) => EventSource::Step(agent),
                    Some(&CallState::Executing { seq }) => {
                        EventSource::Tool(CallTag { agent, seq }, *call)
                    }
                    _ => EventSource::Outside,
                }
            }
            _ => EventSource::Outside,
        }
    }

    /// Takes one step of one agent's loop, and none of those that would follow from it.
    pub(crate) fn step_once(&mut self, agent: AgentId) {
        self.advance(agent);
        self.marked.clear();
        self.early_effects.clear();
    }

    /// Takes an event as it was recorded.
    pub(crate) fn assume(&mut self, event: &Event) -> Result<(), Inconsistent> {
        self.state.apply(event)
    }
}
