//! The worktrees of isolated agents. Each is shared by that agent's descendants, and is open while
//! any of them has a run or a command.

use std::sync::Arc;

use super::run::CallState;
use super::session::SessionState;
use crate::port::WorktreeOwner;
use crate::protocol::{AgentId, EventKind, Worktree};

#[derive(Clone, Debug, Default)]
pub(crate) struct AgentWorktree {
    /// `None` before it is made, and once it is removed.
    pub(crate) worktree: Option<Arc<Worktree>>,
    /// Whether it has been seen to exist since it was last left alone.
    pub(crate) ready: bool,
    /// The live runs and commands that work in it.
    pub(crate) users: u32,
    /// The last call that was to see, merge or discard it.
    claim: Option<Claim>,
    /// Whether its agent has been told all that there is to say of it.
    pub(crate) is_noticed: bool,
    /// What it lacked of the parent's work, which the parent is told even if it is removed.
    pub(crate) lacked: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
struct Claim {
    by: AgentId,
    call: u32,
    /// The `seq` of that call's start.
    seq: u64,
}

impl SessionState {
    /// The worktree that an agent works in, if it is isolated and that has been made.
    pub fn worktree(&self, agent: AgentId) -> Option<&Arc<Worktree>> {
        self.worktrees.get(&self.agents[agent].worktree_owner?)?.worktree.as_ref()
    }

    pub(crate) fn worktree_owner(&self, id: AgentId) -> WorktreeOwner {
        let agent = &self.agents[id];
        let parent = agent.origin.parent.unwrap_or(AgentId::MAIN);
        WorktreeOwner {
            session: self.id.clone(),
            birth: (self.started_at, self.setup.seed),
            agent: id,
            label: agent.origin.label().clone(),
            workspace: self.setup.workspace.clone(),
            source: self.workspace_of(parent).clone(),
            profile: agent.profile.clone(),
            parents_profile: self.agents[parent].profile.clone(),
        }
    }

    /// Whether an agent's worktree is open, and neither a run, a command nor a call has any use for it.
    pub(crate) fn is_worktree_due_to_close(&self, id: AgentId) -> bool {
        let is_unused = |held: &AgentWorktree| held.users == 0 && !self.is_claimed(held);
        self.open_worktrees.contains(&id) && self.worktrees.get(&id).is_some_and(is_unused)
    }

    fn is_claimed(&self, held: &AgentWorktree) -> bool {
        held.claim.is_some_and(|Claim { by, call, seq }| {
            let calls = self.agents[by].run().and_then(|run| run.calls());
            matches!(calls.and_then(|it| it.slot(call)), Some(&CallState::Executing { seq: started }) if started == seq)
        })
    }

    pub(crate) fn count_worktree_user(&mut self, agent: AgentId, change: i32) {
        if let Some(held) =
            self.agents[agent].worktree_owner.and_then(|owner| self.worktrees.get_mut(&owner))
        {
            held.users = held.users.saturating_add_signed(change);
        }
    }

    pub(super) fn apply_to_worktrees(&mut self, id: AgentId, kind: &EventKind) -> Option<()> {
        let is_claimed = self.is_claimed(self.worktrees.get(&id)?);
        let held = self.worktrees.get_mut(&id)?;
        match kind {
            EventKind::WorktreeOpened(worktree) => {
                (held.worktree, held.ready, held.is_noticed) =
                    (Some(worktree.clone()), true, false);
                held.lacked.clone_from(&worktree.lacks);
                self.open_worktrees.insert(id);
            }
            EventKind::WorktreeClaimed { by, call } => {
                held.worktree.as_ref()?;
                let by = by.agent().filter(|&by| self.agents.checked(by).is_some());
                held.claim = by.zip(*call).map(|(by, call)| Claim { by, call, seq: self.seq - 1 });
                held.ready = false;
                self.open_worktrees.insert(id);
            }
            EventKind::WorktreeClosed { kept, changes } => {
                self.open_worktrees.take(&id)?;
                // A call has begun since, so it must be looked at again when that ends.
                self.open_worktrees.extend((is_claimed && *kept).then_some(id));
                held.ready = false;
                held.worktree.take_if(|_| !kept);
                if let Some(worktree) = held.worktree.as_mut().map(Arc::make_mut) {
                    (worktree.changes, worktree.conflicts) = (changes.clone(), Vec::new());
                }
            }
            _ => return None,
        }
        Some(())
    }
}
