//! Agents across programs.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/serving.md"))]

mod a2a;
mod conversation;
mod guard;
mod listening;
mod mcp;
mod server;
mod state;

pub use listening::Listening;
pub use server::Server;
