//! Where sessions are kept.

#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod commit;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod summary;

#[doc(inline)]
pub use deputize_actors::port::{Epoch, InboxEntry, Journal, JournalError};
pub use memory::MemoryJournal;
#[cfg(feature = "postgres")]
pub use postgres::PostgresJournal;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteJournal;
pub(crate) use summary::summarise;
pub use summary::{SessionSummary, WorkflowSummary};

use crate::event::Event;
use crate::{Allowance, Balance, SessionId, Spending};

/// For how long a heartbeat shows that a session is hosted.
pub(crate) const HEARTBEAT_LASTS: std::time::Duration = std::time::Duration::from_secs(5);

/// Checks that `events` carry on from `last` with no gap.
fn check_sequence(session: &SessionId, last: u64, events: &[Event]) -> Result<(), JournalError> {
    let misplaced = (last + 1..).zip(events).find(|(expected, event)| event.seq != *expected);
    misplaced.map_or(Ok(()), |(expected, _)| {
        Err(JournalError::OutOfSequence { session: session.clone(), expected })
    })
}
