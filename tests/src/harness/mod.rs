//! The benchmark harness.

mod command;
mod statistics;
mod task_files;
mod trials;
