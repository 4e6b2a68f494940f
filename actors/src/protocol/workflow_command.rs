//! What the code of a workflow does to its session. That code runs outside the kernel, and any of
//! these may come late, so each does nothing where it no longer applies.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Memory, MemoryEntry, StepKind, WorkflowError};

/// A workflow's part of [`HostCommand`](super::HostCommand). In JSON the variant is its `action`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum WorkflowCommand {
    /// Makes the session a workflow, if nothing has happened in it.
    Start {
        name: Arc<str>,
        input: Arc<Value>,
        #[serde(default, with = "humantime_serde")]
        timeout: Option<Duration>,
    },
    /// Records the workflow's own state, if that has changed.
    SetState { state: Arc<Value> },
    /// Keeps a signal for the first step that waits for its name. It is refused if it comes too late.
    Signal { name: Arc<str>, value: Arc<Value> },
    /// Records that the host wants the workflow to end.
    Cancel {},
    /// Ends the workflow and all that is at work in its session: with `output`, unless there is an
    /// `error`. If worktrees are still being left it only stops the work, and must be given again when the session
    /// is quiet, since nothing resumes a workflow that has ended.
    Finish { output: Arc<Value>, error: Option<WorkflowError> },
    /// Records the start of a step's next attempt, which may be a `wait` of some length.
    StartStep {
        step: Arc<str>,
        kind: StepKind,
        #[serde(default, with = "humantime_serde")]
        wait: Option<Duration>,
    },
    /// Starts a step's next attempt, and with it the agent that it asks.
    AskAgent {
        step: Arc<str>,
        definition: String,
        request: Arc<str>,
        context: Vec<String>,
        /// `None` is the definition's choice.
        memory: Option<Memory>,
        reply_schema: Option<Arc<Value>>,
    },
    /// Completes a waiting step with the oldest signal of a name, as a list of one, if there is any.
    TakeSignal { step: Arc<str>, name: Arc<str> },
    /// Ends a step's attempt of this number, and closes its agent. An attempt can fail before it has
    /// recorded its start, and is still counted.
    EndStep { step: Arc<str>, kind: StepKind, attempt: u32, end: StepEnd },
    /// Ends a step that the code has stopped waiting for.
    AbandonStep { step: Arc<str> },
}

/// How an attempt at a step ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum StepEnd {
    /// With a result, and what it adds to the shared memory.
    Completed { output: Arc<Value>, memory: Option<Arc<MemoryEntry>> },
    /// With an error, and the wait before the next attempt if there is one.
    Failed {
        error: WorkflowError,
        #[serde(default, with = "humantime_serde")]
        retry_after: Option<Duration>,
    },
}

impl WorkflowCommand {
    pub(super) fn ends_work(&self) -> bool {
        matches!(self, Self::Finish { .. } | Self::EndStep { .. } | Self::AbandonStep { .. })
    }

    /// The JSON of the host's that it would put in the log.
    pub(crate) fn value(&self) -> Option<&Value> {
        match self {
            Self::Start { input: value, .. }
            | Self::SetState { state: value }
            | Self::Signal { value, .. }
            | Self::Finish { output: value, .. }
            | Self::EndStep { end: StepEnd::Completed { output: value, .. }, .. } => Some(value),
            _ => None,
        }
    }
}
