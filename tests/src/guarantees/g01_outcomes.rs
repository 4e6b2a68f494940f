//! G1: every run's outcome reaches its owner exactly once.

use crate::support::*;

/// Has the coordinator start 25 delegates that end after a second, and then do `meanwhile`.
async fn each_is_notified_once(meanwhile: Vec<Step>) {
    let model = ScriptedModel::new()
        .script("main", [spawn_workers(25)])
        .script("main", meanwhile)
        .script("main", [say("all in")])
        .script("worker", [after(1, say("found"))]);
    let session = start_with(led_by_all_tools(model.clone()), "max_concurrent=25").await;

    assert_eq!(session.ask("go").await.unwrap().text(), "all in");

    let mail = session.mail("main").await;
    for number in 1..=25 {
        assert_eq!(mail.matches(&format!("<task-id>agent:{number}</task-id>")).count(), 1);
    }
    assert_eq!(session.log().await.count("run.finished"), 26);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g1_delegates_end_while_the_owner_is_in_a_model_call() {
    each_is_notified_once(steps![after(5, say("waiting"))]).await;
}

#[tokio::test(start_paused = true)]
async fn g1_delegates_end_while_the_owner_is_in_a_tool() {
    each_is_notified_once(steps![nap(5)]).await;
}

#[tokio::test(start_paused = true)]
async fn g1_delegates_end_while_the_owner_waits() {
    each_is_notified_once(steps![say("waiting")]).await;
}

#[tokio::test(start_paused = true)]
async fn g1_delegates_end_while_the_owner_panics_and_restarts() {
    each_is_notified_once(steps![after(5, Step::panic("owner"))]).await;
}

#[tokio::test(start_paused = true)]
async fn g1_a_stop_that_races_a_completion_gives_one_outcome() {
    let mut seen = Vec::new();
    for stop_at in [999, 1000, 1001] {
        let model = ScriptedModel::new()
            .script("main", [spawn("a"), say("waiting"), say("done")])
            .script("a", [after(1, say("answer"))]);
        let session = start(model, "").await;
        session.send("main", "go").await.unwrap();

        sleep(Duration::from_millis(stop_at)).await;
        session.interrupt("a").await.unwrap();
        session.quiet().await.unwrap();

        let [status] = session.statuses("a").await.try_into().unwrap();
        let mail = session.mail("main").await;
        assert_eq!(mail.matches("<task-notification>").count(), 1);
        assert_has!(mail, format!("<status>{}</status>", status.name()));
        session.log().await;
        seen.push(status);
    }
    assert_eq!([&seen[0], &seen[2]], [&Status::Stopped, &Status::Completed]);
}

#[tokio::test(start_paused = true)]
async fn g1_a_delegate_that_keeps_panicking_gives_one_failure() {
    let model = ScriptedModel::new()
        .script("main", [spawn("a"), say("waiting"), say("noted")])
        .script("a", vec![after(1, Step::panic("boom")); 4]);
    let session = start(model.clone(), "").await;

    let turn = session.ask("go").await.unwrap();

    assert_fits!(&turn.unfinished()[0].status, Status::Failed { failure: Failure::Panic, .. });
    assert_eq!(session.mail("main").await.matches("<status>failed</status>").count(), 1);
    assert_eq!(session.log().await.count("agent.restarted"), 3);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g1_a_foreground_outcome_is_the_tool_result_and_no_notification() {
    let model = ScriptedModel::new()
        .script("main", [spawn_and_wait("a"), say("done")])
        .script("a", [say("answer")]);
    let session = start(model.clone(), "").await;

    session.ask("go").await.unwrap();

    assert_has!(session.results("main").await[0], "<result>answer</result>");
    assert_eq!(session.mail("main").await, "go");
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g1_a_notification_has_the_documented_form() {
    let model = ScriptedModel::new()
        .script("main", [spawn("a"), say("waiting"), say("done")])
        .script("a", [nap(2).usage(Usage::new(10, 1)), say("1 < 2").usage(Usage::new(20, 2))]);
    let session = start(model.clone(), "").await;

    session.ask("go").await.unwrap();

    let expected = "<task-notification>\n<task-id>agent:1</task-id>\n<status>completed</status>\n\
        <summary>Agent \"a's work\" completed</summary>\n<result>1 < 2</result>\n\
        <usage><total_tokens>33</total_tokens><tool_uses>1</tool_uses><duration_ms>2000</duration_ms></usage>\n\
        </task-notification>";
    assert_eq!(model.requests_of("main")[2].last_text(), Some(expected));
}

#[tokio::test(start_paused = true)]
async fn g1_a_notification_for_a_stopped_owner_keeps_for_its_next_run() {
    let model = ScriptedModel::new()
        .script("main", steps![spawn("a"), Step::hang(), say("resumed")])
        .script("a", [after(1, say("answer"))]);
    let session = start(model.clone(), "").await;
    session.send("main", "go").await.unwrap();
    sleep(secs(2)).await;
    session.interrupt_all().await.unwrap();
    assert!(session.view().is_quiet().await.unwrap(), "a notification never starts a run");

    session.ask("again").await.unwrap();

    assert_eq!(session.mail("main").await.matches("<result>answer</result>").count(), 1);
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn g1_the_host_can_ask_for_an_outcome_before_and_after_it_comes() {
    let session = start(ScriptedModel::new().script("a", [after(1, say("answer"))]), "").await;
    let task = session.hire("a").await;

    let (early, also_early) = tokio::join!(task.outcome(), task.outcome());

    assert_eq!(&*early.as_ref().unwrap().text, "answer");
    assert_eq!([&also_early, &task.outcome().await], [&early, &early]);
}

#[tokio::test(start_paused = true)]
async fn g1_a_question_does_not_end_a_run_that_has_yet_to_read_a_foreground_outcome() {
    let all_at_once = ask_parent("Which?")
        .and_call("Agent", foreground("child"))
        .and_call("TaskStop", json!({ "task_id": "child" }));
    let model = ScriptedModel::new().script("parent", [all_at_once, say("read")]);
    let session = start(model, "max_depth=2").await;

    let outcome = session.hire("parent").await.outcome().await.unwrap();

    assert_eq!((outcome.status, &*outcome.text), (Status::Completed, "read"));
    assert_has!(session.results("parent").await[0], "Not asked");
}
