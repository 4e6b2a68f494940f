//! Exit statuses, and which error gets which.

use std::process::ExitCode;
use std::{fmt, io};

use deputize::journal::JournalError;
use deputize::{Error, Refusal};

use crate::output;

/// How a command ended. Scripts rely on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    /// The coordinator did not complete, or a check failed.
    Failure = 1,
    /// Bad usage or configuration.
    Usage = 2,
    /// The turn waits for a person.
    Paused = 3,
    Interrupted = 130,
    /// Standard output was closed, as by `| head`.
    BrokenPipe = 141,
    Terminated = 143,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// A mistake in how the command was called.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Prints an error as one line, and gives its status.
pub(crate) fn report(error: &anyhow::Error) -> Exit {
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return Exit::BrokenPipe;
    }
    let ours = error.downcast_ref::<Error>();
    let mend = match ours {
        Some(Error::Refused(Refusal::NoModel)) => {
            ", with --model or as `model` in deputize.toml or ~/.config/deputize/config.toml"
        }
        _ => "",
    };
    output::error(format_args!("{error:#}{mend}"));
    if error.is::<Usage>() || ours.is_some_and(is_usage) { Exit::Usage } else { Exit::Failure }
}

fn is_usage(error: &Error) -> bool {
    !matches!(
        error,
        Error::Incomplete(_)
            | Error::Suspended
            | Error::Internal(_)
            | Error::Temporal { .. }
            | Error::NotRun { .. }
            | Error::Worktree { .. }
            | Error::Journal(
                JournalError::Fenced(_)
                    | JournalError::OutOfSequence { .. }
                    | JournalError::Damaged { .. }
                    | JournalError::Unreachable { .. }
                    | JournalError::Storage(_)
            )
    )
}
