//! A journal in memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::{
    Allowance, Balance, Epoch, HEARTBEAT_LASTS, InboxEntry, Journal, JournalError, Spending,
    check_sequence,
};
use crate::SessionId;
use crate::event::Event;

/// Keeps sessions until it is dropped or they are deleted. Clones share them, so a second runtime
/// can resume what a first one began. Events are kept as values, and share their text with the
/// agents' threads.
#[derive(Clone, Debug, Default)]
pub struct MemoryJournal(Arc<Store>);

#[derive(Debug, Default)]
struct Store {
    sessions: RwLock<BTreeMap<SessionId, Mutex<Log>>>,
    /// None is empty.
    inboxes: Mutex<BTreeMap<SessionId, Vec<InboxEntry>>>,
    /// By hash. The logs that refer to them hold them.
    attachments: Mutex<BTreeMap<String, Weak<[u8]>>>,
    budgets: Mutex<BTreeMap<String, Balance>>,
    registry: Mutex<Vec<String>>,
    epochs: AtomicU64,
}

#[derive(Debug)]
struct Log {
    /// The first epoch, which orders sessions by age.
    created: Epoch,
    epoch: Epoch,
    /// When its last heartbeat was, and for how long that lasts.
    heartbeat: (Instant, Duration),
    events: Vec<Event>,
    attachments: BTreeMap<String, Arc<[u8]>>,
}

impl Log {
    fn is_hosted(&self) -> bool {
        self.heartbeat.0.elapsed() < self.heartbeat.1
    }
}

impl MemoryJournal {
    /// An empty journal.
    pub fn new() -> Self {
        Self::default()
    }

    fn next_epoch(&self) -> Epoch {
        Epoch(self.0.epochs.fetch_add(1, Ordering::Relaxed) + 1)
    }

    fn take_over(&self, log: &mut Log) -> Epoch {
        (log.epoch, log.heartbeat) = (self.next_epoch(), (Instant::now(), HEARTBEAT_LASTS));
        log.epoch
    }

    fn with_log<T>(
        &self,
        session: &SessionId,
        act: impl FnOnce(&mut Log) -> T,
    ) -> Result<T, JournalError> {
        let sessions = self.0.sessions.read();
        let log =
            sessions.get(session).ok_or_else(|| JournalError::UnknownSession(session.clone()))?;
        Ok(act(&mut log.lock()))
    }
}

impl Journal for MemoryJournal {
    async fn create(&self, session: &SessionId, events: Vec<Event>) -> Result<Epoch, JournalError> {
        check_sequence(session, 0, &events)?;
        let mut sessions = self.0.sessions.write();
        if sessions.contains_key(session) {
            return Err(JournalError::SessionExists(session.clone()));
        }
        let epoch = self.next_epoch();
        sessions.insert(
            session.clone(),
            Mutex::new(Log {
                created: epoch,
                epoch,
                heartbeat: (Instant::now(), HEARTBEAT_LASTS),
                events,
                attachments: BTreeMap::new(),
            }),
        );
        Ok(epoch)
    }

    async fn claim(&self, session: &SessionId) -> Result<Epoch, JournalError> {
        self.with_log(session, |log| self.take_over(log))
    }

    async fn claim_unless_hosted(
        &self,
        session: &SessionId,
    ) -> Result<Option<Epoch>, JournalError> {
        self.with_log(session, |log| (!log.is_hosted()).then(|| self.take_over(log)))
    }

    async fn append(
        &self,
        session: &SessionId,
        epoch: Epoch,
        mut events: Vec<Event>,
    ) -> Result<(), JournalError> {
        self.with_log(session, |log| {
            if log.epoch != epoch {
                return Err(JournalError::Fenced(session.clone()));
            }
            check_sequence(session, log.events.len() as u64, &events)?;
            log.events.append(&mut events);
            Ok(())
        })?
    }

    async fn read(
        &self,
        session: &SessionId,
        seqs: Range<u64>,
    ) -> Result<Vec<Event>, JournalError> {
        self.with_log(session, |log| {
            let index = |seq: u64| log.events.partition_point(|event| event.seq < seq);
            log.events.get(index(seqs.start)..index(seqs.end)).unwrap_or_default().to_vec()
        })
    }

