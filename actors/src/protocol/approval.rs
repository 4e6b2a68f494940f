//! What waits for a person, and what they decide.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AgentId, ApprovalId, Question, Timestamp};

/// The tool with which a coordinator asks a person a question.
pub const ASK_USER: &str = "AskUserQuestion";

/// A tool call that waits for a person: for their approval, or if it is a question, for their answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// What a decision names it by.
    pub id: ApprovalId,
    /// The agent that waits.
    pub agent: AgentId,
    /// That agent's name, or else its description.
    pub label: Arc<str>,
    /// The tool's name.
    pub tool: Arc<str>,
    /// The call's arguments, which are a JSON object.
    pub arguments: Value,
    /// The folder that the call would run in.
    pub workspace: Arc<Path>,
    /// A rule that covers this call and its like, to offer for the whole session. A question has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Arc<str>>,
    /// When it is denied if nobody has decided, under the limit `approval_timeout`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

impl ApprovalRequest {
    /// The question, if this is one.
    pub fn question(&self) -> Option<Question> {
        self.rule.is_none().then(|| Question::deserialize(&self.arguments).ok())?
    }
}

/// A person's word on an [`ApprovalRequest`]. In JSON the variant is its `action`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Decision {
    /// Run the call once: with these `arguments` if there are any, which denials judge again.
    #[non_exhaustive]
    Approve {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Value>,
    },
    /// Run the call, and for the rest of the session ask about no call that fits `rule`.
    #[non_exhaustive]
    ApproveForSession { rule: Arc<str> },
    /// Do not run the call, or do not answer the question. The model reads the `reason`.
    #[non_exhaustive]
    Deny {
        #[serde(default)]
        reason: Arc<str>,
    },
    /// The answer to a question.
    #[non_exhaustive]
    Answer { text: Arc<str> },
}

impl Decision {
    /// Approves the call as it is.
    pub fn approve() -> Self {
        Self::Approve { arguments: None }
    }

    /// Approves the call with other arguments. The model is told of the change.
    pub fn approve_with(arguments: Value) -> Self {
        Self::Approve { arguments: Some(arguments) }
    }

    /// An [`ApproveForSession`](Self::ApproveForSession), usually of the request's own `rule`.
    pub fn approve_for_session(rule: impl Into<Arc<str>>) -> Self {
        Self::ApproveForSession { rule: rule.into() }
    }

    /// A [`Deny`](Self::Deny).
    pub fn deny(reason: impl Into<Arc<str>>) -> Self {
        Self::Deny { reason: reason.into() }
    }

    /// An [`Answer`](Self::Answer).
    pub fn answer(text: impl Into<Arc<str>>) -> Self {
        Self::Answer { text: text.into() }
    }

    /// Whether it lets a call run.
    pub fn approves(&self) -> bool {
        matches!(self, Self::Approve { .. } | Self::ApproveForSession { .. })
    }
}
