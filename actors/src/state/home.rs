//! The worktrees of isolated agents. Each is shared by that agent's descendants, and is open while
//! any of them has a run or a command.

use std::path::Path;
use std::sync::Arc;

use super::session::SessionState;
use crate::protocol::{AgentId, Worktree};

#[derive(Debug, Default)]
pub(super) struct Home {
    /// `None` before it is made, and once it is removed.
    pub(super) worktree: Option<Arc<Worktree>>,
    /// Whether it has been seen to exist since it was last left alone.
    pub(super) ready: bool,
    /// The live runs and commands that work in it.
    pub(super) users: u32,
}

impl SessionState {
    /// The worktree that an agent works in, if it is isolated and that has been made.
    pub fn worktree(&self, agent: AgentId) -> Option<&Arc<Worktree>> {
        self.homes.get(&self.agents[agent].home?)?.worktree.as_ref()
    }

    /// The workspace of an isolated agent's parent.
    pub(super) fn source_of(&self, home: AgentId) -> Arc<Path> {
        let parents = self.agents[home].origin.parent.and_then(|parent| self.worktree(parent));
        parents.map_or(&self.setup.workspace, |worktree| &worktree.path).clone()
    }

    pub(super) fn count_user(&mut self, agent: AgentId, change: i32) {
        if let Some(home) = self.agents[agent].home.and_then(|home| self.homes.get_mut(&home)) {
            home.users = home.users.saturating_add_signed(change);
        }
    }

    pub(super) fn worktree_opened(&mut self, id: AgentId, worktree: &Arc<Worktree>) -> Option<()> {
        let home = self.homes.get_mut(&id)?;
        (home.worktree, home.ready) = (Some(worktree.clone()), true);
        self.open_homes.insert(id);
        Some(())
    }

    pub(super) fn worktree_closed(&mut self, id: AgentId, kept: bool) -> Option<()> {
        let home = self.homes.get_mut(&self.open_homes.take(&id)?)?;
        home.ready = false;
        home.worktree.take_if(|_| !kept);
        Some(())
    }
}
