//! The part of the fold that keeps schedules.

use super::fold::require;
use super::session::SessionState;
use crate::protocol::{AgentId, EventKind, MessageId, Schedule, ScheduleId};

#[derive(Clone, Debug)]
pub(crate) struct LiveSchedule {
    pub(crate) schedule: Schedule,
    /// The last that it sent.
    pub(crate) message: Option<MessageId>,
}

impl SessionState {
    /// The schedules that have yet to fire, the oldest first.
    pub fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.schedules.values().map(|live| &live.schedule)
    }

    pub(super) fn apply_to_schedules(&mut self, agent: AgentId, kind: &EventKind) -> Option<()> {
        match *kind {
            EventKind::ScheduleCreated { ref schedule } => {
                self.schedules_made = self.schedules_made.checked_add(1)?;
                require(schedule.id.0 == self.schedules_made && schedule.agent == agent)?;
                self.agents[agent].schedules += 1;
                self.schedules.insert(
                    schedule.id,
                    LiveSchedule { schedule: (**schedule).clone(), message: None },
                );
                Some(())
            }
            EventKind::ScheduleFired { id, message, next_at: Some(next_at) } => {
                let live = self.schedules.get_mut(&id)?;
                (live.schedule.next_at, live.message) = (next_at, message.or(live.message));
                Some(())
            }
            EventKind::ScheduleFired { id, .. } | EventKind::ScheduleDeleted { id } => {
                self.end_schedule(id)
            }
            _ => None,
        }
    }

    pub(super) fn end_schedule(&mut self, id: ScheduleId) -> Option<()> {
        self.agents[self.schedules.remove(&id)?.schedule.agent].schedules -= 1;
        Some(())
    }
}
