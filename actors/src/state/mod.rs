//! The state machines. Nothing here awaits, reads a clock or does I/O.
//!
//! [`SessionState`] is the fold of a session's events, and the only thing that changes it is
//! [`SessionState::apply`]. [`Machine`] decides which events come next. So whatever a live
//! session knows, a resumed one knows too.

mod agent;
mod command;
mod delegation;
mod fold;
mod home;
mod machine;
mod profile;
mod render;
mod run;
mod session;
mod text;
mod thread;
mod view;
mod workflow;

pub use delegation::DELEGATION_TOOLS;
pub use fold::Inconsistent;
pub use machine::{
    Attempt, Chore, ChoreDone, Effect, Halt, Machine, Outgoing, Source, Spawn, StepEnd, check_text,
};
pub use profile::{Offer, Profile, Profiles};
pub use session::SessionState;
pub use view::{AgentInfo, Page, RunInfo};
