//! When a worktree is opened and when it is left. Both are safe to repeat, so only their results
//! are events.
//!
//! A merge is a tool call behind the port, and may be cut short anywhere. So it claims the worktree first,
//! and however it ends, the worktree is left again. That is how the log learns whether it is still there.

use std::sync::Arc;

use serde::Deserialize;

use super::{Effect, Machine};
use crate::port::Left;
use crate::probe::Probe;
use crate::prompt::{receipts, worktrees};
use crate::protocol::{AgentId, EventKind, Failure, Party, Refusal, Status, ToolCall, Worktree};
use crate::state::run::CallState;

/// Work on an isolated agent's worktree.
#[derive(Debug)]
pub(crate) enum WorktreeJob {
    /// Find it as it was left, or make it.
    Open(Option<Arc<Worktree>>),
    /// Remove it if it holds no work.
    Close(Arc<Worktree>),
}

/// What a [`WorktreeJob`] came to.
#[derive(Debug)]
pub(crate) enum WorktreeResult {
    /// The worktree, or why there is none.
    Opened(Result<Arc<Worktree>, String>),
    Closed(Left),
}

#[derive(Deserialize)]
struct Naming {
    id: String,
}

impl Machine {
    pub(super) fn worktree_returned(&mut self, owner: AgentId, result: WorktreeResult) {
        self.worktree_jobs.remove(&owner);
        let users = self.state.live.iter().copied();
        let users: Vec<AgentId> =
            users.filter(|&id| self.state.agents[id].worktree_owner == Some(owner)).collect();
        match result {
            WorktreeResult::Opened(Ok(worktree)) => {
                self.emit(owner, EventKind::WorktreeOpened(worktree));
            }
            WorktreeResult::Opened(Err(cause)) => {
                Probe::WorktreeRefused.hit();
                let cause: Arc<str> = format!("it could not be given a worktree: {cause}").into();
                for &agent in &users {
                    self.end_run(
                        agent,
                        Status::Failed { failure: Failure::Setup, cause: cause.clone() },
                    );
                }
            }
            WorktreeResult::Closed(left) => {
                let (kept, changes) = match left {
                    Left::Gone => (false, None),
                    Left::Kept(changes) => (true, changes.map(Arc::new)),
                };
                self.emit(owner, EventKind::WorktreeClosed { kept, changes });
            }
        }
        self.marked.extend(users);
        self.keepers(owner).into_iter().flatten().for_each(|keeper| self.mark(keeper));
    }

    /// Who may merge an agent's work: its parent, and the owner of its last run.
    fn keepers(&self, id: AgentId) -> [Option<AgentId>; 2] {
        let agent = &self.state.agents[id];
        [agent.origin.parent, agent.last_run.and_then(|run| self.state.run(run)?.owner.agent())]
    }

    /// If a call's tool names a delegate's worktree: that delegate, or why the call is refused.
    pub(crate) fn named_worktree(
        &self,
        by: AgentId,
        call: &ToolCall,
    ) -> Option<Result<AgentId, String>> {
        self.state.agents[by]
            .profile
            .grant(&call.name)
            .filter(|it| it.spec.traits.names_worktree)?;
        let Ok(Naming { id }) = serde_json::from_str(&call.arguments) else {
            return Some(Err(worktrees::NEEDS_ID.into()));
        };
        let is_keeper = |agent| self.keepers(agent).contains(&Some(by));
        let found = self.state.find_among(&id, is_keeper).and_then(|agent| {
            let rule = "only its parent, or the owner of its last run, has its worktree";
            let out_of_reach = || Refusal::OutOfReach { agent: self.state.address(agent), rule };
            is_keeper(agent).then_some(agent).ok_or_else(out_of_reach)
        });
        Some(
            found
                .and_then(|agent| self.check_claimable(agent))
                .map_err(|it| receipts::refused(&it)),
        )
    }

    /// Whether the next call to start names a worktree that is about to be left, and so may be gone.
    pub(super) fn awaits_named_worktree(&self, agent: AgentId) -> bool {
        let Some(calls) = self.calls(agent).filter(|_| !self.state.open_worktrees.is_empty())
        else {
            return false;
        };
        let waits = |(index, call)| {
            let named = self.named_worktree(agent, call).and_then(Result::ok);
            matches!(calls.slot(index), Some(CallState::Pending))
                && named.is_some_and(|id| self.state.is_worktree_due_to_close(id))
        };
        (0..).zip(&calls.reply.calls).any(waits)
    }

    pub(super) fn forget_worktree(&mut self, name: &str) -> Result<(), Refusal> {
        let agent = match self.check_claimable(self.state.find(name)?) {
            Err(Refusal::NoWorktree { .. }) => return Ok(()),
            found => found?,
        };
        // One that is open is about to be looked at.
        if !self.state.open_worktrees.contains(&agent) {
            self.emit(agent, EventKind::WorktreeClaimed { by: Party::Host, call: None });
            self.emit(agent, EventKind::WorktreeClosed { kept: false, changes: None });
        }
        Ok(())
    }

    fn check_claimable(&self, id: AgentId) -> Result<AgentId, Refusal> {
        let agent = self.state.address(id);
        match self.state.worktrees.get(&id) {
            Some(held) if held.users > 0 => Err(Refusal::Busy { agent }),
            Some(held) if held.worktree.is_some() => Ok(id),
            _ => Err(Refusal::NoWorktree { agent }),
        }
    }

    /// Whether an agent must wait for its worktree before it acts. If so, that is seen to.
    pub(super) fn awaits_worktree(&mut self, agent: AgentId) -> bool {
        let Some(id) = self.state.agents[agent].worktree_owner else { return false };
        if let Some(held) = self.state.worktrees.get(&id).filter(|held| !held.ready) {
            self.start_worktree_job(id, WorktreeJob::Open(held.worktree.clone()));
        }
        self.worktree_jobs.contains(&id)
    }

    /// Whether a run that has its answer must wait to learn if its worktree is kept. If so, that is
    /// seen to.
    pub(super) fn awaits_worktree_closing(&mut self, agent: AgentId) -> bool {
        let Some(id) = self.state.agents[agent].worktree_owner else { return false };
        if self.state.worktrees.get(&id).is_some_and(|held| held.users == 1) {
            self.close_worktree(id);
        }
        self.worktree_jobs.contains(&id)
    }

    /// Closes the worktrees of runs that were cut short, which could not wait for that, and of calls that
    /// have ended.
    pub(super) fn close_unused_worktrees(&mut self) {
        for id in self.state.open_worktrees.clone() {
            if self.state.is_worktree_due_to_close(id) {
                Probe::WorktreeOutlivesRun.hit();
                self.close_worktree(id);
            }
        }
    }

    fn close_worktree(&mut self, id: AgentId) {
        if let Some(worktree) =
            self.state.worktree(id).filter(|_| self.state.open_worktrees.contains(&id))
        {
            self.start_worktree_job(id, WorktreeJob::Close(worktree.clone()));
        }
    }

    fn start_worktree_job(&mut self, owner: AgentId, job: WorktreeJob) {
        if self.worktree_jobs.insert(owner) {
            self.after_commit(Effect::Worktree(owner, job));
        }
    }
}
