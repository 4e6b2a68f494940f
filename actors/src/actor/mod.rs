//! The actors, which feed the state machine and carry out its effects.
//!
//! ```text
//! SessionHandle ─▶ session actor ── supervises ──▶ agent actor ── owns ──▶ call tasks
//!                   ▲     │                        (one a run)                 │
//!                   │     └─▶ journal                                          │
//!                   └──────────────────────── reports ─────────────────────────┘
//! ```
//!
//! No handler awaits a model, a tool or the journal.

mod agent;
mod clock;
mod crew;
mod gateway;
mod handle;
mod load;
mod outbox;
mod rehearsal;
mod session;
mod spans;
mod tool_job;

pub use clock::Clock;
pub use gateway::{Gateway, Rates};
pub use handle::{Asked, Ended, Ports, SessionHandle};
pub use load::Loader;
pub use rehearsal::{Rehearsal, Rerun};

/// The text of a panic.
pub fn panic_text(panic: &(dyn std::any::Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}
