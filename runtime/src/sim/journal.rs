//! The simulation's journal. It checks and counts each commit as it passes, so that a run needs
//! no memory for the events that nobody will read again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::tally::{SessionTally, Tally};
use super::world::pause;
use crate::SessionId;
use crate::event::Event;
use crate::journal::{Epoch, Journal, JournalError, MemoryJournal};

#[derive(Clone)]
pub(super) struct CheckedJournal(Arc<Inner>);

struct Inner {
    store: MemoryJournal,
    keep: Keep,
    latency: Duration,
    state: Mutex<State>,
}

/// For how long events are stored. The first session's always are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    /// Nor are they checked or counted.
    Unseen,
    Never,
    /// Until their session is over, since it may be resumed or read.
    WhileLive,
    Always,
}

struct State {
    tally: Tally,
    sessions: BTreeMap<SessionId, Watched>,
}

#[derive(Default)]
struct Watched {
    tally: SessionTally,
    /// Whether its process is dead, so that nothing more is written until it is resumed.
    down: bool,
    crashed: Arc<Notify>,
}

/// The id of the `number`th session to arrive.
pub(super) fn session_id(number: u64) -> Result<SessionId, crate::InvalidId> {
    format!("sim-{number}").parse()
}

fn is_first(session: &SessionId) -> bool {
    session.as_str() == "sim-1"
}

impl CheckedJournal {
    pub(super) fn new(tally: Tally, keep: Keep, latency: Duration) -> Self {
        let state = Mutex::new(State { tally, sessions: BTreeMap::new() });
        Self(Arc::new(Inner { store: MemoryJournal::new(), keep, latency, state }))
    }

    pub(super) fn tally<T>(&self, look: impl FnOnce(&mut Tally) -> T) -> T {
        look(&mut self.0.state.lock().tally)
    }

    pub(super) fn count_model_call(&self) {
        self.tally(|tally| tally.calls_received += 1);
    }

    /// A call has waited this long for a slot, which no event shows.
    pub(super) fn count_wait(&self, session: &SessionId, time: Duration) {
        if let Some(watched) = self.0.state.lock().sessions.get_mut(session) {
            watched.tally.queued_for += time;
        }
    }

    /// Lets a session be written, and gives what rings when it next crashes.
    pub(super) fn power_on(&self, session: &SessionId) -> Arc<Notify> {
        let mut state = self.0.state.lock();
        let watched = state.sessions.entry(session.clone()).or_default();
        (watched.down, watched.crashed) = (false, Arc::default());
        watched.crashed.clone()
    }

    pub(super) fn crash(&self, session: &SessionId) {
        if let Some(watched) = self.0.state.lock().sessions.get_mut(session) {
            watched.down = true;
            watched.crashed.notify_one();
        }
    }

    /// Closes the accounts of a session that is over.
    pub(super) async fn retire(&self, session: &SessionId) {
        {
            let State { tally, sessions } = &mut *self.0.state.lock();
            sessions.remove(session).into_iter().for_each(|watched| tally.close(watched.tally));
        }
        if self.0.keep != Keep::Always && !is_first(session) {
            let _ = self.0.store.delete(session).await; // Its host may never have started it.
        }
    }

    /// Closes the accounts of every other session.
    pub(super) fn retire_all(&self) {
        let State { tally, sessions } = &mut *self.0.state.lock();
        for watched in std::mem::take(sessions).into_values() {
            tally.close(watched.tally);
        }
    }

    fn observe(&self, session: &SessionId, events: &[Event]) -> Result<(), JournalError> {
        let State { tally, sessions } = &mut *self.0.state.lock();
        let watched = sessions.entry(session.clone()).or_default();
        if watched.down {
            return Err(JournalError::storage("a simulated crash"));
        }
        for event in events {
            tally.observe(&mut watched.tally, event);
        }
        Ok(())
    }
}

impl Journal for CheckedJournal {
    async fn create(&self, session: &SessionId, events: Vec<Event>) -> Result<Epoch, JournalError> {
        let epoch = self.0.store.create(session, events.clone()).await?;
        self.observe(session, &events).map(|()| epoch)
    }

    async fn claim(&self, session: &SessionId) -> Result<Epoch, JournalError> {
        self.0.store.claim(session).await
    }

    /// A commit lands halfway through its time, so a crash can lose either it or the news of it.
    async fn append(
        &self,
        session: &SessionId,
        epoch: Epoch,
        events: Vec<Event>,
    ) -> Result<(), JournalError> {
        if self.0.keep == Keep::Unseen {
            return Ok(());
        }
        pause(self.0.latency / 2).await;
        self.observe(session, &events)?;
        if self.0.keep != Keep::Never || is_first(session) {
            self.0.store.append(session, epoch, events).await?;
        }
        pause(self.0.latency / 2).await;
        Ok(())
    }

    async fn read(
        &self,
        session: &SessionId,
        seqs: Range<u64>,
    ) -> Result<Vec<Event>, JournalError> {
        self.0.store.read(session, seqs).await
    }

    async fn sessions(
        &self,
        positions: Range<usize>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        self.0.store.sessions(positions).await
    }

    async fn delete(&self, session: &SessionId) -> Result<(), JournalError> {
        self.0.store.delete(session).await
    }

    async fn registry(&self) -> Result<Vec<String>, JournalError> {
        self.0.store.registry().await
    }

    async fn append_registry(
        &self,
        length: usize,
        records: Vec<String>,
    ) -> Result<bool, JournalError> {
        self.0.store.append_registry(length, records).await
    }
}
