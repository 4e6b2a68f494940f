//! Sessions that fail over.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/deployment.md"))]

mod activity;
mod attempt;
mod backlog;
mod client;
mod job;
mod journal_watch;
mod payload;
mod placement;
mod prompt_progress;
mod rest;
mod submit;
mod worker;

pub use client::{Cluster, Temporal};
pub use submit::{SubmitRequest, SubmittedTurn, SubmittedWorkflow};
pub use worker::Worker;
