//! G4: no deadlock. Under the paused clock a deadlock would run into `run_timeout`, or hang.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn g4_cap_1_at_depth_3_finishes_in_the_foreground() {
    for when_full in ["queue", "reject"] {
        let model = ScriptedModel::new()
            .script("main", [spawn_and_wait("a"), say("done")])
            .script("a", [spawn_and_wait("b"), say("a")])
            .script("b", [spawn_and_wait("c"), say("b")])
            .script("c", [after(1, say("c"))]);
        let session =
            start(model.clone(), &format!("max_concurrent=1 max_depth=3 when_full={when_full}"))
                .await;

        assert_eq!(session.ask("go").await.unwrap().duration(), secs(1));

        assert_eq!(session.log().await.peak(), 1);
        assert!(!tool_names(&model.requests_of("c")[0]).contains(&"Agent"));
        model.assert_finished();
    }
}

#[tokio::test(start_paused = true)]
async fn g4_cap_1_at_depth_3_finishes_in_the_background() {
    let model = [("main", "a"), ("a", "b"), ("b", "c")]
        .into_iter()
        .fold(ScriptedModel::new().script("c", [after(1, say("c"))]), |model, (parent, child)| {
            model.script(parent, [spawn(child), say("waiting"), say("done")])
        });
    let session = start(model.clone(), "max_concurrent=1 max_depth=3").await;

    assert_eq!(session.ask("go").await.unwrap().duration(), secs(1));

    assert_eq!(session.log().await.peak(), 1);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g4_cap_1_with_two_foreground_spawns_in_one_reply() {
    let model = ScriptedModel::new()
        .script("parent", [spawn_and_wait("x").and_call("Agent", foreground("y")), say("both")])
        .script("x", [after(2, say("from x"))])
        .script("y", [after(1, say("from y"))]);
    let session = start(model.clone(), "max_concurrent=1 max_depth=2").await;

    let outcome = session.hire("parent").await.outcome().await.unwrap();

    assert_eq!((&*outcome.text, outcome.duration), ("both", secs(3)));
    let results = session.results("parent").await;
    assert_has!(results[0], "from x");
    assert_has!(results[1], "from y");
}

#[tokio::test(start_paused = true)]
async fn g4_a_foreground_child_asks_its_parent() {
    let answer = Reply::call("AgentManage", json!({ "id": "child", "message": "blue" }));
    let model = ScriptedModel::new()
        .script("parent", [spawn_and_wait("child"), answer, say("painted")])
        .script("child", [ask_parent("Which colour?"), say("blue it is")]);
    let session = start(model.clone(), "max_concurrent=1 max_depth=2").await;

    session.hire("parent").await.outcome().await.unwrap();

    let results = session.results("parent").await;
    assert_has!(
        results[0],
        "<status>awaiting_reply</status>",
        "<question>Which colour?</question>"
    );
    assert_has!(results[1], "blue it is");
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g4_a_child_that_wakes_its_idle_parent_does_not_own_it() {
    let model = ScriptedModel::new()
        .script("parent", [spawn_and_wait("child"), say("done"), say("heard")])
        .script("child", [say("done"), send("parent", "news"), say("told")]);
    let session = start(model.clone(), "max_concurrent=1 max_depth=2").await;
    session.hire("parent").await.outcome().await.unwrap();

    session.send("child", "tell your parent").await.unwrap();
    session.quiet().await.unwrap();

    assert_eq!(session.log().await.all("run.queued")[3]["owner"], "session");
    assert_has!(session.results("child").await[0], "will not be notified");
    model.assert_finished();
}
