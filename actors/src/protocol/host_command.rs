//! All that a host can do to a session, as data: it can be stored, sent from another process or drawn
//! at random.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AgentId, ApprovalId, Attachment, BoardTask, Decision, Effort, Isolation, Receipt, Refusal,
    RunId, Schedule, ScheduleId, StepInfo, TaskChange, TaskId, Timing, WorkflowCommand,
};

/// Something that a host does to a session. In JSON the variant is the command's `type`.
///
/// Wherever a command takes an agent, give its name, its id or `main`.
///
/// ```
/// # use deputize_actors::protocol::HostCommand;
/// let json = r#"{"type": "send", "to": "tester", "message": "Skip the slow tests"}"#;
/// let command: HostCommand = serde_json::from_str(json)?;
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum HostCommand {
    /// Gives the coordinator a prompt. The reply is [`HostReply::Asked`].
    Ask(Prompt),
    /// Starts a delegate whose run the host owns. The reply is [`HostReply::Spawned`].
    Spawn(Spawn),
    /// Messages an agent. The reply is [`HostReply::Sent`].
    Send(Outgoing),
    /// Stops an agent's run and all that it owns or started, or a command in the background. A
    /// message resumes the agent.
    #[non_exhaustive]
    Interrupt { agent: String },
    /// Interrupts every agent, which ends the turn.
    #[non_exhaustive]
    InterruptAll {},
    /// Interrupts a delegate, and refuses it further messages.
    #[non_exhaustive]
    Stop { agent: String },
    /// Stops a delegate and its descendants, and frees their names and places.
    #[non_exhaustive]
    Close { agent: String },
    /// Starts a turn in which each agent that a budget or an outage cut short in the last turn goes
    /// on from where its thread stood. It is refused if there is none.
    #[non_exhaustive]
    Retry {},
    /// Changes limits from here on, all or none. Each is named and written as for `Limits::set`.
    #[non_exhaustive]
    SetLimits { limits: BTreeMap<String, String> },
    /// Moves the coordinator, and every agent that is on its model, to this `PROVIDER:NAME` or alias.
    /// Calls in flight are not made again.
    #[non_exhaustive]
    SetModel { model: String },
    /// Decides a call or a question that waits for a person. The log records that it was `by` them.
    #[non_exhaustive]
    Decide { id: ApprovalId, decision: Decision, by: Arc<str> },
    /// Has an agent sent a prompt at set times. The reply is [`HostReply::Scheduled`].
    #[non_exhaustive]
    Schedule { agent: String, prompt: Arc<str>, timing: Timing },
    /// Deletes a schedule.
    #[non_exhaustive]
    Unschedule { id: ScheduleId },
    /// Records that an idle agent's worktree is gone, since a person has merged or removed it.
    #[doc(hidden)]
    #[non_exhaustive]
    ForgetWorktree { agent: String },
    /// Puts a task on a team's board. The reply is [`HostReply::Task`].
    CreateTask(TaskChange),
    /// Changes a task on a team's board. The reply is [`HostReply::Task`].
    #[non_exhaustive]
    UpdateTask { task: TaskId, change: TaskChange },
    /// Records a `warning` event.
    #[non_exhaustive]
    Warn { message: Arc<str> },
    /// What the code of a workflow does to its session.
    #[doc(hidden)]
    Workflow(WorkflowCommand),
}

impl HostCommand {
    /// An [`Ask`](Self::Ask).
    pub fn ask(prompt: impl Into<Arc<str>>) -> Self {
        Self::Ask(Prompt::new(prompt))
    }

    /// An [`Interrupt`](Self::Interrupt).
    pub fn interrupt(agent: impl Into<String>) -> Self {
        Self::Interrupt { agent: agent.into() }
    }

    /// An [`InterruptAll`](Self::InterruptAll).
    pub fn interrupt_all() -> Self {
        Self::InterruptAll {}
    }

    /// A [`Stop`](Self::Stop).
    pub fn stop(agent: impl Into<String>) -> Self {
        Self::Stop { agent: agent.into() }
    }

    /// A [`Close`](Self::Close).
    pub fn close(agent: impl Into<String>) -> Self {
        Self::Close { agent: agent.into() }
    }

    /// A [`Retry`](Self::Retry).
    pub fn retry() -> Self {
        Self::Retry {}
    }

    /// A [`SetLimits`](Self::SetLimits).
    pub fn set_limits(
        limits: impl IntoIterator<Item = (impl Into<String>, impl ToString)>,
    ) -> Self {
        let limits = limits.into_iter().map(|(name, value)| (name.into(), value.to_string()));
        Self::SetLimits { limits: limits.collect() }
    }

    /// A [`SetModel`](Self::SetModel).
    pub fn set_model(model: impl Into<String>) -> Self {
        Self::SetModel { model: model.into() }
    }

    /// A [`Decide`](Self::Decide).
    pub fn decide(id: impl Into<ApprovalId>, decision: Decision, by: impl Into<Arc<str>>) -> Self {
        Self::Decide { id: id.into(), decision, by: by.into() }
    }

    /// A [`Schedule`](Self::Schedule).
    pub fn schedule(agent: impl Into<String>, prompt: impl Into<Arc<str>>, timing: Timing) -> Self {
        Self::Schedule { agent: agent.into(), prompt: prompt.into(), timing }
    }

    /// An [`Unschedule`](Self::Unschedule).
    pub fn unschedule(id: impl Into<ScheduleId>) -> Self {
        Self::Unschedule { id: id.into() }
    }

