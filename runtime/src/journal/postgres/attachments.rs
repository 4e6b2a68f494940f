//! The SQL of attachments. A foreign key keeps bytes from being deleted while a session refers to them.

use std::sync::Arc;

use super::inbox::unless_format_1;
use super::queries::found;
use super::server::{Db, Failure};
use super::statement::query;
use crate::SessionId;

pub(super) async fn put(
    db: Db,
    session: &SessionId,
    sha256: &str,
    bytes: &[u8],
) -> Result<(), Failure> {
    const SQL: &str = "
        WITH head AS (SELECT key FROM deputize_sessions WHERE id = $1), stored AS (
            INSERT INTO deputize_attachments SELECT $2, $3 FROM head ON CONFLICT DO NOTHING
        ), referred AS (
            INSERT INTO deputize_attached SELECT key, $2 FROM head ON CONFLICT DO NOTHING
        )
        SELECT FROM head";
    Ok(found(&query(&db, SQL, &[&session.as_str(), &sha256, &bytes]).await?, session).map(drop)?)
}

pub(super) async fn get(
    db: Db,
    session: &SessionId,
    sha256: &str,
) -> Result<Option<Arc<[u8]>>, Failure> {
    const SQL: &str = "
        SELECT bytes FROM deputize_attachments JOIN deputize_attached USING (sha256)
        WHERE session = (SELECT key FROM deputize_sessions WHERE id = $1) AND sha256 = $2";
    let rows =
        unless_format_1(query(&db, SQL, &[&session.as_str(), &sha256]).await)?.unwrap_or_default();
    rows.first().map(|row| Ok(row.try_get::<_, &[u8]>(0)?.into())).transpose()
}

/// Deletes the bytes that no session refers to. It is a statement apart from a session's deletion, since
/// two of those at once would each still see the other's references.
pub(super) async fn sweep(db: Db) -> Result<(), Failure> {
    const SQL: &str = "
        DELETE FROM deputize_attachments a WHERE NOT EXISTS (SELECT FROM deputize_attached WHERE sha256 = a.sha256)";
    Ok(query(&db, SQL, &[]).await.map(drop)?)
}
