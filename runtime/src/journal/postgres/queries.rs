//! The journal's SQL. Each write is one statement, and so its own transaction: a client that freezes
//! holds no lock that could keep its successor from claiming the session.

use std::ops::Range;

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::inbox::unless_format_1;
use super::server::{Db, Failure};
use super::statement::query;
use crate::SessionId;
use crate::event::Event;
use crate::journal::commit::{Commit, check_end, missing, signed};
use crate::journal::{Epoch, JournalError, check_sequence};

/// A row of `deputize_sessions`.
struct Head {
    epoch: Epoch,
    last_seq: u64,
    /// Of the last write, or 0 after a claim.
    mark: i64,
}

fn unsigned(row: &Row, column: usize) -> Result<u64, Failure> {
    Ok(row.try_get::<_, i64>(column)?.try_into().unwrap_or_default())
}

pub(super) fn found<'a>(rows: &'a [Row], session: &SessionId) -> Result<&'a Row, JournalError> {
    rows.first().ok_or_else(|| JournalError::UnknownSession(session.clone()))
}

async fn head(db: &Db, session: &SessionId) -> Result<Head, Failure> {
    let rows = query(
        db,
        "SELECT epoch, last_seq, mark FROM deputize_sessions WHERE id = $1",
        &[&session.as_str()],
    )
    .await?;
    let row = found(&rows, session)?;
    Ok(Head { epoch: Epoch(unsigned(row, 0)?), last_seq: unsigned(row, 1)?, mark: row.try_get(2)? })
}

pub(super) async fn create(
    db: Db,
    session: &SessionId,
    commit: Option<&Commit>,
    labels: &[i64],
    mark: i64,
) -> Result<Epoch, Failure> {
    const SQL: &str = "
        WITH head AS (
            INSERT INTO deputize_sessions (id, last_seq, mark, labels) VALUES ($1, $2, $3, $6)
            ON CONFLICT DO NOTHING RETURNING key, epoch
        ), stored AS (
            INSERT INTO deputize_commits SELECT key, 1, $2, $4, $5 FROM head WHERE $2 > 0
        )
        SELECT epoch FROM head";
    let (last, crc32, lines) = commit.map_or((0, 0, &[][..]), |it| {
        (signed(it.last_seq), i64::from(it.crc32), it.lines.as_bytes())
    });
    if let Some(row) =
        query(&db, SQL, &[&session.as_str(), &last, &mark, &crc32, &lines, &labels]).await?.first()
    {
        return Ok(Epoch(unsigned(row, 0)?));
    }
    let head = head(&db, session).await?;
    if head.mark == mark {
        Ok(head.epoch)
    } else {
        Err(JournalError::SessionExists(session.clone()).into())
    }
}

pub(super) async fn claim(db: Db, session: &SessionId) -> Result<Epoch, Failure> {
    const SQL: &str = "UPDATE deputize_sessions SET epoch = DEFAULT, hosted_until = DEFAULT, mark = 0 WHERE id = $1 RETURNING epoch";
    Ok(Epoch(unsigned(found(&query(&db, SQL, &[&session.as_str()]).await?, session)?, 0)?))
}

pub(super) async fn claim_unless_hosted(
    db: Db,
    session: &SessionId,
    mark: i64,
) -> Result<Option<Epoch>, Failure> {
    const SQL: &str = "
        UPDATE deputize_sessions SET epoch = DEFAULT, hosted_until = DEFAULT, mark = $2
        WHERE id = $1 AND (hosted_until <= now() OR mark = $2) RETURNING epoch";
    match query(&db, SQL, &[&session.as_str(), &mark]).await?.first() {
        Some(row) => Ok(Some(Epoch(unsigned(row, 0)?))),
        None => head(&db, session).await.map(|_| None),
    }
}

pub(super) struct Append<'a> {
    pub(super) session: &'a SessionId,
    pub(super) epoch: Epoch,
    pub(super) events: &'a [Event],
    pub(super) commit: Option<&'a Commit>,
    pub(super) mark: i64,
}

impl Append<'_> {
    pub(super) async fn run(&self, db: Db) -> Result<(), Failure> {
        const SQL: &str = "
            WITH head AS (
                UPDATE deputize_sessions SET last_seq = $4, mark = $5
                WHERE id = $1 AND epoch = $2 AND last_seq + 1 = $3 RETURNING key
            )
            INSERT INTO deputize_commits SELECT key, $3, $4, $6, $7 FROM head RETURNING session";
        let Self { session, epoch, events, commit, mark } = *self;
        if let Some(Commit { first_seq, last_seq, crc32, lines }) = commit {
            let (epoch, first, last) = (signed(epoch.0), signed(*first_seq), signed(*last_seq));
            let stored = query(
                &db,
                SQL,
                &[
                    &session.as_str(),
                    &epoch,
                    &first,
                    &last,
                    &mark,
                    &i64::from(*crc32),
                    &lines.as_bytes(),
                ],
            )
            .await?;
            if !stored.is_empty() {
                return Ok(());
            }
        }
        let head = head(&db, session).await?;
        Ok(match check_sequence(session, head.last_seq, events) {
            _ if head.mark == mark => Ok(()),
            _ if head.epoch != epoch => Err(JournalError::Fenced(session.clone())),
            // Another append has filled the gap since this one was turned away.
            Ok(()) if commit.is_some() => Err(JournalError::OutOfSequence {
                session: session.clone(),
                expected: head.last_seq + 1,
            }),
            checked => checked,
        }?)
    }
}