    /// A [`ForgetWorktree`](Self::ForgetWorktree).
    #[doc(hidden)]
    pub fn forget_worktree(agent: impl Into<String>) -> Self {
        Self::ForgetWorktree { agent: agent.into() }
    }

    /// An [`UpdateTask`](Self::UpdateTask).
    pub fn update_task(task: TaskId, change: TaskChange) -> Self {
        Self::UpdateTask { task, change }
    }

    /// A [`Warn`](Self::Warn).
    pub fn warn(message: impl Into<Arc<str>>) -> Self {
        Self::Warn { message: message.into() }
    }

    /// Its `type` in JSON.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Ask(_) => "ask",
            Self::Spawn(_) => "spawn",
            Self::Send(_) => "send",
            Self::Interrupt { .. } => "interrupt",
            Self::InterruptAll {} => "interrupt_all",
            Self::Stop { .. } => "stop",
            Self::Close { .. } => "close",
            Self::Retry {} => "retry",
            Self::SetLimits { .. } => "set_limits",
            Self::SetModel { .. } => "set_model",
            Self::Decide { .. } => "decide",
            Self::Schedule { .. } => "schedule",
            Self::Unschedule { .. } => "unschedule",
            Self::ForgetWorktree { .. } => "forget_worktree",
            Self::CreateTask(_) => "create_task",
            Self::UpdateTask { .. } => "update_task",
            Self::Warn { .. } => "warn",
            Self::Workflow(_) => "workflow",
        }
    }

    /// Whether its reply tells the host that work has ended, and so must wait until the aborted
    /// calls have been dropped.
    pub(crate) fn ends_work(&self) -> bool {
        match self {
            Self::Interrupt { .. }
            | Self::InterruptAll {}
            | Self::Stop { .. }
            | Self::Close { .. } => true,
            Self::Workflow(command) => command.ends_work(),
            Self::Ask(_)
            | Self::Spawn(_)
            | Self::Send(_)
            | Self::Retry {}
            | Self::SetLimits { .. }
            | Self::SetModel { .. }
            | Self::Decide { .. }
            | Self::Schedule { .. }
            | Self::Unschedule { .. }
            | Self::ForgetWorktree { .. }
            | Self::CreateTask(_)
            | Self::UpdateTask { .. }
            | Self::Warn { .. } => false,
        }
    }
}

/// What the host asks the coordinator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Prompt {
    /// The text.
    #[serde(rename = "prompt")]
    pub text: Arc<str>,
    /// Its images and PDFs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The JSON schema that the turn's answer must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<Value>>,
}

impl Prompt {
    /// A prompt of text alone.
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), attachments: Vec::new(), schema: None }
    }
}

impl From<Prompt> for Outgoing {
    fn from(Prompt { text, attachments, schema }: Prompt) -> Self {
        Self { attachments, schema, ..Self::new("main", text) }
    }
}

/// A request for a new delegate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spawn {
    /// The name of a definition, or `fork`. The default is the only one, or else `general-purpose`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    /// Its task.
    pub task: String,
    /// A few words on the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// A name to message it by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A model or an alias, in place of its definition's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// How hard it thinks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// Where it works.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    /// The JSON schema that it is told to fit its answer to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_schema: Option<Arc<Value>>,
    /// The images and PDFs of its task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

impl Spawn {
    /// A delegate of this definition, with this task.
    pub fn new(definition: impl Into<String>, task: impl Into<String>) -> Self {
        Self { definition: Some(definition.into()), task: task.into(), ..Self::default() }
    }
}

/// A message that has not been accepted yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Outgoing {
    /// A name or an id.
    pub to: String,
    /// The text.
    pub message: Arc<str>,
    /// A few words on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Whether the sender owns the run that this starts, if it starts one. The default is `true`.
    #[serde(default = "notifies")]
    pub notify: bool,
    /// Its images and PDFs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The JSON schema that the answer of the recipient's run must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<Value>>,
}

fn notifies() -> bool {
    true
}

impl Outgoing {
    /// A message with no summary, whose sender is told of any run that it starts.
    pub fn new(to: impl Into<String>, message: impl Into<Arc<str>>) -> Self {
        Self {
            to: to.into(),
            message: message.into(),
            summary: None,
            notify: notifies(),
            attachments: Vec::new(),
            schema: None,
        }
    }
}

/// What a session answers to a [`HostCommand`] that it has carried out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum HostReply {
    /// It was done, and there is no more to say.
    #[non_exhaustive]
    Done {},
    /// The prompt is part of this `turn`, and the first event that it caused has `first_seq`.
    #[non_exhaustive]
    Asked { turn: u32, first_seq: u64 },
    /// The new delegate, and its first run.
    #[non_exhaustive]
    Spawned { agent: AgentId, run: RunId },
    /// The message was accepted.
    Sent(Receipt),
    /// The task as it now stands.
    Task(BoardTask),
    /// The new schedule.
    Scheduled(Schedule),
    /// A workflow's step as it now stands, unless the workflow has ended.
    #[doc(hidden)]
    #[schemars(skip)]
    Step { step: Option<Box<StepInfo>> },
}

/// What a command with a key was answered, as the log keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyUse {
    /// The key.
    pub key: Arc<str>,
    /// The command's `type`.
    pub command: Arc<str>,
    /// Its reply, unless it was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<HostReply>,
    /// Why it was refused, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Arc<str>>,
}

impl KeyUse {
    /// What the command was answered.
    #[doc(hidden)]
    pub fn answer(&self) -> Result<HostReply, Refusal> {
        self.reply.clone().ok_or_else(|| Refusal::RefusedBefore {
            message: self.refusal.clone().unwrap_or_default(),
        })
    }
}
