//! When a worktree is opened and when it is left. Both are safe to repeat, so only their results
//! are events.

use std::path::Path;
use std::sync::Arc;

use super::{Effect, Machine};
use crate::protocol::{AgentId, EventKind, Failure, Status, Worktree};

/// Work on an isolated agent's worktree.
#[derive(Debug)]
pub(crate) enum WorktreeJob {
    /// Find it as it was left, or make it from this workspace.
    Open(Arc<Path>, Option<Arc<Worktree>>),
    /// Remove it if it holds no work.
    Close(Arc<Worktree>),
}

/// What a [`WorktreeJob`] came to.
#[derive(Debug)]
pub(crate) enum WorktreeResult {
    /// The worktree, or why there is none.
    Opened(Result<Worktree, String>),
    /// It was left alone.
    Closed {
        /// Whether it is still there.
        kept: bool,
    },
}

impl Machine {
    pub(super) fn worktree_returned(&mut self, owner: AgentId, result: WorktreeResult) {
        self.worktree_jobs.remove(&owner);
        let users = self.state.live.iter().copied();
        let users: Vec<AgentId> =
            users.filter(|&id| self.state.agents[id].worktree_owner == Some(owner)).collect();
        match result {
            WorktreeResult::Opened(Ok(worktree)) => {
                self.emit(owner, EventKind::WorktreeOpened(Arc::new(worktree)));
            }
            WorktreeResult::Opened(Err(cause)) => {
                let cause: Arc<str> = format!("it could not be given a worktree: {cause}").into();
                for &agent in &users {
                    self.end_run(
                        agent,
                        Status::Failed { failure: Failure::Setup, cause: cause.clone() },
                    );
                }
            }
            WorktreeResult::Closed { kept } => self.emit(owner, EventKind::WorktreeClosed { kept }),
        }
        self.marked.extend(users);
    }

    /// Whether an agent must wait for its worktree before it acts. If so, that is seen to.
    pub(super) fn awaits_worktree(&mut self, agent: AgentId) -> bool {
        let Some(id) = self.state.agents[agent].worktree_owner else { return false };
        if let Some(held) = self.state.worktrees.get(&id).filter(|held| !held.ready) {
            self.start_worktree_job(
                id,
                WorktreeJob::Open(self.state.parents_workspace(id), held.worktree.clone()),
            );
        }
        self.worktree_jobs.contains(&id)
    }

    /// Whether a run that has its answer must wait to learn if its worktree is kept. If so, that is
    /// seen to.
    pub(super) fn awaits_worktree_closing(&mut self, agent: AgentId) -> bool {
        let Some(id) = self.state.agents[agent].worktree_owner else { return false };
        self.close_if_used_by(id, 1);
        self.worktree_jobs.contains(&id)
    }

    /// Closes the worktrees of runs that were cut short, which could not wait for that.
    pub(super) fn close_unused_worktrees(&mut self) {
        for id in self.state.open_worktrees.clone() {
            self.close_if_used_by(id, 0);
        }
    }

    fn close_if_used_by(&mut self, id: AgentId, users: u32) {
        let held = self.state.worktrees.get(&id).filter(|held| held.users == users);
        let worktree = held.and_then(|held| held.worktree.clone());
        if let Some(worktree) = worktree.filter(|_| self.state.open_worktrees.contains(&id)) {
            self.start_worktree_job(id, WorktreeJob::Close(worktree));
        }
    }

    fn start_worktree_job(&mut self, owner: AgentId, job: WorktreeJob) {
        if self.worktree_jobs.insert(owner) {
            self.after_commit(Effect::Worktree(owner, job));
        }
    }
}
