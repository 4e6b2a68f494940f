//! What a simulation, a sweep and a search print.

use std::collections::BTreeMap;
use std::io;

use deputize::sim::{Percentiles, Search, Seeds, Summary, Sweep};

use crate::output::{self, count, seconds};

fn outcomes(counts: &BTreeMap<&str, u64>) -> String {
    let parts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn spread(times: Percentiles) -> String {
    let [p50, p90, p95, p99, max] =
        [times.p50, times.p90, times.p95, times.p99, times.max].map(seconds);
    format!("median {p50}, p90 {p90}, p95 {p95}, p99 {p99}, longest {max}")
}

/// Such as `10.0s, and from 9.1s to 12.4s`.
fn makespan(run: &Summary) -> String {
    let interval = run.forecast.iter().filter(|it| it.low_s < it.high_s);
    interval.fold(seconds(run.makespan_s), |time, it| {
        format!("{time}, and from {} to {}", seconds(it.low_s), seconds(it.high_s))
    })
}

/// Such as `agents=10 max_concurrent=3`.
pub(super) fn settings(settings: &BTreeMap<String, String>) -> String {
    settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

pub(super) fn summary(run: &Summary) -> io::Result<()> {
    let recorded =
        run.recorded_makespan_s.map(|time| format!(" (the real session took {})", seconds(time)));
    output::facts([
        ("Makespan", makespan(run) + &recorded.unwrap_or_default()),
        (
            "Swarm",
            format!(
                "{} in {}, at most {} open",
                count(run.agents, "delegate"),
                count(run.sessions, "session"),
                run.peak_open_agents
            ),
        ),
        ("A session", spread(run.session_s)),
        ("Its agents' waits, summed", spread(run.session_queue_s)),
        (
            "Its cost",
            run.session_cost.map_or("unknown".into(), |it| {
                format!("median ${:.4}, p95 ${:.4}", it.p50, it.p95)
            }),
        ),
        ("Outcomes", outcomes(&run.outcomes)),
        ("Coordinators", outcomes(&run.coordinator_outcomes)),
        ("Queue wait", spread(run.queue_wait_s)),
        (
            "Use of the cap",
            format!("{:.0}%, at most {} at once", run.cap_use * 100.0, run.peak_concurrent),
        ),
        ("Calls", format!("{} to models, {} to tools", run.model_calls, run.tool_calls)),
        ("Messages", run.messages.to_string()),
        (
            "Recoveries",
            format!("{} retried, {} restarted, {} resumed", run.retries, run.restarts, run.resumes),
        ),
        ("Usage", output::usage(run.usage)),
        ("Digest", format!("{} (seed {}, {})", run.digest, run.seed, count(run.events, "event"))),
    ])
}

pub(super) fn seeds(seeds: &Seeds) -> io::Result<()> {
    output::facts([
        ("Seeds", seeds.runs.to_string()),
        ("Makespan", spread(seeds.makespan_s)),
        ("Outcomes", outcomes(&seeds.outcomes)),
        ("Usage in all", output::usage(seeds.usage)),
    ])
}

pub(super) fn sweep(sweep: &Sweep) -> io::Result<()> {
    let rows = sweep.points.iter().map(|point| {
        let run = &point.summary;
        let (time, wait) = (makespan(run), seconds(run.queue_wait_s.p90));
        [
            point.value.clone(),
            time,
            output::cost(run.usage),
            wait,
            format!("{:.0}%", run.cap_use * 100.0),
            outcomes(&run.outcomes),
        ]
    });
    output::table(
        [&sweep.setting.to_uppercase(), "MAKESPAN", "COST", "P90 WAIT", "CAP USE", "OUTCOMES"],
        rows,
    )?;
    output::line(format_args!("\n{}", sweep.advice()))
}

pub(super) fn search(search: &Search) -> io::Result<()> {
    let rows = search.points.iter().map(|point| {
        let worst: Vec<_> = point
            .worst
            .iter()
            .map(|it| format!("{it:.4}").trim_end_matches('0').trim_end_matches('.').to_owned())
            .collect();
        [
            settings(&point.settings),
            seconds(point.makespan_s.p50),
            point.mean_cost.map_or_else(
                || format!("{:.0} tokens", point.mean_tokens),
                |it| format!("${it:.4}"),
            ),
            point.failures.to_string(),
            worst.join(", "),
            if point.meets { "yes" } else { "no" }.into(),
        ]
    });
    let worst = format!("WORST SEED {}", search.goals.join(", "));
    output::table(["SETTINGS", "MAKESPAN", "COST", "FAILURES", worst.trim_end(), "MEETS"], rows)?;
    let goals = search
        .goals
        .iter()
        .map(String::as_str)
        .chain(["no failure"])
        .collect::<Vec<_>>()
        .join(" and ");
    let seeds = count(search.seeds, "seed");
    output::line(match &search.best {
        Some(best) if best.settings.is_empty() => format!("\nIt has {goals} on {seeds}."),
        Some(best) => format!(
            "\nThe cheapest point that has {goals} on {seeds}: {}",
            settings(&best.settings)
        ),
        None => format!("\nNo point has {goals} on {seeds}."),
    })
}
