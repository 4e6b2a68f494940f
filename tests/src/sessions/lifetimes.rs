//! Long-lived delegates: questions, management, timeouts and closing.

use crate::support::*;

fn manage(arguments: Value) -> Reply {
    Reply::call("AgentManage", arguments)
}

#[tokio::test(start_paused = true)]
async fn a_parent_lists_inspects_continues_and_closes_its_delegates() {
    let model = ScriptedModel::new()
        .script(
            "main",
            [
                spawn_and_wait("a").and_call("Agent", background("busy")),
                manage(json!({})),
                manage(json!({ "id": "a" })),
                manage(json!({ "id": "a", "message": "more" })),
                manage(json!({ "id": "busy", "message": "more" })),
                manage(json!({ "id": "busy", "close": true })),
                manage(json!({})),
                say("done"),
            ],
        )
        .script("a", [say("first"), say("second")])
        .script("busy", [Step::hang()]);
    let session = start(model.clone(), "").await;

    session.ask("go").await.unwrap();

    let results = session.results("main").await;
    assert_has!(
        results[2],
        "agent:1 named \"a\" (a's work) is idle",
        "\"busy\" (busy's work) is running"
    );
    assert_has!(results[3], "<result>first</result>");
    assert_has!(results[4], "<result>second</result>");
    assert_has!(results[5], "still busy");
    assert!(!results[7].contains("busy"), "{}", results[7]);
    assert_eq!(session.statuses("busy").await, [Status::Stopped]);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_for_the_replys_other_calls_and_frees_the_permit() {
    let model = ScriptedModel::new()
        .script("a", [ask_parent("Which?").and_call("nap", json!({ "seconds": 5 })), say("thanks")])
        .script("b", [say("ran")]);
    let session = start(model.clone(), "max_concurrent=1").await;
    let (asker, other) = (session.hire("a").await, session.hire("b").await);

    let outcome = asker.outcome().await.unwrap();

    assert_fits!((outcome.status, outcome.duration.as_secs()), (Status::AwaitingReply(it), 5) if it.question == "Which?");
    other.outcome().await.unwrap();
    assert!(session.view().agent("a").await.unwrap().question.is_some());
    session.run(session.send("a", "That").await.unwrap()).outcome().await.unwrap();
    assert_eq!(session.view().agent("a").await.unwrap().question, None);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn a_question_is_refused_with_live_work_or_unread_mail() {
    let model = ScriptedModel::new()
        .script(
            "a",
            steps![spawn("b"), ask_parent("Now?"), after(5, ask_parent("Now?")), say("no need")],
        )
        .script("b", [after(2, say("done"))]);
    let session = start(model.clone(), "max_depth=2").await;

    assert_eq!(session.hire("a").await.outcome().await.unwrap().status, Status::Completed);

    let results = session.results("a").await;
    assert_has!(results[1], "still at work");
    assert_has!(results[2], "new mail");
}

#[tokio::test(start_paused = true)]
async fn a_run_times_out_on_running_time_alone_and_can_be_resumed() {
    let model = ScriptedModel::new()
        .script("first", [after(9, say("ok"))])
        .script("parent", steps![after(4, spawn_and_wait("child")), nap(100), say("resumed")])
        .script("child", [after(9, say("ok"))]);
    let session = start(model, "max_concurrent=1 max_depth=2 run_timeout=10s").await;
    session.hire("first").await;

    let outcome = session.hire("parent").await.outcome().await.unwrap();

    assert_eq!((outcome.status, outcome.duration), (Status::TimedOut, secs(9 + 4 + 9 + 6)));
    let again = session.run(session.send("parent", "go on").await.unwrap());
    assert_eq!(&*again.outcome().await.unwrap().text, "resumed");
}

#[tokio::test(start_paused = true)]
async fn an_idle_delegate_is_closed_after_its_ttl_counted_from_its_last_run() {
    let session = start(ScriptedModel::new().script("a", [say("one"), say("two")]), "").await;
    session.hire("a").await.outcome().await.unwrap();
    sleep(secs(23 * 3600)).await;
    session.send("a", "still there?").await.unwrap();

    sleep(secs(23 * 3600)).await;
    assert_eq!(session.state_of("a").await, AgentState::Idle);
    sleep(secs(2 * 3600)).await;

    assert_eq!(session.log().await.all("agent.closed")[0]["reason"], "idle_ttl");
    assert_eq!(session.state_of("main").await, AgentState::Idle);
}

#[tokio::test(start_paused = true)]
async fn closing_covers_descendants_and_keeps_their_threads() {
    let model = ScriptedModel::new()
        .script("a", [spawn_and_wait("b"), say("done")])
        .script("b", [say("leaf")]);
    let session = start(model, "max_depth=2").await;
    session.hire("a").await.outcome().await.unwrap();

    session.close("a").await.unwrap();

    assert_eq!(session.log().await.agents("agent.closed"), ["agent:2", "agent:1"]);
    assert_eq!(session.mail("b").await, "Task of b");
    assert_fits!(session.close("main").await, Err(Error::Refused(Refusal::OutOfReach { .. })));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_sessions_work_at_once_on_several_threads() {
    let model = model_fn(|request| async move {
        tokio::task::yield_now().await;
        let notified = user_text(&request).matches("<task-notification>").count();
        Ok(match (request.agent() == AgentId::MAIN, replies(&request)) {
            (true, 0) => spawn_workers(25),
            (false, 0) => nap(0),
            _ => say(notified.to_string()),
        })
    });
    let runtime = Runtime::builder().model(model).tool(Naps::default().tool()).build().unwrap();

    let sessions = (0..40).map(|_| runtime.clone()).map(|runtime| {
        tokio::spawn(async move {
            let session = runtime.session().start().await.unwrap();
            assert_eq!(session.ask("go").await.unwrap().text(), "25");
            assert!(Log::of(&session.view()).await.checked().peak() <= 6);
        })
    });

    futures::future::try_join_all(sessions).await.unwrap();
}
