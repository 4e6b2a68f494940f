//! `deputize init`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use deputize::{Config, Runtime};

use crate::exit::{Exit, Usage};
use crate::output;

const CONFIG: &str = include_str!("../../starter/deputize.toml");
const AGENTS: [(&str, &str); 3] = [
    (".deputize/agents/lead.md", include_str!("../../starter/lead.md")),
    (".deputize/agents/researcher.md", include_str!("../../starter/researcher.md")),
    (".deputize/agents/reviewer.md", include_str!("../../starter/reviewer.md")),
];

#[derive(Debug, clap::Args)]
#[command(after_help = "It writes nothing if any of its files is there already.")]
pub(crate) struct Init {
    /// The project's folder, which is made if need be
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The model to put in the config, as PROVIDER:NAME
    #[arg(long)]
    model: Option<String>,
}

impl Init {
    pub(super) fn run(self) -> Result<Exit> {
        let config = format!("{}\n\n{CONFIG}", self.model_line()?);
        let files: Vec<_> =
            [(Config::FILE_NAME, config.as_str())].into_iter().chain(AGENTS).collect();
        let paths = files.iter().map(|(name, _)| self.dir.join(name));
        if let Some(taken) = paths.clone().find(|path| path.symlink_metadata().is_ok()) {
            Err(Usage(format!("{} is there already, so nothing was written", taken.display())))?;
        }
        for (path, (name, text)) in paths.zip(&files) {
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::File::create_new(&path)?.write_all(text.as_bytes()))
                .with_context(|| format!("{} could not be written", path.display()))?;
            output::line(format_args!("Wrote {name}"))?;
        }
        let first = if self.model.is_none() { "Set the model in deputize.toml. " } else { "" };
        output::note(format_args!(
            "{first}In that folder, `deputize check` says what this machine lacks, and \
             `deputize run 'What does this project do?'` runs the team."
        ));
        Ok(Exit::Success)
    }

    fn model_line(&self) -> Result<String> {
        let Some(model) = &self.model else {
            return Ok("# model = \"anthropic:claude-sonnet-4-6\"   # or openai:NAME, gemini:NAME, ollama:NAME".into());
        };
        // As an alias, which is checked for its form but needs no key.
        Runtime::builder().without_file_tools().alias("chosen", model).build()?;
        Ok(format!("model = {}", serde_json::Value::from(model.as_str())))
    }
}
