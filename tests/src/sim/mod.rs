//! The simulator.

mod checker;
mod command;
mod forecasts;
mod goals;
mod hunt;
mod own_code;
mod populations;
mod scenarios;
mod servers;
mod what_if;

use deputize::sim::{Simulation, Summary};

use crate::support::*;

const PATTERNS: [&str; 6] = ["fanout", "pipeline", "tree", "gossip", "board", "review"];
const FAULTY: &str = include_str!("../../../benches/scenarios/faulty.toml");

/// A pattern, with settings as in `agents=3 faults.crash=0.1`.
fn simulation(pattern: &str, settings: &str) -> Simulation {
    let simulation = Simulation::new(format!("pattern = '{pattern}'").parse().unwrap());
    let settings = settings.split_whitespace().map(|it| it.split_once('=').unwrap());
    settings.fold(simulation, |it, (name, value)| it.set(name, value).unwrap())
}

/// The summary of a run in which nothing may break.
#[track_caller]
fn sound(simulation: &Simulation) -> Summary {
    let summary = simulation.run().unwrap();
    assert_eq!(summary.violations, []);
    assert_eq!(summary.host_errors, [].into());
    summary
}

fn makespan(summary: &Summary) -> Duration {
    Duration::from_millis(format!("{:.0}", summary.makespan_s * 1e3).parse().unwrap())
}
