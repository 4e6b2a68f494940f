//! Which process hosts a session: across a restart, an eviction, and beside other programs.

use deputize::journal::SqliteJournal;

use super::*;

fn on(folder: &tempfile::TempDir, builder: RuntimeBuilder) -> Runtime {
    builder.journal(SqliteJournal::open(folder.path().join("journal.db")).unwrap()).build().unwrap()
}

#[tokio::test]
async fn a_restarted_server_takes_up_its_turns_and_remembers_its_keys() {
    let folder = folder(&[]);
    let first = on(&folder, team(ScriptedModel::new().script("main", [Step::hang()])));
    let api = serve(&first).await;
    let session = api.keyed("start").start(json!({})).await;
    let (messages, events) = (format!("{session}/messages"), format!("{session}/events"));
    let sent = api.keyed("ask").post(&messages, json!({ "message": "Go" })).await.is(200);
    let poet = json!({ "name": "poet", "description": "Writes" });
    let published = api.keyed("publish").post("/agents", poet.clone()).await.is(201);
    api.stream(&events).await.through("model.requested").await;
    drop(api);
    first.shutdown().await;

    let model = ScriptedModel::new().script("main", [say("done")]);
    let second = on(&folder, team(model.clone()));
    let api = serve(&second).await;
    let ended = api.stream(&events).await.through("turn.finished").await.pop().unwrap();
    assert_eq!(ended["coordinator"]["text"], "done");

    assert_eq!(api.keyed("start").start(json!({})).await, session);
    assert_eq!(api.keyed("ask").post(&messages, json!({ "message": "Go" })).await.is(200), sent);
    api.post("/agents", with(poet.clone(), &json!({ "prompt": "Rhyme" }))).await.is(201);
    assert_eq!(api.keyed("publish").post("/agents", poet).await.is(201), published);
    assert_eq!(api.column("/agents/poet/versions", "version").await, [1, 2]);
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn another_program_s_session_is_watched_and_steered_and_never_taken() {
    let folder = folder(&[]);
    let (theirs, unused) = (on(&folder, team(echo())), ScriptedModel::new());
    let ours = on(&folder, team(unused.clone()));
    let session = theirs.session().id("theirs").await.unwrap();
    let api = serve(&ours).await;
    let mut stream = api.stream("/sessions/theirs/events").await;

    assert_has!(api.ask("/sessions/theirs", "Hello").await["coordinator"]["text"], "heard: Hello");
    stream.through("turn.finished").await;
    assert_has!(session.ask("Still mine").await.unwrap().text(), "Still mine");
    api.delete("/sessions/theirs").await.fails(409);

    theirs.shutdown().await;
    let stored = api.post("/sessions/theirs/messages", json!({ "message": "Later" })).await.is(202);
    assert_eq!(stored["applied"], false);
    assert!(unused.requests().is_empty());

    let back = on(&folder, team(echo()));
    let _resumed = back.resume("theirs").await.unwrap();
    stream.through("turn.finished").await;
    assert_has!(
        stream.through("turn.finished").await.pop().unwrap()["coordinator"]["text"],
        "Later"
    );
}

#[tokio::test]
async fn a_stream_outlasts_its_session_s_eviction() {
    let runtime = team(echo()).evict_after(Duration::from_millis(1)).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({})).await;
    let (mut stream, mut seen) = (api.stream(&format!("{session}/events")).await, Vec::new());
    for _ in 0..10 {
        while api.get(&session).await.is(200)["hosted"] == true {}
        api.ask(&session, "Hi").await;
        seen.extend(stream.through("turn.finished").await);
    }
    assert_eq!(seqs(&seen), (1..=seen.len() as u64).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_server_with_no_model_starts_nothing() {
    let runtime = Runtime::builder().journal(MemoryJournal::new()).build().unwrap();
    let api = serve(&runtime).await;
    assert_eq!(api.get("/server").await.is(200)["can_start"], false);
    assert_has!(api.post("/sessions", json!({})).await.fails(409), "no model");
}
