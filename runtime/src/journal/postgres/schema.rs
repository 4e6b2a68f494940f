//! The tables, and bringing them up to date.

use std::fmt::Write;
use std::sync::Arc;

use tokio_postgres::error::SqlState;

use super::server::{Db, Failure};
use crate::journal::JournalError;
use crate::journal::commit::FORMAT;

const FORMAT_1: &str = "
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
";
/// A new row or a claim counts as a heartbeat, by the column's default. All times are the server's.
const FORMAT_2: &str = "
    ALTER TABLE deputize_sessions ADD hosted_until timestamptz NOT NULL DEFAULT '-infinity';
    ALTER TABLE deputize_sessions ALTER hosted_until SET DEFAULT now() + interval '5 seconds';
    CREATE TABLE deputize_inbox (
        position bigint GENERATED ALWAYS AS IDENTITY,
        session bigint NOT NULL REFERENCES deputize_sessions ON DELETE CASCADE,
        key bytea NOT NULL,
        command bytea NOT NULL,
        PRIMARY KEY (session, key)
    );
    ALTER TABLE deputize_sessions ADD labels bigint[] NOT NULL DEFAULT '{0}';
    CREATE INDEX ON deputize_sessions USING gin (labels);
    CREATE TABLE deputize_attachments (sha256 text PRIMARY KEY, bytes bytea NOT NULL);
    CREATE TABLE deputize_attached (
        session bigint NOT NULL REFERENCES deputize_sessions ON DELETE CASCADE,
        sha256 text NOT NULL REFERENCES deputize_attachments,
        PRIMARY KEY (session, sha256)
    );
    CREATE INDEX ON deputize_attached (sha256);
    CREATE TABLE deputize_budgets (
        name text PRIMARY KEY,
        max_tokens bigint,
        max_cost bigint,
        tokens bigint NOT NULL DEFAULT 0,
        cost bigint NOT NULL DEFAULT 0,
        marks bigint[] NOT NULL DEFAULT '{}'
    );
";

/// The statements that lead to each format from the one before. Those of a release never change.
const MIGRATIONS: [&str; FORMAT as usize] = [FORMAT_1, FORMAT_2];

/// The format of the tables, if this build can read it. It is 0 if there are none.
pub(super) async fn format(db: Db, location: &Arc<str>) -> Result<u32, Failure> {
    let found = match db
        .query_typed_one("SELECT coalesce(max(format), 0) FROM deputize_formats", &[])
        .await
    {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => 0,
        row => row?.try_get::<_, i32>(0)?.unsigned_abs(),
    };
    if found > FORMAT {
        return Err(JournalError::NewerFormat {
            location: location.clone(),
            found,
            supported: FORMAT,
        }
        .into());
    }
    Ok(found)
}

/// Changes nothing if the tables are up to date, so a role that may only use them can write.
pub(super) async fn migrate(db: Db, location: &Arc<str>) -> Result<(), Failure> {
    let found = format(db.clone(), location).await?;
    if found == FORMAT {
        return Ok(());
    }
    // One transaction, in one message. Of workers that come together, the first does the work.
    let mut script = String::from("SELECT pg_advisory_xact_lock(hashtext('deputize'));");
    if found == 0 {
        script
            .push_str("CREATE TABLE IF NOT EXISTS deputize_formats (format integer PRIMARY KEY);");
    }
    for (format, statements) in (1..).zip(MIGRATIONS).skip(found as usize) {
        let _ = write!(
            script,
            "DO $$ BEGIN IF NOT EXISTS (SELECT FROM deputize_formats WHERE format = {format}) THEN
                 {statements}
                 INSERT INTO deputize_formats VALUES ({format});
             END IF; END $$;"
        );
    }
    Ok(db.batch_execute(&script).await?)
}
