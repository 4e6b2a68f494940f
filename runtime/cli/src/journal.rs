//! Finding and opening the journal.

use std::path::PathBuf;

use anyhow::Result;
use deputize::journal::{MemoryJournal, SqliteJournal};
use deputize::{Error, Runtime, RuntimeBuilder};
use etcetera::BaseStrategy;

use crate::exit::Usage;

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

    /// Gives a runtime the journal, making it if need be.
    pub(crate) fn create(&self, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
        Ok(builder.journal(SqliteJournal::open(self.path()?).map_err(Error::from)?))
    }

    /// A runtime for looking at the journal. No file is made.
    pub(crate) fn reader(&self) -> Result<Runtime> {
        let (path, builder) = (self.path()?, Runtime::builder());
        let builder = match (path.exists(), self.is_given()) {
            (true, _) => self.create(builder)?,
            (false, false) => builder.journal(MemoryJournal::new()),
            (false, true) => Err(Usage(format!("there is no journal at {}", path.display())))?,
        };
        Ok(builder.build()?)
    }

    /// The command that takes a session of this journal up again.
    pub(crate) fn resume_command(&self, session: &deputize::SessionId) -> String {
        let flag =
            self.path.as_ref().map(|path| format!(" --journal {:?}", path.display().to_string()));
        format!("deputize resume {session}{}", flag.unwrap_or_default())
    }

    fn path(&self) -> Result<PathBuf, Usage> {
        self.path.clone().map_or_else(|| Ok(data_directory()?.join("journal.db")), Ok)
    }
}

fn data_directory() -> Result<PathBuf, Usage> {
    let unknown =
        |_| Usage("there is no home directory to keep sessions in; give --journal".into());
    Ok(etcetera::choose_base_strategy().map_err(unknown)?.data_dir().join("deputize"))
}
