//! Deputize.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../docs/library.md"))]

// The layers, from the bottom. Each imports only from those before it, which `tests/layers` checks.
mod support;

pub mod journal;

pub mod definition;

pub mod model;

pub mod tool;

mod runtime;

#[cfg(feature = "serve")]
pub mod serve;

#[cfg(feature = "temporal")]
pub mod cluster;

pub mod testing;

#[cfg(feature = "harness")]
pub mod harness;

#[cfg(feature = "report")]
pub mod report;

#[cfg(feature = "sim")]
pub mod sim;

#[doc(inline)]
pub use deputize_actors::port::Tool;
#[doc(inline)]
pub use deputize_actors::protocol::{
    AgentId, AgentOutcome, AgentState, Allowance, Attachment, Balance, Budget, Cost, Definition,
    Failure, InvalidId, LimitError, Limits, Outcome, Party, Question, Refusal, RunId, SessionId,
    Spending, Status, Turn, Usage, Wake, WhenFull,
};
pub use model::remote::Remote;
#[doc(inline)]
pub use runtime::session::Session;
pub use runtime::{Config, Runtime, RuntimeBuilder};
#[doc(inline)]
pub use runtime::{recipe, session, workflow};
pub use support::error::Error;

pub mod attachment {
    //! Images and PDFs, for prompts, tasks, messages and the results of tools.

    #[doc(inline)]
    pub use deputize_actors::protocol::{AttachmentError, MediaType};

    pub use crate::support::attachment_file::read;
}

pub mod command {
    //! All that a host can do to a session, as data. Give one to [`Session::command`](crate::Session::command).

    #[doc(inline)]
    pub use deputize_actors::protocol::{HostCommand, HostReply, Outgoing, Prompt, Spawn};
}

pub mod hook {
    //! The host's say in what agents do: hooks around every call, and approval of those that it has
    //! not allowed beforehand.

    #[doc(inline)]
    pub use deputize_actors::protocol::{ApprovalId, ApprovalRequest, Decision};

    pub use crate::tool::hook::{Approval, Hook, ToolUse};
}

pub mod mcp {
    //! The Model Context Protocol: tools from other programs.

    pub use crate::definition::mcp_server::McpServer;
    #[cfg(feature = "mcp")]
    pub use crate::tool::mcp::{Login, LoginRequest, McpStatus};
}

pub mod event {
    //! What a session's log holds.

    #[doc(inline)]
    pub use deputize_actors::protocol::{
        CloseReason, CommandId, Envelope, Event, EventKind, KeyUse, MailLeft, MessageId,
        ModelChange, Origin, Reminder, RemoteTask, Setup, Timestamp, UnreadMail,
    };
}

/// The manual's page on services has an example, which is compiled as a test.
#[cfg(doctest)]
#[doc = include_str!("../docs/services.md")]
struct Services;

/// So has its page on the HTTP API.
#[cfg(all(doctest, feature = "serve"))]
#[doc = include_str!("../docs/http.md")]
struct Http;

/// And its guide to a web service.
#[cfg(doctest)]
#[doc = include_str!("../docs/guides/web-service.md")]
struct WebService;

/// The README's examples are compiled as tests.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
