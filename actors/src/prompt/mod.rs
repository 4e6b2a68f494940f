//! The words that a model reads, as functions of plain data. Snapshot tests hold them as they arrive
//! in requests.
//!
//! Two kinds of text are elsewhere. A [`Refusal`](crate::protocol::Refusal) and a
//! [`Status`](crate::protocol::Status) display themselves, since the host reads the same words. And a
//! tool behind the port has its own arguments and output, whether it is built in or the host's.

pub mod attachments;
pub(crate) mod board;
pub mod built_in;
pub mod calls;
pub(crate) mod compaction;
pub(crate) mod delegation_tools;
pub(crate) mod mail;
pub(crate) mod markup;
pub mod permissions;
pub(crate) mod project;
pub(crate) mod receipts;
pub(crate) mod reminders;
pub(crate) mod schedules;
pub mod system;
pub(crate) mod text;
pub mod tools;
pub(crate) mod workflow;
pub mod worktrees;
