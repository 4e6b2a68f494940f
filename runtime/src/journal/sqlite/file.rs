//! The journal's file: making it, recognising it, and its schema.

use std::fs::{DirBuilder, OpenOptions};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::queries::Failure;
use crate::journal::JournalError;

/// "DPTZ", in the file's header.
const APPLICATION_ID: u32 = 0x4450_545A;
/// The version of the schema and of the events' JSON, kept as `user_version`.
const FORMAT: u32 = 1;
/// How long to wait for another process's commit.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A row of `commits` holds the events of one commit as JSON Lines, so that whatever rows a file
/// has, it has no half of a step. `AUTOINCREMENT` never gives a key twice, which epochs rely on.
const SCHEMA: &str = "
    CREATE TABLE sessions (
        key      INTEGER PRIMARY KEY AUTOINCREMENT,
        id       TEXT NOT NULL UNIQUE,
        epoch    INTEGER NOT NULL,
        last_seq INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE commits (
        session   INTEGER NOT NULL,
        first_seq INTEGER NOT NULL,
        last_seq  INTEGER NOT NULL,
        crc32     INTEGER NOT NULL,
        events    TEXT NOT NULL
    ) STRICT;
    CREATE UNIQUE INDEX commits_in_order ON commits (session, last_seq);
    CREATE TABLE registry (position INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT;
";

/// Where a journal is, for opening it and for naming it in errors.
#[derive(Clone, Debug)]
pub(super) struct Location(Arc<Path>);

impl Location {
    pub(super) fn new(path: &Path) -> Self {
        Self(path.into())
    }

    /// A connection to write with, and one to read with.
    pub(super) fn open(&self) -> Result<(Connection, Connection), Failure> {
        self.create_if_missing().map_err(|error| self.failed(error))?;
        let mut writer = self.connect()?;
        // Only looking, until the file is known to be ours or empty.
        if self.is_blank(&*writer.transaction()?)? {
            let setup = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have got here first.
            if self.is_blank(&setup)? {
                setup.execute_batch(SCHEMA)?;
                setup.pragma_update(None, "application_id", APPLICATION_ID)?;
                setup.pragma_update(None, "user_version", FORMAT)?;
            }
            setup.commit()?;
        }
        use_write_ahead_log(&writer)?;
        writer.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON",
        )?;
        Ok((writer, self.connect()?))
    }

    pub(super) fn explain(&self, failure: Failure) -> JournalError {
        match failure {
            Failure::Journal(error) => error,
            Failure::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::NotADatabase) => {
                    JournalError::NotAJournal { location: self.name() }
                }
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                    self.failed(format_args!("{error}; free some space on its disk, then resume"))
                }
                _ => self.failed(error),
            },
        }
    }

    fn connect(&self) -> Result<Connection, Failure> {
        // Absolute, so that a name such as `:memory:` or `file:…` is only a name.
        let path = std::path::absolute(&self.0).map_err(|error| self.failed(error))?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        Ok(connection)
    }

    /// SQLite gives its side files the permissions of the main one.
    fn create_if_missing(&self) -> std::io::Result<()> {
        let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        }
        self.0.parent().map_or(Ok(()), |parent| folder.recursive(true).create(parent))?;
        match file.write(true).create_new(true).open(&self.0) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether the database is empty. One that is neither empty nor readable by us is an error.
    fn is_blank(&self, db: &Connection) -> Result<bool, Failure> {
        let header = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let has_tables = db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?;
        let [id, found] = [header("application_id")?, header("user_version")?].map(u32::try_from);
        // SQLite takes a file of one byte for an empty one.
        let one_byte = self.0.metadata().is_ok_and(|file| file.len() == 1);
        match (id, found) {
            (Ok(0), Ok(0)) if !has_tables && !one_byte => Ok(true),
            (Ok(APPLICATION_ID), Ok(FORMAT)) => Ok(false),
            (Ok(APPLICATION_ID), Ok(found)) if found > FORMAT => {
                Err(JournalError::NewerFormat { location: self.name(), found, supported: FORMAT }
                    .into())
            }
            _ => Err(JournalError::NotAJournal { location: self.name() }.into()),
        }
    }

    fn failed(&self, cause: impl std::fmt::Display) -> JournalError {
        JournalError::storage(format_args!("{}: {cause}", self.0.display()))
    }

    fn name(&self) -> Arc<str> {
        self.0.display().to_string().into()
    }
}

/// SQLite does not apply its busy timeout to this change, so two first openers can collide.
fn use_write_ahead_log(db: &Connection) -> rusqlite::Result<()> {
    const PAUSE: Duration = Duration::from_millis(10);
    let mut waited = Duration::ZERO;
    loop {
        match db.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && waited < BUSY_TIMEOUT =>
            {
                std::thread::sleep(PAUSE);
                waited += PAUSE;
            }
            result => return result,
        }
    }
}
