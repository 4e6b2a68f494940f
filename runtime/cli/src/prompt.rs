//! A prompt as the command line gives it: its text, its files and the schema of its answer.

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::Result;
use deputize::command::Prompt;
use deputize::{Attachment, Error, attachment};

use crate::exit::Usage;

/// One byte past what a session takes, so that an endless input is refused at once.
const MAX_PROMPT_BYTES: u64 = (1 << 20) + 1;

#[derive(Debug, Default, clap::Args)]
pub(crate) struct FileFlag {
    /// Attach a PNG, JPEG, GIF or WebP of up to 5 MiB, or a PDF of up to 20 MiB (repeatable)
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct PromptFlags {
    #[command(flatten)]
    files: FileFlag,
    /// Hold the answer to the JSON schema in this file, and print only that JSON
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
}

impl FileFlag {
    pub(crate) fn read(&self) -> Result<Vec<Attachment>, Error> {
        Ok(self.files.iter().map(attachment::read).collect::<Result<_, _>>()?)
    }
}

impl PromptFlags {
    pub(crate) fn read(&self, argument: String) -> Result<Prompt> {
        let mut prompt = Prompt::new(read_prompt(argument)?);
        prompt.attachments = self.files.read()?;
        prompt.schema = self
            .schema
            .as_ref()
            .map(deputize::definition::read_schema)
            .transpose()?
            .map(Into::into);
        Ok(prompt)
    }

    pub(crate) fn is_given(&self) -> bool {
        self.schema.is_some() || !self.files.files.is_empty()
    }
}

/// The prompt itself, or for `-`, standard input.
pub(crate) fn read_prompt(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_PROMPT_BYTES).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == MAX_PROMPT_BYTES {
        Err(Usage(
            "the prompt is past the limit of 1 MiB; put it in a file and name the file".into(),
        ))?;
    }
    let text = String::from_utf8(bytes).map_err(|_| Usage("the prompt is not UTF-8".into()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
