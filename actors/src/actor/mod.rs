//! The actors, which feed the machine and carry out its effects.
//!
//! ```text
//! SessionHandle ─▶ session actor ── supervises ──▶ job actor ─── owns ──▶ call tasks
//!                   ▲     │                        (one a run)                │
//!                   │     └─▶ journal                                         │
//!                   └──────────────────────── results ────────────────────────┘
//! ```
//!
//! No handler awaits a model, a tool or the journal.

mod attend_job;
mod children;
mod clock;
mod effects;
mod gateway;
mod handle;
mod job;
mod metrics;
mod model_job;
mod permits;
mod session;
mod spans;
mod store;
pub(crate) mod tool_job;
mod waiters;

pub use crate::machine::Rest;
pub use crate::machine::Resumption;
pub use clock::Clock;
pub use gateway::{Gateway, Rates};
pub use handle::{Asked, Ended, Links, Ports, SessionHandle};

/// The text of a panic.
pub fn panic_text(panic: &(dyn std::any::Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}
