//! The journal's SQL. Each write checks all that it can refuse before it changes anything, so a
//! refusal does not disturb the others in its transaction.

use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::inbox::from_now;
use super::{attachments, schema};
use crate::SessionId;
use crate::event::Event;
use crate::journal::commit::{Commit, check_end, damaged, missing, signed};
use crate::journal::{Epoch, HEARTBEAT_LASTS, JournalError, check_sequence};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// A refusal, which changed nothing.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// A fault, which spoils the transaction.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// A row of `sessions`.
pub(super) struct Head {
    pub(super) key: i64,
    epoch: Epoch,
    last_seq: u64,
}

fn unsigned(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    Ok(row.get::<_, i64>(column)?.try_into().unwrap_or_default())
}

pub(super) fn head(db: &Connection, session: &SessionId) -> Result<Head, Failure> {
    let head = db
        .prepare_cached("SELECT key, epoch, last_seq FROM sessions WHERE id = ?")?
        .query_row([session.as_str()], |row| {
            Ok(Head {
                key: row.get(0)?,
                epoch: Epoch(unsigned(row, 1)?),
                last_seq: unsigned(row, 2)?,
            })
        });
    Ok(head.optional()?.ok_or_else(|| JournalError::UnknownSession(session.clone()))?)
}

pub(super) fn create(
    db: &Connection,
    session: &SessionId,
    commit: Option<&Commit>,
    labels: &[i64],
) -> Result<Epoch, Failure> {
    let mut insert =
        db.prepare_cached("INSERT OR IGNORE INTO sessions (id, epoch, last_seq) VALUES (?, 0, 0)")?;
    if insert.execute([session.as_str()])? == 0 {
        return Err(JournalError::SessionExists(session.clone()).into());
    }
    let key = db.last_insert_rowid();
    // Each session counts its epochs in a range of its own, which no later one of its id shares.
    db.prepare_cached("UPDATE sessions SET epoch = key << 24, hosted_until = ? WHERE key = ?")?
        .execute([from_now(HEARTBEAT_LASTS), key])?;
    commit.map_or(Ok(()), |commit| store(db, key, commit))?;
    for &digest in labels {
        db.prepare_cached("INSERT INTO labels VALUES (?, ?)")?.execute([digest, key])?;
    }
    Ok(head(db, session)?.epoch)
}

pub(super) fn claim(db: &Connection, session: &SessionId) -> Result<Epoch, Failure> {
    db.prepare_cached("UPDATE sessions SET epoch = epoch + 1, hosted_until = ? WHERE id = ?")?
        .execute(params![from_now(HEARTBEAT_LASTS), session.as_str()])?;
    Ok(head(db, session)?.epoch)
}

pub(super) fn append(
    db: &Connection,
    session: &SessionId,
    epoch: Epoch,
    events: &[Event],
    commit: Option<&Commit>,
) -> Result<(), Failure> {
    let head = head(db, session)?;
    if head.epoch != epoch {
        return Err(JournalError::Fenced(session.clone()).into());
    }
    check_sequence(session, head.last_seq, events)?;
    commit.map_or(Ok(()), |commit| store(db, head.key, commit))
}

fn store(db: &Connection, key: i64, commit: &Commit) -> Result<(), Failure> {
    let (first, last) = (signed(commit.first_seq), signed(commit.last_seq));
    db.prepare_cached("INSERT INTO commits VALUES (?, ?, ?, ?, ?)")?.execute(params![
        key,
        first,
        last,
        commit.crc32,
        commit.lines
    ])?;
    db.prepare_cached("UPDATE sessions SET last_seq = ? WHERE key = ?")?.execute([last, key])?;
    Ok(())
}

pub(super) fn read(
    db: &Connection,
    session: &SessionId,
    seqs: Range<u64>,
) -> Result<Vec<Event>, Failure> {
    let head = head(db, session)?;
    if seqs.end > head.last_seq {
        let mut last =
            db.prepare_cached("SELECT coalesce(max(last_seq), 0) FROM commits WHERE session = ?")?;
        check_end(session, head.last_seq, last.query_row([head.key], |row| unsigned(row, 0))?)?;
    }
    let seqs = seqs.start.max(1)..seqs.end.min(head.last_seq + 1);
    let mut select = db.prepare_cached(
        "SELECT first_seq, last_seq, crc32, events FROM commits
         WHERE session = ? AND last_seq >= ? ORDER BY last_seq",
    )?;
    let mut rows = select.query([head.key, signed(seqs.start)])?;
    let mut events = Vec::new();
    while let next = seqs.start + events.len() as u64
        && next < seqs.end
    {
        let row = rows.next()?.ok_or_else(|| missing(session, next))?;
        let lines = row.get_ref(3)?.as_bytes().map_err(|error| damaged(session, next, error))?;
        let commit = Commit {
            first_seq: unsigned(row, 0)?,
            last_seq: unsigned(row, 1)?,
            crc32: row.get(2)?,
            lines,
        };

        commit.decode(session, &(next..seqs.end), &mut events)?;
    }
    Ok(events)
}

pub(super) fn sessions(
    db: &Connection,
    positions: Range<usize>,
) -> Result<Vec<(SessionId, u64)>, Failure> {
    let mut select =
        db.prepare_cached("SELECT id, last_seq FROM sessions ORDER BY key DESC LIMIT ? OFFSET ?")?;
    select.query_and_then([signed(positions.len()), signed(positions.start)], listed)?.collect()
}

pub(super) fn sessions_labelled(
    db: &Connection,
    labels: &[i64],
) -> Result<Vec<(SessionId, u64)>, Failure> {
    const SQL: &str = "
        SELECT id, last_seq FROM sessions WHERE key IN (
            SELECT session FROM labels WHERE digest = 0 UNION
            SELECT session FROM labels WHERE digest IN (SELECT value FROM json_each(?1))
            GROUP BY session HAVING count(*) = json_array_length(?1)
        ) ORDER BY key DESC";
    if labels.is_empty() || schema::format(db)? < 2 {
        return sessions(db, 0..usize::MAX);
    }
    db.prepare_cached(SQL)?
        .query_and_then([serde_json::json!(labels).to_string()], listed)?
        .collect()
}

fn listed(row: &Row<'_>) -> Result<(SessionId, u64), Failure> {
    Ok((row.get::<_, String>(0)?.parse().map_err(JournalError::storage)?, unsigned(row, 1)?))
}

pub(super) fn delete(db: &Connection, session: &SessionId) -> Result<(), Failure> {
    let key = head(db, session)?.key;
    db.execute("DELETE FROM commits WHERE session = ?", [key])?;
    db.execute("DELETE FROM inbox WHERE session = ?", [key])?;
    db.execute("DELETE FROM labels WHERE session = ?", [key])?;
    attachments::forget(db, key)?;
    db.execute("DELETE FROM sessions WHERE key = ?", [key])?;
    Ok(())
}

pub(super) fn registry(db: &Connection) -> Result<Vec<String>, Failure> {
    let mut select = db.prepare_cached("SELECT record FROM registry ORDER BY position")?;
    Ok(select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub(super) fn append_registry(
    db: &Connection,
    length: usize,
    records: &[String],
) -> Result<bool, Failure> {
    if db.query_row("SELECT count(*) FROM registry", [], |row| row.get::<_, i64>(0))?
        != signed(length)
    {
        return Ok(false);
    }
    for record in records {
        db.execute("INSERT INTO registry (record) VALUES (?)", [record])?;
    }
    Ok(true)
}
