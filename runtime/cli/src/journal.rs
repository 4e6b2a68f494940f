//! Finding and opening the journal.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use deputize::journal::{MemoryJournal, SqliteJournal};
use deputize::sim::Simulation;
use deputize::{Error, Runtime, RuntimeBuilder};
use etcetera::BaseStrategy;

use crate::exit::Usage;
use crate::output;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct JournalFlag {
    /// The SQLite journal [default: deputize/journal.db in your data directory]
    #[arg(long = "journal", value_name = "FILE", global = true)]
    path: Option<PathBuf>,
}

impl JournalFlag {
    pub(crate) fn is_given(&self) -> bool {
        self.path.is_some()
    }

    /// Opens the journal, making it if need be.
    pub(crate) async fn open(&self) -> Result<Opened> {
        Ok(Opened::Sqlite(SqliteJournal::open(self.path()?).map_err(Error::from)?))
    }

    /// A runtime for looking at the journal. No file is made.
    pub(crate) async fn reader(&self) -> Result<Runtime> {
        let (path, builder) = (self.path()?, Runtime::builder());
        let builder = match (path.exists(), self.is_given()) {
            (true, _) => self.open().await?.keep(builder),
            (false, false) => builder.journal(MemoryJournal::new()),
            (false, true) => Err(Usage(format!("there is no journal at {}", path.display())))?,
        };
        Ok(builder.build()?)
    }

    /// A command for a session of this journal, for the user to paste.
    pub(crate) fn command(&self, verb: &str, session: impl Display) -> String {
        let flag =
            self.path.as_ref().map(|path| format!(" --journal {}", output::quoted(path.display())));
        format!("deputize {verb} {session}{}", flag.unwrap_or_default())
    }

    fn path(&self) -> Result<PathBuf, Usage> {
        self.path.clone().map_or_else(|| Ok(data_directory()?.join("journal.db")), Ok)
    }
}

/// A journal of any kind that the command line knows.
#[derive(Clone, Debug)]
pub(crate) enum Opened {
    Sqlite(SqliteJournal),
}

impl Opened {
    /// Has a runtime keep its sessions here.
    pub(crate) fn keep(&self, builder: RuntimeBuilder) -> RuntimeBuilder {
        match self.clone() {
            Self::Sqlite(journal) => builder.journal(journal),
        }
    }

    pub(crate) fn keep_simulated(self, simulation: Simulation) -> Simulation {
        match self {
            Self::Sqlite(journal) => simulation.journal(journal),
        }
    }
}

pub(crate) fn data_directory() -> Result<PathBuf, Usage> {
    let unknown =
        |_| Usage("there is no home directory to keep sessions in; give --journal".into());
    Ok(etcetera::choose_base_strategy().map_err(unknown)?.data_dir().join("deputize"))
}
