//! What a list shows of each session that only its whole log can tell. Each event is read once.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use deputize_actors::port::DynJournal;
use parking_lot::Mutex;

use crate::event::{Event, EventKind, Timestamp};
use crate::hook::{ApprovalId, ApprovalRequest};
use crate::journal::{JournalError, SessionSummary};
use crate::{SessionId, Usage};

const MAX_KEPT: usize = 4_096;
const PAGE: u64 = 4_096;

/// By id and by the time of the first event, since an id can be used again.
#[derive(Default)]
pub(super) struct Tallies(Mutex<HashMap<(SessionId, Timestamp), Tally>>);

#[derive(Clone, Default)]
pub(super) struct Tally {
    seq: u64,
    pub(super) usage: Usage,
    pub(super) waiting: BTreeMap<ApprovalId, Arc<ApprovalRequest>>,
}

impl Tallies {
    pub(super) async fn of(
        &self,
        journal: &dyn DynJournal,
        session: &SessionSummary,
    ) -> Result<Tally, JournalError> {
        let key = (session.id.clone(), session.started_at);
        let mut tally = self.0.lock().get(&key).cloned().unwrap_or_default();
        while tally.seq < session.events {
            let events = journal.read(&session.id, tally.seq + 1..tally.seq + 1 + PAGE).await?;
            if events.is_empty() {
                break;
            }
            for event in &events {
                tally.add(event);
            }
        }
        let mut kept = self.0.lock();
        if kept.len() >= MAX_KEPT {
            kept.clear();
        }
        kept.insert(key, tally.clone());
        Ok(tally)
    }
}

impl Tally {
    fn add(&mut self, event: &Event) {
        self.seq = event.seq;
        self.usage += event.kind.usage().unwrap_or_default();
        match &event.kind {
            EventKind::ApprovalRequested { request, .. } => {
                self.waiting.insert(request.id, request.clone());
            }
            EventKind::ApprovalDecided { id, .. } | EventKind::ApprovalWithdrawn { id, .. } => {
                self.waiting.remove(id);
            }
            EventKind::SessionBranched { .. } => self.waiting.clear(),
            _ => {}
        }
    }
}
