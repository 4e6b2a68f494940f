//! G5: every turn ends, within its budgets.

use deputize::model::Price;

use crate::support::*;

fn exhausted(result: Result<deputize::Turn, Error>) -> Budget {
    let Err(Error::Incomplete(turn)) = result else { panic!("the turn was {result:?}") };
    let Status::Exhausted { limit, .. } = turn.coordinator().unwrap().status else {
        panic!("{turn:?}")
    };
    limit
}

fn always_spawns() -> impl deputize::model::Model {
    model_fn(|_| async {
        sleep(secs(1)).await;
        let call = json!({ "description": "more", "prompt": "go on" });
        Ok(Reply::call("Agent", &call).and_call("Agent", &call).usage(Usage::new(90, 10)))
    })
}

#[tokio::test(start_paused = true)]
async fn g5_a_model_that_always_spawns_is_stopped_by_the_defaults() {
    let session = start(always_spawns(), "max_depth=9 max_concurrent=25").await;

    assert_eq!(exhausted(session.ask("go").await), Budget::MaxModelCalls);

    let log = session.log().await;
    assert_eq!((log.count("agent.spawned") - 1, log.count("model.requested")), (200, 2000));
}

#[tokio::test(start_paused = true)]
async fn g5_two_agents_that_always_reply_run_out_of_messages() {
    let model = model_fn(|request| async move {
        sleep(secs(1)).await;
        let other = if &**request.origin().label() == "ping" { "pong" } else { "ping" };
        Ok(if request.last_text().is_some() { send(other, "and you") } else { say("sent") })
    });
    let session = start(model, "team max_messages=30").await;
    session.hire("ping").await;
    session.hire("pong").await;

    session.quiet().await.unwrap();

    assert_eq!(session.log().await.count("message.sent"), 30);
    assert_has!(
        [session.results("ping").await, session.results("pong").await].concat().concat(),
        "max_messages (30)"
    );
}

#[tokio::test(start_paused = true)]
async fn g5_a_provider_that_always_says_429_fails_when_the_window_closes() {
    let model =
        model_fn(|_| async { Err(ModelError::new(ModelErrorKind::RateLimited, "slow down")) });
    let session = start(model, "").await;

    let Err(Error::Incomplete(turn)) = session.ask("go").await else { panic!("it completed") };

    assert!((secs(120)..=secs(121)).contains(&turn.duration()), "{:?}", turn.duration());
    assert_has!(
        turn.coordinator().unwrap().status,
        "slow down",
        "gave up at attempt",
        "retry_window is 120s"
    );
}

#[tokio::test(start_paused = true)]
async fn g5_parallel_agents_cannot_overshoot_a_counted_budget() {
    let model = ScriptedModel::new()
        .script("main", [spawn_workers(25), say("waiting")])
        .script("worker", [after(1, nap(1))]);
    let session = start(model.clone(), "max_concurrent=25 max_model_calls=10").await;

    assert_eq!(exhausted(session.ask("go").await), Budget::MaxModelCalls);

    let log = session.log().await;
    assert_eq!(
        (model.requests().len(), log.count("model.replied")),
        (10, 10),
        "calls in flight settle"
    );
    assert!(log.all("run.finished").iter().all(|it| it["outcome"]["limit"] == "max_model_calls"));
}

#[tokio::test(start_paused = true)]
async fn g5_each_retry_counts_as_a_model_call() {
    let session = start(model_fn(|_| async { Err(outage()) }), "max_model_calls=3").await;

    assert_eq!(exhausted(session.ask("go").await), Budget::MaxModelCalls);

    assert_eq!(session.log().await.count("model.requested"), 3);
}

#[tokio::test(start_paused = true)]
async fn g5_a_turns_budgets_start_afresh_and_a_sessions_do_not() {
    let model = || model_fn(|_| async { Ok(say("ok").usage(Usage::new(60, 0))) });
    let by_turn = start(model(), "max_model_calls=1").await;
    let by_session = start(model(), "max_tokens=100").await;
    for _ in 0..2 {
        by_turn.ask("go").await.unwrap();
        by_session.ask("go").await.unwrap();
    }

    by_turn.ask("go").await.unwrap();
    assert_eq!(exhausted(by_session.ask("go").await), Budget::MaxTokens);
}

#[tokio::test(start_paused = true)]
async fn g5_cost_is_bounded_where_it_can_be_counted_and_refused_where_not() {
    let priced = Runtime::builder()
        .model(always_spawns())
        .price("custom:model", Price::per_million(1e4, 1e4));
    let session = start_with(priced, "max_cost=3 max_spawns=0").await;
    assert_eq!(exhausted(session.ask("go").await), Budget::MaxCost);
    assert_eq!(session.view().usage().await.unwrap().cost, Some(3.0.into()));

    let unpriced = start(always_spawns(), "max_cost=3").await;
    assert_has!(unpriced.ask("go").await.unwrap_err(), "custom:model has no price");
    assert_eq!(unpriced.log().await.count("model.requested"), 0);
}

#[tokio::test(start_paused = true)]
async fn g5_one_agents_budget_ends_only_its_run() {
    for (setting, budget) in
        [("max_turns=3", Budget::MaxTurns), ("agent_max_tokens=30", Budget::AgentMaxTokens)]
    {
        let mut busy = nap(1).usage(Usage::new(10, 0));
        busy.text = "so far".into();
        let model = ScriptedModel::new()
            .script("main", [spawn_and_wait("a"), say("noted")])
            .script("a", vec![busy; 3]);
        let session = start(model.clone(), setting).await;

        let turn = session.ask("go").await.unwrap();

        assert_fits!(&turn.unfinished()[0].status, Status::Exhausted { limit, .. } if *limit == budget);
        assert_has!(session.results("main").await[0], budget, "<result>so far</result>");
        model.assert_finished();
    }
}

#[tokio::test(start_paused = true)]
async fn g5_closing_an_agent_frees_its_place_and_its_name() {
    let session = start(ScriptedModel::new().script("a", [say("ok")]), "max_agents=1").await;
    session.hire("a").await.outcome().await.unwrap();
    assert_has!(session.spawn("Explore", "more").await.unwrap_err(), "max_agents (1)");

    session.close("a").await.unwrap();

    assert_eq!(session.hire("a").await.agent().index(), 2);
}

#[tokio::test(start_paused = true)]
async fn g5_a_tool_that_never_returns_is_cut_off() {
    let model = ScriptedModel::new().script("main", [nap(100_000), say("gave up")]);
    let session = start_with(led_by_all_tools(model), "command_timeout=90s").await;

    assert_eq!(session.ask("go").await.unwrap().duration(), secs(90));

    assert_has!(session.results("main").await[0], "command_timeout");
    assert_eq!(session.naps.in_flight(), 0);
}
