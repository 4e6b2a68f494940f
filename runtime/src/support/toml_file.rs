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
