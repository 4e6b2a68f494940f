//! What Temporal stores. A later release must read it, so a field is only ever added, with a default.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One thing for a session to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Of jobs with one key, only the first runs.
    pub(super) key: String,
    pub(super) work: Work,
    pub(super) heartbeat_timeout: Duration,
    pub(super) cancelled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Turn(Prompt),
    Workflow(Launch),
    /// Firing the schedules that are due, and applying the session's inbox.
    Wake,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Prompt {
    pub(super) text: String,
    pub(super) coordinator: Option<String>,
    pub(super) limits: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(super) name: String,
    pub(super) input: Arc<Value>,
    /// How many signals the journal had when this was submitted. Any more came through the inbox.
    pub(super) earlier_signals: usize,
}

/// What the host has said to a durable workflow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Inbox {
    pub(super) signal: Option<Signal>,
    pub(super) cancelled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Signal {
    pub(super) name: String,
    pub(super) value: Arc<Value>,
}

/// A job that no worker could run, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NotRun {
    pub(super) key: String,
    pub(super) cause: String,
}

/// Why a worker let a job go.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Hosted {
    Resting(Resting),
    /// It is over, and this says why if it could not run.
    Ended(Option<String>),
}

/// A session that needs no worker for now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Resting {
    /// If it is, only schedules are left.
    pub(super) job_is_over: bool,
    pub(super) wake_at: Option<SystemTime>,
    /// How many of the backlog's signals the journal has.
    pub(super) delivered: usize,
}
