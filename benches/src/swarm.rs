//! The simulator at scale.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use deputize::sim::Simulation;

use crate::figure::emit;

/// Simulates the `million` scenario at another size, with every delegate open from time zero.
pub fn simulate(sessions: u64, agents: u64) -> Result<()> {
    let simulation = Simulation::new(include_str!("../scenarios/million.toml").parse()?);
    let (simulation, started) =
        (simulation.set("sessions", sessions)?.set("agents", agents)?, Instant::now());
    let run = simulation.run()?;
    let (workload, all) = (format!("swarm-{sessions}x{agents}"), sessions * agents);
    ensure!(run.violations.is_empty() && run.peak_open_agents == all, "the run was {run:?}");
    ensure!(run.outcomes == [("completed", all)].into(), "the outcomes were {:?}", run.outcomes);
    emit(&workload, started.elapsed().as_secs_f64(), "s");
    emit(
        &workload,
        peak_kib().context("only Linux reports the peak of memory")? / f64::from(1 << 20),
        "GiB",
    );
    Ok(())
}

fn peak_kib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
