//! What a runtime owes the journal's other users for the sessions that it hosts: it keeps their
//! heartbeats, applies what is posted to their inboxes, and gives one up as soon as it is fenced.
//!
//! One task does this for all of them, so an idle session costs no query of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::actor::SessionHandle;
use deputize_actors::port::DynJournal;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{RwLock, mpsc};
use tokio::task::AbortHandle;

use crate::SessionId;
use crate::command::HostCommand;
use crate::journal::{Epoch, HEARTBEAT_LASTS, JournalError};

const TICK: Duration = Duration::from_millis(200);
const TICKS_PER_HEARTBEAT: usize = 5;
/// A heartbeat lapses by itself, so a shutdown does not wait out an outage to end one.
const LONGEST_FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(crate) struct Hosting {
    journal: Arc<dyn DynJournal>,
    hosted: Arc<Mutex<Hosted>>,
    /// Held alone while heartbeats are written, so that none lands after its session was released.
    beating: Arc<RwLock<()>>,
}

#[derive(Debug, Default)]
struct Hosted {
    sessions: BTreeMap<SessionId, SessionHandle>,
    task: Option<AbortHandle>,
    /// The runtime has ended, or its journal has no inbox.
    is_over: bool,
}

impl Hosting {
    pub(crate) fn new(journal: Arc<dyn DynJournal>) -> Self {
        Self { journal, hosted: Arc::default(), beating: Arc::default() }
    }

    pub(crate) fn enter(&self, id: SessionId, handle: SessionHandle) {
        let mut hosted = self.hosted.lock();
        if !hosted.is_over {
            hosted.sessions.insert(id, handle);
            if hosted.task.as_ref().is_none_or(AbortHandle::is_finished) {
                hosted.task = Some(tokio::spawn(self.clone().serve()).abort_handle());
            }
        }
    }

    /// Ends the heartbeat of a session that has stopped here, so that any process can open it now.
    pub(crate) async fn release(&self, id: &SessionId) -> Result<(), JournalError> {
        let _beating = self.beating.read().await;
        let stopped: BTreeMap<_, _> =
            self.hosted.lock().sessions.extract_if(id..=id, |_, it| has_stopped(it)).collect();
        self.end_heartbeats(&stopped).await
    }

    async fn end_heartbeats(
        &self,
        stopped: &BTreeMap<SessionId, SessionHandle>,
    ) -> Result<(), JournalError> {
        if stopped.is_empty() {
            return Ok(());
        }
        match self.journal.heartbeat(writers(stopped), Duration::ZERO).await {
            Ok(_) | Err(JournalError::Unsupported(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Stops at once, and gives the work of telling the journal so.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        let closed = std::mem::replace(
            &mut *self.hosted.lock(),
            Hosted { is_over: true, ..Hosted::default() },
        );
        closed.task.iter().for_each(AbortHandle::abort);
        let (journal, writers) = (self.journal.clone(), writers(&closed.sessions));
        async move {
            if !writers.is_empty() {
                let _ = tokio::time::timeout(
                    LONGEST_FAREWELL,
                    journal.heartbeat(writers, Duration::ZERO),
                )
                .await;
            }
        }
    }

    async fn serve(self) {
        let mut ticks = ticks();
        for tick in (0..TICKS_PER_HEARTBEAT).cycle().skip(1) {
            let served = match ticks.recv().await {
                Some(()) => self.tend(tick == 0).await,
                None => return,
            };
            // Any other failure is one that the sessions' own commits will meet and report.
            if matches!(served, Err(JournalError::Unsupported(_))) {
                return drop(self.close());
            }
            let mut hosted = self.hosted.lock();
            if hosted.sessions.is_empty() {
                hosted.task = None;
                return;
            }
        }
    }

    async fn tend(&self, beats: bool) -> Result<(), JournalError> {
        let beating = self.beating.write().await;
        let stopped: BTreeMap<_, _> =
            self.hosted.lock().sessions.extract_if(.., |_, it| has_stopped(it)).collect();
        self.end_heartbeats(&stopped).await?;
        let hosted = |id: SessionId| Some((self.hosted.lock().sessions.get(&id)?.clone(), id));
        if beats {
            let writers = writers(&self.hosted.lock().sessions);
            for (handle, id) in self
                .journal
                .heartbeat(writers, HEARTBEAT_LASTS)
                .await?
                .into_iter()
                .filter_map(hosted)
            {
                // This gets the journal's own words, and spares a session that has since been resumed here.
                if let Err(refusal) = self.journal.append(&id, handle.epoch(), Vec::new()).await {
                    handle.fence(refusal);
                }
            }
        }
        drop(beating);
        let posted_to = self.journal.inboxes().await?.into_iter().filter_map(hosted);
        join_all(posted_to.map(|(handle, id)| self.apply_inbox(id, handle)))
            .await
            .into_iter()
            .collect()
    }

    /// A command's key commits with it, so one that is applied and not yet removed does nothing again.
    async fn apply_inbox(&self, id: SessionId, handle: SessionHandle) -> Result<(), JournalError> {
        let inbox = read_inbox(&*self.journal, &id).await?;
        let keys = inbox.iter().map(|(key, _)| key.to_string()).collect::<Vec<_>>();
        let answers: Vec<_> =
            inbox.into_iter().map(|(key, command)| handle.command(command, Some(key))).collect();
        if !keys.is_empty() && join_all(answers).await.iter().all(Result::is_ok) {
            self.journal.remove_from_inbox(&id, keys).await?;
        }
        Ok(())
    }
}

/// A command that only a newer release can read is left for one.
pub(crate) async fn read_inbox(
    journal: &dyn DynJournal,
    id: &SessionId,
) -> Result<Vec<(Arc<str>, HostCommand)>, JournalError> {
    let entries = journal.inbox(id).await?.into_iter();
    Ok(entries
        .filter_map(|entry| Some((entry.key.into(), serde_json::from_str(&entry.command).ok()?)))
        .collect())
}

fn has_stopped(session: &SessionHandle) -> bool {
    session.committed().has_changed().is_err()
}

fn writers(sessions: &BTreeMap<SessionId, SessionHandle>) -> Vec<(SessionId, Epoch)> {
    sessions.iter().map(|(id, handle)| (id.clone(), handle.epoch())).collect()
}

/// From a thread, since other processes live in real time. A tokio timer would also make a test that
/// skips a day of paused time sit through half a million ticks.
fn ticks() -> mpsc::Receiver<()> {
    let (tick, ticks) = mpsc::channel(1);
    let ticking = std::thread::Builder::new().name("deputize-inbox".into()).spawn(move || {
        std::thread::sleep(TICK);
        while tick.blocking_send(()).is_ok() {
            std::thread::sleep(TICK);
        }
    });
    if let Err(error) = ticking {
        tracing::warn!(target: "deputize::journal", "no inbox is read until the next session starts: {error}");
    }
    ticks
}
