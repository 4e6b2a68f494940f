//! The task board's rules. The session decides one thing at a time, so a claim is atomic.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Machine;
use super::spawn::MAX_LABEL_CHARS;
use crate::probe::Probe;
use crate::prompt::text::head;
use crate::protocol::{
    AgentId, BoardTask, EventKind, Party, Refusal, TaskChange, TaskId, TaskStatus, check_text,
};

impl Machine {
    /// Puts a task on the board, with a first change already made.
    pub(super) fn create_task(
        &mut self,
        by: Party,
        change: TaskChange,
    ) -> Result<BoardTask, Refusal> {
        check_text("the subject", change.subject.as_deref().unwrap_or_default())?;
        let blank = BoardTask {
            id: TaskId(u32::try_from(self.state.board.len() + 1).unwrap_or(u32::MAX)),
            subject: String::new(),
            description: String::new(),
            status: TaskStatus::Pending,
            owner: None,
            blocked_by: Vec::new(),
        };
        self.change_task(by, blank, change, |task| EventKind::TaskCreated { task })
    }

    /// Changes a task on the board.
    pub(super) fn update_task(
        &mut self,
        by: Party,
        task: TaskId,
        change: TaskChange,
    ) -> Result<BoardTask, Refusal> {
        let task = (**self.state.task(task)?).clone();
        self.change_task(by, task, change, |task| EventKind::TaskUpdated { task })
    }

    /// Returns to the pool the unfinished tasks of an agent that will not finish them.
    pub(super) fn release_tasks(&mut self, agent: AgentId) {
        let held = |task: &&Arc<BoardTask>| {
            task.owner == Some(agent) && task.status != TaskStatus::Completed
        };
        for task in self.state.board.iter().filter(held).cloned().collect::<Vec<_>>() {
            Probe::TaskReleased.hit();
            let task = BoardTask { status: TaskStatus::Pending, owner: None, ..(*task).clone() };
            self.emit(agent, EventKind::TaskUpdated { task: Arc::new(task) });
        }
    }

    /// The tasks that block this one and are not completed.
    pub(super) fn blockers<'a>(&'a self, task: &'a BoardTask) -> impl Iterator<Item = TaskId> + 'a {
        let open =
            |&id: &TaskId| self.state.task(id).is_ok_and(|it| it.status != TaskStatus::Completed);
        task.blocked_by.iter().copied().filter(open)
    }

    fn change_task(
        &mut self,
        by: Party,
        mut task: BoardTask,
        change: TaskChange,
        event: fn(Arc<BoardTask>) -> EventKind,
    ) -> Result<BoardTask, Refusal> {
        if !self.state.setup.team {
            return Err(Refusal::NoBoard);
        }
        if let Some(subject) = &change.subject {
            check_text("the subject", subject)?;
            task.subject = head(subject, MAX_LABEL_CHARS).into();
        }
        if let Some(description) = change.description.filter(|text| !text.trim().is_empty()) {
            check_text("the description", &description)?;
            task.description = description;
        }
        for blocker in change.add_blocked_by {
            self.check_edge(task.id, blocker, [blocker])?;
            self.state.task(blocker)?;
            if !task.blocked_by.contains(&blocker) {
                task.blocked_by.push(blocker);
            }
        }
        let mut blocked = Vec::new();
        for other in change.add_blocks.into_iter().collect::<BTreeSet<_>>() {
            self.check_edge(other, task.id, task.blocked_by.iter().copied().chain([task.id]))?;
            let mut other = (**self.state.task(other)?).clone();
            if !other.blocked_by.contains(&task.id) {
                other.blocked_by.push(task.id);
                blocked.push(other);
            }
        }
        self.move_task(by, &mut task, change.status, change.owner.as_deref())?;

        self.emit(by.agent(), event(Arc::new(task.clone())));
        for task in blocked {
            self.emit(by.agent(), EventKind::TaskUpdated { task: Arc::new(task) });
        }
        Ok(task)
    }

    /// Refuses to block `task` by `by` if any of `upstream` already waits, at any remove, on `task`.
    fn check_edge(
        &self,
        task: TaskId,
        by: TaskId,
        upstream: impl IntoIterator<Item = TaskId>,
    ) -> Result<(), Refusal> {
        let (mut stack, mut seen) = (Vec::from_iter(upstream), BTreeSet::new());
        while let Some(next) = stack.pop() {
            if next == task {
                return Err(Refusal::TaskCycle { task, by });
            }
            if let Some(next) = self.state.task(next).ok().filter(|_| seen.insert(next)) {
                stack.extend(&next.blocked_by);
            }
        }
        Ok(())
    }

    /// Changes a task's status and owner.
    fn move_task(
        &self,
        by: Party,
        task: &mut BoardTask,
        status: Option<TaskStatus>,
        owner: Option<&str>,
    ) -> Result<(), Refusal> {
        if status.is_none() && owner.is_none() {
            return Ok(());
        }
        // The host and the coordinator may hand a held task on, but no one takes it by a claim.
        let is_claim = status == Some(TaskStatus::InProgress) && owner.is_none();
        let leads = by == Party::Host || by == Party::Agent(AgentId::MAIN) && !is_claim;
        if task.status == TaskStatus::Completed && status == Some(TaskStatus::InProgress) {
            return Err(Refusal::TaskCompleted { task: task.id });
        }
        if let Some(holder) = task.owner.filter(|&holder| by != Party::Agent(holder) && !leads) {
            return Err(Refusal::TaskClaimed { task: task.id, owner: self.state.address(holder) });
        }
        if status.is_some_and(|status| status != TaskStatus::Pending)
            && let Some(blocker) = self.blockers(task).next()
        {
            return Err(Refusal::TaskBlocked { task: task.id, by: blocker });
        }
        task.owner = match (owner.map(str::trim), status) {
            (Some(name), _) if !name.is_empty() => Some(self.open_agent(name)?),
            (_, Some(TaskStatus::InProgress | TaskStatus::Completed)) => task.owner.or(by.agent()),
            _ => None,
        };
        task.status = match status {
            Some(status) => status,
            None if task.owner.is_none() && task.status == TaskStatus::InProgress => {
                TaskStatus::Pending
            }
            None => task.status,
        };
        Ok(())
    }

    fn open_agent(&self, name: &str) -> Result<AgentId, Refusal> {
        let agent = self.state.find(name)?;
        if self.state.agents[agent].is_closed() {
            return Err(Refusal::Closed { agent: self.state.address(agent) });
        }
        if self.state.agents[agent].stopped_by_host {
            return Err(Refusal::StoppedByHost { agent: self.state.address(agent) });
        }
        Ok(agent)
    }
}
