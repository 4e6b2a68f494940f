//! Plain data: what is stored, what is sent to models, and what is shown to the host.

mod board;
mod definition;
mod envelope;
mod event;
mod id;
mod limits;
mod model_error;
mod outcome;
mod refusal;
mod remote;
mod request;
mod rule;
mod setup;
mod spelling;
mod time;
mod transcript;
mod usage;
mod workflow;
mod worktree;

pub use board::{BoardTask, TaskChange, TaskStatus};
pub use definition::{Definition, Effort, Isolation, Skill};
pub use envelope::{Delivery, Envelope, Receipt};
pub use event::{AgentState, CloseReason, Event, EventKind, Origin};
pub use id::{AgentId, CommandId, InvalidId, MessageId, Party, RunId, SessionId, TaskId};
pub use limits::{LimitError, Limits, MAX_MESSAGE_BYTES, MAX_REPLY_BYTES, WhenFull};
pub use model_error::{ModelError, ModelErrorKind};
pub use outcome::{AgentOutcome, Budget, Failure, Outcome, Question, Status, Turn};
pub use refusal::Refusal;
pub use remote::{Attachment, RemoteTask};
pub(crate) use request::misfit;
pub use request::{Request, ToolSpec, ToolTraits};
pub use rule::{InvalidRule, Scope, ToolRule};
pub use setup::{Catalog, ModelInfo, ModelName, Models, Setup};
pub use spelling::did_you_mean;
pub use time::Timestamp;
pub use transcript::{Message, Reply, ToolCall, ToolResult};
pub use usage::{Cost, Price, Usage};
pub use workflow::{
    Lifecycle, Memory, MemoryEntry, StepInfo, StepKind, StepStatus, WorkflowError, WorkflowStatus,
};
pub use worktree::Worktree;
