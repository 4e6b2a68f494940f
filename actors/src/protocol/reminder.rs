//! Why the runtime spoke to an agent.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Budget, Status};

/// What a reminder was about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reminder {
    /// Its reply had no text and no call.
    EmptyReply,
    /// It wrote a tool call as text.
    CallAsText,
    /// It keeps making the same calls, with the same results.
    Repeating,
    /// It must report now: this is the last call that `max_turns` allows.
    MaxTurns,
    /// It must report now: `agent_max_tokens` is nearly spent.
    AgentMaxTokens,
    /// It must report now: `agent_max_cost` is nearly spent.
    AgentMaxCost,
    /// It must report now: `run_timeout` is near.
    RunTimeout,
    /// It was cut short, and the host has it go on.
    Retry,
    /// Its worktree lacks some of its parent's work, or has conflicts to resolve.
    Worktree,
    /// Its answer did not fit its schema.
    Misfit,
}

impl Reminder {
    /// If this tells a run to report now, how that run ends when it does.
    pub(crate) fn cuts_short(self) -> Option<Status> {
        let limit = match self {
            Self::MaxTurns => Budget::MaxTurns,
            Self::AgentMaxTokens => Budget::AgentMaxTokens,
            Self::AgentMaxCost => Budget::AgentMaxCost,
            Self::RunTimeout => return Some(Status::TimedOut),
            Self::EmptyReply
            | Self::CallAsText
            | Self::Repeating
            | Self::Retry
            | Self::Misfit
            | Self::Worktree => return None,
        };
        Some(Status::exhausted(limit))
    }
}

impl fmt::Display for Reminder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
