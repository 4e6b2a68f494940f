//! `deputize sim`.

mod hunt;

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use deputize::report::Report;
use deputize::sim::{Percentiles, Scenario, Seeds, Simulation, Summary, Sweep};
use serde_json::json;

use crate::exit::Exit;
use crate::flags::name_and_value;
use crate::journal::JournalFlag;
use crate::output::{self, count, seconds};
use crate::output_file::ReportFlag;
use crate::progress;

/// Enough to see what kind of fault it is.
const MAX_VIOLATIONS: usize = 10;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize sim swarm.toml --sweep max_concurrent=1..25
  deputize sim swarm.toml --seeds 1..1000 --set faults.crash=0.01
  deputize sim --from 3f9a2c41d07b --set max_concurrent=12
  deputize sim --hunt --seeds 1..1000

With a scenario, the sessions are kept only if --journal is given.")]
pub(crate) struct Sim {
    /// The scenario
    #[arg(required_unless_present_any = ["from", "hunt"], conflicts_with = "from")]
    file: Option<PathBuf>,
    /// Predict a real session of the journal under other limits
    #[arg(long, value_name = "SESSION")]
    from: Option<String>,
    /// Look for bugs in the runtime, in a world that each seed draws for itself
    #[arg(long, conflicts_with_all = ["file", "from", "set", "sweep"])]
    hunt: bool,
    /// Play only these steps of a hunt's seed
    #[arg(
        long,
        value_name = "STEPS",
        value_delimiter = ',',
        requires = "hunt",
        conflicts_with = "seeds"
    )]
    only: Option<Vec<String>>,
    /// The seed that all chance comes from
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Run each seed from A to B, both included, on all cores
    #[arg(long, value_name = "A..B", value_parser = range, conflicts_with_all = ["seed", "sweep"])]
    seeds: Option<RangeInclusive<u64>>,
    /// Set a limit, or any key of the scenario such as faults.crash=0.01 (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    set: Vec<(String, String)>,
    /// Run once for each value of a setting, given as A..B or as a list with commas
    #[arg(long, value_name = "NAME=VALUES", value_parser = name_and_value)]
    sweep: Option<(String, String)>,
    #[command(flatten)]
    journal: JournalFlag,
    #[command(flatten)]
    report: ReportFlag,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let bounds = || {
        let (first, last) = text.split_once("..")?;
        Some(first.trim().parse().ok()?..=last.trim_start_matches('=').trim().parse().ok()?)
    };
    bounds().filter(|range| !range.is_empty()).ok_or("write it as A..B, such as 1..100")
}

