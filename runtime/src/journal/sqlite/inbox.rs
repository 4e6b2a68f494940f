//! The SQL of the inbox and the heartbeat. A file of format 1 has neither, and reads as if both were empty.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, params};

use super::queries::{Failure, head};
use super::schema;
use crate::SessionId;
use crate::journal::commit::signed;
use crate::journal::{Epoch, InboxEntry, JournalError};

/// In milliseconds since 1970.
pub(super) fn from_now(later: Duration) -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    signed(now.saturating_add(later).as_millis())
}

pub(super) fn post(
    db: &Connection,
    session: &SessionId,
    entry: &InboxEntry,
) -> Result<(), Failure> {
    let mut insert =
        db.prepare_cached("INSERT OR IGNORE INTO inbox (session, key, command) VALUES (?, ?, ?)")?;
    Ok(insert.execute(params![head(db, session)?.key, entry.key, entry.command]).map(drop)?)
}

pub(super) fn entries(db: &Connection, session: &SessionId) -> Result<Vec<InboxEntry>, Failure> {
    const SQL: &str = "SELECT key, command FROM inbox WHERE session = (SELECT key FROM sessions WHERE id = ?) ORDER BY position";
    if schema::format(db)? < 2 {
        return Ok(Vec::new());
    }
    let mut select = db.prepare_cached(SQL)?;
    Ok(select
        .query_map([session.as_str()], |row| Ok(InboxEntry::new(row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?)
}

pub(super) fn sessions(db: &Connection) -> Result<Vec<SessionId>, Failure> {
    if schema::format(db)? < 2 {
        return Ok(Vec::new());
    }
    let mut select =
        db.prepare_cached("SELECT id FROM sessions WHERE key IN (SELECT session FROM inbox)")?;
    select
        .query_and_then([], |row| {
            Ok(row.get::<_, String>(0)?.parse().map_err(JournalError::storage)?)
        })?
        .collect()
}

pub(super) fn remove(db: &Connection, session: &SessionId, keys: &[String]) -> Result<(), Failure> {
    let mut delete = db.prepare_cached(
        "DELETE FROM inbox WHERE session = (SELECT key FROM sessions WHERE id = ?) AND key = ?",
    )?;
    Ok(keys.iter().try_for_each(|key| delete.execute([session.as_str(), key]).map(drop))?)
}

pub(super) fn heartbeat(
    db: &Connection,
    writers: &[(SessionId, Epoch)],
    lasts: Duration,
) -> Result<Vec<SessionId>, Failure> {
    let mut update =
        db.prepare_cached("UPDATE sessions SET hosted_until = ? WHERE id = ? AND epoch = ?")?;
    let (until, mut fenced) = (from_now(lasts), Vec::new());
    for (session, epoch) in writers {
        if update.execute(params![until, session.as_str(), signed(epoch.0)])? == 0 {
            fenced.push(session.clone());
        }
    }
    Ok(fenced)
}

pub(super) fn is_hosted(db: &Connection, session: &SessionId) -> Result<bool, Failure> {
    let key = head(db, session)?.key;
    if schema::format(db)? < 2 {
        return Ok(false);
    }
    let mut select = db.prepare_cached("SELECT hosted_until > ? FROM sessions WHERE key = ?")?;
    Ok(select.query_row([from_now(Duration::ZERO), key], |row| row.get(0))?)
}
