//! Tests of Deputize through its public API and its command line.

#![expect(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a helper that fails should fail its test"
)]

mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod definitions;
mod embedding;
mod guarantees;
mod harness;
mod http;
mod outcomes;
mod people;
mod projects;
mod providers;
mod replay;
mod report;
mod serving;
mod sessions;
mod sim;
mod support;
mod teams;
mod testing;
mod tools;
mod tutorial;
mod words;
mod workflows;
