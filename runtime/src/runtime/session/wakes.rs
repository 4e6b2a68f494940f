//! What it cost to wake a coordinator.

use serde::Serialize;

use crate::event::{Event, EventKind};
use crate::{AgentId, Usage};

/// The coordinator's model calls that were made only because mail arrived after it had ended its reply.
/// [`Wake`](crate::Wake) makes them fewer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Wakes {
    /// How many there were.
    pub count: u32,
    /// What they used.
    pub usage: Usage,
}

/// Counts them in a log.
#[derive(Debug, Default)]
pub(crate) struct WakeCounter {
    pub(crate) wakes: Wakes,
    coordinator: Coordinator,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Coordinator {
    #[default]
    AtWork,
    Replied,
    Woken,
}

impl WakeCounter {
    pub(crate) fn see(&mut self, event: &Event) {
        if event.agent != Some(AgentId::MAIN) {
            return;
        }
        if self.coordinator == Coordinator::Woken {
            self.wakes.usage += event.kind.usage().unwrap_or_default();
        }
        self.coordinator = match (&event.kind, self.coordinator) {
            (EventKind::ModelReplied(reply), _) if reply.calls.is_empty() => Coordinator::Replied,
            (EventKind::MailRead { .. }, Coordinator::Replied) => {
                self.wakes.count += 1;
                Coordinator::Woken
            }
            (EventKind::AgentReminded { .. }, Coordinator::Replied)
            | (EventKind::ModelReplied(_) | EventKind::RunFinished { .. }, _) => {
                Coordinator::AtWork
            }
            (_, same) => same,
        };
    }
}
