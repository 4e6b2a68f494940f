//! A journal that can be watched, slowed and broken.

use std::ops::Range;

use deputize::SessionId;
use deputize::journal::{Epoch, Journal, JournalError, MemoryJournal};

use super::*;

#[derive(Clone, Default)]
pub(crate) struct Spy {
    inner: MemoryJournal,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    commits: Vec<usize>,
    latency: Duration,
    failing: bool,
}

impl Spy {
    /// The length of the log after each commit.
    pub(crate) fn commits(&self) -> Vec<usize> {
        self.state.lock().commits.clone()
    }

    /// Makes each append take this long.
    pub(crate) fn take(&self, latency: Duration) {
        self.state.lock().latency = latency;
    }

    pub(crate) fn fail(&self, failing: bool) {
        self.state.lock().failing = failing;
    }

    fn record(&self, events: &[Event]) {
        self.state.lock().commits.extend(events.last().map(|it| usize::try_from(it.seq).unwrap()));
    }
}

impl Journal for Spy {
    async fn create(&self, session: &SessionId, events: Vec<Event>) -> Result<Epoch, JournalError> {
        self.record(&events);
        self.inner.create(session, events).await
    }

    async fn claim(&self, session: &SessionId) -> Result<Epoch, JournalError> {
        self.inner.claim(session).await
    }

    async fn append(
        &self,
        session: &SessionId,
        epoch: Epoch,
        events: Vec<Event>,
    ) -> Result<(), JournalError> {
        let latency = self.state.lock().latency;
        sleep(latency).await;
        if self.state.lock().failing {
            return Err(JournalError::storage("the disk is full"));
        }
        self.record(&events);
        self.inner.append(session, epoch, events).await
    }

    async fn read(
        &self,
        session: &SessionId,
        seqs: Range<u64>,
    ) -> Result<Vec<Event>, JournalError> {
        self.inner.read(session, seqs).await
    }

    async fn sessions(
        &self,
        positions: Range<usize>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        self.inner.sessions(positions).await
    }

    async fn delete(&self, session: &SessionId) -> Result<(), JournalError> {
        self.inner.delete(session).await
    }

    async fn registry(&self) -> Result<Vec<String>, JournalError> {
        self.inner.registry().await
    }

    async fn append_registry(
        &self,
        length: usize,
        records: Vec<String>,
    ) -> Result<bool, JournalError> {
        self.inner.append_registry(length, records).await
    }
}
