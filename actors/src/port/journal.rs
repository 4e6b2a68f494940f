//! Where events are kept.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::protocol::{Allowance, Balance, Event, SessionId, Spending};

/// A writer's right to append to one session. A later claim on the session voids it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub u64);

/// A command that waits in a session's inbox for its host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InboxEntry {
    /// Tells it from the inbox's others.
    pub key: String,
    /// Opaque text.
    pub command: String,
}

impl InboxEntry {
    /// An entry of these parts.
    pub fn new(key: String, command: String) -> Self {
        Self { key, command }
    }
}

/// Keeps the event logs of sessions, and the log of the registry.
///
/// A write is all or nothing, and returns only once it would survive whatever the journal is meant
/// to survive: the runtime acts on it straight away. A write that fails changes nothing.
/// `deputize::testing::check_journal` tests an implementation against all of this.
///
/// The inbox and the heartbeat are optional, and go together. Without them, no other process can
/// steer a session. Attachments are optional too, and last only while their session is live without
/// [`put_attachment`](Self::put_attachment). So are shared budgets.
#[expect(unused_variables, reason = "the defaults do nothing")]
pub trait Journal: Send + Sync + 'static {
    /// Begins a session with its first events, and makes the caller its writer.
    /// Fails with [`JournalError::SessionExists`] if the id is in use.
    fn create(
        &self,
        session: &SessionId,
        events: Vec<Event>,
    ) -> impl Future<Output = Result<Epoch, JournalError>> + Send;

    /// Makes the caller a session's writer, at once, and fences every earlier one. No epoch is
    /// given twice for an id, even if the session is deleted and made again.
    fn claim(
        &self,
        session: &SessionId,
    ) -> impl Future<Output = Result<Epoch, JournalError>> + Send;

    /// Adds events, of which the first must have the next `seq`. Fails with
    /// [`JournalError::Fenced`] unless `epoch` is the latest, and with
    /// [`JournalError::OutOfSequence`] if there would be a gap or an overlap.
    fn append(
        &self,
        session: &SessionId,
        epoch: Epoch,
        events: Vec<Event>,
    ) -> impl Future<Output = Result<(), JournalError>> + Send;

    /// The events whose `seq` is in the range, in order.
    fn read(
        &self,
        session: &SessionId,
        seqs: Range<u64>,
    ) -> impl Future<Output = Result<Vec<Event>, JournalError>> + Send;

    /// Sessions by position, the newest first, each with the `seq` of its last event.
    fn sessions(
        &self,
        positions: Range<usize>,
    ) -> impl Future<Output = Result<Vec<(SessionId, u64)>, JournalError>> + Send;

    /// Removes a session. Its writer, if it has one, can append no more.
    fn delete(&self, session: &SessionId) -> impl Future<Output = Result<(), JournalError>> + Send;

    /// Every record of the registry, in order. Records are opaque text.
    fn registry(&self) -> impl Future<Output = Result<Vec<String>, JournalError>> + Send;

    /// Adds records to the registry if it has exactly `length` of them, and says whether it did.
    fn append_registry(
        &self,
        length: usize,
        records: Vec<String>,
    ) -> impl Future<Output = Result<bool, JournalError>> + Send;

    /// Tidies up when a runtime shuts down. Nothing may depend on this, since a process can be killed.
    /// By default it does nothing.
    fn tidy(&self) -> impl Future<Output = Result<(), JournalError>> + Send {
        async { Ok(()) }
    }

    /// The local files that it is kept in, whether or not each exists now. By default there are none.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Adds an entry to a session's inbox, unless that has one with its key. This fences nobody.
    fn post(
        &self,
        session: &SessionId,
        entry: InboxEntry,
    ) -> impl Future<Output = Result<(), JournalError>> + Send {
        async { Err(NO_INBOX) }
    }

    /// The entries of a session's inbox, the oldest first.
    fn inbox(
        &self,
        session: &SessionId,
    ) -> impl Future<Output = Result<Vec<InboxEntry>, JournalError>> + Send {
        async { Ok(Vec::new()) }
    }

    /// The sessions whose inboxes are not empty. Every host asks this several times a second.
    fn inboxes(&self) -> impl Future<Output = Result<Vec<SessionId>, JournalError>> + Send {
        async { Err(NO_INBOX) }
    }

    /// Removes from a session's inbox those entries with these keys that it has.
    fn remove_from_inbox(
        &self,
        session: &SessionId,
        keys: Vec<String>,
    ) -> impl Future<Output = Result<(), JournalError>> + Send {
        async { Err(NO_INBOX) }
    }

    /// Notes that each of these writers hosts its session for `lasts` from now, and gives the sessions
    /// of those that have been fenced. `create` and `claim` count as a heartbeat of five seconds.
    fn heartbeat(
        &self,
        writers: Vec<(SessionId, Epoch)>,
        lasts: Duration,
    ) -> impl Future<Output = Result<Vec<SessionId>, JournalError>> + Send {
        async { Err(NO_INBOX) }
    }

    /// Whether a session's last heartbeat still lasts. This is only advice: the epoch decides who writes.
    fn is_hosted(
        &self,
        session: &SessionId,
    ) -> impl Future<Output = Result<bool, JournalError>> + Send {
        async { Err(NO_INBOX) }
    }

    /// [Claims](Self::claim) a session unless its last heartbeat still lasts. Of callers that race, one
    /// should get it. By default it looks and then claims, so that one may fence another.
    fn claim_unless_hosted(
        &self,
        session: &SessionId,
    ) -> impl Future<Output = Result<Option<Epoch>, JournalError>> + Send {
        async {
            match self.is_hosted(session).await {
                Ok(true) => Ok(None),
                Ok(false) | Err(JournalError::Unsupported(_)) => {
                    self.claim(session).await.map(Some)
                }
                Err(error) => Err(error),
            }
        }
    }

    /// As [`sessions`](Self::sessions), but at least those whose first event has all these labels. The
    /// runtime passes over any others, and by default all are given.
    fn sessions_labelled(
        &self,
        labels: &BTreeMap<String, String>,
    ) -> impl Future<Output = Result<Vec<(SessionId, u64)>, JournalError>> + Send {
        self.sessions(0..usize::MAX)
    }

    /// Keeps bytes under their hash, once, until every session that has put them is deleted.
    fn put_attachment(
        &self,
        session: &SessionId,
        sha256: &str,
        bytes: Arc<[u8]>,
    ) -> impl Future<Output = Result<(), JournalError>> + Send {
        async { Err(JournalError::Unsupported("attachments")) }
    }

    /// The bytes that this session has put under a hash. It never gets those of another.
    fn attachment(
        &self,
        session: &SessionId,
        sha256: &str,
    ) -> impl Future<Output = Result<Option<Arc<[u8]>>, JournalError>> + Send {
        async { Ok(None) }
    }

    /// Makes a shared budget, or changes what it allows. What has been spent stays.
    fn set_budget(
        &self,
        name: &str,
        allowance: Allowance,
    ) -> impl Future<Output = Result<(), JournalError>> + Send {
        async { Err(NO_BUDGETS) }
    }

    /// Adds to what has been spent of a budget, if there is one of that name. No charge may be lost to
    /// another that races with it.
    fn charge(
        &self,
        name: &str,
        spent: Spending,
    ) -> impl Future<Output = Result<(), JournalError>> + Send {
        async { Ok(()) }
    }

    /// How a budget stands, if there is one of that name.
    fn budget(
        &self,
        name: &str,
    ) -> impl Future<Output = Result<Option<Balance>, JournalError>> + Send {
        async { Err(NO_BUDGETS) }
    }
}