    async fn sessions(
        &self,
        positions: Range<usize>,
    ) -> Result<Vec<(SessionId, u64)>, JournalError> {
        let entry = |(id, log): (&SessionId, &Mutex<Log>)| {
            let log = log.lock();
            (log.created, (id.clone(), log.events.len() as u64))
        };
        let by_age: BTreeMap<_, _> = self.0.sessions.read().iter().map(entry).collect();
        Ok(by_age.into_values().rev().take(positions.end).skip(positions.start).collect())
    }

    async fn delete(&self, session: &SessionId) -> Result<(), JournalError> {
        let removed = self.0.sessions.write().remove(session);
        self.0.inboxes.lock().remove(session);
        let log = removed.ok_or_else(|| JournalError::UnknownSession(session.clone()))?;
        if !std::mem::take(&mut log.lock().attachments).is_empty() {
            self.0.attachments.lock().retain(|_, bytes| bytes.strong_count() > 0);
        }
        Ok(())
    }

    async fn put_attachment(
        &self,
        session: &SessionId,
        sha256: &str,
        bytes: Arc<[u8]>,
    ) -> Result<(), JournalError> {
        self.with_log(session, |log| {
            let mut all = self.0.attachments.lock();
            let bytes = all.get(sha256).and_then(Weak::upgrade).unwrap_or(bytes);
            all.insert(sha256.into(), Arc::downgrade(&bytes));
            log.attachments.insert(sha256.into(), bytes);
        })
    }

    async fn attachment(
        &self,
        session: &SessionId,
        sha256: &str,
    ) -> Result<Option<Arc<[u8]>>, JournalError> {
        Ok(self.with_log(session, |log| log.attachments.get(sha256).cloned()).unwrap_or_default())
    }

    async fn set_budget(&self, name: &str, allowance: Allowance) -> Result<(), JournalError> {
        self.0.budgets.lock().entry(name.into()).or_default().allowance = allowance;
        Ok(())
    }

    async fn charge(&self, name: &str, spent: Spending) -> Result<(), JournalError> {
        if let Some(balance) = self.0.budgets.lock().get_mut(name) {
            balance.spent += spent;
        }
        Ok(())
    }

    async fn budget(&self, name: &str) -> Result<Option<Balance>, JournalError> {
        Ok(self.0.budgets.lock().get(name).copied())
    }

    async fn post(&self, session: &SessionId, entry: InboxEntry) -> Result<(), JournalError> {
        self.with_log(session, |_| {
            let mut inboxes = self.0.inboxes.lock();
            let inbox = inboxes.entry(session.clone()).or_default();
            if inbox.iter().all(|held| held.key != entry.key) {
                inbox.push(entry);
            }
        })
    }

    async fn inbox(&self, session: &SessionId) -> Result<Vec<InboxEntry>, JournalError> {
        Ok(self.0.inboxes.lock().get(session).cloned().unwrap_or_default())
    }

    async fn inboxes(&self) -> Result<Vec<SessionId>, JournalError> {
        Ok(self.0.inboxes.lock().keys().cloned().collect())
    }

    async fn remove_from_inbox(
        &self,
        session: &SessionId,
        keys: Vec<String>,
    ) -> Result<(), JournalError> {
        let mut inboxes = self.0.inboxes.lock();
        let mut inbox = inboxes.remove(session).unwrap_or_default();
        inbox.retain(|entry| !keys.contains(&entry.key));
        inboxes.extend((!inbox.is_empty()).then(|| (session.clone(), inbox)));
        Ok(())
    }

    async fn heartbeat(
        &self,
        writers: Vec<(SessionId, Epoch)>,
        lasts: Duration,
    ) -> Result<Vec<SessionId>, JournalError> {
        let is_fenced = |(session, epoch): &(SessionId, Epoch)| {
            let beat = |log: &mut Log| {
                (log.epoch == *epoch).then(|| log.heartbeat = (Instant::now(), lasts))
            };
            !matches!(self.with_log(session, beat), Ok(Some(())))
        };
        Ok(writers.into_iter().filter(is_fenced).map(|(session, _)| session).collect())
    }

    async fn is_hosted(&self, session: &SessionId) -> Result<bool, JournalError> {
        self.with_log(session, |log| log.is_hosted())
    }

    async fn registry(&self) -> Result<Vec<String>, JournalError> {
        Ok(self.0.registry.lock().clone())
    }

    async fn append_registry(
        &self,
        length: usize,
        records: Vec<String>,
    ) -> Result<bool, JournalError> {
        let mut registry = self.0.registry.lock();
        Ok((registry.len() == length).then(|| registry.extend(records)).is_some())
    }
}
