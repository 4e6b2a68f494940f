//! `deputize check`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use deputize::definition::{AgentFile, Diagnostic, Files, Level};
use deputize::model::CATALOGUE_DATE;
use deputize::{Config, Error, Runtime};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::flags::{self, RecipeFlags};
use crate::output::{self, count};
use crate::trust;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "The exit status is 1 if there is an error; warnings and lacks do not fail the check.
With no PATH it also looks for keys, the sandbox and git, and starts the MCP servers that you have trusted."
)]
pub(crate) struct Check {
    /// Agent files, config files, .mcp.json files, or folders to search [default: this project's, and your own]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Print the agents, skills and diagnostics as one JSON object
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(super) async fn run(self) -> Result<Exit> {
        let (files, mut diagnostics) = self.load()?;
        diagnostics.extend_from_slice(files.diagnostics());
        let errors = diagnostics.iter().filter(|it| it.level == Level::Error).count();
        // A runtime cannot be built from files that have errors.
        let lacks = if self.paths.is_empty() && errors == 0 { lacks().await } else { Vec::new() };
        if self.json {
            let skill = |it: &deputize::definition::Skill| json!({ "name": it.name, "description": it.description });
            output::json(&json!({
                "agents": files.agents().iter().map(agent).collect::<Value>(),
                "skills": files.skills().iter().map(skill).collect::<Value>(),
                "diagnostics": diagnostics,
                "lacks": lacks,
                "catalogue_date": CATALOGUE_DATE,
            }))?;
        } else {
            output::note(format_args!(
                "The built-in prices and windows are those of {CATALOGUE_DATE}."
            ));
            diagnostics.iter().for_each(output::diagnostic);
            output::line(format_args!(
                "{} and {} loaded, with {} and {}.",
                count(files.agents().len(), "agent"),
                count(files.skills().len(), "skill"),
                count(errors, "error"),
                count(diagnostics.len() - errors, "warning"),
            ))?;
            for lack in &lacks {
                output::note(format_args!("This machine lacks {}", output::one_line(lack)));
            }
        }
        Ok(if errors == 0 { Exit::Success } else { Exit::Failure })
    }

    /// The files, and the faults of the configs that could not be read at all.
    fn load(&self) -> Result<(Files, Vec<Diagnostic>)> {
        let (mut builder, mut configs) = (Runtime::builder(), Vec::new());
        let config_in =
            |folder: &Path| Some(folder.join(Config::FILE_NAME)).filter(|it| it.exists());
        if self.paths.is_empty() {
            builder = builder.agents_of_user().project(".");
            configs.extend(config_in(Path::new(".")));
        }
        for path in &self.paths {
            if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
                configs.push(path.clone());
            } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
                builder = builder.mcp_config(path);
            } else {
                builder = builder.agents_from(path).denials_of_project(path);
                configs.extend(config_in(path));
            }
        }
        let mut refused = Vec::new();
        let own = self.paths.is_empty().then(Config::of_user).and_then(Result::transpose);
        for config in own.into_iter().chain(configs.into_iter().map(Config::load)) {
            match config {
                Ok(config) => builder = builder.config(config),
                Err(Error::File(diagnostic)) => refused.push(*diagnostic),
                Err(error) => Err(error)?,
            }
        }
        Ok((builder.check(), refused))
    }
}

/// What `deputize run` would miss in this folder.
async fn lacks() -> Vec<String> {
    let mut recipe = RecipeFlags::default().recipe(".".into());
    trust::apply_or_mention(&mut recipe);
    let found = async { anyhow::Ok(flags::builder(&recipe)?.lacks().await?) };
    found.await.unwrap_or_else(|error| vec![format!("what a run needs: {error}")])
}

fn agent(file: &AgentFile) -> Value {
    let definition = &file.definition;
    json!({
        "name": definition.name,
        "path": file.path.display().to_string(),
        "description": definition.description,
        "tools": definition.tools,
        "model": definition.model,
        "denied_tools": definition.denied_tools,
        "read_only": definition.read_only,
    })
}
