//! An owner that waits is woken when its mail is due, and no sooner.

use super::runs::{Agent, Runs, never};
use super::{Check, Verdict, require};
use crate::event::{Event, EventKind, Timestamp};
use crate::{AgentId, AgentState, Party};

pub(super) struct Wakes;

/// Whether it has ended its reply, and waits for its delegates or commands.
fn waits_for_mail(agent: &Agent) -> bool {
    let last = agent.run.as_ref().and_then(|run| run.replies.last());
    agent.state == AgentState::Waiting && last.is_some_and(|reply| reply.calls.is_empty())
}

fn has_delegates(id: AgentId, runs: &Runs) -> bool {
    runs.agents.values().filter_map(|it| it.run.as_ref()).any(|run| run.owner == Party::Agent(id))
}

/// Whether time alone will wake it.
pub(super) fn is_gathering(agent: &Agent) -> bool {
    waits_for_mail(agent) && agent.mail_due.is_some_and(|due| due < never())
}

/// For a clock that has moved on to `now`.
pub(super) fn none_was_missed(now: Timestamp, runs: &Runs) -> Verdict {
    for (&id, agent) in runs.agents.iter().filter(|(_, it)| waits_for_mail(it)) {
        let may_wait = agent.mail_due.is_none_or(|due| now <= due && has_delegates(id, runs));
        require!(may_wait, G1, "{id} was not woken for mail that was due");
    }
    Ok(())
}

impl Check for Wakes {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        if let (EventKind::RunRequeued { .. }, Some((id, agent, _))) = (&event.kind, runs.of(event))
            && waits_for_mail(agent)
            && has_delegates(id, runs)
        {
            require!(agent.mail_due.is_some_and(|due| due <= event.at), -, "{id} was woken early");
        }
        Ok(())
    }
}
