//! A worktree is open while anyone works in it, is left when nobody does, and is claimed only then.

use std::collections::BTreeSet;

use super::runs::Runs;
use super::{Check, Verdict, require};
use crate::definition::Isolation;
use crate::event::{Event, EventKind};
use crate::{AgentId, Status};

#[derive(Default)]
pub(super) struct Worktrees {
    open: BTreeSet<AgentId>,
    /// Those that are on the disk, open or not.
    kept: BTreeSet<AgentId>,
}

/// The agent whose worktree this one works in.
fn home(id: AgentId, runs: &Runs) -> Option<AgentId> {
    runs.lineage(id)
        .find(|(_, it)| it.origin.isolation == Some(Isolation::Worktree))
        .map(|(id, _)| id)
}

fn users(owner: AgentId, runs: &Runs) -> usize {
    let agents = runs.agents.keys().copied().filter(|&it| runs.is_busy(it));
    let commands = runs.commands.values().filter(|&&(_, is_live)| is_live).map(|&(agent, _)| agent);
    agents.chain(commands).filter(|&it| home(it, runs) == Some(owner)).count()
}

impl Check for Worktrees {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let id = event.agent.unwrap_or(AgentId::MAIN);
        match &event.kind {
            EventKind::SessionBranched { .. } => *self = Self::default(),
            EventKind::WorktreeOpened(_) => {
                self.open.insert(id);
                self.kept.insert(id);
            }
            EventKind::WorktreeClaimed { .. } => {
                require!(
                    self.kept.contains(&id) && users(id, runs) == 0,
                    G11,
                    "the worktree of {id} was claimed while in use, or gone"
                );
                self.open.insert(id);
            }
            EventKind::WorktreeClosed { kept, .. } => {
                self.open.remove(&id);
                self.kept.retain(|&it| it != id || *kept);
            }
            EventKind::ModelRequested { .. } | EventKind::ToolStarted { .. } => {
                require!(
                    home(id, runs).is_none_or(|it| self.open.contains(&it)),
                    G11,
                    "{id} worked with no worktree"
                );
            }
            EventKind::RunFinished { outcome, .. } if outcome.status == Status::Completed => {
                let is_last_user = home(id, runs) == Some(id) && users(id, runs) == 1;
                require!(!is_last_user || !self.open.contains(&id), -, "{id} completed before its worktree was left");
                require!(outcome.worktree.is_some() == self.kept.contains(&id), -, "the outcome of {id} is wrong about its worktree");
            }
            EventKind::TurnFinished(_) => require!(
                self.open.is_empty(),
                G7,
                "the turn ended with the worktrees {:?} open",
                self.open
            ),
            _ => {}
        }
        Ok(())
    }
}
