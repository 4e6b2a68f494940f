//! One thing to ask, and how to judge the answer.

use std::path::{Path, PathBuf};

use deputize_actors::protocol::did_you_mean;
use serde_json::Value;

use super::Check;

/// A prompt, and the checks on its answer.
#[derive(Clone, Debug)]
#[must_use]
pub struct Task {
    pub(super) id: String,
    pub(super) prompt: String,
    pub(super) workspace: Option<PathBuf>,
    pub(super) checks: Vec<Check>,
}

impl Task {
    /// A task with no checks yet. Its id names it in the results.
    pub fn new(id: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self { id: id.into(), prompt: prompt.into(), workspace: None, checks: Vec::new() }
    }

    /// Adds a check.
    pub fn check(mut self, check: Check) -> Self {
        self.checks.push(check);
        self
    }

    /// Sets the folder that each of its trials gets a copy of, in place of the suite's.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Reads the `number`th task of a file in `folder`, whatever the file's format.
    pub(super) fn from_fields(
        number: usize,
        folder: &Path,
        fields: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<Self, String> {
        let mut task = Self::new(number.to_string(), "");
        for (written, value) in fields {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), |text| text.trim().replace("\r\n", "\n"));
            match key(&written).as_str() {
                _ if value.is_null() || text.is_empty() => {}
                "id" => task.id = text,
                "prompt" => task.prompt = text,
                "workspace" => task.workspace = Some(folder.join(text)),
                "notes" => {}
                key if Check::KEYS.contains(&key) => {
                    task.checks
                        .extend(Check::parse(key, &value).map_err(|error| error.to_string())?);
                }
                key => {
                    let valid =
                        ["id", "prompt", "workspace", "notes"].into_iter().chain(Check::KEYS);
                    let (hint, all) =
                        (did_you_mean(key, valid.clone()), valid.collect::<Vec<_>>().join(", "));
                    return Err(format!("a task has no {written:?}{hint} (it has: {all})"));
                }
            }
        }
        if task.prompt.is_empty() { Err("this task has no prompt".into()) } else { Ok(task) }
    }
}

/// A field's name, however it was typed.
pub(super) fn key(written: &str) -> String {
    written.trim().to_lowercase().replace([' ', '-'], "_")
}
