//! Plain data: commands, events, and what is in them.

mod answer;
mod approval;
mod attachment;
mod board;
mod budget;
mod definition;
mod delegation_tool;
mod envelope;
mod event;
mod host_command;
mod host_values;
mod id;
mod limits;
mod model_error;
mod models;
mod outcome;
mod project;
mod refusal;
mod reminder;
mod remote;
mod request;
mod rule;
mod schedule;
mod setup;
mod spelling;
mod time;
mod transcript;
mod usage;
mod wake;
mod workflow;
mod workflow_command;
mod worktree;

pub(crate) use answer::fitting_json;
pub use answer::{check_schema, find_json, inline_schema, read_json};
pub use approval::{ASK_USER, ApprovalRequest, Decision};
pub use attachment::MAX_ATTACHMENTS;
pub use attachment::{Attachment, AttachmentError, MediaType};
pub use board::{BoardTask, TaskChange, TaskStatus};
pub use budget::{Allowance, Balance, Spending, is_budget_name};
pub use definition::{Definition, Effort, Isolation, Skill};
pub use delegation_tool::DELEGATION_TOOLS;
pub(crate) use delegation_tool::{DEFAULT_DEFINITION, DelegationTool, FORK};
pub use envelope::{Delivery, Envelope, MailLeft, Receipt, UnreadMail};
pub use event::{AgentState, CloseReason, Event, EventKind, Origin};
pub use host_command::{HostCommand, HostReply, KeyUse, Outgoing, Prompt, Spawn};
pub use host_values::HostValues;
pub use id::{
    AgentId, ApprovalId, CommandId, InvalidId, MessageId, Party, RunId, ScheduleId, SessionId,
    TaskId,
};
pub use limits::{LimitError, Limits, MAX_MESSAGE_BYTES, MAX_REPLY_BYTES, WhenFull};
pub use model_error::{ModelError, ModelErrorKind};
pub use models::{ModelChange, ModelInfo, ModelName, Models};
pub use outcome::{AgentOutcome, Budget, Failure, Outcome, Question, Status, Turn};
pub use project::{GitState, Project, RuleFile};
pub use refusal::{Refusal, check_text};
pub(crate) use refusal::{check_attachments, check_value};
pub use reminder::Reminder;
pub use remote::{RemoteProgress, RemoteTask};
pub use request::{Request, ToolSpec, ToolTraits};
pub use rule::{InvalidRule, Scope, ToolRule, plain_name};
pub use schedule::{SCHEDULE_TOOLS, Schedule, Timing};
pub use setup::{Catalog, Marks, Setup};
pub use spelling::did_you_mean;
pub use time::Timestamp;
pub(crate) use transcript::{BYTES_PER_TOKEN, as_text_bytes};
pub use transcript::{Message, Reply, ToolCall, ToolResult};
pub use usage::{Cost, Price, Usage};
pub use wake::Wake;
pub use workflow::{
    Lifecycle, Memory, MemoryEntry, StepInfo, StepKind, StepStatus, WorkflowError, WorkflowStatus,
};
pub use workflow_command::{StepEnd, WorkflowCommand};
pub use worktree::{WORKTREE_TOOL, Worktree, WorktreeChanges};
