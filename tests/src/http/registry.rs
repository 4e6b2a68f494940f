//! Definitions that clients publish.

use super::*;

fn definition(name: &str, more: &Value) -> Value {
    with(json!({ "name": name, "description": "Works" }), more)
}

#[tokio::test]
async fn a_published_coordinator_keeps_the_roster_that_it_pinned() {
    let call = with(foreground("ant"), &json!({ "subagent_type": "poet" }));
    let model = ScriptedModel::new()
        .script("main", [Reply::call("Agent", call), say("done")])
        .script("ant", [say("a verse")]);
    let runtime = team(model.clone()).build().unwrap();
    let api = serve(&runtime).await;
    let publish = async |name, more| api.post("/agents", definition(name, &more)).await.is(201);
    publish("poet", json!({ "prompt": "Write haiku" })).await;
    publish("editor", json!({ "roster": ["poet"] })).await;
    assert_eq!(publish("poet", json!({ "prompt": "Write sonnets" })).await["version"], 2);
    api.post("/agents/poet/archive", json!({})).await.is(200);

    let session = api.start(json!({ "coordinator": "editor" })).await;
    api.ask(&session, "Go").await;
    assert_has!(model.requests_of("ant")[0].system(), "Write haiku");
    assert_eq!(api.column("/agents/poet/versions", "version").await, [1, 2]);
    assert_eq!(api.get("/agents/poet@1").await.is(200)["prompt"], "Write haiku");
    api.get("/agents/nobody").await.fails(404);
}

#[tokio::test]
async fn a_definition_gets_no_more_than_the_server_allows() {
    let write = Reply::call("Write", json!({ "file_path": "note.txt", "content": "hello" }));
    let model = ScriptedModel::new().script("main", [write, say("done")]);
    let folder = folder(&[]);
    let runtime = team(model.clone()).workspace(folder.path()).build().unwrap();
    let api = listen(Api::new(&runtime).session(|it, _| it.set("agent_max_tokens", "9000"))).await;
    for more in [json!({ "max_tokens": 9001 }), json!({ "max_turns": 101 })] {
        api.post("/agents", definition("greedy", &more)).await.fails(403);
    }
    api.post("/agents", definition("sloppy", &json!({ "tols": ["Read"] }))).await.fails(400);

    api.post("/agents", definition("writer", &json!({ "tools": ["Write", "Bash"] }))).await.is(201);
    api.ask(&api.start(json!({ "coordinator": "writer" })).await, "Go").await;
    assert!(!tool_names(&model.requests()[0]).contains(&"Bash"));
    assert!(!folder.path().join("note.txt").exists());
}

#[tokio::test]
async fn a_page_goes_on_from_the_last_whatever_is_published_meanwhile() {
    let runtime = team(ScriptedModel::new()).build().unwrap();
    let api = serve(&runtime).await;
    let publish = async |name| api.post("/agents", definition(name, &json!({}))).await.is(201);
    publish("bee").await;
    publish("cat").await;
    let first = api.get("/agents?limit=1").await.is(200);
    publish("ant").await;
    let cursor = first["next_cursor"].as_str().unwrap();
    assert_eq!(api.column(&format!("/agents?cursor={cursor}"), "name").await, ["cat"]);
}
