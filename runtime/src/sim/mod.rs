//! Swarms in virtual time.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/simulation.md"))]

mod checker;
mod dice;
mod faults;
mod host;
mod hunt;
mod journal;
mod pattern;
mod provider;
mod recording;
#[cfg(feature = "report")]
mod report;
mod scenario;
mod simulation;
mod study;
mod tally;
mod values;
mod world;

pub use self::checker::{Checker, Guarantee, Violation};
pub use self::dice::Dice;
pub use self::host::Arrival;
pub use self::hunt::{Finding, Findings, Hunt, Step};
pub use self::scenario::Scenario;
pub use self::simulation::Simulation;
pub use self::study::{Seeds, Sweep, SweepPoint};
pub use self::tally::Summary;
pub use crate::support::stats::Percentiles;
