//! The task board's rules: no cycle, no work on what is blocked, no theft, and no task left with the dead.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::runs::Runs;
use super::{Check, Verdict, require};
use crate::event::{Event, EventKind};
use crate::{AgentId, AgentState};
use deputize_actors::protocol::{BoardTask, TaskStatus};

#[derive(Default)]
pub(super) struct Board {
    tasks: BTreeMap<u32, Arc<BoardTask>>,
}

impl Board {
    fn waits_on_itself(&self, task: &BoardTask) -> bool {
        let (mut seen, mut pending) = (BTreeSet::new(), task.blocked_by.clone());
        while let Some(next) = pending.pop() {
            let blockers =
                self.tasks.get(&next.get()).filter(|_| seen.insert(next)).map(|it| &it.blocked_by);
            pending.extend(blockers.into_iter().flatten());
        }
        seen.contains(&task.id)
    }

    fn held_by(&self, is_gone: impl Fn(AgentId) -> bool) -> Option<u32> {
        let is_held = |task: &BoardTask| {
            task.status != TaskStatus::Completed && task.owner.is_some_and(&is_gone)
        };
        self.tasks.iter().find(|(_, task)| is_held(task)).map(|(&id, _)| id)
    }
}

impl Check for Board {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        match &event.kind {
            EventKind::TaskCreated { task, .. } | EventKind::TaskUpdated { task, .. } => {
                let (id, before) = (task.id, self.tasks.insert(task.id.get(), task.clone()));
                require!(runs.is_team, G11, "there is a board without a team");
                require!(!self.waits_on_itself(task), G4, "task {id} waits on itself");
                let (was, holder) =
                    before.map_or((TaskStatus::Pending, None), |it| (it.status, it.owner));
                let is_done = |it: &deputize_actors::protocol::TaskId| {
                    self.tasks.get(&it.get()).is_some_and(|it| it.status == TaskStatus::Completed)
                };
                require!(task.status == was || task.status == TaskStatus::Pending || task.blocked_by.iter().all(is_done), -, "task {id} was taken up while it was blocked");
                require!((was, task.status) != (TaskStatus::Completed, TaskStatus::InProgress), -, "task {id} was completed, and was claimed");
                let is_rival = event
                    .agent
                    .is_some_and(|by| by != AgentId::MAIN && holder.is_some_and(|it| it != by));
                require!(!is_rival || (task.status, task.owner) == (was, holder), -, "task {id} was taken from its owner");
            }
            EventKind::RunFinished { outcome, .. } if outcome.status.is_abnormal() => {
                let task = self.held_by(|owner| Some(owner) == event.agent);
                require!(task.is_none(), -, "task {task:?} stayed with a run that was cut short");
            }
            EventKind::TurnFinished(_) => {
                let task = self.held_by(|owner| {
                    runs.agents
                        .get(&owner)
                        .is_some_and(|it| it.state == AgentState::Closed || it.is_stopped)
                });
                require!(task.is_none(), -, "task {task:?} is with an agent that can never run");
            }
            _ => {}
        }
        Ok(())
    }
}
