//! The tasks of a team's board.

use std::fmt::Write;

use super::markup::body;
use crate::protocol::{BoardTask, TaskId};

pub(crate) const NO_TASKS: &str = "No tasks.";
pub(crate) const NOT_AN_ID: &str = "a task's id is a number, such as \"3\"";

/// Such as `#3 [pending] Write the tests (blocked by #1, #2)`.
pub(crate) fn task_line(
    task: &BoardTask,
    owner: Option<String>,
    blockers: impl Iterator<Item = TaskId>,
) -> String {
    let subject = body(task.subject.replace(['\r', '\n'], " "));
    let mut line = format!("#{} [{}] {subject}", task.id, task.status);
    if let Some(owner) = owner {
        let _ = write!(line, " (owner: {owner})");
    }
    let blockers: Vec<String> = blockers.map(|id| format!("#{id}")).collect();
    if !blockers.is_empty() {
        let _ = write!(line, " (blocked by {})", blockers.join(", "));
    }
    line
}

pub(crate) fn task_in_full(line: &str, task: &BoardTask) -> String {
    format!("{line}\n{}", body(&task.description))
}
