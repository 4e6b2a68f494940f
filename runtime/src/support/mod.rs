//! What every other layer builds on: errors, files that people write, HTTP, processes and statistics.

pub(crate) mod access;
pub(crate) mod attachment_file;
pub(crate) mod diagnostic;
pub(crate) mod error;
#[cfg(any(feature = "a2a", feature = "mcp", feature = "providers", feature = "web"))]
pub(crate) mod http;
#[cfg(any(feature = "a2a", feature = "serve"))]
pub(crate) mod old_a2a;
pub(crate) mod places;
pub(crate) mod process;
pub(crate) mod roster_error;
#[cfg(any(feature = "harness", feature = "report", feature = "sim"))]
pub(crate) mod stats;
#[cfg(any(feature = "harness", feature = "sim"))]
pub(crate) mod table;
pub(crate) mod text_file;
pub(crate) mod toml_file;
#[cfg(any(feature = "a2a", feature = "mcp", feature = "serve"))]
pub(crate) mod trace;
pub(crate) mod user_command;
pub(crate) mod variables;