const NO_BUDGETS: JournalError = JournalError::Unsupported("shared budgets");
const NO_INBOX: JournalError = JournalError::Unsupported("an inbox or a heartbeat");

/// Why a journal did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant and fields")]
pub enum JournalError {
    #[error("the journal has no session \"{0}\"; list its sessions to see their ids")]
    UnknownSession(SessionId),
    #[error("the session \"{0}\" already exists; resume it, or choose another id")]
    SessionExists(SessionId),
    #[error("the session \"{0}\" was taken over by another writer, so this one has stopped")]
    Fenced(SessionId),
    #[error("the next event of the session \"{session}\" must have seq {expected}")]
    OutOfSequence { session: SessionId, expected: u64 },
    #[error("the session \"{session}\" is damaged at event {seq}: {cause}")]
    Damaged { session: SessionId, seq: u64, cause: Arc<str> },
    #[error("{location} is not a Deputize journal; name another file")]
    NotAJournal { location: Arc<str> },
    #[error(
        "{location} has journal format {found}, and this build reads up to {supported}; upgrade Deputize"
    )]
    NewerFormat { location: Arc<str>, found: u32, supported: u32 },
    #[error(
        "event {seq} of the session \"{session}\" was written by a newer release; upgrade Deputize to read it"
    )]
    NewerEvent { session: SessionId, seq: u64 },
    #[error("the journal's URL cannot be used: {0}")]
    InvalidUrl(Arc<str>),
    #[error("{location} cannot be reached: {cause}")]
    Unreachable { location: Arc<str>, cause: Arc<str> },
    #[error("this journal does not keep {0}; implement those methods of `Journal`")]
    Unsupported(&'static str),
    #[error("the journal failed: {0}")]
    Storage(Arc<str>),
}

impl JournalError {
    /// A failure of whatever the journal is stored in.
    pub fn storage(cause: impl std::fmt::Display) -> Self {
        Self::Storage(cause.to_string().into())
    }
}
