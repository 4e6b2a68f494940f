//! `deputize bench`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use deputize::harness::{Difference, Interval, Results, Score, Suite, Verdict};
use deputize::report::Report;
use serde_json::json;

use crate::exit::{Exit, Usage};
use crate::journal::{JournalFlag, data_directory};
use crate::output::{self, count, seconds};
use crate::output_file::{OutputFile, ReportFlag};
use crate::{demo, progress, signal, telemetry};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize bench suite.toml --report suite.html
  deputize bench suite.toml --json > baseline.json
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
        let (suite, bar) = (self.suite().await?, progress::bar());
        let baseline = self.baseline.as_deref().map(read_baseline).transpose()?;
        let (suite, signal) = (suite.on_progress(progress::teller(&bar)), signal::listen()?);
        let results = tokio::select! {
            biased;
            exit = signal => {
                bar.finish_and_clear();
                output::note("Interrupted. Run it again to go on with the trials that are left.");
                return Ok(exit);
            }
            results = suite.run() => results,
        };
        bar.finish_and_clear();
        let results = results?;

        let regressions =
            baseline.map(|it| results.regressions(&it, self.tolerance)).unwrap_or_default();
        if self.json {
            output::json(&output::merged(json!(results), json!({ "regressions": regressions })))?;
        } else {
            print(&results)?;
        }
        self.csv.iter().try_for_each(|csv| csv.write(|file| results.write_csv(file)))?;
        self.report.write(|| Report::of_suite(&results))?;

        let of = |verdict| results.trials.iter().filter(move |trial| trial.verdict == verdict);
        if let Some(first) = of(Verdict::ProviderError).next() {
            let trials = count(of(Verdict::ProviderError).count(), "trial");
            output::warning(format_args!("a provider spoiled {trials}, such as: {}", first.cause));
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

    async fn suite(&self) -> Result<Suite> {
        let mut suite = Suite::load(&self.file)?.runtime(|builder| {
            demo::provider(builder, demo::Pace::Instant)
                .provider_variables(true)
                .trace_content(telemetry::captures_content())
        });
        if self.journal.is_given() {
            let journal = self.journal.open().await?;
            suite = suite.runtime(move |builder| journal.keep(builder));
        }
        let Ok(folder) = data_directory() else {
            output::warning("there is no home directory, so an interrupted suite will start again");
            return Ok(suite);
        };
        let key =
            xxhash_rust::xxh3::xxh3_64(self.file.canonicalize()?.as_os_str().as_encoded_bytes());
        let checkpoint = folder.join(format!("suites/{key:016x}.jsonl"));
        if self.fresh && checkpoint.exists() {
            std::fs::remove_file(&checkpoint)?;
        }
        Ok(suite.checkpoint(checkpoint))
    }
}

fn read_baseline(path: &Path) -> Result<Results, Usage> {
    let refuse =
        |cause: &dyn std::fmt::Display| Usage(format!("the baseline {}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| refuse(&error))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        refuse(&format_args!("it is not what `deputize bench --json` prints ({error})"))
    })
}

fn print(results: &Results) -> io::Result<()> {
    let header = [
        "CONFIGURATION",
        "PASSED",
        "PASS RATE (95%)",
        "PROVIDER ERRORS",
        "P50",
        "P90",
        "TOKENS",
        "COST",
        "DELEGATIONS",
        "QUEUED",
    ];
    output::table(header, results.scores.iter().map(score))?;
    if !results.differences.is_empty() {
        output::line("")?;
        let header = ["PAIRED BY TASK (95%)", "PASS RATE, POINTS", "SECONDS", "TOKENS"];
        output::table(header, results.differences.iter().map(difference))?;
    }
    output::line(format_args!(
        "\nTokens, cost, delegations and queued time are means for one trial. In all: {}, {}.",
        count(results.trials.len(), "trial"),
        output::usage(results.usage)
    ))
}

fn score(score: &Score) -> [String; 10] {
    let rate = |it: Interval| {
        format!("{:.0}% ({:.0} to {:.0})", it.estimate * 100.0, it.low * 100.0, it.high * 100.0)
    };
    [
        score.configuration.clone(),
        format!("{}/{}", score.passed, score.passed + score.failed),
        score.pass_rate.map_or("none".into(), rate),
        score.provider_errors.to_string(),
        seconds(score.makespan_s.p50),
        seconds(score.makespan_s.p90),
        format!("{:.0}", score.mean_tokens),
        score.mean_cost.map_or("unknown".into(), |dollars| format!("${dollars:.4}")),
        format!("{:.1}", score.mean_delegations),
        seconds(score.mean_queue_s),
    ]
}

fn difference(pair: &Difference) -> [String; 4] {
    let signed = |interval: Option<Interval>, scale: f64, digits: usize| {
        interval.map_or("too few tasks".into(), |it| {
            let [estimate, low, high] =
                [it.estimate, it.low, it.high].map(|value| format!("{:+.digits$}", value * scale));
            format!("{estimate} ({low} to {high})")
        })
    };
    [
        format!("{} less {}", pair.configuration, pair.against),
        signed(pair.pass_rate, 100.0, 0),
        signed(pair.makespan_s, 1.0, 2),
        signed(pair.tokens, 1.0, 0),
    ]
}
