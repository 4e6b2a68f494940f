//! Messages between agents, and what their senders are told.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AgentId, Attachment, CommandId, MessageId, Party, RunId};

/// A message to an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Envelope {
    /// Counted from 1 in the session.
    pub id: MessageId,
    /// Stamped by the runtime, never by the sender.
    pub from: Party,
    /// The recipient.
    pub to: AgentId,
    /// A few words on what it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<Arc<str>>,
    /// The text.
    pub body: Arc<str>,
    /// Its images and PDFs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The JSON schema that the answer must fit, if the host gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<Value>>,
}

/// Proof that a message was accepted: it will be read once, or returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Receipt {
    /// The message.
    pub message: MessageId,
    /// The recipient.
    pub to: AgentId,
    /// The run that will read it.
    pub run: RunId,
    /// Whether that run is new.
    #[serde(flatten)]
    pub delivery: Delivery,
}

/// How a message reached its recipient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "delivery", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// The recipient was busy, and reads the message before its next model call. Its run keeps
    /// its owner.
    Mailbox,
    /// The recipient was idle, and the message started a run.
    #[non_exhaustive]
    NewRun {
        /// Who will get the outcome.
        owner: Party,
    },
}

/// The mail that did not fit in a model's window, and waits for its next call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MailLeft {
    /// How many messages and notifications. They are the latest.
    pub items: u32,
    /// If the first is a message that is being read in parts, how many of its bytes have been read.
    pub read_bytes: u32,
}

/// The mail that a compaction took out of a thread, and put back in the mailbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UnreadMail {
    /// The messages.
    pub messages: Vec<MessageId>,
    /// The runs whose outcomes they were. One in the foreground now comes as a notification.
    pub runs: Vec<RunId>,
    /// The commands whose outcomes they were.
    pub commands: Vec<CommandId>,
}
