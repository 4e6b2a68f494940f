//! A journal in one SQLite file.

mod attachments;
mod budgets;
mod file;
mod inbox;
mod queries;
mod schema;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::Connection;

use self::file::Location;
use self::queries::Failure;
use self::writer::Writer;
use super::commit::{Commit, label_digests, label_digests_of};
use super::{Allowance, Balance, Epoch, InboxEntry, Journal, JournalError, Spending};
use crate::SessionId;
use crate::event::Event;

/// Keeps sessions in a SQLite file, which only its owner can read.
///
/// Every commit is synced to disk, and commits that wait at the same time share one sync. Any number
/// of processes may read and write the file, on one machine. Clones share their connections.
/// After [`Runtime::shutdown`](crate::Runtime::shutdown) the one file is the whole journal.
///
/// ```no_run
/// # use deputize::{Runtime, journal::SqliteJournal};
/// let runtime = Runtime::builder().journal(SqliteJournal::open("sessions.db")?).build()?;
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SqliteJournal {
    location: Location,
    writer: Arc<Writer>,
    /// Its own connection, so that a read never waits for a sync.
    reader: Arc<Mutex<Connection>>,
}

impl SqliteJournal {
    /// Opens a journal, making it and its folder if need be. One that cannot be written is opened
    /// for reading. Any other file is refused, and left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        let location = Location::new(path.as_ref());
        let (writer, reader) = location.open().map_err(|failure| location.explain(failure))?;
        Ok(Self {
            writer: Arc::new(Writer::new(writer, location.clone())),
            reader: Arc::new(Mutex::new(reader)),
            location,
        })
    }

    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, JournalError> {
        let reader = self.reader.clone();
        // In a transaction, so that all its statements see one moment.
        let read = tokio::task::spawn_blocking(move || query(&*reader.lock().transaction()?));
        read.await.map_err(JournalError::storage)?.map_err(|failure| self.location.explain(failure))
    }
}

impl Journal for SqliteJournal {
    fn files(&self) -> Vec<PathBuf> {
        self.location.files()
    }

    async fn create(&self, session: &SessionId, events: Vec<Event>) -> Result<Epoch, JournalError> {
        super::check_sequence(session, 0, &events)?;
        let (session, commit) = (session.clone(), Commit::encode(&events)?);
        let labels = label_digests_of(&events);
        self.writer.write(move |db| queries::create(db, &session, commit.as_ref(), &labels)).await
    }

    async fn claim(&self, session: &SessionId) -> Result<Epoch, JournalError> {
        let session = session.clone();
        self.writer.write(move |db| queries::claim(db, &session)).await
    }

    async fn append(
        &self,
        session: &SessionId,
        epoch: Epoch,
        events: Vec<Event>,
    ) -> Result<(), JournalError> {
        let (session, commit) = (session.clone(), Commit::encode(&events)?);
        self.writer
            .write(move |db| queries::append(db, &session, epoch, &events, commit.as_ref()))
            .await
    }

    async fn read(
        &self,
        session: &SessionId,
        seqs: Range<u64>,
    ) -> Result<Vec<Event>, JournalError> {
        let session = session.clone();
        self.query(move |db| queries::read(db, &session, seqs)).await
    }

    async fn sessions(
        &self,
        positions: Range<usize>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        self.query(move |db| queries::sessions(db, positions)).await
    }

    async fn delete(&self, session: &SessionId) -> Result<(), JournalError> {
        let session = session.clone();
        self.writer.write(move |db| queries::delete(db, &session)).await?;
        if self.writer.empty_log(file::BUSY_TIMEOUT).await? {
            return Ok(());
        }
        Err(self.location.failed(
            "the session is deleted, but its text stays in the -wal file while another process reads that",
        ))
    }

    async fn post(&self, session: &SessionId, entry: InboxEntry) -> Result<(), JournalError> {
        let session = session.clone();
        self.writer.write(move |db| inbox::post(db, &session, &entry)).await
    }

    async fn inbox(&self, session: &SessionId) -> Result<Vec<InboxEntry>, JournalError> {
        let session = session.clone();
        self.query(move |db| inbox::entries(db, &session)).await
    }

    async fn inboxes(&self) -> Result<Vec<SessionId>, JournalError> {
        self.query(inbox::sessions).await
    }

    async fn remove_from_inbox(
        &self,
        session: &SessionId,
        keys: Vec<String>,
    ) -> Result<(), JournalError> {
        let session = session.clone();
        self.writer.write(move |db| inbox::remove(db, &session, &keys)).await
    }

    async fn heartbeat(
        &self,
        writers: Vec<(SessionId, Epoch)>,
        lasts: Duration,
    ) -> Result<Vec<SessionId>, JournalError> {
        self.writer.write(move |db| inbox::heartbeat(db, &writers, lasts)).await
    }

    async fn is_hosted(&self, session: &SessionId) -> Result<bool, JournalError> {
        let session = session.clone();
        self.query(move |db| inbox::is_hosted(db, &session)).await
    }

    async fn claim_unless_hosted(
        &self,
        session: &SessionId,
    ) -> Result<Option<Epoch>, JournalError> {
        let session = session.clone();
        let claim = move |db: &Connection| {
            (!inbox::is_hosted(db, &session)?).then(|| queries::claim(db, &session)).transpose()
        };
        self.writer.write(claim).await
    }

    async fn sessions_labelled(
        &self,
        labels: &BTreeMap<String, String>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        let labels = label_digests(labels);
        self.query(move |db| queries::sessions_labelled(db, &labels)).await
    }

    async fn put_attachment(
        &self,
        session: &SessionId,
        sha256: &str,
        bytes: Arc<[u8]>,
    ) -> Result<(), JournalError> {
        let (session, sha256) = (session.clone(), sha256.to_owned());
        self.writer.write(move |db| attachments::put(db, &session, &sha256, &bytes)).await
    }

    async fn attachment(
        &self,
        session: &SessionId,
        sha256: &str,
    ) -> Result<Option<Arc<[u8]>>, JournalError> {
        let (session, sha256) = (session.clone(), sha256.to_owned());
        self.query(move |db| attachments::get(db, &session, &sha256)).await
    }

    async fn set_budget(&self, name: &str, allowance: Allowance) -> Result<(), JournalError> {
        let name = name.to_owned();
        self.writer.write(move |db| budgets::set(db, &name, allowance)).await
    }

    async fn charge(&self, name: &str, spent: Spending) -> Result<(), JournalError> {
        let name = name.to_owned();
        self.writer.write(move |db| budgets::charge(db, &name, spent)).await
    }

    async fn budget(&self, name: &str) -> Result<Option<Balance>, JournalError> {
        let name = name.to_owned();
        self.query(move |db| budgets::get(db, &name)).await
    }

    async fn registry(&self) -> Result<Vec<String>, JournalError> {
        self.query(queries::registry).await
    }

    async fn append_registry(
        &self,
        length: usize,
        records: Vec<String>,
    ) -> Result<bool, JournalError> {
        let added =
            self.writer.write(move |db| queries::append_registry(db, length, &records)).await?;
        // A program that only publishes has no runtime to shut down.
        self.tidy().await.map(|()| added)
    }

    /// Leaves the one file whole, unless another process is using it. That one will then do so.
    async fn tidy(&self) -> Result<(), JournalError> {
        self.writer.empty_log(Duration::from_millis(500)).await.map(drop)
    }
}
