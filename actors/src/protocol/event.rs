//! The event log. Every change to a session is one of these, and its state is their fold.

use std::fmt;
use std::ops::Not;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::time::millis;
use super::{
    AgentId, ApprovalId, ApprovalRequest, Attachment, BoardTask, CommandId, Decision, Effort,
    Envelope, Isolation, KeyUse, Limits, MailLeft, MemoryEntry, MessageId, ModelChange, ModelError,
    ModelName, Outcome, Party, Reminder, RemoteTask, Reply, RunId, Schedule, ScheduleId, SessionId,
    Setup, StepKind, Timestamp, ToolResult, Turn, UnreadMail, Usage, Wake, WorkflowError, Worktree,
    WorktreeChanges,
};

/// One change to a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its place in the session's log: from 1, with no gaps.
    pub seq: u64,
    /// When it happened. This never goes back.
    pub at: Timestamp,
    /// The session.
    pub session: SessionId,
    /// The agent whose thread it belongs to, if any.
    pub agent: Option<AgentId>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an event says. In JSON the variant is the event's `type`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum EventKind {
    /// The first event of every session.
    #[serde(rename = "session.started")]
    #[non_exhaustive]
    SessionStarted { setup: Arc<Setup> },
    /// The session was put aside in the middle of a turn.
    #[serde(rename = "session.suspended")]
    #[non_exhaustive]
    SessionSuspended {},
    /// A writer took the session up again, under these limits. Calls that were in flight are lost.
    #[serde(rename = "session.resumed")]
    #[non_exhaustive]
    SessionResumed { limits: Box<Limits> },
    /// The events before this one are the past of the session `from`, up to its event `at_seq`, with no
    /// spending. Its approvals, worktrees, remote tasks, schedules and keys stay its own.
    #[serde(rename = "session.branched")]
    #[non_exhaustive]
    SessionBranched { from: SessionId, at_seq: u64 },
    /// The host changed the limits, which are now these. Nothing in flight is disturbed.
    #[serde(rename = "limits.changed")]
    #[non_exhaustive]
    LimitsChanged { limits: Box<Limits> },
    /// A command with a key was answered. It commits with the command's own events, and the same key
    /// again gets this answer.
    #[serde(rename = "key.used")]
    KeyUsed(Arc<KeyUse>),

    /// The host acted on a quiet session.
    #[serde(rename = "turn.started")]
    #[non_exhaustive]
    TurnStarted { turn: u32 },
    /// Only a person can move the turn on, by deciding a request. The oldest hundred are listed.
    #[serde(rename = "turn.paused")]
    #[non_exhaustive]
    TurnPaused { turn: u32, waiting: Box<[ApprovalId]> },
    /// The session is quiet again.
    #[serde(rename = "turn.finished")]
    TurnFinished(Arc<Turn>),

    /// The agent exists, and is idle.
    #[serde(rename = "agent.spawned")]
    AgentSpawned(Arc<Origin>),
    /// The agent's actor panicked, and was started again. Calls that were in flight are lost.
    #[serde(rename = "agent.restarted")]
    #[non_exhaustive]
    AgentRestarted { cause: Arc<str> },
    /// The host stopped the agent for good: it takes no more messages.
    #[serde(rename = "agent.stopped")]
    #[non_exhaustive]
    AgentStopped {},
    /// The runtime put `text` in the agent's thread.
    #[serde(rename = "agent.reminded")]
    #[non_exhaustive]
    AgentReminded { reason: Reminder, text: Arc<str> },
    /// The agent is closed, which frees its name and its place.
    #[serde(rename = "agent.closed")]
    #[non_exhaustive]
    AgentClosed { reason: CloseReason },

    /// A new run waits for a permit. If `call` is set, the outcome will be the result of the
    /// owner's tool call at that index.
    #[serde(rename = "run.queued")]
    #[non_exhaustive]
    RunQueued {
        run: RunId,
        owner: Party,
        started_by: Party,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<u32>,
    },
    /// The run is running for the first time.
    #[serde(rename = "run.started")]
    #[non_exhaustive]
    RunStarted { run: RunId },
    /// The run gave up its permit to wait for runs that it owns, or for a person.
    #[serde(rename = "run.waiting")]
    #[non_exhaustive]
    RunWaiting { run: RunId },
    /// The run woke, or its session was resumed, and it waits for a permit again.
    #[serde(rename = "run.requeued")]
    #[non_exhaustive]
    RunRequeued { run: RunId },
    /// The run is running again.
    #[serde(rename = "run.continued")]
    #[non_exhaustive]
    RunContinued { run: RunId },
    /// The run ended, and its outcome is with its owner.
    #[serde(rename = "run.finished")]
    #[non_exhaustive]
    RunFinished {
        run: RunId,
        owner: Party,
        outcome: Arc<Outcome>,
        /// If it was stopped only because another run was cut short, that run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stopped_with: Option<RunId>,
    },

    /// A model call is about to be made. `attempt` counts from 1 for each request.
    #[serde(rename = "model.requested")]
    #[non_exhaustive]
    ModelRequested {
        attempt: u32,
        #[serde(default, skip_serializing_if = "Not::not")]
        compaction: bool,
    },
    /// The call waits its turn under its provider's rates. That time counts against no limit.
    #[serde(rename = "model.held")]
    #[non_exhaustive]
    ModelHeld {},
    /// The call that was held has its turn.
    #[serde(rename = "model.released")]
    #[non_exhaustive]
    ModelReleased {},
    /// The agent goes on with a fallback, or back to an earlier model. A `cause` says that it gave up
    /// on `from`, which the whole session then avoids for a while.
    #[serde(rename = "model.rerouted")]
    #[non_exhaustive]
    ModelRerouted {
        from: ModelName,
        to: ModelName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<Arc<str>>,
    },
    /// The call was not made, since the shared budget of this name is spent. The turn's runs end once
    /// the calls in flight have settled.
    #[serde(rename = "budget.spent")]
    #[non_exhaustive]
    BudgetSpent { budget: Arc<str> },
    /// The host moved the session to another model.
    #[serde(rename = "model.changed")]
    ModelChanged(Arc<ModelChange>),
    /// A remote has taken the delegate's mail, or has been found still at work on it.
    #[serde(rename = "remote.attached")]
    RemoteAttached(Arc<RemoteTask>),
    /// The model replied.
    #[serde(rename = "model.replied")]
    ModelReplied(Arc<Reply>),
    /// The call failed, and will be made again after `delay`.
    #[serde(rename = "model.retrying")]
    #[non_exhaustive]
    ModelRetrying {
        attempt: u32,
        #[serde(rename = "delay_ms", with = "millis")]
        delay: Duration,
        error: Box<ModelError>,
    },
    /// The call failed, and will not be made again as it was.
    #[serde(rename = "model.failed")]
    #[non_exhaustive]
    ModelFailed { error: Box<ModelError> },
    /// The model now sees the thread's first message, cut to `first_chars` if that is set, then `summary`
    /// and the last `kept` messages.
    #[serde(rename = "thread.compacted")]
    #[non_exhaustive]
    ThreadCompacted {
        summary: Arc<str>,
        kept: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        first_chars: Option<u32>,
        usage: Box<Usage>,
        /// The mail that the model had not answered. It was not summarised, and is unread again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unread: Option<Box<UnreadMail>>,
    },

    /// The last reply's call at index `call` may need a person, and is being judged. It has not run.
    #[serde(rename = "tool.screening")]
    #[non_exhaustive]
    ToolScreening { call: u32 },
    /// That call waits for a person: to start, or if it has started, for the answer to its tool's question.
    #[serde(rename = "approval.requested")]
    #[non_exhaustive]
    ApprovalRequested { call: u32, request: Arc<ApprovalRequest> },
    /// The host's callback or command has told someone of the request, and is not run for it again.
    #[serde(rename = "approval.announced")]
    #[non_exhaustive]
    ApprovalAnnounced { id: ApprovalId },
    /// The request was decided. If it expired, that is a denial `by` `approval_timeout`.
    #[serde(rename = "approval.decided")]
    #[non_exhaustive]
    ApprovalDecided { id: ApprovalId, decision: Box<Decision>, by: Arc<str> },
    /// The run ended before anyone decided.
    #[serde(rename = "approval.withdrawn")]
    #[non_exhaustive]
    ApprovalWithdrawn { id: ApprovalId },
    /// The last reply's call at index `call` is about to run.
    #[serde(rename = "tool.started")]
    #[non_exhaustive]
    ToolStarted { call: u32, name: Arc<str> },
    /// That call has its result. A refused call has this event and no `tool.started`.
    #[serde(rename = "tool.finished")]
    #[non_exhaustive]
    ToolFinished { call: u32, result: Arc<ToolResult> },

    /// An MCP server has changed its tools. Each agent is offered those that it may have from its next call.
    #[serde(rename = "tools.changed")]
    #[non_exhaustive]
    ToolsChanged { added: Box<[Arc<str>]>, removed: Box<[Arc<str>]> },

    /// A command is about to run in the background. Its owner is the event's agent, or the session.
    #[serde(rename = "command.started")]
    #[non_exhaustive]
    CommandStarted { command: CommandId, owner: Party, description: Arc<str> },
    /// The command ended, and its outcome is with its owner.
    #[serde(rename = "command.finished")]
    #[non_exhaustive]
    CommandFinished { command: CommandId, owner: Party, outcome: Arc<Outcome> },
    /// The agent's worktree was made, or found as it had been left.
    #[serde(rename = "worktree.opened")]
    WorktreeOpened(Arc<Worktree>),
    /// Nothing works in that worktree any more. It is `kept` unless it was proven to hold no work.
    #[serde(rename = "worktree.closed")]
    #[non_exhaustive]
    WorktreeClosed {
        kept: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        changes: Option<Arc<WorktreeChanges>>,
    },
    /// The host, or an agent's `call` that has just started, may merge or discard that worktree. A
    /// `worktree.closed` then says whether it is still there.
    #[serde(rename = "worktree.claimed")]
    #[non_exhaustive]
    WorktreeClaimed { by: Party, call: Option<u32> },
    /// The agent's first message ends with this `text` on where it is.
    #[serde(rename = "agent.briefed")]
    #[non_exhaustive]
    AgentBriefed { text: Arc<str> },
    /// The agent has a new schedule.
    #[serde(rename = "schedule.created")]
    #[non_exhaustive]
    ScheduleCreated { schedule: Arc<Schedule> },
    /// The schedule was due, and was sent as `message` unless this firing was skipped. With no
    /// `next_at`, it is over.
    #[serde(rename = "schedule.fired")]
    #[non_exhaustive]
    ScheduleFired { id: ScheduleId, message: Option<MessageId>, next_at: Option<Timestamp> },
    /// The schedule was deleted, or its agent takes no more messages.
    #[serde(rename = "schedule.deleted")]
    #[non_exhaustive]
    ScheduleDeleted { id: ScheduleId },
    /// A message is in its recipient's mailbox. The event's agent is the recipient.
    #[serde(rename = "message.sent")]
    MessageSent(Arc<Envelope>),
    /// A message went back to its sender unread. The event's agent is the recipient.
    #[serde(rename = "message.returned")]
    MessageReturned(Arc<Envelope>),
    /// Mail went into the thread, as `text`: these messages, and the notifications of these runs and
    /// commands. That is all the mail, unless some is `left`.
    #[serde(rename = "mail.read")]
    #[non_exhaustive]
    MailRead {
        messages: Box<[MessageId]>,
        runs: Box<[RunId]>,
        #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
        commands: Box<[CommandId]>,
        text: Arc<str>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        left: Option<MailLeft>,
        /// How many of the messages' files were shown, if the model had no room for the rest.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        files_shown: Option<u32>,
    },

    /// A task was put on the board.
    #[serde(rename = "task.created")]
    #[non_exhaustive]
    TaskCreated { task: Arc<BoardTask> },
    /// A task on the board changed, and is now this.
    #[serde(rename = "task.updated")]
    #[non_exhaustive]
    TaskUpdated { task: Arc<BoardTask> },

    /// The session is a workflow, which times out at `deadline`.
    #[serde(rename = "workflow.started")]
    #[non_exhaustive]
    WorkflowStarted { name: Arc<str>, input: Arc<Value>, deadline: Option<Timestamp> },
    /// The workflow's own state is now this.
    #[serde(rename = "workflow.updated")]
    #[non_exhaustive]
    WorkflowUpdated { state: Arc<Value> },
    /// The host sent the workflow a signal.
    #[serde(rename = "workflow.signalled")]
    #[non_exhaustive]
    WorkflowSignalled { name: Arc<str>, value: Arc<Value> },
    /// The host told the workflow to stop.
    #[serde(rename = "workflow.cancelled")]
    #[non_exhaustive]
    WorkflowCancelled {},
    /// The workflow ended: with `output`, unless there is an `error`.
    #[serde(rename = "workflow.finished")]
    #[non_exhaustive]
    WorkflowFinished { output: Arc<Value>, error: Option<Box<WorkflowError>> },
    /// An attempt at a step began. A sleep, or a wait for a signal, lasts `until` then.
    #[serde(rename = "step.started")]
    #[non_exhaustive]
    StepStarted {
        key: Arc<str>,
        kind: StepKind,
        attempt: u32,
        delegate: Option<AgentId>,
        until: Option<Timestamp>,
    },
    /// The step has its result. It wrote `memory`, or took the oldest `signal` of that name.
    #[serde(rename = "step.completed")]
    #[non_exhaustive]
    StepCompleted {
        key: Arc<str>,
        output: Arc<Value>,
        memory: Option<Arc<MemoryEntry>>,
        signal: Option<Arc<str>>,
    },
    /// The attempt failed, and so did the step unless there is a `retry_at`.
    #[serde(rename = "step.failed")]
    #[non_exhaustive]
    StepFailed { key: Arc<str>, error: Box<WorkflowError>, retry_at: Option<Timestamp> },
    /// The workflow's code stopped waiting for the step.
    #[serde(rename = "step.abandoned")]
    #[non_exhaustive]
    StepAbandoned { key: Arc<str> },
    /// Something that the host should know, which stopped nothing.
    #[serde(rename = "warning")]
    #[non_exhaustive]
    Warning { message: Arc<str> },
}