impl Sim {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.hunt {
            if self.journal.is_given() {
                Err(crate::exit::Usage(
                    "a hunt keeps no sessions, so give --report instead of --journal".into(),
                ))?;
            }
            return self.hunt();
        }
        let bar = progress::bar();
        let simulation = self.simulation().await?.on_progress(progress::teller(&bar));
        let broken = match (&self.seeds, &self.sweep) {
            (Some(seeds), _) => {
                let seeds = simulation.run_seeds(seeds.clone())?;
                bar.finish_and_clear();
                self.report.write(|| Report::of_seeds(&seeds))?;
                self.conclude(
                    &seeds,
                    || print_seeds(&seeds),
                    seeds.broken.iter().map(|it| (it, None)),
                )?
            }
            (_, Some((setting, values))) => {
                let sweep = match range(values) {
                    Ok(range) => simulation.sweep(setting, range)?,
                    Err(_) => simulation.sweep(setting, values.split(',').map(str::trim))?,
                };
                bar.finish_and_clear();
                self.report.write(|| Report::of_sweep(&sweep))?;
                let runs = sweep
                    .points
                    .iter()
                    .map(|it| (&it.summary, Some(format!("{setting}={}", it.value))));
                self.conclude(&sweep, || print_sweep(&sweep), runs)?
            }
            (None, None) => {
                let summary = simulation.run()?;
                bar.finish_and_clear();
                if let Some(first) = summary.kept.first() {
                    let (sessions, show) =
                        (count(summary.kept.len(), "session"), self.journal.command("show", first));
                    output::note(format_args!("Kept {sessions}. To see the first: {show}"));
                }
                self.report.write(|| Report::of_simulation(&summary))?;
                self.conclude(&summary, || print_summary(&summary), [(&summary, None)])?
            }
        };
        Ok(if broken { Exit::Failure } else { Exit::Success })
    }

    async fn simulation(&self) -> Result<Simulation> {
        let simulation = if let Some(session) = &self.from {
            let view = self.journal.reader().await?.view(session).await?;
            output::note(
                "Held fixed: who spawned and messaged whom, each call's time and tokens, and the mail that \
                 each step had read. Left out: time between turns, downtime and background commands.",
            );
            Simulation::of_session(&view).await?
        } else {
            Simulation::new(Scenario::load(self.file.clone().unwrap_or_default())?)
        };
        let simulation = self
            .set
            .iter()
            .try_fold(simulation.seed(self.seed), |it, (name, value)| it.set(name, value))?;
        if !self.journal.is_given() || self.from.is_some() {
            return Ok(simulation);
        }
        if self.seeds.is_some() || self.sweep.is_some() {
            Err(crate::exit::Usage(
                "--journal keeps one run, so give --seed and --set instead".into(),
            ))?;
        }
        Ok(self.journal.open().await?.keep_simulated(simulation))
    }

    /// Prints a result and what broke in its runs, and says whether anything did.
    fn conclude<'a>(
        &self,
        result: &impl serde::Serialize,
        print: impl FnOnce() -> io::Result<()>,
        runs: impl IntoIterator<Item = (&'a Summary, Option<String>)>,
    ) -> Result<bool> {
        let mut violations = Vec::new();
        for (summary, setting) in runs {
            let command = self.reproduce(summary.seed, setting);
            summary.host_errors.keys().for_each(output::warning);
            for violation in &summary.violations {
                if violations.len() < MAX_VIOLATIONS {
                    output::error(format_args!("{violation}. To reproduce it: {command}"));
                }
                violations.push(output::merged(
                    json!(violation),
                    json!({ "seed": summary.seed, "reproduce": command }),
                ));
            }
        }
        if self.json {
            output::json(&output::merged(json!(result), json!({ "violations": violations })))?;
        } else {
            print()?;
            output::line(match violations.len() {
                0 => "\nNo guarantee broke.".into(),
                broken => format!("\n{} of the guarantees.", count(broken, "violation")),
            })?;
        }
        Ok(!violations.is_empty())
    }

    fn reproduce(&self, seed: u64, setting: Option<String>) -> String {
        let source = match &self.from {
            Some(session) => self.journal.command("sim --from", session),
            None => format!(
                "deputize sim {}",
                output::quoted(self.file.clone().unwrap_or_default().display())
            ),
        };
        let settings =
            self.set.iter().map(|(name, value)| format!("{name}={value}")).chain(setting);
        settings.fold(format!("{source} --seed {seed}"), |it, set| {
            format!("{it} --set {}", output::quoted(set))
        })
    }
}

fn outcomes(counts: &BTreeMap<&str, u64>) -> String {
    let parts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn spread(times: Percentiles) -> String {
    let [p50, p90, p99, max] = [times.p50, times.p90, times.p99, times.max].map(seconds);
    format!("median {p50}, p90 {p90}, p99 {p99}, longest {max}")
}

fn print_summary(run: &Summary) -> io::Result<()> {
    let recorded =
        run.recorded_makespan_s.map(|time| format!(" (the real session took {})", seconds(time)));
    output::facts([
        ("Makespan", seconds(run.makespan_s) + &recorded.unwrap_or_default()),
        (
            "Swarm",
            format!(
                "{} in {}, at most {} open",
                count(run.agents, "delegate"),
                count(run.sessions, "session"),
                run.peak_open_agents
            ),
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

fn print_seeds(seeds: &Seeds) -> io::Result<()> {
    output::facts([
        ("Seeds", seeds.runs.to_string()),
        ("Makespan", spread(seeds.makespan_s)),
        ("Outcomes", outcomes(&seeds.outcomes)),
        ("Usage in all", output::usage(seeds.usage)),
    ])
}

fn print_sweep(sweep: &Sweep) -> io::Result<()> {
    let rows = sweep.points.iter().map(|point| {
        let run = &point.summary;
        let (time, wait) = (seconds(run.makespan_s), seconds(run.queue_wait_s.p90));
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
    output::line(match &sweep.enough {
        Some(value) => format!(
            "\nPast {}={value}, more buys little: it has nine tenths of the gain.",
            sweep.setting
        ),
        None => "\nNo value is faster than the first.".into(),
    })
}
