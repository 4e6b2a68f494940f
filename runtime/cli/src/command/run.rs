//! `deputize run`.

use std::path::PathBuf;

use anyhow::Result;
use deputize::definition::Level;
use deputize::{Error, Runtime};

use crate::approval::Approvals;
use crate::exit::{Exit, Usage};
use crate::host::{Host, LimitFlags};
use crate::journal::JournalFlag;
use crate::output_file::ReportFlag;
use crate::turn::{Watch, read_prompt};
use crate::{output, signal};

/// A public collection of agents can have hundreds, which would bury the turn.
const MAX_WARNINGS: usize = 5;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize run --model anthropic:claude-sonnet-4-6 'Compare our three storage back ends'
  git diff | deputize run --model openai-chat:qwen3 --base-url http://127.0.0.1:8080 -")]
pub(crate) struct Run {
    /// What to ask the coordinator, or - to read it from standard input
    pub(super) prompt: String,

    /// The workspace: the folder that agents work in
    #[arg(short = 'C', value_name = "DIR", default_value = ".")]
    pub(super) workspace: PathBuf,

    /// Make this definition the coordinator: NAME, or NAME@VERSION from the registry
    #[arg(long, value_name = "NAME")]
    pub(super) agent: Option<String>,

    /// Let any two agents message each other, and give them a task board
    #[arg(long)]
    pub(super) team: bool,

    #[command(flatten)]
    pub(super) session: SessionFlags,
    #[command(flatten)]
    pub(super) host: Host,
}

/// The flags of every command that starts a session.
#[derive(Debug, clap::Args)]
pub(super) struct SessionFlags {
    #[command(flatten)]
    limits: LimitFlags,

    #[command(flatten)]
    journal: JournalFlag,

    /// The new session's id [default: random]
    #[arg(long = "session", value_name = "ID")]
    id: Option<String>,

    #[command(flatten)]
    report: ReportFlag,
    /// Print events as JSON Lines instead of the reply
    #[arg(long)]
    json: bool,
}

impl Run {
    pub(super) async fn run(self) -> Result<Exit> {
        let (prompt, flags) = (read_prompt(self.prompt)?, self.session);
        if let Some(missing) = self.host.agents.iter().find(|path| !path.exists()) {
            Err(Usage(format!("--agents {}: there is no such file or folder", missing.display())))?;
        }
        let signal = signal::listen()?;
        let journal = Some(&flags.journal).filter(|it| it.is_given() || !self.host.demo);
        let (mut builder, approvals) = Approvals::attach(self.host.builder(&self.workspace)?);
        if let Some(journal) = journal {
            builder = journal.open().await?.keep(builder);
        }
        let runtime = builder.build()?;
        report_files(&runtime);

        let mut session = self.host.record(runtime.session())?;
        session = flags.limits.settings().fold(session, |it, (name, value)| it.set(name, value));
        if let Some(id) = flags.id {
            session = session.id(id);
        }
        if let Some(name) = self.agent {
            session = session.coordinator(name);
        }
        if self.team {
            session = session.team(true);
        }
        let session = session.start().await?;

        let watch = Watch {
            session: &session,
            journal,
            approvals,
            from_seq: 1,
            json: flags.json,
            report: &flags.report,
        };
        let ended = watch.run(Some(prompt), signal).await;
        // A refused prompt must not use up the id, or leave an empty session behind.
        let refused =
            |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Error::Refused(_)));
        if journal.is_some() && ended.as_ref().is_err_and(refused) {
            runtime.delete(session.id()).await?;
        }
        runtime.shutdown().await;
        ended
    }
}

fn report_files(runtime: &Runtime) {
    let diagnostics = runtime.files().diagnostics().iter();
    let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics.partition(|it| it.level == Level::Error);
    errors
        .into_iter()
        .chain(warnings.iter().copied().take(MAX_WARNINGS))
        .for_each(output::diagnostic);
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.len() - MAX_WARNINGS;
        output::warning(format_args!("and {more} more, which `deputize check` lists"));
    }
}
