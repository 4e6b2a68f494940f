//! Agents across programs.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/serving.md"))]

mod a2a;
mod conversation;
mod guard;
mod hub;
mod listening;
mod mcp;
mod server;

pub use listening::Listening;
pub use server::Server;
