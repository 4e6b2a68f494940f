//! `deputize sim` on a population's scenario.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;
use deputize::report::Report;
use deputize::sim::Percentiles;
use deputize::sim::population::{Observation, Observations, Population};

use super::{Sim, print};
use crate::exit::{Exit, Usage};
use crate::output::{self, count};
use crate::progress;

/// A single run's table has about this many rounds and measures. The CSV has them all.
const ROWS: usize = 20;
const MEASURES: usize = 6;

impl Sim {
    pub(super) async fn study_population(&self, population: Population) -> Result<Exit> {
        if !self.goal.is_empty() || !self.profile.is_empty() {
            Err(Usage("--goal and --profile are for a scenario that names a pattern, and this names a game".into()))?;
        }
        let mut population =
            self.set.iter().try_fold(population, |it, (name, value)| it.set(name, value))?;
        let has_models =
            population.has_models() || self.sweep.iter().any(|(name, _)| name.ends_with("model"));
        if has_models {
            population = population.runtime(self.access.clone().for_models()?);
        }
        if has_models || self.journal.is_given() {
            population = self.journal.open().await?.keep_population(population);
        }
        let (bar, seeds) = (progress::bar(), self.seeds.clone().unwrap_or(self.seed..=self.seed));
        let (population, grid) = (population.on_progress(progress::teller(&bar)), self.grid());
        let study = tokio::task::spawn_blocking(move || population.study(&grid, seeds)).await??;
        bar.finish_and_clear();

        if self.json {
            output::json(&study)?;
        } else {
            print(&study)?;
        }
        self.csv.iter().try_for_each(|csv| csv.write(|file| study.write_csv(file)))?;
        self.report.write(|| Report::of_population(&study))?;
        let stopped = study.runs.iter().find_map(|it| Some((it.seed, it.stopped.as_ref()?)));
        if let Some((seed, cause)) = &stopped {
            output::error(format_args!("seed {seed} stopped, since {cause}"));
        }
        Ok(if stopped.is_some() { Exit::Failure } else { Exit::Success })
    }
}

fn print(study: &Observations) -> io::Result<()> {
    if let [only] = study.runs.as_slice() {
        print_rounds(only)?;
    }
    let rows = study.points().map(|runs| {
        let mut endings = BTreeMap::<_, u64>::new();
        for it in runs {
            *endings.entry((it.consensus.is_none(), it.consensus.as_deref())).or_default() += 1;
        }
        let endings = endings.iter().map(|((_, state), runs)| {
            state.map_or(format!("{runs} with none"), |it| format!("{runs} on {it}"))
        });
        let rounds = Percentiles::of(runs.iter().map(|it| it.rounds_played() as f64));
        [
            runs.first()
                .map(|it| print::settings(&it.settings))
                .filter(|it| !it.is_empty())
                .unwrap_or("as written".into()),
            runs.len().to_string(),
            output::brief(&endings.collect::<Vec<_>>().join(", "), 80),
            format!("median {}, most {}", rounds.p50, rounds.max),
        ]
    });
    output::table(["SETTINGS", "SEEDS", "CONSENSUS", "ROUNDS"], rows)?;
    let usage: deputize::Usage = study.runs.iter().map(|it| it.usage).sum();
    if usage.total() == 0 {
        return Ok(());
    }
    let [replayed, unclear] =
        [|it: &Observation| it.replayed_tokens, |it: &Observation| it.unclear_answers]
            .map(|figure| study.runs.iter().map(figure).sum::<u64>());
    let (usage, unclear) = (output::usage(usage), count(unclear, "unclear answer"));
    output::line(format_args!(
        "\nThe models used {usage}, and gave {unclear}. Of the tokens, {replayed} were replayed from the journal."
    ))
}

fn print_rounds(run: &Observation) -> io::Result<()> {
    let last = run.rounds_played();
    let shown = run
        .rounds
        .iter()
        .enumerate()
        .filter(|(round, _)| round % last.div_ceil(ROWS).max(1) == 0 || *round == last);
    let rows = shown.map(|(round, measures)| {
        let measures = measures
            .iter()
            .take(MEASURES)
            .map(|(name, value)| format!("{name} {}", (value * 1e3).round() / 1e3));
        [round.to_string(), measures.collect::<Vec<_>>().join(", ")]
    });
    output::table(["ROUND", "MEASURES"], rows)?;
    output::line("")
}
