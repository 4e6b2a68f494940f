//! [`Journal`] behind a pointer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::{Epoch, InboxEntry, Journal, JournalError};
use crate::protocol::{Allowance, Balance, Event, SessionId, Spending};

/// Writes each method once for the trait and once for every journal.
macro_rules! behind_a_pointer {
    ($life:lifetime; $($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {
        /// [`Journal`] behind a pointer.
        #[expect(missing_docs, reason = "see `Journal`")]
        pub trait DynJournal: Send + Sync {
            fn files(&self) -> Vec<PathBuf>;
            $(fn $name<$life>(&$life self, $($argument: $type),*)
                -> BoxFuture<$life, Result<$output, JournalError>>;)+
        }

        impl<J: Journal> DynJournal for J {
            fn files(&self) -> Vec<PathBuf> {
                Journal::files(self)
            }
            $(fn $name<$life>(&$life self, $($argument: $type),*)
                -> BoxFuture<$life, Result<$output, JournalError>> {
                Box::pin(Journal::$name(self, $($argument),*))
            })+
        }
    };
}

behind_a_pointer! {
    'a;
    create(session: &'a SessionId, events: Vec<Event>) -> Epoch;
    claim(session: &'a SessionId) -> Epoch;
    append(session: &'a SessionId, epoch: Epoch, events: Vec<Event>) -> ();
    read(session: &'a SessionId, seqs: Range<u64>) -> Vec<Event>;
    sessions(positions: Range<usize>) -> Vec<(SessionId, u64)>;
    sessions_labelled(labels: &'a BTreeMap<String, String>) -> Vec<(SessionId, u64)>;
    delete(session: &'a SessionId) -> ();
    registry() -> Vec<String>;
    append_registry(length: usize, records: Vec<String>) -> bool;
    tidy() -> ();
    post(session: &'a SessionId, entry: InboxEntry) -> ();
    inbox(session: &'a SessionId) -> Vec<InboxEntry>;
    inboxes() -> Vec<SessionId>;
    remove_from_inbox(session: &'a SessionId, keys: Vec<String>) -> ();
    heartbeat(writers: Vec<(SessionId, Epoch)>, lasts: Duration) -> Vec<SessionId>;
    is_hosted(session: &'a SessionId) -> bool;
    claim_unless_hosted(session: &'a SessionId) -> Option<Epoch>;
    put_attachment(session: &'a SessionId, sha256: &'a str, bytes: Arc<[u8]>) -> ();
    attachment(session: &'a SessionId, sha256: &'a str) -> Option<Arc<[u8]>>;
    set_budget(name: &'a str, allowance: Allowance) -> ();
    charge(name: &'a str, spent: Spending) -> ();
    budget(name: &'a str) -> Option<Balance>;
}

impl std::fmt::Debug for dyn DynJournal + '_ {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Journal")
    }
}