impl EventKind {
    /// The state that this puts the event's agent in, if it changes it.
    pub fn agent_state(&self) -> Option<AgentState> {
        Some(match self {
            Self::AgentSpawned(_) | Self::RunFinished { .. } => AgentState::Idle,
            Self::RunQueued { .. } | Self::RunRequeued { .. } => AgentState::Queued,
            Self::RunStarted { .. } | Self::RunContinued { .. } => AgentState::Running,
            Self::RunWaiting { .. } => AgentState::Waiting,
            Self::AgentClosed { .. } => AgentState::Closed,
            _ => return None,
        })
    }

    /// The images and PDFs that this brings into the session.
    pub fn attachments(&self) -> &[Attachment] {
        match self {
            Self::AgentSpawned(origin) => &origin.attachments,
            Self::MessageSent(envelope) => &envelope.attachments,
            Self::ToolFinished { result, .. } => &result.attachments,
            _ => &[],
        }
    }

    /// The tokens that this adds to the accounts of the event's agent, if any.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::ModelReplied(reply) => Some(reply.usage),
            Self::ThreadCompacted { usage, .. } => Some(**usage),
            Self::ModelRetrying { error, .. } | Self::ModelFailed { error } => {
                error.usage.as_deref().copied()
            }
            _ => None,
        }
    }
}

