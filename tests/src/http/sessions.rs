//! What a client can do with a session.

use super::*;

fn pair() -> ScriptedModel {
    ScriptedModel::new()
        .script("main", steps![spawn_and_wait("ant"), say("all done")])
        .script("ant", steps![nap(0), say("ant is done")])
}

#[tokio::test]
async fn a_keyed_message_is_heard_once_and_a_stream_goes_on_where_it_broke() {
    let model = pair();
    let runtime = team(model.clone()).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({})).await;
    let (messages, events) = (format!("{session}/messages"), format!("{session}/events"));

    let send = async || api.keyed("k").post(&messages, json!({ "message": "Go on" })).await.is(200);
    let (first, again) = tokio::join!(send(), send());
    assert_eq!((&first, &first["reply"]["turn"]), (&again, &json!(1)));

    let (mut stream, mut seen) = (api.stream(&events).await, Vec::new());
    for _ in 0..5 {
        seen.push(stream.next().await.unwrap());
    }
    drop(stream);
    let mut stream = api.with("last-event-id", "5").stream(&format!("{events}?from=1")).await;
    seen.extend(stream.through("turn.finished").await);

    assert_eq!(seqs(&seen), (1..=seen.len() as u64).collect::<Vec<_>>());
    assert_eq!(seen, api.stream(&format!("{events}?follow=false")).await.rest().await);
    assert_eq!(user_text(&model.requests_of("main")[1]).matches("Go on").count(), 1);
    model.assert_finished();
}

#[tokio::test]
async fn each_delegate_has_its_own_history_in_pages() {
    let runtime = team(pair()).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({ "labels": { "desk": "a&b=c" } })).await;
    assert_eq!(api.ask(&session, "Go").await["coordinator"]["text"], "all done");

    assert_eq!(api.column(&format!("{session}/agents"), "id").await, ["main", "agent:1"]);
    assert_eq!(api.get(&format!("{session}/agents/ant")).await.is(200)["state"], "idle");
    let runs = api.column(&format!("{session}/agents/ant/runs"), "outcome").await;
    assert_fits!(&runs[..], [only] if only["text"] == "ant is done");
    assert_eq!(api.column(&format!("{session}/turns"), "turn").await, [1]);
    assert!(api.column(&format!("{session}/tasks"), "id").await.is_empty());

    let items = format!("{session}/agents/agent:1/items");
    let first = api.get(&format!("{items}?limit=3")).await.is(200);
    assert_eq!((first["data"].as_array().unwrap().len(), &first["has_more"]), (3, &json!(true)));
    let cursor = first["next_cursor"].as_str().unwrap();
    let last = api.get(&format!("{items}?cursor={cursor}")).await.is(200);
    assert_eq!(last["data"][0]["content"]["text"], "ant is done");
    assert_eq!(last["has_more"], false);

    let other = api.start(json!({})).await;
    assert_eq!(api.column("/sessions?label=desk%3Da%26b%3Dc", "prompt").await, ["Go"]);
    let page = api.get("/sessions?limit=1").await.is(200);
    assert!(other.ends_with(page["data"][0]["id"].as_str().unwrap()));
    let older = format!("/sessions?cursor={}", page["next_cursor"].as_str().unwrap());
    assert_eq!(api.column(&older, "labels").await, [json!({ "desk": "a&b=c" })]);

    api.delete(&session).await.is(204);
    api.get(&session).await.fails(404);
    api.post(&format!("{session}/messages"), json!({ "message": "Hi" })).await.fails(404);
}

#[tokio::test]
async fn a_stream_narrows_to_a_thread_or_the_coordinator_and_adds_deltas() {
    let runtime = team(pair()).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({})).await;
    let mut live = api.stream(&format!("{session}/events?deltas=true")).await;
    api.ask(&session, "Go").await;

    let updates = live.through("turn.finished").await;
    let pieces = updates.iter().filter(|it| it["type"] == "delta" && it["agent"] == "main");
    assert_eq!(pieces.map(|it| it["text"].as_str().unwrap()).collect::<String>(), "all done");

    let read = async |query| {
        api.stream(&format!("{session}/events?follow=false&{query}")).await.rest().await
    };
    let thread = read("thread=ant").await;
    assert!(thread.len() > 5 && thread.iter().all(|it| it["agent"] == "agent:1"));
    let condensed = read("condensed=true").await;
    let replies = condensed.iter().filter(|it| it["type"] == "model.replied");
    assert_eq!(replies.map(|it| &it["agent"]).collect::<Vec<_>>(), ["main", "main"]);
    api.get(&format!("{session}/events?thread=bee")).await.fails(404);
}

#[tokio::test]
async fn a_client_spawns_steers_stops_closes_and_branches() {
    let runtime = team(echo()).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({})).await;
    let mut events = api.stream(&format!("{session}/events")).await;
    let post = async |path: &str, body| api.post(&format!("{session}{path}"), body).await;

    let spawned = post("/agents", json!({ "task": "nap", "name": "ant" })).await.is(200);
    assert_eq!(spawned["reply"]["agent"], "agent:1");
    events.through("tool.started").await;
    post("/agents/ant/interrupt", json!({})).await.is(200);
    let cut = events.through("run.finished").await.pop().unwrap();
    assert_eq!(cut["outcome"]["status"], "stopped");

    post("/messages", json!({ "message": "Wake up", "to": "ant", "wait": true })).await.is(200);
    let runs = api.column(&format!("{session}/agents/ant/runs"), "outcome").await;
    assert_has!(runs[1]["text"], "Wake up");

    let branch =
        async || api.keyed("b").post(&format!("{session}/branch"), json!({})).await.is(201);
    // JSON Schema counts this as an integer.
    post("/branch", json!({ "at": 2.0 })).await.is(201);
    let made = branch().await;
    assert_eq!(made, branch().await);
    let copy = format!("/sessions/{}", made["id"].as_str().unwrap());
    assert_has!(api.ask(&copy, "On the branch").await["coordinator"]["text"], "On the branch");

    post("/agents/ant/stop", json!({})).await.is(200);
    post("/messages", json!({ "message": "Again", "to": "ant" })).await.fails(409);
    post("/agents/ant/close", json!({})).await.is(200);
    assert_eq!(api.column(&format!("{session}/agents"), "state").await, ["idle", "closed"]);
    assert_eq!(api.column(&format!("{copy}/agents"), "state").await, ["idle", "idle"]);
}

