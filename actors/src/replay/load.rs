//! Reading a session's log back into state.

use std::sync::Arc;

use crate::port::{DynJournal, JournalError};
use crate::profile::{Offer, Profiles};
use crate::protocol::{EventKind, SessionId};
use crate::state::SessionState;

/// Events are folded a page at a time, so that a long log is never all in memory.
const PAGE: u64 = 4096;

/// Folds one session's events. It only reads.
#[derive(Clone, Copy, Debug)]
pub struct Loader<'a> {
    /// Where the events are.
    pub journal: &'a dyn DynJournal,
    /// Whose they are.
    pub session: &'a SessionId,
}

impl Loader<'_> {
    /// The fold of all events so far. `offer` is the tools that this runtime has.
    pub async fn load(self, offer: Offer) -> Result<SessionState, JournalError> {
        let first = self.journal.read(self.session, 1..2).await?.pop();
        let Some((at, EventKind::SessionStarted { setup })) = first.map(|it| (it.at, it.kind))
        else {
            return Err(self.damaged(1, "it is not session.started"));
        };
        setup.limits.validate().map_err(|error| self.damaged(1, error))?;
        let profiles = Arc::new(Profiles::new(setup.catalog.clone(), offer));
        let mut state = SessionState::new(self.session.clone(), setup, profiles, at);
        self.catch_up(&mut state).await?;
        if state.has_coordinator() { Ok(state) } else { Err(self.damaged(2, "it is missing")) }
    }

    /// Applies the events that `state` has not seen.
    pub async fn catch_up(self, state: &mut SessionState) -> Result<(), JournalError> {
        loop {
            let next = state.seq() + 1;
            let events = self.journal.read(self.session, next..next + PAGE).await?;
            for (seq, event) in (next..).zip(&events) {
                state.apply(event).map_err(|error| self.damaged(seq, error))?;
            }
            if state.seq() + 1 < next + PAGE {
                return Ok(());
            }
        }
    }

    fn damaged(self, seq: u64, cause: impl std::fmt::Display) -> JournalError {
        JournalError::Damaged {
            session: self.session.clone(),
            seq,
            cause: cause.to_string().into(),
        }
    }
}
