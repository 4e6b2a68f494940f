//! `deputize run`.

use anyhow::Result;
use deputize::Error;

use crate::approval;
use crate::exit::Exit;
use crate::flags::{LimitFlags, key_and_value};
use crate::journal::JournalFlag;
use crate::output_file::ReportFlag;
use crate::prompt::PromptFlags;
use crate::result::ResultFlags;
use crate::signal;
use crate::team::{self, TeamFlags};
use crate::turn::{Next, Watch};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize run --model anthropic:claude-sonnet-4-6 'Compare our three storage back ends'
  deputize run --file receipt.pdf --schema total.json 'What is the total?'
  git diff | deputize run --model openai-chat:qwen3 --base-url http://127.0.0.1:8080 -")]
pub(crate) struct Run {
    /// What to ask the coordinator, or - to read it from standard input
    pub(super) prompt: String,
    #[command(flatten)]
    pub(super) with: PromptFlags,

    #[command(flatten)]
    pub(super) session: SessionFlags,
    #[command(flatten)]
    pub(super) team: TeamFlags,
}

/// The flags of every command that starts a session.
#[derive(Debug, clap::Args)]
pub(super) struct SessionFlags {
    #[command(flatten)]
    pub(super) limits: LimitFlags,

    #[command(flatten)]
    pub(super) journal: JournalFlag,

    /// The new session's id [default: random]
    #[arg(long = "session", value_name = "ID")]
    pub(super) id: Option<String>,

    /// Store a note with the session, by which `deputize sessions` can find it (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub(super) labels: Vec<(String, String)>,

    #[command(flatten)]
    report: ReportFlag,
    #[command(flatten)]
    result: ResultFlags,
    /// Print events as JSON Lines instead of the reply
    #[arg(long)]
    json: bool,
}

impl Run {
    pub(super) async fn run(self) -> Result<Exit> {
        let (prompt, flags) = (self.with.read(self.prompt)?, self.session);
        let signal = signal::listen()?;
        let journal = Some(&flags.journal).filter(|it| it.is_given() || !self.team.recipe.demo);
        let mut builder = approval::for_person(self.team.builder()?);
        if let Some(journal) = journal {
            builder = journal.open().await?.keep(builder);
        }
        let runtime = team::build(builder)?;
        let session = self.team.template(flags.limits)(runtime.session());
        let session =
            flags.labels.into_iter().fold(session, |it, (key, value)| it.label(key, value));
        let session = flags
            .id
            .into_iter()
            .fold(session, deputize::session::SessionBuilder::id)
            .start()
            .await?;
        let watch = Watch {
            session: &session,
            journal,
            from_seq: 1,
            json: flags.json,
            report: &flags.report,
            result: &flags.result,
            stays: false,
        };
        let ended = watch.run(Next::Prompt(prompt), signal.guarding(&runtime)).await;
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
