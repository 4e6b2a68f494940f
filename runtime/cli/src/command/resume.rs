//! `deputize resume`.

use anyhow::Result;
use deputize::report::Report;

use crate::approval::Approvals;
use crate::exit::{Exit, Usage};
use crate::host::{Access, Host, LimitFlags};
use crate::journal::JournalFlag;
use crate::output_file::ReportFlag;
use crate::turn::{Watch, conclude, read_prompt};
use crate::{output, signal};

#[derive(Debug, clap::Args)]
#[command(after_help = "The model, base URL, workspace and limits come from the journal.")]
pub(crate) struct Resume {
    /// The session's id
    session: String,

    /// The next turn's prompt, or - to read it from standard input
    prompt: Option<String>,

    #[command(flatten)]
    access: Access,

    #[command(flatten)]
    limits: LimitFlags,

    #[command(flatten)]
    journal: JournalFlag,

    #[command(flatten)]
    report: ReportFlag,
    /// Print the new events as JSON Lines instead of the reply
    #[arg(long)]
    json: bool,
}

impl Resume {
    pub(super) async fn run(self) -> Result<Exit> {
        let prompt = self.prompt.map(read_prompt).transpose()?;
        let stored = self.journal.reader().await?.view(&self.session).await?;
        if let Some(workflow) = stored.workflow().await? {
            Err(Usage(format!(
                "this is the workflow {:?}; start it with this id from the program that has its code",
                workflow.name
            )))?;
        }
        if stored.is_quiet().await? && prompt.is_none() && self.limits.settings().next().is_none() {
            if let Some(file) = &self.report.file {
                file.write_report(&Report::of_session(&stored).await?)?;
            }
            output::note("No turn is in progress. Give a prompt to start the next.");
            return conclude(stored.last_turn().await?.as_ref(), self.json);
        }

        let (setup, from_seq) = (stored.setup().await?, stored.seq().await? + 1);
        let model = stored.agent("main").await?.origin.model.as_ref().map(ToString::to_string);
        let mut host = Host::of(&setup)?.unwrap_or(Host { model, ..Host::default() });
        if !host.demo {
            // The base URL belongs to that model's provider, whatever the config file now says.
            host.model = host.model.or(setup.default_model().map(ToString::to_string));
        }
        host.access = host.access.overridden_by(self.access);
        drop(stored);

        let signal = signal::listen()?;
        let (builder, approvals) = Approvals::attach(host.builder(&setup.workspace)?);
        let runtime = self.journal.open().await?.keep(builder).build()?;
        let resume = runtime.resume(&self.session);
        let session =
            self.limits.settings().fold(resume, |it, (name, value)| it.set(name, value)).await?;
        let watch = Watch {
            session: &session,
            journal: Some(&self.journal),
            approvals,
            from_seq,
            json: self.json,
            report: &self.report,
        };
        let ended = watch.run(prompt, signal).await;
        runtime.shutdown().await;
        ended
    }
}
