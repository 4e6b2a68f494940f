//! The SQL of attachments: `attachments` has the bytes, and `attached` the sessions that refer to them.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, params};

use super::queries::{Failure, head};
use super::schema;
use crate::SessionId;

pub(super) fn put(
    db: &Connection,
    session: &SessionId,
    sha256: &str,
    bytes: &[u8],
) -> Result<(), Failure> {
    let key = head(db, session)?.key;
    db.execute("INSERT OR IGNORE INTO attachments VALUES (?, ?)", params![sha256, bytes])?;
    db.execute("INSERT OR IGNORE INTO attached VALUES (?, ?)", params![key, sha256])?;
    Ok(())
}

pub(super) fn get(
    db: &Connection,
    session: &SessionId,
    sha256: &str,
) -> Result<Option<Arc<[u8]>>, Failure> {
    const SQL: &str = "
        SELECT bytes FROM attachments JOIN attached USING (sha256)
        WHERE session = (SELECT key FROM sessions WHERE id = ?) AND sha256 = ?";
    if schema::format(db)? < 2 {
        return Ok(None);
    }
    let mut select = db.prepare_cached(SQL)?;
    Ok(select.query_row([session.as_str(), sha256], |row| row.get(0)).optional()?)
}

/// Deletes a session's references, and the bytes that no other session refers to.
pub(super) fn forget(db: &Connection, key: i64) -> Result<(), Failure> {
    const SQL: &str = "
        DELETE FROM attachments WHERE sha256 IN (
            SELECT sha256 FROM attached own WHERE session = ?1
            AND NOT EXISTS (SELECT 1 FROM attached WHERE sha256 = own.sha256 AND session != ?1)
        )";
    db.execute(SQL, [key])?;
    db.execute("DELETE FROM attached WHERE session = ?", [key])?;
    Ok(())
}
