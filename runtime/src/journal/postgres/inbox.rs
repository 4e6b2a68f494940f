//! The SQL of the inbox and the heartbeat. Tables of format 1 have neither, and read as if both were empty.

use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::queries::found;
use super::server::{Db, Failure};
use super::statement::query;
use crate::SessionId;
use crate::journal::commit::signed;
use crate::journal::{Epoch, InboxEntry, JournalError};

pub(super) async fn post(db: Db, session: &SessionId, entry: &InboxEntry) -> Result<(), Failure> {
    const SQL: &str = "
        WITH head AS (SELECT key FROM deputize_sessions WHERE id = $1), stored AS (
            INSERT INTO deputize_inbox (session, key, command) SELECT key, $2, $3 FROM head ON CONFLICT DO NOTHING
        )
        SELECT FROM head";
    let rows =
        query(&db, SQL, &[&session.as_str(), &entry.key.as_bytes(), &entry.command.as_bytes()])
            .await?;
    Ok(found(&rows, session).map(drop)?)
}

pub(super) async fn entries(db: Db, session: &SessionId) -> Result<Vec<InboxEntry>, Failure> {
    const SQL: &str = "
        SELECT i.key, i.command FROM deputize_inbox i JOIN deputize_sessions s ON s.key = i.session
        WHERE s.id = $1 ORDER BY i.position";
    let text = |row: &Row, column: usize| {
        Ok::<_, Failure>(String::from_utf8(row.try_get(column)?).map_err(JournalError::storage)?)
    };
    let rows = unless_format_1(query(&db, SQL, &[&session.as_str()]).await)?.unwrap_or_default();
    rows.iter().map(|row| Ok(InboxEntry::new(text(row, 0)?, text(row, 1)?))).collect()
}

pub(super) async fn sessions(db: Db) -> Result<Vec<SessionId>, Failure> {
    const SQL: &str =
        "SELECT id FROM deputize_sessions WHERE key IN (SELECT session FROM deputize_inbox)";
    ids(&unless_format_1(query(&db, SQL, &[]).await)?.unwrap_or_default())
}

pub(super) async fn remove(db: Db, session: &SessionId, keys: &[String]) -> Result<(), Failure> {
    const SQL: &str = "
        DELETE FROM deputize_inbox WHERE session = (SELECT key FROM deputize_sessions WHERE id = $1) AND key = ANY($2)";
    let keys: Vec<&[u8]> = keys.iter().map(String::as_bytes).collect();
    Ok(query(&db, SQL, &[&session.as_str(), &keys]).await.map(drop)?)
}

pub(super) async fn heartbeat(
    db: Db,
    writers: &[(SessionId, Epoch)],
    lasts: Duration,
) -> Result<Vec<SessionId>, Failure> {
    const SQL: &str = "
        WITH writers AS (SELECT * FROM unnest($1::text[], $2::bigint[]) w (id, epoch)), kept AS (
            UPDATE deputize_sessions s SET hosted_until = now() + make_interval(secs => $3)
            FROM writers w WHERE s.id = w.id AND s.epoch = w.epoch RETURNING s.id
        )
        SELECT id FROM writers EXCEPT SELECT id FROM kept";
    let (sessions, epochs): (Vec<&str>, Vec<i64>) =
        writers.iter().map(|(id, epoch)| (id.as_str(), signed(epoch.0))).unzip();
    ids(&query(&db, SQL, &[&sessions, &epochs, &lasts.as_secs_f64()]).await?)
}

pub(super) async fn is_hosted(db: Db, session: &SessionId) -> Result<bool, Failure> {
    const SQL: &str = "SELECT hosted_until > now() FROM deputize_sessions WHERE id = $1";
    let Some(rows) = unless_format_1(query(&db, SQL, &[&session.as_str()]).await)? else {
        return Ok(false);
    };
    Ok(found(&rows, session)?.try_get(0)?)
}

pub(super) fn unless_format_1(
    rows: Result<Vec<Row>, tokio_postgres::Error>,
) -> Result<Option<Vec<Row>>, Failure> {
    match rows {
        Err(error)
            if error.code().is_some_and(|it| {
                [SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_COLUMN].contains(it)
            }) =>
        {
            Ok(None)
        }
        rows => Ok(Some(rows?)),
    }
}

fn ids(rows: &[Row]) -> Result<Vec<SessionId>, Failure> {
    rows.iter()
        .map(|row| Ok(row.try_get::<_, &str>(0)?.parse().map_err(JournalError::storage)?))
        .collect()
}
