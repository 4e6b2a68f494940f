//! `deputize sim`.

mod hunt;
mod population;
mod print;

use std::collections::BTreeSet;
use std::io;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Result;
use deputize::report::Report;
use deputize::sim::population::Population;
use deputize::sim::{Goal, Grid, Profile, Scenario, Simulation, Summary};
use serde_json::json;

use crate::exit::{Exit, Usage};
use crate::flags::name_and_value;
use crate::journal::JournalFlag;
use crate::output::{self, count};
use crate::output_file::{OutputFile, ReportFlag};
use crate::permissions::AccessFlags;
use crate::progress;

/// How many seeds a goal must hold on, unless they are given.
const SEEDS_FOR_A_GOAL: u64 = 5;
/// Enough to see what kind of fault it is.
const MAX_VIOLATIONS: usize = 10;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize sim swarm.toml --sweep max_concurrent=1..25
  deputize sim swarm.toml --seeds 1..1000 --set faults.crash=0.01
  deputize sim swarm.toml --sweep max_concurrent=1..25 --goal 'session_s.p95<60s'
  deputize sim --from 3f9a2c41d07b --profile profile.toml --set max_concurrent=12
  deputize sim voter.toml --seeds 1..100 --csv measures.csv
  deputize sim --hunt --seeds 1..1000

With a scenario, the sessions are kept only if --journal is given, or a population has real models.")]
pub(crate) struct Sim {
    /// The scenario
    #[arg(required_unless_present_any = ["from", "hunt"], conflicts_with = "from")]
    file: Option<PathBuf>,
    /// Predict a real session of the journal under other limits
    #[arg(long, value_name = "SESSION")]
    from: Option<String>,
    /// Look for bugs in the runtime, in a world that each seed draws for itself
    #[arg(long, conflicts_with_all = ["file", "from", "set", "sweep", "goal", "profile", "csv", "base_url", "config"])]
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
    #[arg(long, value_name = "A..B", value_parser = range, conflicts_with = "seed")]
    seeds: Option<RangeInclusive<u64>>,
    /// Set a limit, or any key of the scenario such as faults.crash=0.01 (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    set: Vec<(String, String)>,
    /// Run once for each value of a setting, given as A..B or as a list with commas (repeatable)
    #[arg(long, value_name = "NAME=VALUES", value_parser = name_and_value)]
    sweep: Vec<(String, String)>,
    /// Find the cheapest point of the sweeps at which this holds on every seed (repeatable)
    ///
    /// It is any figure of --json and a bound, such as '`session_s.p95`<60s'. Without --seeds, five are run. The exit
    /// status is 1 if no point meets it.
    #[arg(long, value_name = "GOAL")]
    goal: Vec<Goal>,
    /// Give the models that `deputize calibrate` has measured their speeds from this file (repeatable)
    #[arg(long, value_name = "FILE")]
    profile: Vec<PathBuf>,
    /// Write a population's measures, with a row for each run, round and measure
    #[arg(long, value_name = "FILE")]
    csv: Option<OutputFile>,
    #[command(flatten)]
    access: AccessFlags,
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

/// The values of a `--sweep`.
fn values(text: &str) -> Box<dyn Iterator<Item = String> + '_> {
    match range(text) {
        Ok(range) => Box::new(range.map(|it| it.to_string())),
        Err(_) => Box::new(text.split(',').map(|it| it.trim().into())),
    }
}

