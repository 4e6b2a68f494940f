//! Agents that another program runs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Where a remote is working on what a delegate was last sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemoteTask {
    /// The remote's id for the task. There is none if it answered at once.
    pub task: Option<Arc<str>>,
    /// The remote's id for the conversation.
    pub context: Option<Arc<str>>,
}

impl RemoteTask {
    /// The provider of every remote's model, whose name is the remote's.
    #[doc(hidden)]
    pub const PROVIDER: &str = "a2a";

    #[doc(hidden)]
    pub fn new(task: Option<&str>, context: Option<&str>) -> Self {
        Self { task: task.map(Into::into), context: context.map(Into::into) }
    }
}

/// A delegate's last remote task, and how much of its thread had been sent by then.
#[derive(Clone, Debug)]
pub struct RemoteProgress {
    /// The task.
    pub remote: Arc<RemoteTask>,
    /// The number of messages.
    pub sent: usize,
}
