//! The flags of every command that hosts a team, and the runtime that they describe.

use std::path::PathBuf;

use anyhow::Result;
use deputize::definition::Level;
use deputize::session::SessionBuilder;
use deputize::{Runtime, RuntimeBuilder};

use crate::exit::Usage;
use crate::flags::{self, LimitFlags, RecipeFlags};
use crate::permissions::ResumeFlags;
use crate::{output, trust};

/// A public collection of agents can have hundreds, which would bury the turn.
const MAX_WARNINGS: usize = 5;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct TeamFlags {
    /// The workspace: the folder that agents work in
    #[arg(short = 'C', value_name = "DIR", default_value = ".")]
    pub(crate) workspace: PathBuf,
    /// Make this definition the coordinator: NAME, or NAME@VERSION from the registry
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// Let any two agents message each other, and give them a task board
    #[arg(long)]
    pub(crate) team: bool,
    #[command(flatten)]
    pub(crate) recipe: RecipeFlags,
}

impl TeamFlags {
    pub(crate) fn builder(&self) -> Result<RuntimeBuilder> {
        if let Some(missing) = self.recipe.agents.iter().find(|path| !path.exists()) {
            Err(Usage(format!("--agents {}: there is no such file or folder", missing.display())))?;
        }
        let mut recipe = self.recipe.clone().recipe(self.workspace.clone());
        if !self.recipe.bare && !self.recipe.demo {
            trust::apply_or_mention(&mut recipe);
        }
        flags::builder(&recipe)
    }

    /// Those of the flags that a stored session can take. Any other is refused.
    pub(crate) fn for_stored_session(self) -> Result<ResumeFlags, Usage> {
        let RecipeFlags { access, agents, remotes, bare, permissions, .. } = self.recipe;
        let keeps_its_team = self.agent.is_none() && !self.team && remotes.is_empty() && !bare;
        let flags = ResumeFlags::out_of(access, agents, permissions).filter(|_| keeps_its_team);
        flags.ok_or_else(|| Usage("a stored session keeps its team and what it is allowed; start a new one to change those".into()))
    }

    /// What sets up each session as the flags say.
    pub(crate) fn template(
        self,
        limits: LimitFlags,
    ) -> impl Fn(SessionBuilder) -> SessionBuilder + Send + Sync + use<> {
        let Self { agent, team, .. } = self;
        move |session: SessionBuilder| {
            let session = limits.settings().fold(session, |it, (name, value)| it.set(name, value));
            let session = agent.iter().fold(session, SessionBuilder::coordinator);
            if team { session.team(true) } else { session }
        }
    }
}

/// Builds the runtime, and prints what is wrong with its files.
pub(crate) fn build(builder: RuntimeBuilder) -> Result<Runtime> {
    let runtime = builder.build()?;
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
    Ok(runtime)
}
