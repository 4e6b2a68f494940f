//! `deputize bench`.

mod print;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use deputize::Error;
use deputize::harness::{Results, Suite, Verdict};
use deputize::journal::SqliteJournal;
use deputize::report::Report;
use serde_json::json;

use crate::exit::{Exit, Usage};
use crate::journal::{JournalFlag, Opened, data_directory};
use crate::output::{self, count};
use crate::output_file::{OutputFile, ReportFlag};
use crate::{demo, progress, signal, telemetry};

/// How many tasks an estimate tries.
const TASKS_TO_ESTIMATE: usize = 5;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize bench suite.toml --report suite.html
  deputize bench suite.toml --sample 50 --estimate
  deputize bench suite.toml --json > baseline.json
  deputize bench suite.toml --rescore baseline.json
  deputize bench suite.toml --baseline baseline.json

A suite that is interrupted goes on where it stopped when it is run again. The sessions are kept
only if --journal is given.")]
pub(crate) struct Bench {
    /// The suite
    file: PathBuf,
    /// Exit with 1 if a configuration is worse than in this output of --json
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How far a pass rate may fall below the baseline's, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share, requires = "baseline")]
    tolerance: f64,
    /// Run only the first N tasks
    #[arg(long, value_name = "N", conflicts_with = "sample")]
    limit: Option<NonZeroUsize>,
    /// Run only N tasks, drawn from --seed
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
    /// The seed of --sample
    #[arg(long, value_name = "N", default_value_t = 1, requires = "sample")]
    seed: u64,
    /// Try five tasks and forecast the whole bill; a later run does not pay for them again
    #[arg(long, conflicts_with_all = ["baseline", "csv", "report", "rescore"])]
    estimate: bool,
    /// Score the answers in this output of --json again, and call no agent
    #[arg(long, value_name = "FILE")]
    rescore: Option<PathBuf>,
    /// Forget the trials of an interrupted run
    #[arg(long)]
    fresh: bool,
    /// Write a row for each trial
    #[arg(long, value_name = "FILE")]
    csv: Option<OutputFile>,
    #[command(flatten)]
    report: ReportFlag,
    #[command(flatten)]
    journal: JournalFlag,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("give a number from 0 to 1")
}

impl Bench {
    pub(super) async fn run(self) -> Result<Exit> {
        let baseline =
            self.baseline.as_deref().map(|it| read_results("the baseline", it)).transpose()?;
        let stored = self.rescore.as_deref().map(|it| read_results("--rescore", it)).transpose()?;
        let (suite, scratch) = self.suite().await?;
        let (bar, signal) = (progress::bar(), signal::listen()?);
        let spending = bar.clone();
        let suite = suite.on_progress(progress::teller(&bar));
        let suite = suite.on_usage(move |usage| {
            spending.set_message(format!(", {} so far", output::usage(usage)));
        });
        let work = async {
            let results = match &stored {
                Some(stored) => suite.rescore(stored).await,
                None if self.estimate => {
                    let estimate = suite.estimate(TASKS_TO_ESTIMATE).await?;
                    bar.finish_and_clear();
                    if self.json {
                        output::json(&estimate)?;
                    } else {
                        print::estimate(&estimate)?;
                    }
                    return Ok(Exit::Success);
                }
                None => suite.run().await,
            };
            bar.finish_and_clear();
            let results = results?;
            // The checkpoint has gone, so nothing will be resumed from its journal.
            if let Some(scratch) =
                scratch.filter(|_| results.trials.iter().all(|it| it.verdict != Verdict::Skipped))
            {
                let _ = std::fs::remove_dir_all(scratch);
            }
            self.conclude(&results, baseline)
        };
        tokio::select! {
            biased;
            exit = signal => {
                bar.finish_and_clear();
                output::note("Interrupted. Run it again to go on with the trials that are left.");
                Ok(exit)
            }
            exit = Box::pin(work) => exit,
        }
    }

    fn conclude(&self, results: &Results, baseline: Option<Results>) -> Result<Exit> {
        let regressions =
            baseline.map(|it| results.regressions(&it, self.tolerance)).unwrap_or_default();
        if self.json {
            output::json(&output::merged(json!(results), json!({ "regressions": regressions })))?;
        } else {
            print::results(results)?;
        }
        self.csv.iter().try_for_each(|csv| csv.write(|file| results.write_csv(file)))?;
        self.report.write(|| Report::of_suite(results))?;

        let of = |verdict| results.trials.iter().filter(move |trial| trial.verdict == verdict);
        if let Some(first) = of(Verdict::ProviderError).next() {
            let trials = count(of(Verdict::ProviderError).count(), "trial");
            output::warning(format_args!("a provider spoiled {trials}, such as: {}", first.cause));
        }
        if let Some(first) = of(Verdict::Error).next() {
            output::warning(format_args!(
                "{} could not be set up or checked, such as: {}",
                count(of(Verdict::Error).count(), "trial"),
                first.cause
            ));
        }
        let skipped = of(Verdict::Skipped).count();
        if skipped > 0 {
            output::error(format_args!(
                "the budget was spent with {} left; raise it, and run the suite again to go on",
                count(skipped, "trial")
            ));
        }
        regressions.iter().for_each(output::error);
        Ok(if skipped == 0 && regressions.is_empty() { Exit::Success } else { Exit::Failure })
    }

    /// The suite, and the folder of the journal that it has only until it is over.
    async fn suite(&self) -> Result<(Suite, Option<PathBuf>)> {
        let suite = Suite::load(&self.file)?.fresh(self.fresh).runtime(|builder| {
            demo::provider(builder, demo::Pace::Instant)
                .provider_variables(true)
                .trace_content(telemetry::captures_content())
        });
        let (suite, part) = match (self.limit, self.sample) {
            (Some(tasks), _) => (suite.limit(tasks.get()), format!("-first-{tasks}")),
            (_, Some(tasks)) => {
                (suite.sample(tasks.get(), self.seed), format!("-sample-{tasks}-{}", self.seed))
            }
            _ => (suite, String::new()),
        };
        let keeping =
            |suite: Suite, journal: Opened| suite.runtime(move |builder| journal.keep(builder));
        let suite = if self.journal.is_given() {
            keeping(suite, self.journal.open().await?)
        } else {
            suite
        };
        if self.rescore.is_some() {
            return Ok((suite, None));
        }
        let Ok(folder) = data_directory() else {
            output::warning("there is no home directory, so an interrupted suite will start again");
            return Ok((suite, None));
        };
        let key =
            xxhash_rust::xxh3::xxh3_64(self.file.canonicalize()?.as_os_str().as_encoded_bytes());
        // A part has a checkpoint of its own, since finishing it must not forget the trials of the whole.
        let scratch = folder.join(format!("suites/{key:016x}{part}"));
        let suite = suite.checkpoint(scratch.with_extension("jsonl"));
        if self.journal.is_given() {
            return Ok((suite, None));
        }
        let journal = SqliteJournal::open(scratch.join("journal.db")).map_err(Error::from)?;
        Ok((keeping(suite, Opened::Sqlite(journal)), Some(scratch)))
    }
}

fn read_results(what: &str, path: &Path) -> Result<Results, Usage> {
    let refuse =
        |cause: &dyn std::fmt::Display| Usage(format!("{what} {}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| refuse(&error))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        refuse(&format_args!("it is not what `deputize bench --json` prints ({error})"))
    })
}
