//! The pool of connections, and waiting out an outage.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use crate::journal::JournalError;

const POOL_SIZE: usize = 16;
/// A connection that is silent for this long is taken to be dead.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A connection, for the length of one attempt.
pub(super) type Db = Arc<Object>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// A refusal, which changed nothing.
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Postgres(#[from] tokio_postgres::Error),
}

#[derive(Clone)]
pub(super) struct Server {
    pool: Pool,
    location: Arc<str>,
    pub(super) patience: Duration,
    /// So that an outage is announced once, however many calls it holds up.
    is_down: Arc<AtomicBool>,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.location)
    }
}

impl Server {
    pub(super) fn new(Address { config, tls, location }: Address) -> Result<Self, JournalError> {
        let pool =
            Pool::builder(Manager::new(config, MakeRustlsConnect::new(tls))).max_size(POOL_SIZE);
        let pool =
            pool.runtime(deadpool_postgres::Runtime::Tokio1).create_timeout(Some(ANSWER_TIMEOUT));
        Ok(Self {
            pool: pool.build().map_err(JournalError::storage)?,
            location,
            patience: Duration::ZERO,
            is_down: Arc::default(),
        })
    }

    pub(super) fn location(&self) -> &Arc<str> {
        &self.location
    }

    /// Runs a query until the server answers it, so the query must be safe to repeat.
    pub(super) async fn run<T, F>(&self, query: impl Fn(Db) -> F) -> Result<T, JournalError>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (began, mut pause, location) = (Instant::now(), FIRST_PAUSE, &self.location);
        loop {
            let cause = match self.attempt(&query).await {
                Ok(answer) => {
                    if self.is_down.swap(false, Ordering::Relaxed) {
                        tracing::info!(target: "deputize::journal", "{location} is answering again");
                    }
                    return answer;
                }
                Err(cause) if began.elapsed() >= self.patience => {
                    return Err(JournalError::Unreachable {
                        location: location.clone(),
                        cause: cause.into(),
                    });
                }
                Err(cause) => cause,
            };
            if !self.is_down.swap(true, Ordering::Relaxed) {
                tracing::warn!(target: "deputize::journal", "{location} cannot be reached, so work is paused: {cause}");
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// The server's answer, or why there is none.
    async fn attempt<T, F>(
        &self,
        query: impl Fn(Db) -> F,
    ) -> Result<Result<T, JournalError>, String>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let db = Arc::new(self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => words(&error),
            other => other.to_string(),
        })?);
        let cause = match timeout(ANSWER_TIMEOUT, query(db.clone())).await {
            Ok(Ok(value)) => return Ok(Ok(value)),
            Ok(Err(Failure::Journal(refusal))) => return Ok(Err(refusal)),
            Ok(Err(Failure::Postgres(error))) if is_passing(&error) => words(&error),
            Ok(Err(Failure::Postgres(error))) => {
                return Ok(Err(JournalError::storage(format_args!(
                    "{}: {}",
                    self.location,
                    words(&error)
                ))));
            }
            Err(_) => "it gave no answer for 30s".into(),
        };
        drop(Arc::into_inner(db).map(Object::take));
        // The idle ones lead to the same server, and finding each dead in turn could take minutes.
        self.pool.retain(|_, _| false);
        Err(cause)
    }
}

/// Whether another connection, or another moment, could do better.
fn is_passing(error: &tokio_postgres::Error) -> bool {
    // Connection faults, conflicts between transactions, a shutdown, a primary that became a standby,
    // a reference that raced with a deletion, too many connections, and a lock that timed out.
    const STATES: [&str; 7] = ["08", "40", "57", "25006", "23503", "53300", "55P03"];
    match error.code() {
        Some(state) => STATES.iter().any(|prefix| state.code().starts_with(prefix)),
        None => {
            error.is_closed()
                || error.source().is_some_and(<dyn std::error::Error>::is::<std::io::Error>)
        }
    }
}

fn words(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(reported), _) => reported.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
