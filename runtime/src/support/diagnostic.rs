//! What is wrong with a file, and where.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::Error;

/// A fault in a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether the file was still used.
    pub level: Level,
    /// The file.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// The line, from 1, unless the fault is of the whole file.
    pub line: Option<usize>,
    /// The cause and the mend.
    pub message: String,
}

/// How bad a fault in a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// Part of the file was ignored.
    Warning,
    /// The file was not used.
    Error,
}

impl Diagnostic {
    pub(crate) fn error(path: &Path, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { level: Level::Error, path: path.into(), line, message: message.into() }
    }

    pub(crate) fn warning(path: &Path, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { level: Level::Warning, ..Self::error(path, line, message) }
    }

    /// A definition that is missing is only a warning, since a registry may have it.
    pub(crate) fn of(path: &Path, line: Option<usize>, error: &Error) -> Self {
        let level = if error.is_unknown_definition() { Level::Warning } else { Level::Error };
        Self { level, ..Self::error(path, line, error.to_string()) }
    }
}

/// Reads as `path:line: message`.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))?;
        write!(f, ": {}", self.message)
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
