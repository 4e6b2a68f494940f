//! How runs and turns end.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::millis;
use super::{AgentId, ApprovalRequest, Envelope, Limits, RunId, Usage, Worktree};

/// The end of one run, or of a command in the background.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    #[serde(flatten)]
    pub status: Status,
    /// The run's last words, whole: its answer if it completed, and partial output otherwise. A
    /// delegate that answered and then had a late message has each of its answers here, in order.
    pub text: Arc<str>,
    /// What this run's own model calls used.
    pub usage: Usage,
    /// How many tools it called.
    pub tool_uses: u32,
    /// From being queued to ending.
    #[serde(rename = "duration_ms", with = "millis")]
    #[schemars(with = "u64")]
    pub duration: Duration,
    /// The agent's worktree, unless that was proven to hold no work and was removed. After a run
    /// that did not complete, the proof comes later, as a `worktree.closed` event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Arc<Worktree>>,
}

/// The ways in which a run can end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The agent gave its answer, with nothing left running and no mail unread.
    Completed,
    /// The agent asked its owner a question. A message to it is the answer.
    AwaitingReply(Box<Question>),
    /// The agent could not go on.
    #[non_exhaustive]
    Failed {
        /// Where the fault lay.
        failure: Failure,
        /// What happened, in one line.
        cause: Arc<str>,
    },
    /// The host, an agent, or the end of its owner's run stopped it.
    Stopped,
    /// It ran for longer than `run_timeout`.
    TimedOut,
    /// A budget ran out.
    #[non_exhaustive]
    Exhausted {
        /// Which one.
        limit: Budget,
        /// Its name, if it is a [shared](Budget::Shared) one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        budget: Option<Arc<str>>,
    },
}

impl Status {
    #[doc(hidden)]
    pub fn failed(failure: Failure, cause: impl Into<Arc<str>>) -> Self {
        Self::Failed { failure, cause: cause.into() }
    }

    pub(crate) fn exhausted(limit: Budget) -> Self {
        Self::Exhausted { limit, budget: None }
    }

    /// The word used in events and notifications, such as `timed_out`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::AwaitingReply(_) => "awaiting_reply",
            Self::Failed { .. } => "failed",
            Self::Stopped => "stopped",
            Self::TimedOut => "timed_out",
            Self::Exhausted { .. } => "exhausted",
        }
    }

    /// Whether the run was cut short, rather than ending by the agent's own choice.
    pub fn is_abnormal(&self) -> bool {
        !matches!(self, Self::Completed | Self::AwaitingReply(_))
    }

    /// Whether a budget or an outage cut the run short, so that it could go on once that is mended.
    pub fn can_retry(&self) -> bool {
        matches!(
            self,
            Self::Exhausted { .. }
                | Self::TimedOut
                | Self::Failed { failure: Failure::Provider | Failure::Setup, .. }
        )
    }

    /// The name of the limit that ended the run, if one did.
    fn limit(&self) -> Option<String> {
        match self {
            Self::Exhausted { limit, .. } => Some(limit.to_string()),
            Self::TimedOut => Some("run_timeout".into()),
            _ => None,
        }
    }
}

/// Reads as the rest of a sentence that begins with the agent's name.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Completed => f.write_str("completed"),
            Self::AwaitingReply(_) => f.write_str("is awaiting a reply"),
            Self::Failed { cause, .. } => write!(f, "failed: {cause}"),
            Self::Stopped => f.write_str("was stopped"),
            Self::TimedOut => f.write_str("timed out; raise run_timeout to allow longer"),
            Self::Exhausted { budget: Some(name), .. } => {
                write!(f, "found the budget {name:?} spent; raise it to allow more")
            }
            Self::Exhausted { limit: Budget::MaxRepeats, .. } => {
                f.write_str("kept repeating calls that failed, and reached max_repeats")
            }
            Self::Exhausted { limit, .. } => write!(f, "reached {limit}; raise it to allow more"),
        }
    }
}

/// Where the fault lay when a run failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Failure {
    /// The provider refused the request, or was still failing when the retry window closed.
    Provider,
    /// The agent panicked more often than `max_restarts` allows.
    Panic,
    /// The host's settings do not let the agent run.
    Setup,
    /// A command exited with an error, or was lost to a crash.
    Command,
    /// The model gave no answer, though it was asked again: its replies were empty, or were calls
    /// that could not be made.
    NoAnswer,
    /// The model's answer did not fit its schema, though it was sent back `max_repairs` times.
    Misfit,
}

/// A limit that can end a run. It displays as the name of its setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is the field of `Limits` with the same name")]
pub enum Budget {
    MaxModelCalls,
    MaxTurns,
    MaxTokens,
    MaxCost,
    AgentMaxTokens,
    AgentMaxCost,
    MaxOutputTokens,
    MaxRepeats,
    /// One of `budgets`, which other sessions draw on too.
    #[serde(rename = "budgets")]
    Shared,
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a delegate asked its owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// The question.
    pub question: String,
    /// Answers to choose from, if it offered any.
    #[serde(default)]
    pub options: Vec<String>,
}

/// An outcome, with whose it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentOutcome {
    /// The agent.
    pub agent: AgentId,
    /// Its name, or else its description.
    pub label: Arc<str>,
    /// The run.
    pub run: RunId,
    /// How the run ended.
    #[serde(flatten)]
    pub status: Status,
}

/// All that happened between a host's action on a quiet session and its being quiet again, or so far, if
/// the turn [is paused](Self::is_paused).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    #[serde(rename = "turn")]
    pub(crate) number: u32,
    pub(crate) coordinator: Option<Arc<Outcome>>,
    pub(crate) usage: Usage,
    #[serde(rename = "duration_ms", with = "millis")]
    #[schemars(with = "u64")]
    pub(crate) duration: Duration,
    pub(crate) unfinished: Vec<AgentOutcome>,
    pub(crate) questions: Vec<AgentOutcome>,
    pub(crate) returned: Vec<Arc<Envelope>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) waiting: Vec<Arc<ApprovalRequest>>,
}

impl Turn {
    /// Counted from 1 in the session.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The coordinator's last reply. It is empty if the coordinator took no part.
    pub fn text(&self) -> &str {
        self.coordinator.as_ref().map_or("", |outcome| &outcome.text)
    }

    /// How the coordinator's last run of the turn ended, if it ran.
    pub fn coordinator(&self) -> Option<&Outcome> {
        self.coordinator.as_deref()
    }

    /// What all agents used during the turn.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// How long it took, downtime included.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The delegate runs that failed, were stopped, timed out or were exhausted.
    pub fn unfinished(&self) -> &[AgentOutcome] {
        &self.unfinished
    }

    /// Whether the limit of this name, as [`Limits::set`] takes it, cut any of its runs short.
    #[doc(hidden)]
    pub fn was_cut_short_by(&self, limit: &str) -> bool {
        let delegates = self.unfinished.iter().map(|it| &it.status);
        let statuses = delegates.chain(self.coordinator().map(|it| &it.status));
        statuses.filter_map(Status::limit).any(|name| name == Limits::plain_name(limit))
    }

    /// The questions that are still open, from this turn or an earlier one.
    pub fn questions(&self) -> &[AgentOutcome] {
        &self.questions
    }

    /// Whether it has not ended, and only a person can move it on.
    pub fn is_paused(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The calls and questions that a paused turn waits on.
    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &ApprovalRequest> {
        self.waiting.iter().map(Arc::as_ref)
    }

    /// The host's messages that came back unread.
    pub fn returned(&self) -> impl ExactSizeIterator<Item = &Envelope> {
        self.returned.iter().map(Arc::as_ref)
    }
}
