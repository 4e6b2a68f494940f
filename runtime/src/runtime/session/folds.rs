//! What has been read of the sessions that were last resumed, so that a host that resumes the same ones again
//! and again reads only what is new.

use std::collections::VecDeque;
use std::sync::Arc;

use deputize_actors::port::DynJournal;
use deputize_actors::state::SessionState;
use parking_lot::Mutex;

use crate::SessionId;
use crate::event::Timestamp;
use crate::tool::Toolset;

const SESSIONS: usize = 64;

/// A session's state, and the tools that it was folded with.
pub(crate) type Folds = Remembered<(SessionState, Arc<Toolset>)>;

/// The `seq` and the time of the last event that went into a value.
type LastRead = (u64, Timestamp);

/// A value for each of the latest sessions.
pub(crate) struct Remembered<T>(Mutex<VecDeque<(SessionId, LastRead, T)>>);

impl<T> Remembered<T> {
    pub(crate) fn keep(&self, session: &SessionId, last: LastRead, value: T) {
        let mut kept = self.0.lock();
        kept.retain(|(id, ..)| id != session);
        kept.truncate(SESSIONS - 1);
        kept.push_front((session.clone(), last, value));
    }

    /// Takes it out, unless the session has since been deleted, and perhaps begun again under the same id.
    pub(crate) async fn take(&self, session: &SessionId, journal: &dyn DynJournal) -> Option<T> {
        let (_, (seq, at), value) = {
            let mut kept = self.0.lock();
            let place = kept.iter().position(|(id, ..)| id == session)?;
            kept.remove(place)?
        };
        let last = journal.read(session, seq..seq + 1).await.ok()?.pop()?;
        (last.at == at).then_some(value)
    }
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> std::fmt::Debug for Remembered<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Remembered").finish_non_exhaustive()
    }
}
