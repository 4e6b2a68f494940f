//! The entries of a session's task board.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, TaskId};

/// A piece of work on a team's board.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BoardTask {
    /// Counted from 1.
    pub id: TaskId,
    /// A short title.
    pub subject: String,
    /// What is to be done.
    pub description: String,
    /// How far it has come.
    pub status: TaskStatus,
    /// The agent that claimed it or was given it.
    pub owner: Option<AgentId>,
    /// The tasks that must be completed before it can start.
    pub blocked_by: Vec<TaskId>,
}

/// How far a task on the board has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// Not started.
    Pending,
    /// Claimed by its owner.
    InProgress,
    /// Done, so it blocks nothing.
    Completed,
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A change to a task on the board. It is made whole or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskChange {
    /// A new title.
    pub subject: Option<String>,
    /// A new description.
    pub description: Option<String>,
    /// A new status. `Pending` also gives up the task, unless `owner` is set.
    pub status: Option<TaskStatus>,
    /// A new owner, by name or id. An empty one returns the task to the pool.
    pub owner: Option<String>,
    /// More tasks that block this one.
    pub add_blocked_by: Vec<TaskId>,
    /// More tasks that this one blocks.
    pub add_blocks: Vec<TaskId>,
}

impl TaskChange {
    /// Sets the status.
    #[must_use]
    pub fn status(self, status: TaskStatus) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Gives the task to an agent.
    #[must_use]
    pub fn owner(self, agent: impl Into<String>) -> Self {
        Self { owner: Some(agent.into()), ..self }
    }

    /// Makes the task wait for another.
    #[must_use]
    pub fn blocked_by(mut self, task: TaskId) -> Self {
        self.add_blocked_by.push(task);
        self
    }
}