#[tokio::test]
async fn a_message_takes_a_picture_and_a_schema() {
    let model = ScriptedModel::new().script("main", steps![say("a dot"), say(r#"{"dots":1}"#)]);
    let runtime = team(model.clone()).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({})).await;
    let body = json!({
        "message": "Count", "wait": true, "attachments": [{ "name": "dot.png", "data": DOT }],
        "schema": { "type": "object", "required": ["dots"] },
    });
    let turn = api.post(&format!("{session}/messages"), body).await.is(200)["turn"].take();
    assert_eq!(turn["coordinator"]["text"], r#"{"dots":1}"#);
    assert_fits!(&model.requests()[0].messages()[1], Message::Attachments(it) if it[0].bytes() == dot().bytes());

    let items = api.column(&format!("{session}/agents/main/items"), "content").await;
    let path = format!("{session}/attachments/{}", items[1][0]["sha256"].as_str().unwrap());
    let file = api.request(Method::GET, &path).send().await.unwrap();
    assert_eq!(file.headers()["content-type"], "image/png");
    assert_eq!(*file.bytes().await.unwrap(), **dot().bytes().unwrap());

    let body = json!({ "message": "Look", "attachments": [{ "data": "PHN2Zz4=" }] });
    api.post(&format!("{session}/messages"), body).await.fails(422);
}

#[tokio::test]
async fn a_waiting_request_gets_the_paused_turn_and_a_decision_moves_it_on() {
    let model = ScriptedModel::new().script("main", steps![nap(0), say("rested")]);
    let runtime = team(model).ask("nap").build().unwrap();
    let (api, open) = (serve(&runtime).await, listen(Api::new(&runtime)).await);
    let session = api.start(json!({})).await;
    let (first, approve) = (format!("{session}/approvals/1"), json!({ "action": "approve" }));

    assert_eq!(api.ask(&session, "Go").await["waiting"][0]["tool"], "nap");
    assert_eq!(api.column("/sessions", "state").await, ["paused"]);
    assert_eq!(open.column(&format!("{session}/approvals"), "id").await, [1]);
    assert_has!(open.post(&first, approve.clone()).await.fails(403), "needs a token");

    api.post(&first, approve.clone()).await.is(200);
    let events = api.stream(&format!("{session}/events")).await.through("turn.finished").await;
    assert_eq!(events.last().unwrap()["coordinator"]["text"], "rested");
    api.post(&first, approve).await.fails(409);
    assert_eq!(api.column("/sessions", "waiting").await, [json!([])]);
}

#[tokio::test]
async fn a_reader_that_stops_reading_stalls_nothing_and_loses_nothing() {
    let model = model_fn(|_| async { Ok(say("word ".repeat(100_000))) });
    let runtime = team(model).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({})).await;
    let mut slow = api.stream(&format!("{session}/events?deltas=true")).await;
    // Together these are far more than a socket holds.
    for _ in 0..8 {
        api.post(&format!("{session}/agents"), json!({ "task": "Talk" })).await.is(200);
    }
    let mut quick = api.stream(&format!("{session}/events")).await;
    let mut all = Vec::new();
    for _ in 0..8 {
        all.extend(quick.through("run.finished").await);
    }
    for event in all {
        assert_eq!(slow.through(event["type"].as_str().unwrap()).await.last(), Some(&event));
    }
}

#[tokio::test]
async fn a_key_belongs_to_one_url_and_a_repeat_gets_its_own_turn() {
    let runtime = team(echo()).build().unwrap();
    let api = serve(&runtime).await;
    let session = api.start(json!({})).await;
    let keyed =
        async |path: &str, body| api.keyed("k").post(&format!("{session}{path}"), body).await;

    let first = json!({ "message": "First", "to": "main", "wait": true });
    let answer = keyed("/messages", first.clone()).await.is(200);
    api.ask(&session, "Second").await;
    assert_eq!(keyed("/messages", first).await.is(200), answer);

    for name in ["ant", "bee"] {
        api.post(&format!("{session}/agents"), json!({ "task": "nap", "name": name }))
            .await
            .is(200);
        keyed(&format!("/agents/{name}/close"), json!({})).await.is(200);
    }
    assert_eq!(
        api.column(&format!("{session}/agents"), "state").await,
        ["idle", "closed", "closed"]
    );
}

#[tokio::test]
async fn a_branch_is_held_to_the_limits_that_the_server_has_now() {
    let runtime = team(echo()).build().unwrap();
    let earlier = serve(&runtime).await;
    let session = earlier.start(json!({})).await;
    earlier.ask(&session, "Go").await;

    let api = listen(Api::new(&runtime).session(|it, _| it.set("max_tokens", "100"))).await;
    api.post(&format!("{session}/branch"), json!({})).await.fails(403);
    assert_eq!(api.column("/sessions", "id").await.len(), 1);
}
