//! The tables, and bringing them up to date.

use rusqlite::Connection;

use crate::journal::commit::FORMAT;

/// A row of `commits` holds the events of one commit as JSON Lines, so that whatever rows a file
/// has, it has no half of a step. `AUTOINCREMENT` never gives a key twice, which epochs rely on.
const FORMAT_1: &str = "
    CREATE TABLE sessions (
        key      INTEGER PRIMARY KEY AUTOINCREMENT,
        id       TEXT NOT NULL UNIQUE,
        epoch    INTEGER NOT NULL,
        last_seq INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE commits (
        session   INTEGER NOT NULL,
        first_seq INTEGER NOT NULL,
        last_seq  INTEGER NOT NULL,
        crc32     INTEGER NOT NULL,
        events    TEXT NOT NULL
    ) STRICT;
    CREATE UNIQUE INDEX commits_in_order ON commits (session, last_seq);
    CREATE TABLE registry (position INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT;
";

/// `hosted_until` is in milliseconds since 1970. A command leaves the inbox once it is in the log.
const FORMAT_2: &str = "
    ALTER TABLE sessions ADD COLUMN hosted_until INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE inbox (
        position INTEGER PRIMARY KEY,
        session  INTEGER NOT NULL,
        key      TEXT NOT NULL,
        command  TEXT NOT NULL,
        UNIQUE (session, key)
    ) STRICT;
    CREATE TABLE labels (digest INTEGER, session INTEGER, PRIMARY KEY (digest, session)) STRICT, WITHOUT ROWID;
    CREATE INDEX labels_of_session ON labels (session);
    INSERT INTO labels SELECT 0, key FROM sessions;
    CREATE TABLE attachments (sha256 TEXT PRIMARY KEY, bytes BLOB NOT NULL) STRICT;
    CREATE TABLE attached (session INTEGER, sha256 TEXT, PRIMARY KEY (session, sha256)) STRICT, WITHOUT ROWID;
    CREATE INDEX attached_by_hash ON attached (sha256);
    CREATE TABLE budgets (
        name       TEXT PRIMARY KEY,
        max_tokens INTEGER,
        max_cost   INTEGER,
        tokens     INTEGER NOT NULL DEFAULT 0,
        cost       INTEGER NOT NULL DEFAULT 0
    ) STRICT;
";

/// The statements that lead to each format from the one before. Those of a release never change.
const MIGRATIONS: [&str; FORMAT as usize] = [FORMAT_1, FORMAT_2];

/// The file's format, which is kept as `user_version`. An empty file's is 0.
pub(super) fn format(db: &Connection) -> rusqlite::Result<i64> {
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Brings the tables from a format to the latest, inside the caller's transaction.
pub(super) fn migrate(db: &Connection, from: u32) -> rusqlite::Result<()> {
    if from < FORMAT {
        MIGRATIONS.iter().skip(from as usize).try_for_each(|sql| db.execute_batch(sql))?;
        db.pragma_update(None, "user_version", FORMAT)?;
    }
    Ok(())
}
