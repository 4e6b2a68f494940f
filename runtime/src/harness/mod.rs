//! The benchmark harness.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/harness.md"))]

mod check;
mod conclusion;
mod configuration;
mod data;
mod diagnosis;
mod estimate;
mod file;
mod grading;
mod interval;
mod judge;
mod logs;
mod matrix;
mod plan;
mod referee;
mod rescore;
mod results;
mod score;
mod script;
mod suite;
mod suite_run;
mod task;
mod template;
mod trial;
mod trial_store;
mod workspace;

pub use self::check::{Answer, Check};
pub use self::configuration::{Configuration, Pattern};
pub use self::diagnosis::Diagnosis;
pub use self::estimate::Estimate;
pub use self::interval::Interval;
#[cfg(feature = "report")]
pub(crate) use self::logs::disagreements;
pub use self::results::{Difference, Regression, Results};
pub use self::score::Score;
pub use self::suite::Suite;
pub use self::task::Task;
pub use self::template::Template;
pub use self::trial::{Grade, Trial, Verdict};
pub use crate::support::stats::Percentiles;
