//! A journal as each release wrote it. The fixtures never change, and every later build must open them.

use std::collections::BTreeSet;

use deputize::journal::SqliteJournal;

use crate::support::*;

const FORMAT_1: &[u8] = include_bytes!("../../fixtures/journal-1.db");
const FORMAT_2: &[u8] = include_bytes!("../../fixtures/journal-2.db");
const KILLED_IN_FORMAT_1: &[u8] = include_bytes!("../../fixtures/journal-1-killed.db");

/// A runtime on a copy of the fixture, and the events in it as they were written.
fn open(folder: &tempfile::TempDir, fixture: &[u8]) -> (Runtime, Vec<Value>) {
    let path = folder.path().join("journal.db");
    std::fs::write(&path, fixture).unwrap();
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

/// Every session opens, and its events have all that they were stored with.
pub(crate) async fn assert_whole(runtime: &Runtime, stored: &[Value]) {
    let mut read = Vec::new();
    for session in runtime.sessions(..).await.unwrap() {
        assert_eq!(session.damage, None);
        read.extend(Log::of(&runtime.view(&session.id).await.unwrap()).await.checked().0);
    }
    assert_eq!(read.len(), stored.len());
    for (now, then) in read.iter().zip(stored) {
        assert!(keeps(&json!(now), then), "{then} is now {}", json!(now));
    }
}

#[tokio::test]
async fn format_1_opens_whole_and_its_events_keep_their_json() {
    let folder = folder(&[]);
    let (runtime, stored) = open(&folder, FORMAT_1);
    assert_whole(&runtime, &stored).await;
    let lead = runtime.registry().unwrap().get("lead@1").await.unwrap();
    assert_eq!(lead.definition.roster.unwrap(), ["helper@1"]);
}

#[tokio::test]
async fn a_format_1_session_that_was_cut_short_goes_on() {
    let folder = folder(&[]);
    let (runtime, _) = open(&folder, FORMAT_1);
    let session = runtime.resume("cut-short").await.unwrap();
    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "done");
    Log::of(&session.view()).await.checked();
}

#[test]
fn the_fixtures_have_every_type_of_event_in_the_manual() {
    for (fixture, end) in [(FORMAT_1, "Format 2 adds"), (FORMAT_2, "Format 2 also adds")] {
        let (_, events) = open(&folder(&[]), fixture);
        let stored: BTreeSet<&str> = events.iter().map(|it| it["type"].as_str().unwrap()).collect();
        let rows = include_str!("../../../docs/events.md")
            .lines()
            .take_while(|line| !line.starts_with(end))
            .filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
        assert_eq!(stored, rows.flat_map(|(types, _)| types.split("`, `")).collect());
    }
}

/// Finishes the session `paused` of the `journal-2` fixtures. It has a label, a budget, a key and a picture. Its call
/// of `nap` waits for a person, whose approval is in its inbox.
pub(crate) async fn finish_the_paused_session(runtime: RuntimeBuilder) {
    let (model, naps) = (ScriptedModel::new().script("main", [say("rested")]), Naps::default());
    let provider = deputize::model::Provider::custom(model.clone());
    let runtime = runtime.provider("stored", provider).tool(naps.tool()).build().unwrap();
    assert_eq!(runtime.budget("acme").await.unwrap().tokens_left(), Some(890));
    assert_eq!(runtime.find().label("tenant", "acme").await.unwrap().len(), 1);

    let session = runtime.resume("paused").await.unwrap();

    assert_eq!(session.ask("Again").key("first").await.unwrap().text(), "rested");
    assert_eq!(naps.finished(), 1);
    let [request] = &model.requests()[..] else { panic!("{:?}", model.requests()) };
    assert_eq!(request.attachments().next().unwrap().bytes(), dot().bytes());
}

#[tokio::test]
async fn format_2_opens_whole_and_its_paused_session_goes_on() {
    let folder = folder(&[]);
    let (runtime, stored) = open(&folder, FORMAT_2);
    assert_whole(&runtime, &stored).await;

    let journal = SqliteJournal::open(folder.path().join("journal.db")).unwrap();
    finish_the_paused_session(Runtime::builder().journal(journal)).await;
}

/// Finishes the session of the `journal-1-killed` fixtures. The binary of 0.1.0 was killed when one
/// delegate had reported and the other was in its second model call.
pub(crate) async fn finish_the_killed_session(runtime: RuntimeBuilder) {
    let model =
        ScriptedModel::new().script("slow", [say("RESULT-slow")]).script("main", [say("both in")]);
    let provider = deputize::model::Provider::custom(model.clone());
    let runtime = runtime.provider("openai-chat", provider).build().unwrap();
    let session = runtime.resume("killed").await.unwrap();

    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "both in");

    model.assert_finished();
    let heard = user_text(&model.requests_of("main")[0]);
    assert_eq!(
        (heard.matches("RESULT-quick").count(), heard.matches("RESULT-slow").count()),
        (1, 1)
    );
    Log::of(&session.view()).await.checked();
}

#[tokio::test]
async fn format_1_is_read_as_it_is_and_migrated_by_the_first_write() {
    let folder = folder(&[]);
    let path = folder.path().join("journal.db");
    std::fs::write(&path, KILLED_IN_FORMAT_1).unwrap();
    let format = || {
        let db = rusqlite::Connection::open(&path).unwrap();
        db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).unwrap()
    };
    let builder = || Runtime::builder().journal(SqliteJournal::open(&path).unwrap());

    let stored = builder().build().unwrap().view("killed").await.unwrap();
    assert_eq!((stored.seq().await.unwrap(), format()), (33, 1));
    finish_the_killed_session(builder()).await;

    assert_eq!(format(), 2);
}
