//! Group commit: one thread at a time takes every write that is waiting, and syncs them together.
//!
//! That thread is one of tokio's blocking threads, and is held only while there is work. Paused
//! time does not advance while one is busy, so no timer can overtake a commit in a simulation.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, MAIN_DB, TransactionBehavior};
use tokio::sync::oneshot;

use super::file::{BUSY_TIMEOUT, Location};
use super::queries::Failure;
use super::schema;
use crate::journal::JournalError;

pub(super) struct Writer {
    connection: Mutex<Connection>,
    queue: Mutex<Queue>,
    location: Location,
}

#[derive(Default)]
struct Queue {
    writes: Vec<Box<dyn Write>>,
    /// Whether a thread is on duty.
    served: bool,
}

/// A write, which is run inside a transaction and answered after it.
trait Write: Send {
    fn run(&mut self, db: &Connection) -> rusqlite::Result<()>;
    fn answer(self: Box<Self>, committed: Result<(), JournalError>);
}

struct Job<F, T> {
    write: F,
    result: Option<Result<T, JournalError>>,
    reply: oneshot::Sender<Result<T, JournalError>>,
}

impl<F: Fn(&Connection) -> Result<T, Failure> + Send, T: Send> Write for Job<F, T> {
    fn run(&mut self, db: &Connection) -> rusqlite::Result<()> {
        self.result = match (self.write)(db) {
            Ok(value) => Some(Ok(value)),
            Err(Failure::Journal(refusal)) => Some(Err(refusal)),
            Err(Failure::Sqlite(fault)) => return Err(fault),
        };
        Ok(())
    }

    fn answer(self: Box<Self>, committed: Result<(), JournalError>) {
        if let Some(result) = committed.err().map(Err).or(self.result) {
            let _ = self.reply.send(result);
        }
    }
}

impl Writer {
    pub(super) fn new(connection: Connection, location: Location) -> Self {
        Self { connection: Mutex::new(connection), queue: Mutex::default(), location }
    }

    pub(super) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        write: impl Fn(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, JournalError> {
        let (reply, answer) = oneshot::channel();
        let served = {
            let mut queue = self.queue.lock();
            queue.writes.push(Box::new(Job { write, result: None, reply }));
            std::mem::replace(&mut queue.served, true)
        };
        if !served {
            let drainer = QueueDrainer(self.clone());
            tokio::task::spawn_blocking(move || drop(drainer));
        }
        answer.await.map_err(JournalError::storage)?
    }

    /// Moves all of the write-ahead log into the main file and empties it, and says whether readers
    /// let that happen in time.
    pub(super) async fn empty_log(
        self: &Arc<Self>,
        patience: Duration,
    ) -> Result<bool, JournalError> {
        let writer = self.clone();
        let checkpoint = tokio::task::spawn_blocking(move || {
            let db = writer.connection.lock();
            if db.is_readonly(MAIN_DB)? {
                return Ok(true);
            }
            db.busy_timeout(patience)?;
            let was_busy =
                db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
            db.busy_timeout(BUSY_TIMEOUT)?;
            Ok(!was_busy?)
        });
        checkpoint
            .await
            .map_err(JournalError::storage)?
            .map_err(|failure| self.location.explain(failure))
    }

    fn next_group(&self) -> Option<Vec<Box<dyn Write>>> {
        let mut queue = self.queue.lock();
        queue.served = !queue.writes.is_empty();
        queue.served.then(|| std::mem::take(&mut queue.writes))
    }

    fn commit(&self, group: &mut [Box<dyn Write>]) -> Result<(), Failure> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Looked at each time, since another process may have migrated the file, even past this build.
        schema::migrate(&transaction, self.location.known_format(&transaction)?)?;
        group.iter_mut().try_for_each(|write| write.run(&transaction))?;
        Ok(transaction.commit()?)
    }
}

/// Serves the queue until it is empty. It does so in `Drop` because a tokio runtime that is
/// shutting down drops blocking tasks unrun, which would strand the writes of any other.
struct QueueDrainer(Arc<Writer>);

impl Drop for QueueDrainer {
    fn drop(&mut self) {
        let writer = &self.0;
        while let Some(mut group) = writer.next_group() {
            let committed =
                writer.commit(&mut group).map_err(|fault| writer.location.explain(fault));
            for write in group {
                write.answer(committed.clone());
            }
        }
    }
}

impl std::fmt::Debug for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Writer").finish_non_exhaustive()
    }
}
