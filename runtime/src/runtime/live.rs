//! The table of a runtime's live sessions.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use dashmap::DashMap;
use deputize_actors::actor::SessionHandle;
use tokio::sync::Notify;

use super::session::WeakSession;
use crate::{Error, Session, SessionId};

/// The sessions whose actors have not stopped.
#[derive(Debug, Default)]
pub(crate) struct LiveSessions {
    table: DashMap<SessionId, (SessionHandle, WeakSession)>,
    closed: AtomicBool,
    /// Rings when a session enters, and at the close.
    changed: Notify,
}

impl LiveSessions {
    /// Succeeds once no actor of this runtime has the id, waiting for one that is on its way out.
    pub(crate) async fn vacate(&self, id: &SessionId) -> Result<(), Error> {
        if self.closed.load(Ordering::SeqCst) {
            return Err(Error::Suspended);
        }
        match self.get(id) {
            Some(handle) if handle.has_ended() => handle.stopped().await,
            Some(_) => return Err(Error::SessionLive(id.clone())),
            None => {}
        }
        Ok(())
    }

    pub(crate) fn enter(&self, session: &Session) {
        let handle = session.handle();
        if let Some((replaced, _)) =
            self.table.insert(session.id().clone(), (handle.clone(), session.downgrade()))
        {
            replaced.suspend();
        }
        // After the insert, so that either this or `close` sees the other.
        if self.closed.load(Ordering::SeqCst) {
            handle.suspend();
        }
        self.changed.notify_waiters();
    }

    /// Waits until a session is live here. It is `None` once the runtime has shut down.
    #[cfg(feature = "serve")]
    pub(crate) async fn wait_for(&self, id: &SessionId) -> Option<SessionHandle> {
        loop {
            let changed = self.changed.notified();
            match self.get(id).filter(|handle| !handle.has_ended()) {
                None if !self.closed.load(Ordering::SeqCst) => changed.await,
                found => return found,
            }
        }
    }

    pub(crate) fn leave(&self, id: &SessionId, handle: &SessionHandle) {
        self.table.remove_if(id, |_, (held, _)| held.is(handle));
    }

    pub(crate) fn get(&self, id: &SessionId) -> Option<SessionHandle> {
        self.table.get(id).map(|entry| entry.0.clone())
    }

    /// The session itself, if it is at work and someone still holds it.
    pub(crate) fn session(&self, id: &SessionId) -> Option<Session> {
        let weak = self.table.get(id)?.1.clone();
        weak.upgrade().filter(|it| !it.handle().has_ended())
    }

    /// Suspends every session, in id order so that a simulation repeats.
    pub(super) fn close(&self) -> Vec<SessionHandle> {
        self.closed.store(true, Ordering::SeqCst);
        self.changed.notify_waiters();
        let entries = self.table.iter().map(|entry| (entry.key().clone(), entry.0.clone()));
        entries.collect::<BTreeMap<_, _>>().into_values().inspect(SessionHandle::suspend).collect()
    }
}
