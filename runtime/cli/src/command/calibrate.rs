//! `deputize calibrate`.

use std::path::PathBuf;

use anyhow::Result;
use deputize::sim::{Calibration, Calls, Percentiles, Profile};

use crate::exit::{Exit, Usage};
use crate::flags::{self, RecipeFlags};
use crate::journal::JournalFlag;
use crate::output::{self, count};
use crate::output_file::OutputFile;
use crate::permissions::AccessFlags;
use crate::progress;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize calibrate --model ollama:qwen3 -o profile.toml
  deputize calibrate --journal sessions.db -o profile.toml
  deputize calibrate --calls calls.csv --check other-calls.csv -o profile.toml

With --calls, --from or --journal it calls no model, and --model only picks among the calls.")]
pub(crate) struct Calibrate {
    /// The model to measure, as PROVIDER:NAME or an alias
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    access: AccessFlags,
    /// The most input and output tokens to spend [default: 20000]
    #[arg(long, value_name = "N", conflicts_with_all = ["calls", "from", "given"])]
    max_tokens: Option<u64>,
    /// The most to spend in dollars, if that is less
    #[arg(long, value_name = "DOLLARS", conflicts_with_all = ["calls", "from", "given"])]
    max_cost: Option<f64>,
    /// Fit to a table of calls, with their model, tokens and seconds
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// Fit to this session of the journal (repeatable); --journal alone takes them all
    #[arg(long, value_name = "SESSION")]
    from: Vec<String>,
    #[command(flatten)]
    journal: JournalFlag,
    /// Say how far off the profile is on each conversation of another table of calls
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
    /// Write the profile here [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<OutputFile>,
}

impl Calibrate {
    pub(super) async fn run(self) -> Result<Exit> {
        let others = self.check.as_ref().map(Calls::load).transpose()?;
        let has_sessions = self.journal.is_given() || !self.from.is_empty();
        let profile = if has_sessions || self.calls.is_some() {
            let mut calls = self.calls.as_ref().map(Calls::load).transpose()?.unwrap_or_default();
            if has_sessions {
                self.add_sessions(&mut calls).await?;
            }
            Profile::fit(&self.model.iter().fold(calls, |calls, model| calls.only_model(model)))?
        } else {
            self.measure().await?
        };
        match &self.output {
            Some(file) => file.write(|file| write!(file, "{profile}"))?,
            None => output::line(profile.to_string().trim_end())?,
        }
        if let Some(calls) = &others {
            output::note(accuracy(&profile.errors(calls)));
        }
        Ok(Exit::Success)
    }

    async fn add_sessions(&self, calls: &mut Calls) -> Result<()> {
        let (reader, mut ids) = (self.journal.reader().await?, self.from.clone());
        if ids.is_empty() {
            ids.extend(reader.sessions(..).await?.iter().rev().map(|it| it.id.to_string()));
        }
        for id in ids {
            calls.add_session(&reader.view(id).await?).await?;
        }
        Ok(())
    }

    async fn measure(&self) -> Result<Profile> {
        if self.model.is_none() {
            Err(Usage("give --model to measure a server, or --calls, --from or --journal to fit calls that were made".into()))?;
        }
        let flags = RecipeFlags {
            model: self.model.clone(),
            access: self.access.clone(),
            ..RecipeFlags::default()
        };
        let calibration = Calibration::new(flags::builder(&flags.recipe(".".into()))?)?;
        let calibration =
            self.max_tokens.into_iter().try_fold(calibration, Calibration::max_tokens)?;
        let calibration = self.max_cost.into_iter().try_fold(calibration, Calibration::max_cost)?;
        let (tokens, cost) = (calibration.most_tokens(), calibration.most_cost());
        let cost = cost.map_or("at a price that is not known".into(), |cost| {
            format!("which cost at most {cost}")
        });
        output::note(format_args!(
            "This spends at most {tokens} tokens, {cost}. --max-tokens and --max-cost set that."
        ));
        let bar = progress::bar();
        let profile = calibration.on_progress(progress::teller(&bar)).run().await;
        bar.finish_and_clear();
        Ok(profile?)
    }
}

fn accuracy(errors: &[f64]) -> String {
    if errors.is_empty() {
        return "The profile has none of the models of those calls.".into();
    }
    let off = Percentiles::of(errors.iter().map(|it| 100.0 * it.abs()));
    let [under, over] = [-100.0, 100.0]
        .map(|scale| Percentiles::of(errors.iter().map(|it| scale * it)).p95 * scale / 100.0);
    format!(
        "On {}, the total model time is off by {:.1}% at the median, {:.1}% at p90 and {:.1}% at most. \
         Nine in ten errors are from {under:+.0}% to {over:+.0}%.",
        count(errors.len(), "conversation"),
        off.p50,
        off.p90,
        off.max
    )
}
