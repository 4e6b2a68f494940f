//! The fold of a session's events, and the questions that can be asked of it.
//!
//! The only thing that changes a [`SessionState`] is [`SessionState::apply`]. So whatever a live
//! session knows, a resumed one knows too. Nothing here decides, awaits, reads a clock or does I/O.

pub(crate) mod agent;
mod audit;
pub(crate) mod background;
mod calls;
mod fold;
mod fold_approvals;
mod fold_models;
mod fold_thread;
pub(crate) mod mailbox;
mod repeats;
pub(crate) mod reply_kind;
pub(crate) mod run;
mod schedules;
pub(crate) mod session;
pub(crate) mod thread;
mod view;
mod workflow;
mod worktree;

pub use fold::Inconsistent;
pub use session::SessionState;
pub use view::{AgentInfo, Page, RunInfo};
