//! The kernel's only ways out: models, tools, worktrees, remotes and the journal.
//!
//! Each trait can be implemented with plain `async fn`. Its `Dyn…` twin is the same thing behind a
//! pointer, so that no type parameter spreads through the runtime.

mod attendant;
mod context;
mod delegation_hook;
mod dyn_journal;
mod journal;
mod model;
mod remotes;
mod tool;
mod worktrees;

pub use attendant::Attendant;
pub use context::Clearance;
pub use context::ToolContext;
pub(crate) use context::{Person, SessionLocals};
pub use delegation_hook::DelegationHook;
pub use dyn_journal::DynJournal;
pub use journal::{Epoch, InboxEntry, Journal, JournalError};
pub use model::{
    CallFacts, Delta, DeltaKind, DeltaSink, DynModel, Model, ModelChoice, ModelDirectory,
};
pub use remotes::Remotes;
pub use tool::Screening;
pub use tool::{Background, Tool, ToolError, ToolHandler, ToolOutput, Tools};
pub use worktrees::{Left, WorktreeOwner, Worktrees};
