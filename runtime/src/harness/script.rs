//! A shell command of a task's, in which a row's fields stay text.

use std::fmt::{self, Write};
use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use crate::Status;
use crate::support::process::Shell;

const TIMEOUT: Duration = Duration::from_mins(10);

/// No field is ever part of its text. Each is a variable, which the shell expands and does not parse.
#[derive(Clone, Debug, Default)]
pub(super) struct Script {
    text: String,
    fields: Vec<String>,
}

/// How a script ended that could be run.
pub(super) enum Ending {
    Succeeded,
    Failed(String),
}

impl Script {
    pub(super) fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), fields: Vec::new() }
    }

    pub(super) fn push_text(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Adds a field as one word, or as part of the quoted text that it stands in.
    pub(super) fn push_field(&mut self, value: String) -> Result<(), String> {
        if self.text.replace("<<<", "").contains("<<") {
            return Err(
                "a field cannot come after a here-document; put it in `files` or `hidden_files`"
                    .into(),
            );
        }
        if value.contains('\0') {
            return Err("a field of a command has a NUL character".into());
        }
        self.fields.push(value);
        let variable = format!("${{field{}}}", self.fields.len());
        let _ = match open_quote(&self.text) {
            Some('"') => write!(self.text, "{variable}"),
            Some(_) => write!(self.text, "'\"{variable}\"'"),
            None => write!(self.text, "\"{variable}\""),
        };
        Ok(())
    }

    /// All that the shell is given.
    pub(super) fn whole(&self) -> String {
        let set = (1..)
            .zip(&self.fields)
            .map(|(number, value)| format!("field{number}='{}'; ", value.replace('\'', r"'\''")));
        set.chain([self.text.clone()]).collect()
    }

    /// An error says why it could not be run, which is no fault of the answer's.
    pub(super) async fn run(
        &self,
        shell: &Shell,
        workspace: &Path,
        scratch: &Path,
    ) -> Result<Ending, String> {
        let unrunnable =
            |cause: &dyn fmt::Display| format!("the command {self} cannot run: {cause}");
        let (shell, whole) = (shell.clone().writing(workspace), self.whole());
        let ran = shell.run(&whole, workspace, scratch, Instant::now() + TIMEOUT).await;
        let (status, output) = ran.map_err(|error: io::Error| unrunnable(&error))?;
        let status = match status {
            Status::Completed => return Ok(Ending::Succeeded),
            Status::TimedOut => "timed out".into(),
            status => status.to_string(),
        };
        // A program that the script itself names, and not one that the answer's code does.
        let is_named = |program: &&str| {
            self.text
                .split(|c: char| c.is_whitespace() || ";|&()".contains(c))
                .any(|it| it == *program)
        };
        let missing = output.lines().filter_map(|line| {
            line.strip_prefix("bash: ")?.strip_suffix(": command not found")?.rsplit(": ").next()
        });
        if let Some(program) = missing.into_iter().find(is_named) {
            return Err(unrunnable(&format_args!("there is no program named {program}")));
        }
        let last = output.lines().last().unwrap_or_default();
        Ok(Ending::Failed(format!("the command {self} {status} {last}").trim_end().into()))
    }
}

/// The quote that is open at the end of some shell text. A wrong guess splits a field into words, and no worse.
fn open_quote(text: &str) -> Option<char> {
    let (mut open, mut chars) = (None, text.chars());
    while let Some(next) = chars.next() {
        match (open, next) {
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '"' | '\'') => open = Some(next),
            (Some(quote), _) if quote == next => open = None,
            _ => {}
        }
    }
    open
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text)
    }
}
