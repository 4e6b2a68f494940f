//! `deputize chat`.

use std::io::{self, IsTerminal};

use anyhow::Result;
use deputize::session::ResumeBuilder;
use deputize::{Error, Refusal, Runtime, Session};

use crate::exit::{Exit, Usage};
use crate::flags::{self, LimitFlags};
use crate::journal::{self, JournalFlag};
use crate::team::{self, TeamFlags};
use crate::{approval, chat, output, signal};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "A stored session keeps its team and permissions. With one, --model, --base-url, --config,
--deny, --ask and the limits can be given. In the chat, /help lists its commands."
)]
pub(crate) struct Chat {
    /// A stored session to go on with [default: a new one]
    session: Option<String>,
    /// Go on with the workspace's latest session
    #[arg(long, conflicts_with = "session")]
    last: bool,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    journal: JournalFlag,
    #[command(flatten)]
    team: TeamFlags,
}

impl Chat {
    pub(super) async fn run(mut self) -> Result<Exit> {
        if !approval::has_person() || !io::stdout().is_terminal() {
            Err(Usage(
                "a chat needs a terminal; in a script, use `deputize run` and `resume`".into(),
            ))?;
        }
        if self.last {
            self.session = Some(
                journal::last_session(&self.journal.reader().await?, &self.team.workspace).await?,
            );
        }
        let (journal, signal, is_new) =
            (self.journal.clone(), signal::listen()?, self.session.is_none());
        let (runtime, session, from_seq) = match self.session.take() {
            Some(id) => self.resume(&id).await?,
            None => self.start().await?,
        };
        let ended = chat::hold(&session, from_seq, signal.guarding(&runtime)).await;
        let is_unused = async { Ok::<_, Error>(session.view().runs(..0).await?.total == 0) };
        if is_new && is_unused.await == Ok(true) {
            runtime.delete(session.id()).await?;
        } else {
            output::note(format_args!("To go on: {}", journal.command("chat", session.id())));
        }
        runtime.shutdown().await;
        ended
    }

    async fn start(self) -> Result<(Runtime, Session, u64)> {
        let runtime = team::build(
            self.journal.open().await?.keep(approval::for_person(self.team.builder()?)),
        )?;
        let session = self.team.template(self.limits)(runtime.session()).start().await?;
        if session.view().agent("main").await?.origin.model.is_none() {
            runtime.delete(session.id()).await?;
            Err(Error::from(Refusal::NoModel))?;
        }
        Ok((runtime, session, 1))
    }

    async fn resume(self, id: &str) -> Result<(Runtime, Session, u64)> {
        let stored = self.journal.reader().await?.view(id).await?;
        let (mut recipe, model) =
            (flags::recipe_of(&stored).await?, self.team.recipe.model.clone());
        if let Some(model) = &model {
            recipe.set_model(model);
        }
        self.team.for_stored_session()?.apply(&mut recipe);
        let runtime = team::build(
            self.journal.open().await?.keep(approval::for_person(flags::builder(&recipe)?)),
        )?;
        let resume = model.into_iter().fold(runtime.resume(id), ResumeBuilder::model);
        let session =
            self.limits.settings().fold(resume, |it, (name, value)| it.set(name, value)).await?;
        Ok((runtime, session, stored.seq().await? + 1))
    }
}
