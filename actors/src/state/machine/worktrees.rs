//! When a worktree is opened and when it is left. Both are safe to repeat, so only their results
//! are events.

use std::path::Path;
use std::sync::Arc;

use super::{Effect, Machine};
use crate::protocol::{AgentId, EventKind, Failure, Status, Worktree};

/// Work on an isolated agent's worktree.
#[derive(Debug)]
pub enum Chore {
    /// Find it as it was left, or make it from this workspace.
    Open(Arc<Path>, Option<Arc<Worktree>>),
    /// Remove it if it holds no work.
    Close(Arc<Worktree>),
}

/// What a [`Chore`] came to.
#[derive(Debug)]
pub enum ChoreDone {
    /// The worktree, or why there is none.
    Opened(Result<Worktree, String>),
    /// It was left alone.
    Closed {
        /// Whether it is still there.
        kept: bool,
    },
}

impl Machine {
    /// A chore ended.
    pub fn chore_done(&mut self, home: AgentId, done: ChoreDone) {
        self.chores.remove(&home);
        let users = self.state.live.iter().copied();
        let users: Vec<AgentId> =
            users.filter(|&id| self.state.agents[id].home == Some(home)).collect();
        match done {
            ChoreDone::Opened(Ok(worktree)) => {
                self.emit(home, EventKind::WorktreeOpened(Arc::new(worktree)));
            }
            ChoreDone::Opened(Err(cause)) => {
                let cause: Arc<str> = format!("it could not be given a worktree: {cause}").into();
                for &agent in &users {
                    self.end_run(
                        agent,
                        Status::Failed { failure: Failure::Setup, cause: cause.clone() },
                    );
                }
            }
            ChoreDone::Closed { kept } => self.emit(home, EventKind::WorktreeClosed { kept }),
        }
        self.marked.extend(users);
    }

    /// Whether an agent must wait for its worktree before it acts. If so, that is seen to.
    pub(super) fn awaits_home(&mut self, agent: AgentId) -> bool {
        let Some(id) = self.state.agents[agent].home else { return false };
        if let Some(home) = self.state.homes.get(&id).filter(|home| !home.ready) {
            self.start_chore(id, Chore::Open(self.state.source_of(id), home.worktree.clone()));
        }
        self.chores.contains(&id)
    }

    /// Whether a run that has its answer must wait to learn if its worktree is kept. If so, that is
    /// seen to.
    pub(super) fn awaits_leaving(&mut self, agent: AgentId) -> bool {
        let Some(id) = self.state.agents[agent].home else { return false };
        self.close_if_used_by(id, 1);
        self.chores.contains(&id)
    }

    /// Closes the worktrees of runs that were cut short, which could not wait for that.
    pub(super) fn close_unused_homes(&mut self) {
        for id in self.state.open_homes.clone() {
            self.close_if_used_by(id, 0);
        }
    }

    fn close_if_used_by(&mut self, id: AgentId, users: u32) {
        let home = self.state.homes.get(&id).filter(|home| home.users == users);
        let worktree = home.and_then(|home| home.worktree.clone());
        if let Some(worktree) = worktree.filter(|_| self.state.open_homes.contains(&id)) {
            self.start_chore(id, Chore::Close(worktree));
        }
    }

    fn start_chore(&mut self, home: AgentId, chore: Chore) {
        if self.chores.insert(home) {
            self.effects.push(Effect::Chore(home, chore));
        }
    }
}
