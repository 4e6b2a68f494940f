//! Why a session refused an action. The host and the models read the same words.

use std::sync::Arc;

use serde_json::Value;

use super::{
    ApprovalId, Attachment, LimitError, MAX_ATTACHMENTS, MAX_MESSAGE_BYTES, ScheduleId, TaskId,
};

/// JSON is read to a depth of 127, and an event has a value up to three deep.
const MAX_DEPTH: usize = 124;

/// An action that a session refused. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum Refusal {
    #[error("no model is named: give one as PROVIDER:NAME, such as anthropic:claude-sonnet-4-6")]
    NoModel,
    #[error("the model {model:?} is not among the host's choices; use one of: {}", list(valid))]
    #[non_exhaustive]
    ModelNotAllowed { model: String, valid: Vec<String> },
    #[error("no agent type {name:?} can be spawned here; use one of: {}", list(valid))]
    #[non_exhaustive]
    UnknownDefinition { name: String, valid: Vec<String> },
    #[error("no agent is named {name:?}; use one of: {}", list(valid))]
    #[non_exhaustive]
    UnknownAgent { name: String, valid: Vec<String> },
    #[error("the name {name:?} is held by an open agent; choose another, or message that agent")]
    #[non_exhaustive]
    NameTaken { name: String },
    #[error(
        "{name:?} cannot be a name: use 1 to 64 letters, digits, spaces or any of -_. and not \
         main, host or session"
    )]
    #[non_exhaustive]
    InvalidName { name: String },
    #[error("{agent} is closed; spawn a new agent instead")]
    #[non_exhaustive]
    Closed { agent: String },
    #[error(
        "{agent} was stopped by the host and takes no more messages; spawn a new agent instead"
    )]
    #[non_exhaustive]
    StoppedByHost { agent: String },
    #[error("{agent} is still busy; its outcome will arrive, and SendMessage reaches it meanwhile")]
    #[non_exhaustive]
    Busy { agent: String },
    #[error("{agent} is out of reach: {rule}")]
    #[non_exhaustive]
    OutOfReach { agent: String, rule: &'static str },
    #[error("{what} is empty; say what is to be done")]
    #[non_exhaustive]
    Empty { what: &'static str },
    #[error("{what} is {bytes} bytes, past the limit of 1 MiB; put it in a file and name the file")]
    #[non_exhaustive]
    TooLarge { what: &'static str, bytes: usize },
    #[error("the limit {name} ({value}) is reached; {advice}")]
    #[non_exhaustive]
    Limit { name: &'static str, value: u32, advice: &'static str },
    #[error("the host has no remote named {name:?}; it has: {}", list(valid))]
    #[non_exhaustive]
    UnknownRemote { name: String, valid: Vec<String> },
    #[error("the agent cannot be sent to a remote: {why}")]
    #[non_exhaustive]
    NotRemote { why: &'static str },
    #[error("the session has no task board; turn on `team` to get one")]
    NoBoard,
    #[error("the board has no task {task}; list the tasks to see their ids")]
    #[non_exhaustive]
    UnknownTask { task: TaskId },
    #[error("task {task} is held by {owner}; take another")]
    #[non_exhaustive]
    TaskClaimed { task: TaskId, owner: String },
    #[error("task {task} is already completed; take another")]
    #[non_exhaustive]
    TaskCompleted { task: TaskId },
    #[error("task {task} is blocked by task {by}, which is not completed; take another")]
    #[non_exhaustive]
    TaskBlocked { task: TaskId, by: TaskId },
    #[error("task {task} cannot be blocked by task {by}: that would make a cycle")]
    #[non_exhaustive]
    TaskCycle { task: TaskId, by: TaskId },
    #[error(transparent)]
    InvalidLimit(LimitError),
    #[error("there is nothing to retry: {why}")]
    #[non_exhaustive]
    NothingToRetry { why: &'static str },
    /// The session cannot be moved to this model.
    #[error("the model {model:?} cannot be used: {cause}")]
    #[non_exhaustive]
    UnusableModel { model: String, cause: String },
    #[error("request {id} does not wait for a decision: {why}")]
    #[non_exhaustive]
    NotWaiting { id: ApprovalId, why: &'static str },
    #[error("that cannot decide request {id}: {why}")]
    #[non_exhaustive]
    UnfitDecision { id: ApprovalId, why: String },
    #[error("that is no cron expression of five fields, such as \"30 9 * * MON-FRI\": {cause}")]
    #[non_exhaustive]
    InvalidTiming { cause: String },
    #[error("there is no schedule {id}; list the schedules to see their ids")]
    #[non_exhaustive]
    UnknownSchedule { id: ScheduleId },
    #[error(
        "{agent} has no worktree: it was not isolated, changed nothing, or was merged or discarded"
    )]
    #[non_exhaustive]
    NoWorktree { agent: String },
    #[error("the session is no workflow, or its workflow has ended")]
    NoWorkflow,
    #[error("{what} is nested more than {MAX_DEPTH} deep, and could not be read back from the log")]
    #[non_exhaustive]
    TooDeep { what: &'static str },
    #[error("the schema is not valid JSON Schema: {cause:.500}")]
    #[non_exhaustive]
    InvalidSchema { cause: String },
    #[error("{agent} is at work on an answer to another schema; wait until it has given that")]
    #[non_exhaustive]
    SchemaConflict { agent: String },
    #[error(
        "{count} files are attached, past the limit of {MAX_ATTACHMENTS}; send them in several messages"
    )]
    #[non_exhaustive]
    TooManyAttachments { count: usize },
    #[error("the attachment {name:?} has no data; give its bytes")]
    #[non_exhaustive]
    EmptyAttachment { name: String },
    #[error("a key must have 1 to 256 bytes")]
    InvalidKey,
    #[error("the key {key:?} was used for a command of the type `{command}`; choose another key")]
    #[non_exhaustive]
    KeyReused { key: Arc<str>, command: Arc<str> },
    /// The first command with this key was refused, in these words.
    #[error("{message}")]
    #[non_exhaustive]
    RefusedBefore { message: Arc<str> },
}

/// Refuses a task or a message that is empty or too large.
pub fn check_text(what: &'static str, text: &str) -> Result<(), Refusal> {
    if text.len() > MAX_MESSAGE_BYTES {
        Err(Refusal::TooLarge { what, bytes: text.len() })
    } else if text.trim().is_empty() {
        Err(Refusal::Empty { what })
    } else {
        Ok(())
    }
}

/// Refuses the host's attachments if they are too many, or are only an event's references.
pub(crate) fn check_attachments(attachments: &[Attachment]) -> Result<(), Refusal> {
    if attachments.len() > MAX_ATTACHMENTS {
        return Err(Refusal::TooManyAttachments { count: attachments.len() });
    }
    let empty = attachments.iter().find(|it| it.bytes().is_none());
    empty.map_or(Ok(()), |it| Err(Refusal::EmptyAttachment { name: format!("{:.80}", it.name()) }))
}

/// Refuses JSON that would spoil the log.
pub(crate) fn check_value(what: &'static str, value: &Value) -> Result<(), Refusal> {
    fn fits(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth > 0 && items.iter().all(|it| fits(it, depth - 1)),
            Value::Object(fields) => depth > 0 && fields.values().all(|it| fits(it, depth - 1)),
            _ => true,
        }
    }
    if fits(value, MAX_DEPTH) { Ok(()) } else { Err(Refusal::TooDeep { what }) }
}

/// A session can have thousands of names, and a model pays for each that it is shown.
fn list(names: &[String]) -> String {
    const SHOWN: usize = 50;
    match names.split_at_checked(SHOWN) {
        Some((shown, more)) if !more.is_empty() => {
            format!("{} and {} more", shown.join(", "), more.len())
        }
        _ if names.is_empty() => "(there are none)".into(),
        _ => names.join(", "),
    }
}
