//! Telling an agent where it is, before its first model call there.

use super::Machine;
use crate::prompt::{project, worktrees};
use crate::protocol::{AgentId, EventKind, Message, Reminder};

impl Machine {
    /// Ends an agent's first message with its surroundings, once there is such a message.
    pub(super) fn brief(&mut self, id: AgentId) {
        let (state, agent) = (&self.state, &self.state.agents[id]);
        let last = agent.thread.context().last();
        let is_due = agent.needs_briefing
            && matches!(last, Some(Message::User(_) | Message::Attachments(_)));
        if let Some(facts) = state.setup.catalog.project.as_ref().filter(|_| is_due) {
            let worktree = state.worktree(id).map(|it| &**it);
            let text = project::briefing(facts, state.workspace_of(id), worktree, self.now).into();
            self.emit(id, EventKind::AgentBriefed { text });
        }
    }

    pub(super) fn tell_of_worktree(&mut self, id: AgentId) {
        let held = self.state.worktrees.get(&id).filter(|held| !held.is_noticed);
        if let Some(text) = held.and_then(|held| worktrees::notice(held.worktree.as_ref()?)) {
            self.emit(
                id,
                EventKind::AgentReminded { reason: Reminder::Worktree, text: text.into() },
            );
        }
    }
}
