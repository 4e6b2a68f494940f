//! One thing to ask, and how to judge the answer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use deputize_actors::protocol::did_you_mean;
use serde_json::Value;

use super::script::Script;
use super::{Check, data};
use crate::Error;
use crate::support::table::key;

/// What a task has beside its checks.
const KEYS: [&str; 8] =
    ["id", "prompt", "workspace", "notes", "group", "files", "hidden_files", "setup"];

/// The text of each, by its path in the workspace.
pub(super) type Files = BTreeMap<String, String>;

/// A prompt, and the checks on its answer.
#[derive(Clone, Debug)]
#[must_use]
pub struct Task {
    pub(super) id: String,
    pub(super) prompt: String,
    pub(super) workspace: Option<PathBuf>,
    pub(super) checks: Vec<Check>,
    pub(super) group: Option<String>,
    pub(super) files: Files,
    pub(super) hidden_files: Files,
    pub(super) setup: Vec<Script>,
}

impl Task {
    /// A task with no checks yet. Its id names it in the results.
    pub fn new(id: impl Into<String>, prompt: impl Into<String>) -> Self {
        let (workspace, checks, group, files, hidden_files, setup) = Default::default();
        Self {
            id: id.into(),
            prompt: prompt.into(),
            workspace,
            checks,
            group,
            files,
            hidden_files,
            setup,
        }
    }

    /// Reads a file of tasks, of at most 64 MiB: JSON Lines if its name ends in `.jsonl` or `.ndjson`, a table with
    /// a header if it ends in `.csv` or `.tsv`, and otherwise `.json` or `.parquet`. For a file whose columns are not
    /// those of a task, take a [`Template`](super::Template).
    pub fn load_all(path: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        let path = path.as_ref();
        let rows = data::rows(path, &["prompt"], |column| {
            !["id", "prompt", "workspace"].contains(&column)
        })?;
        let task = |mut row: data::Row| {
            let fields = row.take_trimmed();
            Self::from_fields(row.number, path.parent().unwrap_or(path), fields)
                .map_err(|cause| row.refuse(path, &cause))
        };
        rows.into_iter().map(task).collect()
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

    /// Puts it in a group, for which the results have scores of their own.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Adds a file to each trial's workspace.
    pub fn file(mut self, path: impl Into<String>, text: impl Into<String>) -> Self {
        self.files.insert(path.into(), text.into());
        self
    }

    /// Adds a file for the checks, which is written only once the agents have finished, over any that they left.
    pub fn hidden_file(mut self, path: impl Into<String>, text: impl Into<String>) -> Self {
        self.hidden_files.insert(path.into(), text.into());
        self
    }

    /// Adds a shell command that runs in the workspace and the sandbox before the agents start. If it fails, that is
    /// the trial's error.
    pub fn setup(mut self, script: impl Into<String>) -> Self {
        self.setup.push(Script::new(script));
        self
    }

    pub(super) fn check_key(written: &str) -> Result<(), String> {
        let valid = || KEYS.into_iter().chain(Check::KEYS);
        if valid().any(|it| it == key(written)) {
            return Ok(());
        }
        let (hint, all) =
            (did_you_mean(&key(written), valid()), valid().collect::<Vec<_>>().join(", "));
        Err(format!(
            "a task has no {written:?}{hint} (it has: {all}); a suite's [template] takes any columns"
        ))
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
                "group" => task.group = Some(text),
                "setup" => task = texts(&value)?.into_iter().fold(task, Self::setup),
                "files" => task.files.extend(files(&value)?),
                "hidden_files" => task.hidden_files.extend(files(&value)?),
                key if Check::KEYS.contains(&key) => {
                    task.checks
                        .extend(Check::parse(key, &value).map_err(|error| error.to_string())?);
                }
                _ => Self::check_key(&written)?,
            }
        }
        if task.prompt.is_empty() { Err("this task has no prompt".into()) } else { Ok(task) }
    }
}

fn texts(value: &Value) -> Result<Vec<&str>, String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items
        .iter()
        .map(Value::as_str)
        .collect::<Option<_>>()
        .ok_or_else(|| "setup must be a command, or a list of them".into())
}

fn files(value: &Value) -> Result<Files, String> {
    serde_json::from_value(value.clone()).map_err(|_| {
        "files are a table from paths to texts, with quotes around a path that has a dot".into()
    })
}
