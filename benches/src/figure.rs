//! Taking and printing a measurement.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cpu_time::ProcessTime;
use serde_json::json;

/// How long a rate is measured for. The peers use the same.
const PERIOD: Duration = Duration::from_secs(3);

/// Prints one figure as a line of JSON, to four significant digits.
pub fn emit(workload: &str, value: f64, unit: &str) {
    let value: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    let version = env!("CARGO_PKG_VERSION");
    println!(
        "{}",
        json!({ "peer": "deputize", "version": version, "workload": workload, "value": value, "unit": unit })
    );
}

/// Warms up, repeats a batch of `size` operations for three seconds, and prints the wall rate and
/// the CPU time of one operation.
pub async fn rate(
    workload: &str,
    noun: &str,
    size: usize,
    mut batch: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    batch().await?;
    let (mut done, wall, cpu) = (0, Instant::now(), ProcessTime::try_now()?);
    while wall.elapsed() < PERIOD {
        batch().await?;
        done += size;
    }
    emit(workload, done as f64 / wall.elapsed().as_secs_f64(), &format!("{noun}s/s"));
    emit(workload, cpu.try_elapsed()?.as_secs_f64() / done as f64, &format!("cpu_s/{noun}"));
    Ok(())
}

/// The process's resident memory.
pub fn resident_kib() -> Result<f64> {
    Ok(memory_stats::memory_stats().context("this system reports no memory use")?.physical_mem
        as f64
        / 1024.0)
}

/// The middle one of some times, in seconds.
pub fn median(times: impl IntoIterator<Item = Duration>) -> f64 {
    deputize::sim::Percentiles::of(times.into_iter().map(|time| time.as_secs_f64())).p50
}

/// The most memory that a process has held, on Linux.
pub fn peak_kib(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
