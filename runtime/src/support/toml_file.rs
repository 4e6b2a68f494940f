//! TOML files that people write, with each fault placed on its line.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use deputize_actors::protocol::did_you_mean;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use super::diagnostic::Diagnostic;
use super::text_file;
use crate::{Error, Limits};

/// A file as it was read.
#[derive(Clone, Default)]
pub(crate) struct TomlFile {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

/// Without its text, which can hold a secret header.
impl std::fmt::Debug for TomlFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

impl TomlFile {
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        let text = text_file::read(path).map_err(|error| Error::in_file(path, None, error))?;
        Ok(Self { path: path.into(), text })
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            let line = error.span().map(|span| self.line(&span));
            Error::in_file(&self.path, line, explain(error.message()))
        })
    }

    /// The file with one setting changed and then `read`. The setting is a limit such as `max_concurrent`, or
    /// any key such as `faults.crash`. Its value is written as in a file, though text needs no quotes.
    #[cfg(feature = "sim")]
    pub(crate) fn with_setting<T>(
        &self,
        name: &str,
        value: &str,
        read: impl FnOnce(Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        use super::table::key;

        let refuse = |cause: String| Error::setting(format!("{name}={value}"), cause);
        // A name of the user's own, such as a model's, keeps its capitals and dashes.
        let spelled = |table: &toml::Table, part: &str| {
            table.keys().find(|it| key(it) == key(part)).cloned().unwrap_or_else(|| key(part))
        };
        let (mut root, mut path): (toml::Table, Vec<&str>) =
            (self.parse()?, name.split('.').collect());
        if Limits::NAMES.contains(&&*key(name)) {
            path.insert(0, "limits");
        }
        let (last, mut table) = (path.pop().unwrap_or_default(), &mut root);
        for part in path {
            let inner =
                table.entry(spelled(table, part)).or_insert_with(|| toml::Table::new().into());
            table = inner.as_table_mut().ok_or_else(|| refuse(format!("{part} is not a table")))?;
        }
        let value = value.trim().parse().unwrap_or_else(|_| Value::from(value.trim()));
        table.insert(spelled(table, last), value);
        read(Self { text: root.to_string(), path: self.path.clone() }).map_err(
            |error| match error {
                Error::File(diagnostic) if diagnostic.path == self.path => {
                    refuse(diagnostic.message)
                }
                error => error,
            },
        )
    }

    /// An error about these bytes of the file.
    pub(crate) fn refuse(&self, span: &Range<usize>, cause: impl std::fmt::Display) -> Error {
        Error::in_file(&self.path, Some(self.line(span)), cause)
    }

    pub(crate) fn line(&self, span: &Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
    }

    /// Places an error on the first line that has the name which it quotes.
    pub(crate) fn blame(&self, error: &Error) -> Diagnostic {
        let start = error.to_string().split('"').nth(1).and_then(|name| self.text.find(name));
        Diagnostic::of(&self.path, start.map(|start| self.line(&(start..start))), error)
    }
}

/// A `[limits]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub(crate) struct LimitTable(BTreeMap<Spanned<String>, Value>);

impl LimitTable {
    pub(crate) fn apply(&self, file: &TomlFile, limits: &mut Limits) -> Result<(), Error> {
        self.0.iter().try_for_each(|(name, value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), String::from);
            limits.set(name.get_ref(), &value).map_err(|error| file.refuse(&name.span(), error))
        })
    }
}

/// Adds the nearest valid key to serde's "unknown field `a`, expected one of `b`, `c`".
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| message.starts_with("unknown field")) {
        Some(key) if Limits::NAMES.contains(&key) => {
            format!("the key {key:?} belongs under [limits]")
        }
        Some(key) => format!("unknown key {key:?}{}", did_you_mean(key, quoted)),
        None => message.trim().replace('\n', "; "),
    }
}
