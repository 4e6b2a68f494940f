//! The tables, and bringing them up to date.

use std::sync::Arc;

use tokio_postgres::error::SqlState;

use super::server::{Db, Failure};
use crate::journal::JournalError;

/// The statements that lead to each format from the one before. Those of a release never change.
const MIGRATIONS: [&str; 1] = ["
    CREATE SEQUENCE deputize_epochs;
    CREATE TABLE deputize_sessions (
        key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id text NOT NULL UNIQUE,
        epoch bigint NOT NULL DEFAULT nextval('deputize_epochs'),
        last_seq bigint NOT NULL,
        mark bigint NOT NULL
    );
    CREATE TABLE deputize_commits (
        session bigint NOT NULL REFERENCES deputize_sessions ON DELETE CASCADE,
        first_seq bigint NOT NULL,
        last_seq bigint NOT NULL,
        crc32 bigint NOT NULL,
        events bytea NOT NULL,
        PRIMARY KEY (session, last_seq)
    );
    CREATE TABLE deputize_registry (position bigint PRIMARY KEY, record bytea NOT NULL);
"];

/// Changes nothing if the tables are up to date, so a role that may only use them can connect.
pub(super) async fn migrate(db: Db, location: &Arc<str>) -> Result<(), Failure> {
    let found =
        match db.query_one("SELECT coalesce(max(format), 0) FROM deputize_formats", &[]).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => 0,
            row => row?.try_get::<_, i32>(0)?.unsigned_abs(),
        };
    let steps = (1..).zip(MIGRATIONS);
    let supported = steps.clone().last().map_or(0, |(format, _)| format);
    if found > supported {
        return Err(
            JournalError::NewerFormat { location: location.clone(), found, supported }.into()
        );
    }
    for (format, statements) in steps.filter(|(format, _)| *format > found) {
        // One transaction, in one message. Of workers that start together, the first does the work.
        let script = format!(
            "SELECT pg_advisory_xact_lock(hashtext('deputize'));
             CREATE TABLE IF NOT EXISTS deputize_formats (format integer PRIMARY KEY);
             DO $$ BEGIN IF NOT EXISTS (SELECT FROM deputize_formats WHERE format = {format}) THEN
                 {statements}
                 INSERT INTO deputize_formats VALUES ({format});
             END IF; END $$"
        );
        db.batch_execute(&script).await?;
    }
    Ok(())
}
