//! Why a session refused an action. The host and the models read the same words.

use super::TaskId;

/// An action that a session refused. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum Refusal {
    #[error("no model is named: give one as PROVIDER:NAME, such as anthropic:claude-sonnet-4-6")]
    NoModel,
    #[error("the model {model:?} is not among the host's choices; use one of: {}", list(valid))]
    ModelNotAllowed { model: String, valid: Vec<String> },
    #[error("no agent type {name:?} can be spawned here; use one of: {}", list(valid))]
    UnknownDefinition { name: String, valid: Vec<String> },
    #[error("no agent is named {name:?}; use one of: {}", list(valid))]
    UnknownAgent { name: String, valid: Vec<String> },
    #[error("the name {name:?} is held by an open agent; choose another, or message that agent")]
    NameTaken { name: String },
    #[error(
        "{name:?} cannot be a name: use 1 to 64 letters, digits, spaces or any of -_. and not \
         main, host or session"
    )]
    InvalidName { name: String },
    #[error("{agent} is closed; spawn a new agent instead")]
    Closed { agent: String },
    #[error(
        "{agent} was stopped by the host and takes no more messages; spawn a new agent instead"
    )]
    StoppedByHost { agent: String },
    #[error("{agent} is still busy; its outcome will arrive, and SendMessage reaches it meanwhile")]
    Busy { agent: String },
    #[error("{agent} is out of reach: {rule}")]
    OutOfReach { agent: String, rule: &'static str },
    #[error("{what} is empty; say what is to be done")]
    Empty { what: &'static str },
    #[error("{what} is {bytes} bytes, past the limit of 1 MiB; put it in a file and name the file")]
    TooLarge { what: &'static str, bytes: usize },
    #[error("the limit {name} ({value}) is reached; {advice}")]
    Limit { name: &'static str, value: u32, advice: &'static str },
    #[error("the host has no remote named {name:?}; it has: {}", list(valid))]
    UnknownRemote { name: String, valid: Vec<String> },
    #[error("the agent cannot be sent to a remote: {why}")]
    NotRemote { why: &'static str },
    #[error("the session has no task board; turn on `team` to get one")]
    NoBoard,
    #[error("the board has no task {task}; list the tasks to see their ids")]
    UnknownTask { task: TaskId },
    #[error("task {task} is held by {owner}; take another")]
    TaskClaimed { task: TaskId, owner: String },
    #[error("task {task} is already completed; take another")]
    TaskCompleted { task: TaskId },
    #[error("task {task} is blocked by task {by}, which is not completed; take another")]
    TaskBlocked { task: TaskId, by: TaskId },
    #[error("task {task} cannot be blocked by task {by}: that would make a cycle")]
    TaskCycle { task: TaskId, by: TaskId },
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