impl Sim {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.hunt {
            if self.journal.is_given() {
                Err(Usage(
                    "a hunt keeps no sessions, so give --report instead of --journal".into(),
                ))?;
            }
            return self.hunt();
        }
        if let Some(file) = self.file.as_deref().filter(|file| Population::is_in(file)) {
            return self.study_population(Population::load(file)?).await;
        }
        let bar = progress::bar();
        // First, since a population's file that cannot be parsed comes here too.
        let simulation = self.simulation().await?.on_progress(progress::teller(&bar));
        if self.csv.is_some() || self.access.base_url.is_some() || self.access.config.is_some() {
            Err(Usage(
                "--csv, --base-url and --config are for a population, whose scenario names a game"
                    .into(),
            ))?;
        }
        let failed = match (&self.seeds, self.sweep.as_slice(), self.goal.is_empty()) {
            (None, [], true) => {
                let summary = simulation.run()?;
                bar.finish_and_clear();
                if let Some(first) = summary.kept.first() {
                    let (sessions, show) =
                        (count(summary.kept.len(), "session"), self.journal.command("show", first));
                    output::note(format_args!("Kept {sessions}. To see the first: {show}"));
                }
                self.report.write(|| Report::of_simulation(&summary))?;
                self.conclude(&summary, || print::summary(&summary), [(&summary, Vec::new())])?
            }
            (Some(seeds), [], true) => {
                let seeds = simulation.run_seeds(seeds.clone())?;
                bar.finish_and_clear();
                self.report.write(|| Report::of_seeds(&seeds))?;
                self.conclude(
                    &seeds,
                    || print::seeds(&seeds),
                    seeds.broken.iter().map(|it| (it, Vec::new())),
                )?
            }
            (None, [(setting, text)], true) => {
                let sweep = simulation.sweep(setting, values(text))?;
                bar.finish_and_clear();
                self.report.write(|| Report::of_sweep(&sweep))?;
                let runs = sweep.points.iter().map(|it| (&it.summary, vec![(setting, &it.value)]));
                self.conclude(&sweep, || print::sweep(&sweep), runs)?
            }
            (.., has_no_goal) => {
                let last =
                    self.seed.saturating_add(if has_no_goal { 0 } else { SEEDS_FOR_A_GOAL - 1 });
                let search = simulation.search(
                    &self.grid(),
                    &self.goal,
                    self.seeds.clone().unwrap_or(self.seed..=last),
                )?;
                bar.finish_and_clear();
                self.report.write(|| Report::of_search(&search))?;
                search.best.iter().flat_map(|it| &it.caveats).for_each(output::warning);
                let runs = search
                    .points
                    .iter()
                    .flat_map(|it| it.broken.iter().map(|run| (run, it.settings.iter().collect())));
                self.conclude(&search, || print::search(&search), runs)?
                    || !has_no_goal && search.best.is_none()
            }
        };
        Ok(if failed { Exit::Failure } else { Exit::Success })
    }

    fn grid(&self) -> Grid {
        self.sweep
            .iter()
            .fold(Grid::new(), |grid, (setting, text)| grid.vary(setting, values(text)))
    }

    async fn simulation(&self) -> Result<Simulation> {
        let simulation = if let Some(session) = &self.from {
            let view = self.journal.reader().await?.view(session).await?;
            output::note(
                "Held fixed: who spawned and messaged whom, what each call wrote, its time unless a profile gives \
                 that, and the mail that each step had read. Left out: time between turns, downtime and background \
                 commands.",
            );
            Simulation::of_session(&view).await?
        } else {
            Simulation::new(Scenario::load(self.file.clone().unwrap_or_default())?)
        };
        let simulation = self
            .set
            .iter()
            .try_fold(simulation.seed(self.seed), |it, (name, value)| it.set(name, value))?;
        let simulation = self.profile.iter().try_fold(simulation, |it, path| {
            Profile::load(path).map(|profile| it.profile(profile))
        })?;
        if !self.journal.is_given() || self.from.is_some() {
            return Ok(simulation);
        }
        if self.seeds.is_some() || !self.sweep.is_empty() || !self.goal.is_empty() {
            Err(Usage("--journal keeps one run, so give --seed and --set instead".into()))?;
        }
        Ok(self.journal.open().await?.keep_simulated(simulation))
    }

    /// Prints a result and what broke in its runs, and says whether anything did.
    fn conclude<'a>(
        &self,
        result: &impl serde::Serialize,
        print: impl FnOnce() -> io::Result<()>,
        runs: impl IntoIterator<Item = (&'a Summary, Vec<(&'a String, &'a String)>)>,
    ) -> Result<bool> {
        let (mut violations, mut caveats) = (Vec::new(), BTreeSet::new());
        for (summary, settings) in runs {
            let command = self.reproduce(summary.seed, &settings);
            summary
                .forecast
                .iter()
                .flat_map(|it| &it.caveats)
                .filter(|it| caveats.insert(*it))
                .for_each(output::warning);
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

    fn reproduce(&self, seed: u64, swept: &[(&String, &String)]) -> String {
        let source = match &self.from {
            Some(session) => self.journal.command("sim --from", session),
            None => format!(
                "deputize sim {}",
                output::quoted(self.file.clone().unwrap_or_default().display())
            ),
        };
        let settings =
            self.set.iter().map(|(name, value)| (name, value)).chain(swept.iter().copied());
        let settings = settings.map(|(name, value)| {
            format!(" --set {}", output::quoted(format_args!("{name}={value}")))
        });
        let profiles = self
            .profile
            .iter()
            .map(|path| format!(" --profile {}", output::quoted(path.display())));
        format!("{source} --seed {seed}{}", settings.chain(profiles).collect::<String>())
    }
}
