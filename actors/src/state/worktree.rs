//! The worktrees of isolated agents. Each is shared by that agent's descendants, and is open while
//! any of them has a run or a command.

use std::path::Path;
use std::sync::Arc;

use super::session::SessionState;
use crate::protocol::{AgentId, Worktree};

#[derive(Debug, Default)]
pub(crate) struct AgentWorktree {
    /// `None` before it is made, and once it is removed.
    pub(crate) worktree: Option<Arc<Worktree>>,
    /// Whether it has been seen to exist since it was last left alone.
    pub(crate) ready: bool,
    /// The live runs and commands that work in it.
    pub(crate) users: u32,
}

impl SessionState {
    /// The worktree that an agent works in, if it is isolated and that has been made.
    pub fn worktree(&self, agent: AgentId) -> Option<&Arc<Worktree>> {
        self.worktrees.get(&self.agents[agent].worktree_owner?)?.worktree.as_ref()
    }

    /// The workspace of an isolated agent's parent.
    pub(crate) fn parents_workspace(&self, agent: AgentId) -> Arc<Path> {
        let parents = self.agents[agent].origin.parent.and_then(|parent| self.worktree(parent));
        parents.map_or(&self.setup.workspace, |worktree| &worktree.path).clone()
    }

    pub(crate) fn count_worktree_user(&mut self, agent: AgentId, change: i32) {
        if let Some(held) =
            self.agents[agent].worktree_owner.and_then(|owner| self.worktrees.get_mut(&owner))
        {
            held.users = held.users.saturating_add_signed(change);
        }
    }

    pub(crate) fn worktree_opened(&mut self, id: AgentId, worktree: &Arc<Worktree>) -> Option<()> {
        let held = self.worktrees.get_mut(&id)?;
        (held.worktree, held.ready) = (Some(worktree.clone()), true);
        self.open_worktrees.insert(id);
        Some(())
    }

    pub(crate) fn worktree_closed(&mut self, id: AgentId, kept: bool) -> Option<()> {
        let held = self.worktrees.get_mut(&self.open_worktrees.take(&id)?)?;
        held.ready = false;
        held.worktree.take_if(|_| !kept);
        Some(())
    }
}
