//! Finding and opening the journal.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use deputize::journal::{MemoryJournal, SqliteJournal};
use deputize::sim::Simulation;
use deputize::sim::population::Population;
use deputize::{Error, Runtime, RuntimeBuilder};
use etcetera::BaseStrategy;

use crate::exit::Usage;
use crate::output;

#[derive(Clone, clap::Args)]
pub(crate) struct JournalFlag {
    /// The journal: a SQLite file, or a postgres:// URL [default: deputize/journal.db in your data directory]
    #[arg(long = "journal", value_name = "FILE|URL", global = true)]
    given: Option<OsString>,
}

/// A URL may hold a password.
impl std::fmt::Debug for JournalFlag {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("JournalFlag").finish_non_exhaustive()
    }
}

impl JournalFlag {
    pub(crate) fn is_given(&self) -> bool {
        self.given.is_some()
    }

    /// Opens the journal, making it if need be.
    pub(crate) async fn open(&self) -> Result<Opened> {
        match self.url() {
            Some(url) => connect(url).await,
            None => Ok(Opened::Sqlite(SqliteJournal::open(self.path()?).map_err(Error::from)?)),
        }
    }

    /// A runtime for looking at the journal. No file is made.
    pub(crate) async fn reader(&self) -> Result<Runtime> {
        let (path, builder) = (self.path()?, Runtime::builder());
        let builder = match (self.url().is_some() || path.exists(), self.is_given()) {
            (true, _) => self.open().await?.keep(builder),
            (false, false) => builder.journal(MemoryJournal::new()),
            (false, true) => Err(Usage(format!("there is no journal at {}", path.display())))?,
        };
        Ok(builder.build()?)
    }

    /// A command for a session of this journal, for the user to paste.
    pub(crate) fn command(&self, verb: &str, session: impl Display) -> String {
        let journal = match self.url() {
            Some(url) => Some(without_password(url)),
            None => self.given.as_ref().map(|path| path.display().to_string()),
        };
        let flag = journal.map(|journal| format!(" --journal {}", output::quoted(journal)));
        format!("deputize {verb} {session}{}", flag.unwrap_or_default())
    }

    /// Anything with a scheme, so that a mistyped one is not made into a file, password and all.
    fn url(&self) -> Option<&str> {
        self.given.as_ref()?.to_str().filter(|text| text.contains("://"))
    }

    fn path(&self) -> Result<PathBuf, Usage> {
        self.given
            .clone()
            .map_or_else(|| Ok(data_directory()?.join("journal.db")), |path| Ok(path.into()))
    }
}

/// The URL with `PGPASSWORD` left to supply the password.
fn without_password(url: &str) -> String {
    let (credentials, rest) = url.split_at(url.rfind('@').unwrap_or(0));
    let user: Vec<&str> = credentials.splitn(3, ':').take(2).collect();
    let (server, query) = rest.split_once('?').unwrap_or((rest, ""));
    let options: Vec<&str> =
        query.split('&').filter(|pair| !pair.starts_with("password=")).collect();
    format!("{}{server}?{}", user.join(":"), options.join("&")).trim_end_matches('?').into()
}

#[cfg(feature = "postgres")]
async fn connect(url: &str) -> Result<Opened> {
    Ok(Opened::Postgres(
        deputize::journal::PostgresJournal::connect(url).await.map_err(Error::from)?,
    ))
}

#[cfg(not(feature = "postgres"))]
fn connect(_: &str) -> impl Future<Output = Result<Opened>> {
    std::future::ready(Err(Usage(
        "this build takes no URL as a journal; install it with --features postgres".into(),
    )
    .into()))
}

/// A journal of any kind that the command line knows.
#[derive(Clone, Debug)]
pub(crate) enum Opened {
    Sqlite(SqliteJournal),
    #[cfg(feature = "postgres")]
    Postgres(deputize::journal::PostgresJournal),
}

impl Opened {
    /// Has a runtime keep its sessions here.
    pub(crate) fn keep(&self, builder: RuntimeBuilder) -> RuntimeBuilder {
        match self.clone() {
            Self::Sqlite(journal) => builder.journal(journal),
            #[cfg(feature = "postgres")]
            Self::Postgres(journal) => builder.journal(journal),
        }
    }

    pub(crate) fn keep_population(self, population: Population) -> Population {
        match self {
            Self::Sqlite(journal) => population.journal(journal),
            #[cfg(feature = "postgres")]
            Self::Postgres(journal) => population.journal(journal),
        }
    }

    pub(crate) fn keep_simulated(self, simulation: Simulation) -> Simulation {
        match self {
            Self::Sqlite(journal) => simulation.journal(journal),
            #[cfg(feature = "postgres")]
            Self::Postgres(journal) => simulation.journal(journal),
        }
    }
}

pub(crate) fn data_directory() -> Result<PathBuf, Usage> {
    let unknown =
        |_| Usage("there is no home directory to keep sessions in; give --journal".into());
    Ok(etcetera::choose_base_strategy().map_err(unknown)?.data_dir().join("deputize"))
}

pub(crate) async fn last_session(reader: &Runtime, workspace: &std::path::Path) -> Result<String> {
    let none = || Usage("this folder has no session; `deputize sessions` lists them all".into());
    Ok(reader.last_session(workspace).await?.ok_or_else(none)?.id.to_string())
}
