//! Swarms in virtual time.
//!
#![cfg_attr(any(doc, doctest), doc = include_str!("../../docs/simulation.md"))]

mod checker;
mod dice;
mod faults;
mod forecast;
mod grid;
mod host;
mod hunt;
mod journal;
mod models;
mod pattern;
pub mod population;
mod prefix;
mod provider;
mod recording;
#[cfg(feature = "report")]
mod report;
mod scenario;
mod search;
mod server;
mod simulation;
mod speed;
mod study;
mod tally;
mod values;
mod world;

pub use self::checker::{Checker, Guarantee, Violation};
pub use self::dice::Dice;
pub use self::forecast::{Calibration, Calls, Forecast, Profile};
pub use self::grid::Grid;
pub use self::host::Arrival;
pub use self::hunt::{Finding, Findings, Hunt, StoryStep};
pub use self::scenario::Scenario;
pub use self::search::{Goal, Search, SearchPoint};
pub use self::simulation::Simulation;
pub use self::study::{Seeds, Sweep, SweepPoint};
pub use self::tally::Summary;
pub use crate::support::stats::Percentiles;