pub(super) async fn read(
    db: Db,
    session: &SessionId,
    seqs: Range<u64>,
) -> Result<Vec<Event>, Failure> {
    const SQL: &str = "
        SELECT s.last_seq, c.first_seq, c.last_seq, c.crc32, c.events,
            (SELECT coalesce(max(last_seq), 0) FROM deputize_commits WHERE session = s.key)
        FROM deputize_sessions s LEFT JOIN LATERAL (
            SELECT * FROM deputize_commits WHERE session = s.key AND last_seq BETWEEN $2 AND coalesce(
                (SELECT min(last_seq) FROM deputize_commits WHERE session = s.key AND last_seq >= $3),
                s.last_seq
            )
        ) c ON true
        WHERE s.id = $1 ORDER BY c.last_seq";
    let rows = query(
        &db,
        SQL,
        &[&session.as_str(), &signed(seqs.start), &signed(seqs.end.saturating_sub(1))],
    )
    .await?;
    let head = found(&rows, session)?;
    let last_seq = unsigned(head, 0)?;
    if seqs.end > last_seq {
        check_end(session, last_seq, unsigned(head, 5)?)?;
    }
    let seqs = seqs.start.max(1)..seqs.end.min(last_seq + 1);
    let (mut rows, mut events) = (rows.iter(), Vec::new());
    while let next = seqs.start + events.len() as u64
        && next < seqs.end
    {
        let row = rows.next().ok_or_else(|| missing(session, next))?;
        let lines = row.try_get::<_, Option<&[u8]>>(4)?.ok_or_else(|| missing(session, next))?;
        let crc32 = unsigned(row, 3)?.try_into().unwrap_or_default();
        let commit =
            Commit { first_seq: unsigned(row, 1)?, last_seq: unsigned(row, 2)?, crc32, lines };
        commit.decode(session, &(next..seqs.end), &mut events)?;
    }
    Ok(events)
}

pub(super) async fn sessions(
    db: Db,
    positions: Range<usize>,
) -> Result<Vec<(SessionId, u64)>, Failure> {
    const SQL: &str =
        "SELECT id, last_seq FROM deputize_sessions ORDER BY key DESC LIMIT $1 OFFSET $2";
    query(&db, SQL, &[&signed(positions.len()), &signed(positions.start)])
        .await?
        .iter()
        .map(listed)
        .collect()
}

pub(super) async fn sessions_labelled(
    db: Db,
    labels: &[i64],
) -> Result<Vec<(SessionId, u64)>, Failure> {
    const SQL: &str = "SELECT id, last_seq FROM deputize_sessions WHERE labels @> $1 OR labels @> '{0}' ORDER BY key DESC";
    match unless_format_1(query(&db, SQL, &[&labels]).await)? {
        Some(rows) => rows.iter().map(listed).collect(),
        None => sessions(db, 0..usize::MAX).await,
    }
}

fn listed(row: &Row) -> Result<(SessionId, u64), Failure> {
    Ok((row.try_get::<_, &str>(0)?.parse().map_err(JournalError::storage)?, unsigned(row, 1)?))
}

/// Says whether it had attachments.
pub(super) async fn delete(db: Db, session: &SessionId) -> Result<bool, Failure> {
    const SQL: &str = "
        DELETE FROM deputize_sessions s WHERE id = $1
        RETURNING EXISTS (SELECT FROM deputize_attached WHERE session = s.key)";
    Ok(found(&query(&db, SQL, &[&session.as_str()]).await?, session)?.try_get(0)?)
}

pub(super) async fn registry(db: Db) -> Result<Vec<String>, Failure> {
    let rows = query(&db, "SELECT record FROM deputize_registry ORDER BY position", &[]).await?;
    rows.iter()
        .map(|row| Ok(String::from_utf8(row.try_get(0)?).map_err(JournalError::storage)?))
        .collect()
}

pub(super) async fn append_registry(
    db: Db,
    length: usize,
    records: &[String],
) -> Result<bool, Failure> {
    const SQL: &str = "
        WITH registry AS (SELECT count(*) = $1 AS fits FROM deputize_registry), stored AS (
            INSERT INTO deputize_registry
            SELECT $1 + n, record FROM registry, unnest($2::bytea[]) WITH ORDINALITY r (record, n) WHERE fits
        )
        SELECT FROM registry WHERE fits";
    let records: Vec<&[u8]> = records.iter().map(String::as_bytes).collect();
    match query(&db, SQL, &[&signed(length), &records]).await {
        Err(error) if error.code() == Some(&SqlState::UNIQUE_VIOLATION) => Ok(false),
        rows => Ok(!rows?.is_empty()),
    }
}
