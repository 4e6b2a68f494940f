//! `deputize agents`.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use deputize::definition::{Level, Published};
use deputize::{Definition, Runtime, RuntimeBuilder};

use crate::exit::{Exit, Usage};
use crate::journal::JournalFlag;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize agents publish .claude/agents
  deputize agents show lead@1")]
pub(crate) struct Agents {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    journal: JournalFlag,

    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Make the next version of each definition that has changed, all or none
    Publish {
        /// Agent files, or folders to search
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// List the latest version of each definition
    List,
    /// Show one definition
    Show {
        /// NAME, or NAME@VERSION
        name: String,
    },
    /// Keep a definition from leading new sessions and joining new rosters
    Archive {
        /// The definition's name
        name: String,
    },
}

impl Agents {
    pub(super) async fn run(self) -> Result<Exit> {
        let registry = async || anyhow::Ok(self.journal.reader().await?.registry()?);
        match &self.action {
            Action::Publish { paths } => {
                let definitions = definitions_in(paths)?;
                let registry =
                    self.journal.open().await?.keep(Runtime::builder()).build()?.registry()?;
                self.list(&registry.publish_all(definitions).await?)?;
            }
            Action::List => self.list(&registry().await?.list().await?)?,
            Action::Show { name } => self.show(&registry().await?.get(name).await?)?,
            Action::Archive { name } => {
                let registry = registry().await?;
                registry.archive(name).await?;
                self.list(&[registry.get(name).await?])?;
            }
        }
        Ok(Exit::Success)
    }

    fn list(&self, published: &[Published]) -> io::Result<()> {
        if self.json {
            return output::json(&published);
        }
        let row = |it: &Published| {
            [
                it.definition.name.to_string(),
                it.version.to_string(),
                if it.archived { "archived" } else { "active" }.into(),
                it.definition.roster.as_ref().map_or("-".into(), |roster| roster.join(", ")),
                output::brief(&it.definition.description, 60),
            ]
        };
        output::table(
            ["NAME", "VERSION", "STATE", "ROSTER", "DESCRIPTION"],
            published.iter().map(row),
        )
    }

    fn show(&self, published: &Published) -> io::Result<()> {
        if self.json {
            return output::json(published);
        }
        let fields = serde_json::to_value(published)?;
        for (key, value) in fields.as_object().into_iter().flatten() {
            if key != "prompt" && !value.is_null() {
                let value = value.as_str().map_or_else(|| value.to_string(), output::one_line);
                output::line(format_args!("{key}: {value}"))?;
            }
        }
        output::line(format_args!("\n{}", published.definition.prompt))
    }
}

/// One definition for each name: the one that would win in a session.
fn definitions_in(paths: &[PathBuf]) -> Result<Vec<Definition>, Usage> {
    let files = paths.iter().fold(Runtime::builder(), RuntimeBuilder::agents_from).check();
    files.diagnostics().iter().filter(|it| it.level == Level::Error).for_each(output::diagnostic);
    if files.diagnostics().iter().any(|it| it.level == Level::Error) {
        return Err(Usage("nothing was published; mend the files above".into()));
    }
    if files.agents().is_empty() {
        return Err(Usage("there is no agent file to publish".into()));
    }
    let named =
        files.agents().iter().map(|it| (it.definition.name.to_lowercase(), it.definition.clone()));
    Ok(named.collect::<std::collections::BTreeMap<_, _>>().into_values().collect())
}
