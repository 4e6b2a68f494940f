//! The kernel's only ways out: models, tools and the journal.
//!
//! Each trait can be implemented with plain `async fn`. Its `Dyn…` twin is the same thing behind a
//! pointer, so that no type parameter spreads through the runtime.

mod journal;
mod model;
mod tool;

pub use journal::{DynJournal, Epoch, Journal, JournalError};
pub use model::{Delta, DeltaKind, Deltas, DynModel, Model, ModelChoice};
pub use tool::{Tool, ToolContext, ToolError, ToolHandler};
