//! G10: one agent's failure is one outcome.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn g10_a_tools_panic_is_an_error_for_its_model() {
    let bomb = Tool::from_fn("bomb", "Panics", |(): ()| async {
        assert!(Instant::now().elapsed() > secs(1), "fuse lit");
        Ok(())
    });
    let model = ScriptedModel::new().script("a", [nap(1).and_call("bomb", "{}"), say("survived")]);
    let session = start_with(Runtime::builder().model(model).tool(bomb), "").await;

    assert_eq!(&*session.hire("a").await.outcome().await.unwrap().text, "survived");

    assert_eq!(session.results("a").await, ["rested", "The tool panicked: fuse lit"]);
    assert_eq!(session.log().await.count("agent.restarted"), 0);
}

#[tokio::test(start_paused = true)]
async fn g10_a_panicking_agent_restarts_from_its_events() {
    let model = ScriptedModel::new().script("a", steps![nap(1), Step::panic("once"), say("fine")]);
    let session = start(model.clone(), "").await;

    assert_eq!(session.hire("a").await.outcome().await.unwrap().status, Status::Completed);

    let requests = model.requests();
    assert_eq!(requests[1].messages(), requests[2].messages());
    assert_eq!(session.naps.started(), 1);
    assert_has!(session.log().await.all("agent.restarted")[0]["cause"], "once");
}

#[tokio::test(start_paused = true)]
async fn g10_siblings_and_other_sessions_outlive_an_agent_that_always_panics() {
    let model = model_fn(|request| async move {
        sleep(secs(1)).await;
        assert!(&*request.origin().task != "panic", "always");
        Ok(if replies(&request) == 0 { nap(30) } else { say("fine") })
    });
    let session = start(model, "").await;
    let other = session.runtime.session().start().await.unwrap();
    let bystanders =
        [session.hire("sibling").await, other.spawn("general-purpose", "work").await.unwrap()];

    let doomed = session.spawn("general-purpose", "panic").await.unwrap().outcome().await.unwrap();

    assert_has!(doomed.status, "max_restarts (3)", "always");
    for task in bystanders {
        assert_eq!(task.outcome().await.unwrap().status, Status::Completed);
    }
}

#[tokio::test(start_paused = true)]
async fn g10_restarts_that_are_spread_out_never_add_up() {
    let model = ScriptedModel::new()
        .script("a", vec![after(30, Step::panic("rare")); 9])
        .script("a", [say("ok")]);
    let session = start(model, "").await;

    assert_eq!(session.hire("a").await.outcome().await.unwrap().status, Status::Completed);
}

#[tokio::test(start_paused = true)]
async fn g10_a_restarted_coordinator_keeps_its_delegates() {
    let model = ScriptedModel::new()
        .script(
            "main",
            steps![spawn("a"), after(1, Step::panic("once")), say("waiting"), say("done")],
        )
        .script("a", [nap(10), say("answer")]);
    let session = start(model.clone(), "").await;

    assert_eq!(session.ask("go").await.unwrap().text(), "done");

    assert_eq!(session.naps.started(), 1);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g10_the_coordinators_final_failure_stops_its_delegates_resumably() {
    let model = ScriptedModel::new()
        .script("main", steps![spawn("a"), after(1, Step::panic("fatal"))])
        .script("a", [nap(10), say("resumed")]);
    let session = start(model, "max_restarts=0").await;

    assert_has!(session.ask("go").await.unwrap_err(), "the coordinator failed", "fatal");

    session.send("a", "go on").await.unwrap();
    session.quiet().await.unwrap();
    assert_eq!(session.statuses("a").await, [Status::Stopped, Status::Completed]);
    session.log().await;
}
