//! Workflows as data: their steps, their shared memory, and how they go wrong.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AgentId, Timestamp};

/// Why a step gave no result, or a workflow no output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum WorkflowError {
    #[error("the step {step:?} failed: {cause}")]
    StepFailed { step: Arc<str>, cause: Arc<str> },
    #[error("the step {step:?} timed out")]
    StepTimedOut { step: Arc<str> },
    #[error("the workflow was cancelled")]
    Cancelled,
    #[error("the workflow timed out")]
    TimedOut,
    /// The workflow's own code returned an error.
    #[error("{cause}")]
    Failed { cause: Arc<str> },
    /// A fault in the code, so it is not recorded: mend it, and start the workflow again.
    #[error("the key {step:?} is used twice; give each step a key of its own")]
    DuplicateKey { step: Arc<str> },
    /// Not recorded either.
    #[error("what was recorded for {step:?} no longer fits the code: {cause}")]
    Misfit { step: Arc<str>, cause: Arc<str> },
    /// Not recorded either.
    #[error("the workflow panicked: {cause}")]
    Panicked { cause: Arc<str> },
}

/// Where a workflow stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WorkflowStatus {
    /// It is at work, or was when its process died.
    Running,
    /// It waits only for time or for signals, or it was suspended.
    Paused,
    /// It gave its output.
    Completed,
    /// It gave an error, was cancelled or timed out.
    Failed,
}

/// A workflow at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Lifecycle {
    /// The name that it was started under.
    pub name: Arc<str>,
    /// Where it stands.
    pub status: WorkflowStatus,
    /// What it was started with.
    pub input: Arc<Value>,
    /// What it last said of itself.
    pub state: Option<Arc<Value>>,
    /// What it returned, once it has completed.
    pub output: Option<Arc<Value>>,
    /// Why it failed, or is about to.
    pub cause: Option<WorkflowError>,
    /// When it times out.
    pub deadline: Option<Timestamp>,
    /// Its steps, in the order in which they first started.
    pub steps: Vec<StepInfo>,
    /// Its shared memory, oldest first.
    pub memory: Vec<Arc<MemoryEntry>>,
}

impl Lifecycle {
    /// The steps that have started and not ended.
    pub fn pending(&self) -> impl Iterator<Item = &StepInfo> {
        self.steps.iter().filter(|step| step.status.is_pending())
    }

    /// Its [`state`](Self::state) as the type that it was given as, if it has set one that fits.
    pub fn state_as<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&**self.state.as_ref()?).ok()
    }
}

/// One step of a workflow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct StepInfo {
    /// The key that the code gave it.
    pub key: Arc<str>,
    /// What sort of step it is.
    pub kind: StepKind,
    /// Where it stands.
    pub status: StepStatus,
    /// How many attempts have started.
    pub attempts: u32,
    /// The agent of the last attempt.
    pub delegate: Option<AgentId>,
    /// When its sleep, its wait for a signal, or its wait to retry ends.
    pub until: Option<Timestamp>,
    /// Its result.
    pub output: Option<Arc<Value>>,
    /// Why the last attempt failed.
    pub cause: Option<WorkflowError>,
}

/// The sorts of step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// It runs the host's code.
    Code,
    /// It asks an agent.
    Agent,
    /// It waits for time to pass.
    Sleep,
    /// It waits for a signal from the host.
    Signal,
}

/// Where a step stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// An attempt has started.
    Running,
    /// An attempt failed, and another will start.
    Retrying,
    /// It has its result.
    Completed,
    /// Its last attempt failed.
    Failed,
    /// The code stopped waiting for it.
    Abandoned,
}

impl StepStatus {
    pub(crate) fn is_pending(self) -> bool {
        matches!(self, Self::Running | Self::Retrying)
    }
}

macro_rules! display_as_json_word {
    ($($name:ty),+) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )+};
}

display_as_json_word!(WorkflowStatus, StepKind, StepStatus);

/// One request and its reply, in the conversation that a workflow's agents share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MemoryEntry {
    /// The agent that was asked.
    pub author: Arc<str>,
    /// What it was asked, without any context.
    pub request: Arc<str>,
    /// What it answered.
    pub reply: Arc<str>,
}

impl MemoryEntry {
    #[doc(hidden)]
    pub fn new(author: Arc<str>, request: Arc<str>, reply: Arc<str>) -> Self {
        Self { author, request, reply }
    }
}

/// How an agent uses its workflow's shared memory. By default it reads all and writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[must_use]
pub struct Memory {
    pub(crate) last: Option<usize>,
    pub(crate) authors: Option<Vec<String>>,
    pub(crate) silent: bool,
}

impl Memory {
    /// Reads all, and writes.
    pub fn shared() -> Self {
        Self::default()
    }

    /// Neither reads nor writes.
    pub fn none() -> Self {
        Self::shared().last(0).without_writing()
    }

    /// Reads only the latest entries, of those that it would read. Zero reads nothing.
    pub fn last(self, entries: usize) -> Self {
        Self { last: Some(entries), ..self }
    }

    /// Reads only the entries of these agents.
    pub fn by(self, authors: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { authors: Some(authors.into_iter().map(Into::into).collect()), ..self }
    }

    /// Writes nothing.
    pub fn without_writing(self) -> Self {
        Self { silent: true, ..self }
    }

    #[doc(hidden)]
    pub fn writes(&self) -> bool {
        !self.silent
    }
}
