//! Agents across programs.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/serving.md"))]

mod a2a;
mod admission;
mod api;
mod contexts;
mod conversation;
mod guard;
mod listening;
mod mcp;
mod requests;
mod routes;
mod server;
mod state;

pub use api::{Api, Caller};
pub use listening::Listening;
pub use server::Server;
