//! Deputize.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../docs/library.md"))]

mod access;
mod builder;
#[cfg(feature = "temporal")]
pub mod cluster;
mod config;
pub mod definition;
mod error;
#[cfg(feature = "harness")]
pub mod harness;
pub mod hook;
#[cfg(any(feature = "a2a", feature = "mcp", feature = "providers"))]
mod http;
pub mod journal;
pub mod mcp;
pub mod model;
mod process;
mod remote;
#[cfg(feature = "report")]
pub mod report;
mod runtime;
#[cfg(feature = "serve")]
pub mod serve;
pub mod session;
#[cfg(feature = "sim")]
pub mod sim;
#[cfg(any(feature = "harness", feature = "report", feature = "sim"))]
mod stats;
mod team;
pub mod testing;
mod text_file;
mod toml_file;
pub mod tool;
mod toolbox;
pub mod workflow;
#[cfg(feature = "commands")]
mod worktree;

pub use builder::RuntimeBuilder;
pub use config::Config;
#[doc(inline)]
pub use deputize_actors::port::Tool;
#[doc(inline)]
pub use deputize_actors::protocol::{
    AgentId, AgentOutcome, AgentState, Budget, Cost, Definition, Failure, InvalidId, LimitError,
    Limits, Outcome, Party, Question, Refusal, RunId, SessionId, Status, Turn, Usage, WhenFull,
};
pub use error::Error;
pub use remote::Remote;
pub use runtime::Runtime;
#[doc(inline)]
pub use session::Session;

pub mod event {
    //! What a session's log holds.

    #[doc(inline)]
    pub use deputize_actors::protocol::{
        CloseReason, CommandId, Envelope, Event, EventKind, MessageId, Origin, RemoteTask, Setup,
        Timestamp,
    };
}

/// The README's examples are compiled as tests.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
