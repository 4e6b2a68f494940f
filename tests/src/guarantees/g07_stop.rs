//! G7: a stop covers all that the run owns.

use crate::support::*;

/// `a` waits on `b`, which is in a tool and owns `c`, which is in a tool too.
async fn tree() -> (Bench, ScriptedModel) {
    let model = ScriptedModel::new()
        .script("a", [spawn_and_wait("b")])
        .script("b", [spawn("c"), nap(100)])
        .script("c", [nap(100)]);
    let session = start(model.clone(), "max_depth=3").await;
    session.hire("a").await;
    sleep(secs(1)).await;
    assert_eq!(session.naps.in_flight(), 2);
    (session, model)
}

#[tokio::test(start_paused = true)]
async fn g7_a_stop_ends_every_owned_run_deepest_first() {
    let (session, model) = tree().await;

    session.stop("a").await.unwrap();

    assert_eq!(session.naps.in_flight(), 0, "the calls are dropped by the time that it returns");
    sleep(secs(1000)).await;
    assert_eq!(session.log().await.agents("run.finished"), ["agent:3", "agent:2", "agent:1"]);
    assert_eq!(session.naps.finished(), 0);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g7_dropping_the_runtime_leaves_no_task() {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let before = tasks();
    let (Bench { runtime, session, naps }, model) = tree().await;

    drop(runtime);
    sleep(secs(1)).await;

    assert_eq!((naps.in_flight(), tasks()), (0, before));
    assert_eq!(session.ask("anyone?").await, Err(Error::Suspended));
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g7_shutdown_returns_once_every_call_is_dropped() {
    let (session, _) = tree().await;

    session.runtime.shutdown().await;

    assert_eq!(session.naps.in_flight(), 0);
    assert_fits!(session.runtime.session().start().await, Err(Error::Suspended));
}

#[tokio::test(start_paused = true)]
async fn g7_a_stopped_run_that_was_queued_never_calls_its_model() {
    let model = ScriptedModel::new().script("a", [after(5, say("ok"))]);
    let session = start(model.clone(), "max_concurrent=1").await;
    session.hire("a").await;
    let queued = session.hire("b").await;

    session.stop("b").await.unwrap();

    assert_eq!(queued.outcome().await.unwrap().status, Status::Stopped);
    session.quiet().await.unwrap();
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g7_task_stop_reaches_descendants_only_and_leaves_them_resumable() {
    let stop = |name: &str| Reply::call("TaskStop", json!({ "task_id": name }));
    let model = ScriptedModel::new()
        .script(
            "main",
            steps![
                spawn("a").and_call("Agent", background("b")),
                after(2, stop("a")),
                send("a", "go on"),
                say("waiting"),
                say("done")
            ],
        )
        .script("a", steps![nap(100), after(1, say("resumed"))])
        .script("b", [stop("a"), say("no luck")]);
    let session = start(model.clone(), "team").await;

    session.ask("go").await.unwrap();

    assert_has!(session.results("b").await[0], "out of reach");
    assert_eq!(session.statuses("a").await, [Status::Stopped, Status::Completed]);
    assert_has!(session.results("a").await[0], "Outcome unknown");
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g7_session_owned_work_survives_its_senders_end_but_not_the_hosts_stop() {
    for by_host in [false, true] {
        let quietly =
            Reply::call("SendMessage", json!({ "to": "peer", "message": "go", "notify": false }));
        let model = ScriptedModel::new()
            .script("peer", steps![say("ready"), after(10, say("finished"))])
            .script("sender", steps![quietly, after(5, rejection())]);
        let session = start(model, "team").await;
        session.hire("peer").await.outcome().await.unwrap();
        session.hire("sender").await;
        sleep(secs(1)).await;

        if by_host {
            session.stop("sender").await.unwrap();
        }
        session.quiet().await.unwrap();

        let expected = if by_host { Status::Stopped } else { Status::Completed };
        assert_eq!(session.statuses("peer").await[1], expected);
        session.log().await;
    }
}

#[tokio::test(start_paused = true)]
async fn stopping_the_coordinator_stops_work_that_the_session_owns() {
    let model =
        ScriptedModel::new().script("a", [say("idle"), nap(3600)]).script("main", [Step::hang()]);
    let session = start(model, "").await;
    session.hire("a").await.outcome().await.unwrap();
    session.send("a", "nap").notify(false).await.unwrap();
    session.send("main", "think").await.unwrap();
    sleep(secs(1)).await;

    session.stop("main").await.unwrap();

    assert_eq!((session.naps.in_flight(), session.view().is_quiet().await), (0, Ok(true)));
    session.log().await;
}
