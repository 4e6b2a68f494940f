//! `deputize demo`.

use std::path::PathBuf;

use anyhow::Result;
use deputize::command::HostCommand;
use deputize::journal::MemoryJournal;
use deputize::serve::Api;
use deputize::session::SessionBuilder;

use super::console;
use super::run::{Run, SessionFlags};
use crate::demo::{self, Pace};
use crate::exit::{Exit, Usage};
use crate::flags::RecipeFlags;
use crate::permissions::AccessFlags;
use crate::prompt::PromptFlags;
use crate::team::{self, TeamFlags};
use crate::{output, signal};

#[derive(Debug, clap::Args)]
#[command(after_help = "The session is kept only if --journal is given.")]
pub(crate) struct Demo {
    /// The folder to survey
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// Run the same team on a real model, as PROVIDER:NAME
    #[arg(long)]
    model: Option<String>,

    /// Watch it in a browser, at a pace that a person can follow
    #[arg(long, conflicts_with_all = ["json", "report", "result", "strict"])]
    console: bool,

    #[command(flatten)]
    access: AccessFlags,

    #[command(flatten)]
    session: SessionFlags,
}

impl Demo {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.model.is_none() && self.access.base_url.is_some() {
            Err(Usage("--base-url needs --model, since the stand-in has no server".into()))?;
        }
        if self.model.is_none() {
            output::note(
                "The model is a rule-based stand-in; the agents, tools and files are real.",
            );
        }
        let recipe = RecipeFlags {
            model: self.model,
            access: self.access,
            demo: true,
            ..RecipeFlags::default()
        };
        let team = TeamFlags { recipe, workspace: self.dir, agent: None, team: false };
        if self.console {
            return in_console(team, self.session).await;
        }
        let run = Run {
            prompt: demo::PROMPT.into(),
            with: PromptFlags::default(),
            team,
            session: self.session,
        };
        run.run().await
    }
}

/// The coordinator's follow-up waits for a person, to show how that looks, and is denied if nobody comes.
async fn in_console(team: TeamFlags, flags: SessionFlags) -> Result<Exit> {
    let signal = signal::listen()?;
    let mut builder = team.builder()?.ask("SendMessage");
    if team.recipe.model.is_none() {
        builder = demo::provider(builder, Pace::Console);
    }
    let builder = if flags.journal.is_given() {
        flags.journal.open().await?.keep(builder)
    } else {
        builder.journal(MemoryJournal::new())
    };
    let (runtime, template) = (team::build(builder)?, team.template(flags.limits));
    let api = Api::new(&runtime)
        .name("demo")
        .session(move |session, _| template(session.set("approval_timeout", "1m")));
    let session =
        flags.id.into_iter().fold(api.new_session(flags.labels).await?, SessionBuilder::id).await?;
    session.command(HostCommand::ask(demo::PROMPT)).await?;
    let (_listening, url) = console::listen(api, None).await?;
    console::show(&format!("{url}&session={}", session.id()), &runtime, signal).await
}
