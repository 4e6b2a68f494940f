//! The library's one error type.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use deputize_actors::actor::Ended;
use deputize_actors::port::JournalError;
use deputize_actors::protocol::{AttachmentError, WorkflowError};

use super::diagnostic::Diagnostic;
use super::roster_error::RosterError;
use crate::{InvalidId, LimitError, Outcome, Refusal, SessionId, Turn};

/// Anything that can go wrong. Each displays as one line that names the cause and the mend.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    /// The session refused an action, and nothing changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The turn ended, but the coordinator did not complete. The turn has its partial output.
    #[error("the coordinator {}", .0.coordinator().map_or("did not run".into(), |it| it.status.to_string()))]
    Incomplete(Box<Turn>),
    /// The turn has not ended, and only a person can move it on. It lists what [waits](Turn::waiting).
    #[error("the turn waits for a person to decide {}", .0.waiting().map(|it| format!("request {} ({})", it.id, it.tool)).collect::<Vec<_>>().join(", "))]
    Paused(Box<Turn>),
    #[error("the session \"{session}\" cannot be branched: {cause}")]
    #[non_exhaustive]
    Branch { session: SessionId, cause: String },
    /// An agent that was asked for a type did not complete.
    #[error("the agent {}", .0.status)]
    Unanswered(Box<Outcome>),
    #[error("the agent's reply does not fit its type: {cause}")]
    #[non_exhaustive]
    Misfit { cause: String, reply: Arc<str> },
    #[error(transparent)]
    Workflow(#[from] WorkflowError),
    #[error("the workflow {workflow:?} was refused: {cause}")]
    #[non_exhaustive]
    WorkflowRefused { workflow: String, cause: String },
    #[error("the session is suspended: it or its runtime was shut down or dropped")]
    Suspended,
    #[error("the session \"{0}\" is live in this runtime; use its handle, or suspend it first")]
    SessionLive(SessionId),
    #[error(
        "another process hosts the session \"{0}\"; use `Runtime::post`, or open it once that has let it go or been dead for five seconds"
    )]
    HostedElsewhere(SessionId),
    #[error("the session \"{session}\" exists, and its label {label:?} is not the one given")]
    #[non_exhaustive]
    LabelMismatch { session: SessionId, label: String },
    #[error("the journal has no budget named {0:?}; set it first")]
    UnknownBudget(String),
    #[error(transparent)]
    Attachment(#[from] AttachmentError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error("this runtime keeps nothing: give its builder a journal")]
    NoJournal,

    #[error(transparent)]
    Limit(#[from] LimitError),
    #[error(transparent)]
    Id(#[from] InvalidId),
    #[error(transparent)]
    Roster(#[from] RosterError),
    /// A config, scenario, suite or task file was refused.
    #[error("{0}")]
    File(Box<Diagnostic>),
    #[error("the setting {setting:?} was refused: {cause}")]
    #[non_exhaustive]
    Setting { setting: String, cause: String },
    #[error("the model {model:?} cannot be used: {cause}")]
    #[non_exhaustive]
    Model { model: String, cause: String },
    #[error("the provider {provider:?} cannot be used: {cause}")]
    #[non_exhaustive]
    Provider { provider: String, cause: String },
    #[error("the remote {remote:?} cannot be used: {cause}")]
    #[non_exhaustive]
    Remote { remote: String, cause: String },
    /// Logging in to an MCP server, or out of it, failed.
    #[error("the login to the MCP server {server:?} failed: {cause}")]
    #[non_exhaustive]
    Login { server: String, cause: String },
    #[error("the server cannot start: {cause}")]
    #[non_exhaustive]
    Serve { cause: String },
    #[error("Temporal at {address} {cause}")]
    #[non_exhaustive]
    Temporal { address: String, cause: String },
    #[error("the session \"{session}\" did not run what was submitted: {cause}")]
    #[non_exhaustive]
    NotRun { session: SessionId, cause: String },
    #[error("the tool {tool:?} cannot be used: {cause}")]
    #[non_exhaustive]
    Tool { tool: String, cause: String },
    #[error("the definition {definition:?} cannot be used: {cause}")]
    #[non_exhaustive]
    Definition { definition: String, cause: String },
    #[error("the workspace {} cannot be used: {cause}", path.display())]
    #[non_exhaustive]
    Workspace { path: PathBuf, cause: String },
    #[error("the worktree {} cannot be used: {cause}", path.display())]
    #[non_exhaustive]
    Worktree { path: PathBuf, cause: String },

    #[error("the session stopped on a bug in Deputize, with its journal intact: {0}")]
    Internal(Arc<str>),
}

impl Error {
    /// Whether it names a definition that is not loaded, and so might be in a registry.
    pub(crate) fn is_unknown_definition(&self) -> bool {
        matches!(self, Self::Definition { .. } | Self::Roster(RosterError::UnknownAgent { .. }))
    }

    pub(crate) fn in_file(path: &Path, line: Option<usize>, cause: impl std::fmt::Display) -> Self {
        Self::File(Box::new(Diagnostic::error(path, line, cause.to_string())))
    }

    pub(crate) fn setting(setting: impl Into<String>, cause: impl std::fmt::Display) -> Self {
        Self::Setting { setting: setting.into(), cause: cause.to_string() }
    }

    /// Not `From`, which would show the kernel's type.
    pub(crate) fn ended(cause: Ended) -> Self {
        match cause {
            Ended::Suspended => Self::Suspended,
            Ended::Journal(error) => Self::Journal(error),
            Ended::Broken(cause) => Self::Internal(cause),
        }
    }
}