/// How an agent was spawned. Only its model can change afterwards, when the host moves the session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Origin {
    /// Its name, if it was given one.
    pub name: Option<Arc<str>>,
    /// The name of its definition. A fork has its parent's.
    pub definition: Arc<str>,
    /// A few words on its task.
    pub description: Arc<str>,
    /// Its task. The coordinator has none.
    pub task: Arc<str>,
    /// Its parent. The coordinator has none, and is the parent of what the host spawns.
    pub parent: Option<AgentId>,
    /// Its model. Only a coordinator can be without one.
    pub model: Option<ModelName>,
    /// How hard its model thinks.
    pub effort: Option<Effort>,
    /// Whether it began with its parent's transcript, prompt and tools.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub fork: bool,
    /// Where it works, if not in its parent's workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    /// The JSON schema that its answer must fit, if the host asked for a type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_schema: Option<Arc<Value>>,
    /// The name that its spawner asked for, if that was taken and it got another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_name: Option<Arc<str>>,
    /// Whether it serves a workflow's step, and so has no parent to talk to.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub for_step: bool,
    /// The images and PDFs of its task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// When its results wake its owner, if its spawner chose that in place of the limit `wake`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub wake: Option<Wake>,
}

impl Origin {
    /// What to call the agent: its name, or else its description.
    pub fn label(&self) -> &Arc<str> {
        self.name.as_ref().unwrap_or(&self.description)
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.isolation == Some(Isolation::Remote)
    }
}

/// Where an agent is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentState {
    /// It has a run, which waits for a permit.
    Queued,
    /// It is calling its model or its tools.
    Running,
    /// It has a run, which waits for runs that it owns or for a person. It holds no permit.
    Waiting,
    /// It has no run. A message starts one.
    Idle,
    /// It can never run again. This says nothing of success.
    Closed,
}

impl fmt::Display for AgentState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why an agent was closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CloseReason {
    /// The host or its parent closed it.
    Requested,
    /// It was idle for `idle_ttl`.
    IdleTtl,
    /// An ancestor was closed.
    Ancestor,
}
