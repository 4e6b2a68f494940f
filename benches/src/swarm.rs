//! The simulator at scale.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::figure::{emit, peak_kib};

const SCENARIO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/million.toml");

/// Has the `deputize` that was built beside this program simulate the `million` scenario at some size,
/// with every delegate open from time zero.
pub fn simulate(sessions: u64, agents: u64) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("deputize"));
    command.args([
        "sim",
        SCENARIO,
        "--json",
        &format!("--set=sessions={sessions}"),
        &format!("--set=agents={agents}"),
    ]);
    let (started, mut child, mut peak) =
        (Instant::now(), command.stdout(Stdio::piped()).spawn()?, None);
    while child.try_wait()?.is_none() {
        peak = peak_kib(child.id()).or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    let (workload, all, took) =
        (format!("swarm-{sessions}x{agents}"), sessions * agents, started.elapsed());

    let run: Value = serde_json::from_slice(&child.wait_with_output()?.stdout)?;
    let expected = [
        ("violations", json!([])),
        ("peak_open_agents", json!(all)),
        ("outcomes", json!({ "completed": all })),
    ];
    ensure!(expected.iter().all(|(key, value)| run.get(key) == Some(value)), "the run was {run}");
    emit(&workload, took.as_secs_f64(), "s");
    emit(
        &workload,
        peak.context("only Linux reports the peak of memory")? / f64::from(1 << 20),
        "GiB",
    );
    Ok(())
}
