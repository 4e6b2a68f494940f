//! `deputize demo`.

use std::path::PathBuf;

use anyhow::Result;

use super::run::{Run, SessionFlags};
use crate::exit::{Exit, Usage};
use crate::flags::RecipeFlags;
use crate::permissions::AccessFlags;
use crate::prompt::PromptFlags;
use crate::team::TeamFlags;
use crate::{demo, output};

#[derive(Debug, clap::Args)]
#[command(after_help = "The session is kept only if --journal is given.")]
pub(crate) struct Demo {
    /// The folder to survey
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// Run the same team on a real model, as PROVIDER:NAME
    #[arg(long)]
    model: Option<String>,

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
        let run = Run {
            prompt: demo::PROMPT.into(),
            with: PromptFlags::default(),
            team,
            session: self.session,
        };
        run.run().await
    }
}
