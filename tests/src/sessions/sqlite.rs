//! The SQLite journal, and files that are not what they should be.

use std::fs;
use std::path::Path;

use deputize::journal::{JournalError, SqliteJournal};
use deputize::testing::check_journal;

use crate::support::*;

fn runtime(path: &Path) -> Runtime {
    let model = model_fn(|_| async { Ok(say("ok")) });
    Runtime::builder().model(model).journal(SqliteJournal::open(path).unwrap()).build().unwrap()
}

/// Records a session `s` of one turn, and then changes the file with `sql`.
async fn tampered(path: &Path, sql: &str) {
    let runtime = runtime(path);
    runtime.session().id("s").start().await.unwrap().ask("go").await.unwrap();
    runtime.shutdown().await;
    rusqlite::Connection::open(path)
        .unwrap()
        .execute_batch(&format!("{sql}; PRAGMA wal_checkpoint(TRUNCATE)"))
        .unwrap();
}

#[tokio::test]
async fn the_sqlite_journal_keeps_the_contract() {
    check_journal(SqliteJournal::open(folder(&[]).path().join("new/journal.db")).unwrap()).await;
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_read_it_or_its_side_files() {
    use std::os::unix::fs::PermissionsExt;
    let folder = folder(&[]);
    let runtime = runtime(&folder.path().join("journal.db"));
    runtime.session().start().await.unwrap().ask("go").await.unwrap();

    let modes: Vec<u32> = fs::read_dir(&folder)
        .unwrap()
        .map(|it| it.unwrap().metadata().unwrap().permissions().mode() & 0o777)
        .collect();

    assert_eq!(modes, [0o600; 3]);
}

#[tokio::test]
async fn a_second_connection_reads_and_follows_while_the_first_writes() {
    let folder = folder(&[]);
    let path = folder.path().join("journal.db");
    let (writer, reader) = (runtime(&path), runtime(&path));
    let session = writer.session().id("s").start().await.unwrap();
    let events = reader.view("s").await.unwrap().events().follow();

    session.ask("go").await.unwrap();

    assert_eq!(until(events, "turn.finished").await["coordinator"]["text"], "ok");
    session.ask("a reader fences nobody").await.unwrap();
}

#[test]
fn a_file_that_is_not_a_journal_is_refused_and_left_as_it_is() {
    let folder =
        folder(&[("notes.txt", "These are my notes, and they are not a database."), ("byte", "x")]);
    rusqlite::Connection::open(folder.path().join("other.db"))
        .unwrap()
        .execute_batch("CREATE TABLE t (x)")
        .unwrap();

    for name in ["notes.txt", "byte", "other.db"] {
        let path = folder.path().join(name);
        let before = fs::read(&path).unwrap();
        assert_fits!(SqliteJournal::open(&path), Err(JournalError::NotAJournal { .. }));
        assert_eq!(fs::read(&path).unwrap(), before);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[tokio::test]
async fn a_journal_from_a_newer_version_is_refused_and_left_as_it_is() {
    let folder = folder(&[]);
    let path = folder.path().join("journal.db");
    tampered(&path, "PRAGMA user_version = 99").await;
    let before = fs::read(&path).unwrap();

    assert_has!(SqliteJournal::open(&path).unwrap_err(), "format 99", "upgrade");

    assert_eq!(fs::read(&path).unwrap(), before);
}

#[tokio::test]
async fn a_damaged_event_is_named_and_spoils_no_other_session() {
    for sql in [
        "UPDATE commits SET events = replace(events, '\"go\"', '\"og\"')",
        "UPDATE commits SET events = substr(events, 1, 20) WHERE first_seq = 3",
        "DELETE FROM commits WHERE first_seq = 3",
    ] {
        let folder = folder(&[]);
        let path = folder.path().join("journal.db");
        tampered(&path, sql).await;
        let (runtime, before) = (runtime(&path), fs::read(&path).unwrap());

        assert_fits!(
            runtime.resume("s").await,
            Err(Error::Journal(JournalError::Damaged { seq: 3, .. }))
        );

        assert_eq!(fs::read(&path).unwrap(), before);
        runtime.session().id("t").start().await.unwrap().ask("go").await.unwrap();
        let damaged: Vec<bool> =
            runtime.sessions(..).await.unwrap().iter().map(|it| it.damage.is_some()).collect();
        assert_eq!(damaged, [false, true]);
    }
}

#[tokio::test]
async fn an_event_from_a_newer_release_is_not_called_damage() {
    for (known, newer) in [("run.started", "run.teleported"), ("\"completed\"", "\"transcended\"")]
    {
        let folder = folder(&[]);
        let path = folder.path().join("journal.db");
        tampered(&path, "SELECT 1").await;
        let db = rusqlite::Connection::open(&path).unwrap();
        let select = "SELECT last_seq, events FROM commits WHERE instr(events, ?)";
        let (last, events): (i64, String) =
            db.query_row(select, [known], |row| row.try_into()).unwrap();
        let events = events.replace(known, newer);
        let update = "UPDATE commits SET events = ?, crc32 = ? WHERE last_seq = ?";
        db.execute(update, (&events, crc32fast::hash(events.as_bytes()), last)).unwrap();
        let runtime = runtime(&path);

        let error = runtime.resume("s").await.unwrap_err();

        assert_has!(error, "written by a newer release; upgrade");
        let listed = runtime.sessions(..).await.unwrap().remove(0);
        assert_eq!((listed.needs_upgrade, listed.damage), (true, None));
    }
}

#[tokio::test]
async fn a_writer_stops_once_a_newer_release_has_migrated_its_file() {
    let folder = folder(&[]);
    let path = folder.path().join("journal.db");
    let runtime = runtime(&path);
    let session = runtime.session().start().await.unwrap();

    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();

    assert_fits!(
        session.ask("go").await,
        Err(Error::Journal(JournalError::NewerFormat { found: 99, .. }))
    );
}
