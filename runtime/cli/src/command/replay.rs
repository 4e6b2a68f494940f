//! `deputize replay`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use deputize::testing::{self, Rerun};

use crate::exit::{Exit, Usage};
use crate::flags;
use crate::journal::JournalFlag;
use crate::output::{self, count};
use crate::permissions::PermissionFlags;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize replay 3f9a2c41d07b
  deputize run --json --model … 'Review the parser' > review.jsonl
  deputize replay review.jsonl -C . --agents agents

No model is called. A session of the journal has the flags that it was run with. A file is not
trusted with those, so give them again.")]
pub(crate) struct Replay {
    /// The session's id, or a file of its events whose name ends in .jsonl
    session: String,
    /// The workspace [default: the recorded one]
    #[arg(short = 'C', value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Which tools to run again; the others give their recorded results
    #[arg(long, value_enum, default_value_t = Tools::Reading)]
    rerun: Tools,
    /// Load agent files and skills from a folder (repeatable; the later wins)
    #[arg(long, value_name = "DIR")]
    agents: Vec<PathBuf>,
    /// A config file to trust [default: the recorded one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    journal: JournalFlag,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    permissions: PermissionFlags,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Tools {
    Nothing,
    /// Those that change nothing
    Reading,
    /// They change the workspace as they did before
    Everything,
}

impl Replay {
    pub(super) async fn run(self) -> Result<Exit> {
        let is_file =
            Path::new(&self.session).extension().is_some_and(|it| it.eq_ignore_ascii_case("jsonl"));
        let replay = if is_file {
            testing::Replay::load(&self.session)?
        } else {
            testing::Replay::of_session(&self.journal.reader().await?.view(&self.session).await?)
                .await?
        };
        let mut recipe = replay.recipe()?;
        let mut named = [self.agents.clone(), self.config.clone().into_iter().collect()].concat();
        recipe.agents.extend(self.agents);
        recipe.access.config = self.config.or(recipe.access.config);
        if self.permissions != PermissionFlags::default() {
            recipe.permissions = self.permissions.into();
            named.extend_from_slice(&recipe.permissions.mcp_config);
        }
        for path in &named {
            recipe.trust(path);
        }
        let recorded = &*replay.setup().workspace;
        let is_needed = recorded.is_dir() || !matches!(self.rerun, Tools::Nothing);
        let workspace =
            self.workspace.unwrap_or_else(|| if is_needed { recorded.into() } else { ".".into() });
        if !workspace.is_dir() {
            Err(Usage(format!(
                "the workspace {} is not there; give one with -C",
                workspace.display()
            )))?;
        }
        recipe.workspace = workspace;
        let mut builder = flags::builder(&recipe)?;
        if !is_file {
            builder = self.journal.open().await?.keep(builder); // For its registry.
        }
        let replay = replay.rerun(match self.rerun {
            Tools::Nothing => Rerun::Nothing,
            Tools::Reading => Rerun::Reading,
            Tools::Everything => Rerun::Everything,
        });

        let replayed = replay.run(builder).await?;
        let (events, calls) =
            (count(replayed.events, "event"), count(replayed.tools_run, "tool call"));
        match &replayed.divergence {
            _ if self.json => output::json(&replayed)?,
            Some(divergence) => output::line(format_args!("It diverges {divergence}"))?,
            None => {
                output::line(format_args!("It is the same: {events}, with {calls} run again."))?;
            }
        }
        Ok(if replayed.divergence.is_some() { Exit::Failure } else { Exit::Success })
    }
}
