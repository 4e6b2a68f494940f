//! Sessions that fail over.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/deployment.md"))]

mod attempt;
mod client;
mod host;
mod job;
mod placement;
mod submit;
mod trail;
mod worker;

pub use client::{Cluster, Temporal};
pub use submit::{SubmitRequest, SubmittedTurn, SubmittedWorkflow};
pub use worker::Worker;
