//! The kernel's only ways out: models, tools, worktrees, remotes and the journal.
//!
//! Each trait can be implemented with plain `async fn`. Its `Dyn…` twin is the same thing behind a
//! pointer, so that no type parameter spreads through the runtime.

mod attendant;
mod context;
mod journal;
mod model;
mod remotes;
mod tool;
mod worktrees;

pub use attendant::Attendant;
pub use context::Clearance;
pub(crate) use context::SessionLocals;
pub use context::ToolContext;
pub use journal::InboxEntry;
pub use journal::{DynJournal, Epoch, Journal, JournalError};
pub use model::{Delta, DeltaKind, DeltaSink, DynModel, Model, ModelChoice, ModelDirectory};
pub use remotes::Remotes;
pub use tool::Screening;
pub use tool::{Background, Tool, ToolError, ToolHandler, ToolOutput, Tools, inline_schema};
pub use worktrees::{Left, WorktreeOwner, Worktrees};
