//! A journal in PostgreSQL, which any number of machines can share.

mod address;
mod attachments;
mod budgets;
mod inbox;
mod queries;
mod schema;
mod server;
mod statement;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use self::server::Server;
use super::commit::{Commit, label_digests, label_digests_of};
use super::{
    Allowance, Balance, Epoch, InboxEntry, Journal, JournalError, Spending, check_sequence,
};
use crate::SessionId;
use crate::event::Event;

/// Keeps sessions in a PostgreSQL database, in tables whose names begin with `deputize_`.
///
/// While the server is unreachable, calls wait for it, so sessions pause and then go on. Clones
/// share a pool of up to 16 connections.
///
/// ```no_run
/// # use deputize::{Runtime, journal::PostgresJournal};
/// # async fn open() -> Result<(), deputize::Error> {
/// let journal = PostgresJournal::connect("postgres://deputize@db.example.com/agents").await?;
/// let runtime = Runtime::builder().journal(journal).build()?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct PostgresJournal {
    server: Server,
    /// Set once the tables are known to have the latest format.
    migrated: Arc<OnceCell<()>>,
}

impl PostgresJournal {
    /// Connects, and makes the tables if there are none. Older ones are migrated by the first write. A
    /// server that is unreachable now is an error.
    ///
    /// The password is the URL's, or else `PGPASSWORD`. Off loopback, TLS is required unless
    /// `sslmode` says otherwise, and is always verified: against `sslrootcert`, or the system's roots.
    pub async fn connect(url: &str) -> Result<Self, JournalError> {
        let server = Server::new(address::parse(url)?)?;
        let journal = Self { server, migrated: Arc::default() };
        if journal.server.run(|db| schema::format(db, journal.server.location())).await? == 0 {
            journal.for_writing().await?;
        }
        Ok(journal.outage_window(Duration::from_mins(10)))
    }

    /// Sets how long a call waits for an unreachable server. The default is 10 minutes. After that
    /// its session stops, and can be resumed.
    #[must_use]
    pub fn outage_window(mut self, window: Duration) -> Self {
        self.server.patience = window;
        self
    }

    async fn for_writing(&self) -> Result<&Server, JournalError> {
        let migrate = || self.server.run(|db| schema::migrate(db, self.server.location()));
        self.migrated.get_or_try_init(migrate).await.map(|()| &self.server)
    }
}

/// Marks a write, so that a retry can tell whether the attempt whose answer was lost took effect.
fn mark() -> i64 {
    RandomState::new().hash_one(()).cast_signed() | 1
}

impl Journal for PostgresJournal {
    async fn create(&self, session: &SessionId, events: Vec<Event>) -> Result<Epoch, JournalError> {
        check_sequence(session, 0, &events)?;
        let (commit, labels, mark) = (Commit::encode(&events)?, label_digests_of(&events), mark());
        self.for_writing()
            .await?
            .run(|db| queries::create(db, session, commit.as_ref(), &labels, mark))
            .await
    }

    async fn claim(&self, session: &SessionId) -> Result<Epoch, JournalError> {
        self.for_writing().await?.run(|db| queries::claim(db, session)).await
    }

    async fn append(
        &self,
        session: &SessionId,
        epoch: Epoch,
        events: Vec<Event>,
    ) -> Result<(), JournalError> {
        // Events with a gap among them are not offered, and are refused with the right `seq`.
        let start = events.first().map_or(0, |first| first.seq.saturating_sub(1));
        let commit = if check_sequence(session, start, &events).is_ok() {
            Commit::encode(&events)?
        } else {
            None
        };
        let write = queries::Append {
            session,
            epoch,
            events: &events,
            commit: commit.as_ref(),
            mark: mark(),
        };
        self.for_writing().await?.run(|db| write.run(db)).await
    }

    async fn read(
        &self,
        session: &SessionId,
        seqs: Range<u64>,
    ) -> Result<Vec<Event>, JournalError> {
        self.server.run(|db| queries::read(db, session, seqs.clone())).await
    }

    async fn sessions(
        &self,
        positions: Range<usize>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        self.server.run(|db| queries::sessions(db, positions.clone())).await
    }

    async fn delete(&self, session: &SessionId) -> Result<(), JournalError> {
        let server = self.for_writing().await?;
        if server.run(|db| queries::delete(db, session)).await? {
            server.run(attachments::sweep).await?;
        }
        Ok(())
    }

    async fn claim_unless_hosted(
        &self,
        session: &SessionId,
    ) -> Result<Option<Epoch>, JournalError> {
        let mark = mark();
        self.for_writing().await?.run(|db| queries::claim_unless_hosted(db, session, mark)).await
    }

    async fn sessions_labelled(
        &self,
        labels: &BTreeMap<String, String>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        let labels = label_digests(labels);
        self.server.run(|db| queries::sessions_labelled(db, &labels)).await
    }

    async fn put_attachment(
        &self,
        session: &SessionId,
        sha256: &str,
        bytes: Arc<[u8]>,
    ) -> Result<(), JournalError> {
        self.for_writing().await?.run(|db| attachments::put(db, session, sha256, &bytes)).await
    }

    async fn attachment(
        &self,
        session: &SessionId,
        sha256: &str,
    ) -> Result<Option<Arc<[u8]>>, JournalError> {
        self.server.run(|db| attachments::get(db, session, sha256)).await
    }

    async fn set_budget(&self, name: &str, allowance: Allowance) -> Result<(), JournalError> {
        self.for_writing().await?.run(|db| budgets::set(db, name, allowance)).await
    }

    async fn charge(&self, name: &str, spent: Spending) -> Result<(), JournalError> {
        let mark = mark();
        self.for_writing().await?.run(|db| budgets::charge(db, name, spent, mark)).await
    }

    async fn budget(&self, name: &str) -> Result<Option<Balance>, JournalError> {
        self.server.run(|db| budgets::get(db, name)).await
    }

    async fn post(&self, session: &SessionId, entry: InboxEntry) -> Result<(), JournalError> {
        self.for_writing().await?.run(|db| inbox::post(db, session, &entry)).await
    }

    async fn inbox(&self, session: &SessionId) -> Result<Vec<InboxEntry>, JournalError> {
        self.server.run(|db| inbox::entries(db, session)).await
    }

    async fn inboxes(&self) -> Result<Vec<SessionId>, JournalError> {
        self.server.run(inbox::sessions).await
    }

    async fn remove_from_inbox(
        &self,
        session: &SessionId,
        keys: Vec<String>,
    ) -> Result<(), JournalError> {
        self.for_writing().await?.run(|db| inbox::remove(db, session, &keys)).await
    }

    async fn heartbeat(
        &self,
        writers: Vec<(SessionId, Epoch)>,
        lasts: Duration,
    ) -> Result<Vec<SessionId>, JournalError> {
        self.for_writing().await?.run(|db| inbox::heartbeat(db, &writers, lasts)).await
    }

    async fn is_hosted(&self, session: &SessionId) -> Result<bool, JournalError> {
        self.server.run(|db| inbox::is_hosted(db, session)).await
    }

    async fn registry(&self) -> Result<Vec<String>, JournalError> {
        self.server.run(queries::registry).await
    }

    async fn append_registry(
        &self,
        length: usize,
        records: Vec<String>,
    ) -> Result<bool, JournalError> {
        self.for_writing().await?.run(|db| queries::append_registry(db, length, &records)).await
    }
}
