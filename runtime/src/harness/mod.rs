//! The benchmark harness.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/harness.md"))]

mod check;
mod configuration;
mod file;
mod interval;
mod results;
mod suite;
mod task;
mod task_file;
mod trial;
mod trial_store;
mod workspace;

pub use self::check::{Answer, Check};
pub use self::configuration::Configuration;
pub use self::interval::Interval;
pub use self::results::{Difference, Regression, Results, Score};
pub use self::suite::Suite;
pub use self::task::Task;
pub use self::trial::{Trial, Verdict};
pub use crate::support::stats::Percentiles;
