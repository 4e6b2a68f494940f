//! Following one submitted prompt through a session's log, where its key is the message's summary.

use std::collections::HashSet;
use std::sync::Arc;

use deputize_actors::port::DynJournal;

use crate::event::{EventKind, Timestamp};
use crate::journal::JournalError;
use crate::runtime::session::Remembered;
use crate::{Error, Party, SessionId, Turn};

const PAGE: u64 = 4096;

#[derive(Clone, Debug)]
pub(super) struct PromptProgress {
    pub(super) session: SessionId,
    pub(super) key: String,
    next_seq: u64,
    last_at: Timestamp,
    /// The keys of all the prompts so far.
    keys: HashSet<Arc<str>>,
    /// Whether the session has the prompt.
    pub(super) is_sent: bool,
    /// The turn that took the prompt, once it has ended.
    pub(super) turn: Option<Turn>,
    /// How many signals the session has had, if it is a workflow.
    pub(super) signals: Option<usize>,
}

impl PromptProgress {
    pub(super) fn new(session: SessionId, key: String) -> Self {
        let (last_at, keys, is_sent, turn, signals) = Default::default();
        Self { session, key, next_seq: 1, last_at, keys, is_sent, turn, signals }
    }

    /// Passes over what was read for an earlier prompt, if this one is not in that.
    pub(super) async fn skip_known(&mut self, known: &Remembered<Self>, journal: &dyn DynJournal) {
        let earlier = known.take(&self.session, journal).await;
        if let Some(earlier) = earlier.filter(|it| !it.keys.contains(&*self.key)) {
            let key = std::mem::take(&mut self.key);
            *self = Self { key, is_sent: false, turn: None, ..earlier };
        }
    }

    pub(super) fn leave_for_the_next(self, known: &Remembered<Self>) {
        known.keep(&self.session.clone(), (self.next_seq - 1, self.last_at), self);
    }

    /// Reads the events that are new. A session that has not begun has none.
    pub(super) async fn advance(&mut self, journal: &dyn DynJournal) -> Result<(), Error> {
        while self.turn.is_none() {
            let page = match journal.read(&self.session, self.next_seq..self.next_seq + PAGE).await
            {
                Err(JournalError::UnknownSession(_)) => break,
                page => page?,
            };
            self.next_seq += page.len() as u64;
            for event in &page {
                self.last_at = event.at;
                self.see(&event.kind);
            }
            if (page.len() as u64) < PAGE {
                break;
            }
        }
        Ok(())
    }

    fn see(&mut self, event: &EventKind) {
        match event {
            EventKind::MessageSent(envelope) if envelope.from == Party::Host => {
                self.is_sent |= envelope.summary.as_deref() == Some(&self.key);
                self.keys.extend(envelope.summary.clone());
            }
            EventKind::TurnFinished(turn) if self.is_sent && self.turn.is_none() => {
                self.turn = Some((**turn).clone());
            }
            EventKind::WorkflowStarted { .. } => self.signals = Some(0),
            EventKind::WorkflowSignalled { .. } => {
                self.signals = self.signals.map(|count| count + 1);
            }
            _ => {}
        }
    }
}
