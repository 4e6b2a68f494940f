//! A journal as each release wrote it. The fixtures never change, and every later build must open them.

use std::collections::BTreeSet;

use deputize::journal::SqliteJournal;

use crate::support::*;

const FORMAT_1: &[u8] = include_bytes!("../../fixtures/journal-1.db");

/// A runtime on a copy of the fixture, and the events in it as they were written.
fn open(folder: &tempfile::TempDir) -> (Runtime, Vec<Value>) {
    let path = folder.path().join("journal.db");
    std::fs::write(&path, FORMAT_1).unwrap();
    let db = rusqlite::Connection::open(&path).unwrap();
    let mut commits =
        db.prepare("SELECT events FROM commits ORDER BY session DESC, last_seq").unwrap();
    let lines: String =
        commits.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap).collect();
    let builder = Runtime::builder().model(model_fn(|_| async { Ok(say("done")) }));
    let runtime = builder.journal(SqliteJournal::open(path).unwrap()).build().unwrap();
    (runtime, lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

/// Whether a value has all that an earlier one had. It may have more fields.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| keeps(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| keeps(now, then))
        }
        _ => now == then,
    }
}

#[tokio::test]
async fn format_1_opens_whole_and_its_events_keep_their_json() {
    let folder = folder(&[]);
    let ((runtime, stored), mut read) = (open(&folder), Vec::new());
    for session in runtime.sessions(..).await.unwrap() {
        assert_eq!(session.damage, None);
        read.extend(Log::of(&runtime.view(&session.id).await.unwrap()).await.checked().0);
    }
    assert_eq!(read.len(), stored.len());
    for (now, then) in read.iter().zip(&stored) {
        assert!(keeps(&json!(now), then), "{then} is now {}", json!(now));
    }
    let lead = runtime.registry().unwrap().get("lead@1").await.unwrap();
    assert_eq!(lead.definition.roster.unwrap(), ["helper@1"]);
}

#[tokio::test]
async fn a_format_1_session_that_was_cut_short_goes_on() {
    let folder = folder(&[]);
    let (runtime, _) = open(&folder);
    let session = runtime.resume("cut-short").await.unwrap();
    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "done");
    Log::of(&session.view()).await.checked();
}

#[test]
fn the_fixture_has_every_type_of_event_in_the_manual() {
    let stored: BTreeSet<String> =
        open(&folder(&[])).1.iter().map(|event| event["type"].as_str().unwrap().into()).collect();
    let rows = include_str!("../../../docs/events.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let documented: BTreeSet<String> =
        rows.flat_map(|(types, _)| types.split("`, `")).map(String::from).collect();
    assert_eq!(stored, documented);
}
