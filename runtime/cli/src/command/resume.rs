//! `deputize resume`.

use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use deputize::report::Report;
use deputize::session::{ResumeBuilder, Schedule};

use crate::approval;
use crate::exit::{Exit, Usage};
use crate::flags::{self, LimitFlags};
use crate::journal::{self, JournalFlag};
use crate::output_file::ReportFlag;
use crate::permissions::ResumeFlags;
use crate::prompt::PromptFlags;
use crate::result::ResultFlags;
use crate::turn::{Next, Watch, conclude};
use crate::{output, signal};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The model, base URL, workspace and limits come from the journal, unless a flag gives them."
)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Resume {
    /// The session's id
    #[arg(required_unless_present = "last")]
    session: Option<String>,

    /// The next turn's prompt, or - to read it from standard input
    prompt: Option<String>,
    #[command(flatten)]
    with: PromptFlags,

    /// In place of SESSION, the latest session of the current folder
    #[arg(long, conflicts_with = "prompt")]
    last: bool,

    /// Move the session to this model, as PROVIDER:NAME or an alias
    #[arg(long)]
    model: Option<String>,

    /// Go on with the work that a budget or an outage cut short; raising that budget with --set implies it
    #[arg(long, conflicts_with = "prompt")]
    retry: bool,

    #[command(flatten)]
    recipe: ResumeFlags,

    #[command(flatten)]
    limits: LimitFlags,

    #[command(flatten)]
    journal: JournalFlag,

    #[command(flatten)]
    report: ReportFlag,
    #[command(flatten)]
    result: ResultFlags,
    /// Go on hosting the session for as long as it has schedules
    #[arg(long)]
    stay: bool,
    /// Print the new events as JSON Lines instead of the reply
    #[arg(long)]
    json: bool,
}

impl Resume {
    pub(super) async fn run(self) -> Result<Exit> {
        let reader = self.journal.reader().await?;
        let (id, prompt) = match self.session {
            Some(id) if !self.last => (id, self.prompt),
            prompt => (journal::last_session(&reader, Path::new(".")).await?, prompt),
        };
        if self.retry && prompt.is_some() {
            Err(Usage("--retry takes no prompt".into()))?;
        }
        if self.with.is_given() && prompt.is_none() {
            Err(Usage("--file and --schema go with a prompt".into()))?;
        }
        let (prompt, stored) =
            (prompt.map(|it| self.with.read(it)).transpose()?, reader.view(&id).await?);
        let mut recipe = flags::recipe_of(&stored).await?;
        let (is_quiet, last_turn) = (stored.is_quiet().await?, stored.last_turn().await?);
        let lifts =
            |(name, _)| is_quiet && last_turn.as_ref().is_some_and(|it| it.was_cut_short_by(name));
        let next = match prompt {
            Some(prompt) => Next::Prompt(prompt),
            // A turn in progress goes on by itself.
            None if is_quiet && self.retry || self.limits.settings().any(lifts) => Next::Retry,
            None => Next::Nothing,
        };
        let is_wanted =
            |it: &Schedule| self.stay || SystemTime::from(it.next_at) <= SystemTime::now();
        let changes_nothing = self.limits.settings().next().is_none()
            && self.model.is_none()
            && !stored.schedules().await?.iter().any(is_wanted)
            && stored.inbox().await?.is_empty();
        if is_quiet && next == Next::Nothing && changes_nothing {
            if let Some(file) = &self.report.file {
                file.write_report(&Report::of_session(&stored).await?)?;
            }
            output::note("No turn is in progress. Give a prompt to start the next.");
            let (turn, standing) = (last_turn.as_ref(), self.result.look(&stored).await?);
            turn.map_or(Ok(()), |_| self.result.write(&stored, turn, &standing))?;
            return Ok(self.result.judge(conclude(turn, self.json)?, turn, &standing));
        }

        let from_seq = stored.seq().await? + 1;
        if let Some(model) = &self.model {
            recipe.set_model(model);
        }
        self.recipe.apply(&mut recipe);
        drop((stored, reader));

        let signal = signal::listen()?;
        let builder = approval::for_person(flags::builder(&recipe)?);
        let runtime = self.journal.open().await?.keep(builder).build()?;
        let resume = self.model.iter().fold(runtime.resume(&id), ResumeBuilder::model);
        let session =
            self.limits.settings().fold(resume, |it, (name, value)| it.set(name, value)).await?;
        let watch = Watch {
            session: &session,
            journal: Some(&self.journal),
            from_seq,
            json: self.json,
            report: &self.report,
            result: &self.result,
            stays: self.stay,
        };
        let ended = watch.run(next, signal.guarding(&runtime)).await;
        runtime.shutdown().await;
        ended
    }
}
