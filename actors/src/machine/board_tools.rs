//! The task board's tools: from a model's arguments to the board's rules, and back to text.

use serde::Deserialize;

use super::Machine;
use super::delegation_tools::{ToolAnswer, given};
use crate::prompt::board;
use crate::prompt::receipts::page_of_lines;
use crate::prompt::text::clip;
use crate::protocol::{AgentId, BoardTask, Party, TaskChange, TaskId, TaskStatus};

/// A task's id as models write it: `3`, `"3"` or `"#3"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct WrittenId(TaskId);

impl TryFrom<serde_json::Value> for WrittenId {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        let number = value.to_string().trim_matches(['"', '#', ' ']).parse();
        number.map(|number| Self(TaskId(number))).map_err(|_| board::NOT_AN_ID)
    }
}

fn ids(written: Option<Vec<WrittenId>>) -> Vec<TaskId> {
    written.into_iter().flatten().map(|WrittenId(id)| id).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CreateArguments {
    subject: String,
    description: Option<String>,
    blocked_by: Option<Vec<WrittenId>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GetArguments {
    task_id: WrittenId,
}

#[derive(Deserialize)]
pub(super) struct ListArguments {
    offset: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UpdateArguments {
    task_id: WrittenId,
    status: Option<TaskStatus>,
    owner: Option<String>,
    subject: Option<String>,
    description: Option<String>,
    add_blocked_by: Option<Vec<WrittenId>>,
    add_blocks: Option<Vec<WrittenId>>,
}

impl Machine {
    pub(super) fn task_create(&mut self, by: AgentId, arguments: CreateArguments) -> ToolAnswer {
        let change = TaskChange {
            subject: Some(arguments.subject),
            description: arguments.description,
            add_blocked_by: ids(arguments.blocked_by),
            ..TaskChange::default()
        };
        let task = self.create_task(Party::Agent(by), change)?;
        Ok(Some(self.task_line(&task)))
    }

    pub(super) fn task_get(&self, arguments: &GetArguments) -> ToolAnswer {
        let task = self.state.task(arguments.task_id.0)?;
        let text = board::task_in_full(&self.task_line(task), task);
        Ok(Some(clip(text, self.state.limits.max_result_chars as usize)))
    }

    pub(super) fn task_list(&self, arguments: &ListArguments) -> String {
        let offset = arguments.offset.unwrap_or(0) as usize;
        page_of_lines(self.state.board.iter(), offset, board::NO_TASKS, |task| self.task_line(task))
    }

    pub(super) fn task_update(&mut self, by: AgentId, arguments: UpdateArguments) -> ToolAnswer {
        let change = TaskChange {
            subject: given(arguments.subject),
            description: arguments.description,
            status: arguments.status,
            owner: given(arguments.owner),
            add_blocked_by: ids(arguments.add_blocked_by),
            add_blocks: ids(arguments.add_blocks),
        };
        let task = self.update_task(Party::Agent(by), arguments.task_id.0, change)?;
        Ok(Some(self.task_line(&task)))
    }

    fn task_line(&self, task: &BoardTask) -> String {
        let owner = task.owner.map(|owner| self.state.address(owner));
        board::task_line(task, owner, self.blockers(task))
    }
}
