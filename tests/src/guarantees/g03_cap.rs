//! G3: never more running delegates than the cap, and never a free permit beside a queued run.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn g3_delegates_run_in_waves_of_the_cap_first_in_first_out() {
    for (setting, cap, waves) in
        [("", 6, 5), ("max_concurrent=1", 1, 25), ("max_concurrent=25", 25, 1)]
    {
        let session =
            start(ScriptedModel::new().script("general-purpose", [after(10, say("ok"))]), setting)
                .await;
        for index in 0..25 {
            session.hire(&format!("w{index}")).await;
        }

        let turn = session.quiet().await.unwrap().unwrap();

        let log = session.log().await;
        assert_eq!((log.peak(), turn.duration()), (cap, secs(10 * waves)));
        assert_eq!(log.agents("run.started"), log.agents("run.queued"));
    }
}

#[tokio::test(start_paused = true)]
async fn g3_every_permit_is_back_after_a_thousand_mixed_endings() {
    let model = model_fn(|request| async move {
        sleep(secs(1)).await;
        match request.origin().task.parse::<usize>().map(|index| index % 8) {
            Ok(1) => Err(rejection()),
            Ok(2) => panic!("in the model"),
            Ok(3) => Ok(ask_parent("which?")),
            Ok(4) => Ok(say("cut").cut()),
            Ok(5) => Ok(nap(1000)), // Until it times out.
            Ok(6 | 7) => std::future::pending().await,
            _ => Ok(say("ok")),
        }
    });
    let limits = "run_timeout=20s max_agents=2000 max_spawns=2000 max_model_calls=9000";
    let session = start(model, limits).await;
    for index in 0..1000 {
        let task = session.spawn("general-purpose", index.to_string()).await.unwrap();
        sleep(secs(2)).await;
        match index % 8 {
            6 => session.stop(task.agent()).await.unwrap(),
            7 => session.close(task.agent()).await.unwrap(),
            _ => {}
        }
    }
    session.quiet().await.unwrap();
    let endings = session.log().await.all("run.finished");
    let kinds: std::collections::BTreeSet<_> =
        endings.iter().map(|it| it["outcome"]["status"].to_string()).collect();
    assert_eq!((endings.len(), kinds.len()), (1000, 6));

    for _ in 0..12 {
        session.spawn("general-purpose", "last").await.unwrap();
    }

    assert_eq!(session.quiet().await.unwrap().unwrap().duration(), secs(2), "two full waves");
    assert_eq!(session.naps.in_flight(), 0);
}

#[tokio::test(start_paused = true)]
async fn g3_idle_and_waiting_agents_hold_no_permit() {
    let model = ScriptedModel::new()
        .script("idle", [say("done")])
        .script("parent", [spawn("child"), say("waiting"), say("done")])
        .script("child", [after(10, say("done"))]);
    let session = start(model.clone(), "max_concurrent=1 max_depth=2").await;
    session.hire("idle").await;
    session.hire("parent").await;

    sleep(secs(5)).await;

    for (agent, state) in [
        ("idle", AgentState::Idle),
        ("parent", AgentState::Waiting),
        ("child", AgentState::Running),
    ] {
        assert_eq!(session.state_of(agent).await, state);
    }
    session.quiet().await.unwrap();
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn g3_under_reject_a_spawn_past_the_cap_is_refused_and_a_wake_is_not() {
    let model = ScriptedModel::new()
        .script("main", steps![spawn_workers(3), say("waiting"), say("done")])
        .script("worker", [after(1, say("ok"))]);
    let session = start(model, "max_concurrent=2 when_full=reject").await;

    session.ask("go").await.unwrap();

    assert_has!(session.results("main").await[2], "max_concurrent (2)", "when_full");
    assert_eq!(session.log().await.count("agent.spawned"), 3);
}

#[tokio::test]
async fn g3_a_cap_outside_1_to_25_is_refused() {
    let runtime = Runtime::builder().build().unwrap();
    for cap in [0, 26] {
        let refused = runtime.session().max_concurrent(cap).start().await.unwrap_err();
        assert_eq!(refused.to_string(), format!("max_concurrent must be from 1 to 25, not {cap}"));
    }
}
