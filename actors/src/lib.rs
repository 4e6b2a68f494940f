//! The kernel of Deputize. **This crate is internal**: any release may change it. Depend on
//! `deputize`, which re-exports the parts that are supported.
//!
//! ```text
//! command ─┐                   ┌─ events ──▶ journal ─ committed ─┐
//! result  ─┼─▶ machine(state) ─┤                                  ├─▶ actors do the work ─▶ result
//! alarm   ─┘                   └─ effects ─────── wait ───────────┘
//! ```
//!
//! A host acts on a session by giving its [`SessionHandle`](actor::SessionHandle) a
//! [`HostCommand`](protocol::HostCommand), which is plain data, and reads it by a query on the
//! [`SessionState`](state::SessionState). That state is the fold of the session's
//! [`Event`](protocol::Event)s and nothing else, so a resumed session knows all that a live one does.
//!
//! The kernel does no I/O of its own. Each module imports only from those above it:
//!
//! - [`probe`] counts rare branches, for the simulator.
//! - [`protocol`] is plain data: commands, events and what is in them.
//! - [`prompt`] has the words that a model reads.
//! - [`profile`] works out which prompt and tools an agent has.
//! - [`port`] has the traits for models, tools and journals.
//! - [`state`] folds events.
//! - `machine` decides which events come next, with no tokio and no clock. It is private, so that
//!   commands are the only way in.
//! - [`actor`] feeds the machine, commits its events and carries out its effects.
//! - [`replay`] loads a stored log, or runs it again.

pub mod actor;
mod machine;
pub mod port;
pub mod probe;
pub mod profile;
pub mod prompt;
pub mod protocol;
pub mod replay;
pub mod state;
