//! The journal's file: making it, recognising it and opening it.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, OpenOptions};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::queries::Failure;
use super::schema;
use crate::journal::JournalError;
use crate::journal::commit::FORMAT;

/// "DPTZ", in the file's header.
const APPLICATION_ID: u32 = 0x4450_545A;
/// How long to wait for another process's commit.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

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
        match self.open_for_writing() {
            Err(Failure::Sqlite(error))
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen)
                ) && self.0.is_file() =>
            {
                Ok((self.connect_read_only()?, self.connect_read_only()?))
            }
            opened => opened,
        }
    }

    fn open_for_writing(&self) -> Result<(Connection, Connection), Failure> {
        let mut writer = self.connect()?;
        // Only looking, until the file is known to be ours or empty.
        if self.is_blank(&*writer.transaction()?)? {
            let setup = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have got here first.
            if self.is_blank(&setup)? {
                schema::migrate(&setup, 0)?;
                setup.pragma_update(None, "application_id", APPLICATION_ID)?;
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

    /// SQLite makes its side files even to read. Where it cannot, and no writer has left any, the file
    /// is whole and is read as one that does not change.
    fn connect_read_only(&self) -> Result<Connection, Failure> {
        let path = self.0.canonicalize().map_err(|error| self.failed(error))?;
        let mut uri = url::Url::from_file_path(path).map_err(|()| self.failed("it has no URL"))?;
        let has_log =
            self.files().get(1).is_some_and(|log| log.metadata().is_ok_and(|it| it.len() > 0));
        uri.set_query((!has_log).then_some("immutable=1"));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(uri.as_str(), flags)?;
        if self.is_blank(&connection)? {
            return Err(self.failed("it is empty, and cannot be written").into());
        }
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
        let id: i64 = db.pragma_query_value(None, "application_id", |row| row.get(0))?;
        let has_tables = db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?;
        // SQLite takes a file of one byte for an empty one.
        let one_byte = self.0.metadata().is_ok_and(|file| file.len() == 1);
        match (id, schema::format(db)?) {
            (0, 0) if !has_tables && !one_byte => Ok(true),
            _ if id == i64::from(APPLICATION_ID) => self.known_format(db).map(|_| false),
            _ => Err(JournalError::NotAJournal { location: self.name() }.into()),
        }
    }

    /// The format of a file that is ours, if this build can read it.
    pub(super) fn known_format(&self, db: &Connection) -> Result<u32, Failure> {
        let location = || self.name();
        match u32::try_from(schema::format(db)?) {
            Ok(found @ 1..=FORMAT) => Ok(found),
            Ok(found) if found > FORMAT => {
                Err(JournalError::NewerFormat { location: location(), found, supported: FORMAT }
                    .into())
            }
            _ => Err(JournalError::NotAJournal { location: location() }.into()),
        }
    }

    /// The journal's file, and those that SQLite keeps beside it.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let path = self.0.canonicalize().unwrap_or_else(|_| self.0.to_path_buf()).into_os_string();
        let with = |suffix| {
            PathBuf::from([path.as_os_str(), OsStr::new(suffix)].into_iter().collect::<OsString>())
        };
        ["", "-wal", "-shm", "-journal"].map(with).into()
    }

    pub(super) fn failed(&self, cause: impl std::fmt::Display) -> JournalError {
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
