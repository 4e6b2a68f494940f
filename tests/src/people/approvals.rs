//! A call's wait for a person, and each kind of decision.

use deputize::hook::{Approval, Decision, Hook, ToolUse};
use deputize::journal::MemoryJournal;
use deputize::testing::Replay;
use deputize::tool::ToolError;

use super::waiting;
use crate::support::*;

fn napping() -> RuntimeBuilder {
    led_by_all_tools(ScriptedModel::new().script("main", [nap(1), say("done")])).ask("nap")
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_waits_holds_no_permit_and_spends_no_timeout() {
    let model =
        ScriptedModel::new().script("a", [nap(1), say("rested")]).script("b", [say("worked")]);
    let session =
        start_with(Runtime::builder().model(model).ask("nap"), "max_concurrent=1 run_timeout=5s")
            .await;
    let (a, b) = (session.hire("a").await, session.hire("b").await);

    assert_eq!(&*b.outcome().await.unwrap().text, "worked");
    let [request] = &waiting(&session).await[..] else { panic!() };
    assert_eq!(
        (&*request.label, &*request.tool, &request.arguments),
        ("a", "nap", &json!({ "seconds": 1 }))
    );
    sleep(secs(7 * 86_400)).await;
    assert_eq!((session.state_of("a").await, session.naps.started()), (AgentState::Waiting, 0));
    session.decide(request.id, Decision::approve(), "the night shift").await.unwrap();

    assert_eq!((a.outcome().await.unwrap().status, session.naps.started()), (Status::Completed, 1));
    assert_eq!(session.log().await.all("approval.decided")[0]["by"], "the night shift");
    assert_has!(
        session.decide(request.id, Decision::approve(), "me").await.unwrap_err(),
        "it was decided"
    );
    assert_has!(session.decide(9, Decision::approve(), "me").await.unwrap_err(), "no such request");
}

#[tokio::test(start_paused = true)]
async fn a_pause_lists_a_hundred_requests_in_the_log_and_all_in_its_turn() {
    let naps = (0..150).fold(Reply::default(), |it, _| it.and_call("nap", json!({ "seconds": 1 })));
    let model = ScriptedModel::new().script("main", [naps, say("done")]);
    let session = start_with(led_by_all_tools(model).ask("nap"), "").await;
    session.ask("go").await.unwrap_err();

    session.decide(1, Decision::approve(), "me").await.unwrap();

    assert_eq!(waiting(&session).await.len(), 149);
    let log = Log::of(&session.view()).await;
    assert_eq!(log.all("turn.paused")[1]["waiting"], json!((2..=101).collect::<Vec<_>>()));
}

#[tokio::test(start_paused = true)]
async fn a_paused_turn_is_no_success_and_ends_its_stream() {
    let session = start_with(napping(), "").await;

    let Err(Error::Paused(turn)) = session.ask("go").await else { panic!() };
    assert_eq!(
        (turn.is_paused(), turn.waiting().len(), session.view().is_quiet().await.unwrap()),
        (true, 1, false)
    );
    let mut events = session.ask("and then?").events().await.unwrap();
    let mut last = None;
    while let Some(event) = events.next().await {
        last = Some(event.unwrap().kind);
    }
    assert_fits!(last, Some(EventKind::TurnPaused { .. }));

    let later = async {
        sleep(secs(60)).await;
        session.decide(1, Decision::deny("Not now."), "me").await.unwrap();
    };
    assert_eq!(tokio::join!(session.finished(), later).0.unwrap().unwrap().text(), "done");
    assert_eq!(session.results("main").await, ["Not run: the host denied this call. Not now."]);
    assert_has!(session.mail("main").await, "and then?");
}

#[tokio::test]
async fn changed_arguments_are_judged_again_by_denials_and_hooks_and_the_model_is_told() {
    struct NoDrafts;
    impl Hook for NoDrafts {
        async fn before_tool(&self, call: &ToolUse) -> Result<(), ToolError> {
            if call.arguments["content"] == "draft" { Err("no drafts".into()) } else { Ok(()) }
        }
    }
    for (path, content, words) in [
        ("b.txt", "text", "Created b.txt"),
        ("key.pem", "text", "does not allow"),
        ("b.txt", "draft", "no drafts"),
    ] {
        let project = folder(&[]);
        let model = ScriptedModel::new().script(
            "main",
            [Reply::call("Write", json!({ "file_path": "a.txt", "content": "text" })), say("done")],
        );
        let session = start_with(
            led_by_all_tools(model)
                .workspace(project.path())
                .ask("Write")
                .deny("Edit(*.pem)")
                .hook(NoDrafts),
            "",
        )
        .await;
        session.ask("go").await.unwrap_err();

        assert_has!(
            session.decide(1, Decision::approve_with(json!([])), "me").await.unwrap_err(),
            "a JSON object"
        );
        session
            .decide(
                1,
                Decision::approve_with(json!({ "file_path": path, "content": content })),
                "me",
            )
            .await
            .unwrap();
        session.quiet().await.unwrap();

        assert_has!(
            session.results("main").await[0],
            "approved this call with other arguments",
            path,
            words
        );
        assert_eq!(
            project.path().read_dir().unwrap().count(),
            usize::from(words.starts_with("Created"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_is_approved_for_the_session_covers_what_waits_and_outlives_a_restart() {
    let model = ScriptedModel::new().script(
        "main",
        [nap(1).and_call("nap", json!({ "seconds": 2 })), say("one"), nap(3), say("two")],
    );
    let first =
        start_with(led_by_all_tools(model).ask("nap").journal(MemoryJournal::new()), "").await;
    first.ask("go").await.unwrap_err();

    assert_has!(
        first.decide(1, Decision::approve_for_session("Bash"), "me").await.unwrap_err(),
        "must be about nap"
    );
    first
        .decide(
            1,
            Decision::approve_for_session(waiting(&first).await[0].rule.clone().unwrap()),
            "me",
        )
        .await
        .unwrap();
    assert_eq!(first.quiet().await.unwrap().unwrap().text(), "one");
    first.suspend().await;

    assert_eq!(
        first.runtime.resume(first.id()).await.unwrap().ask("again").await.unwrap().text(),
        "two"
    );
    assert_eq!(first.naps.finished(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_expires_is_denied() {
    let session = start_with(napping(), "approval_timeout=1h").await;
    session.ask("go").await.unwrap_err();

    assert_eq!(session.finished().await.unwrap().unwrap().duration(), secs(3_600));

    assert_has!(session.results("main").await[0], "Nobody decided in time");
    assert_eq!(
        (session.naps.started(), &session.log().await.all("approval.decided")[0]["by"]),
        (0, &json!("approval_timeout"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_withdraws_the_request() {
    let session = start_with(napping(), "").await;
    session.ask("go").await.unwrap_err();

    session.interrupt("main").await.unwrap();

    assert_eq!(session.view().approvals().await.unwrap(), []);
    assert_fits!(
        session.decide(1, Decision::approve(), "me").await,
        Err(Error::Refused(Refusal::NotWaiting { .. }))
    );
    assert_has!(session.results("main").await[0], "Not run");
    assert_eq!(session.log().await.count("approval.withdrawn"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_approver_sees_the_hosts_own_tools_and_is_asked_again_after_a_restart() {
    let journal = MemoryJournal::new();
    let first =
        start_with(napping().journal(journal.clone()).approver(|_| std::future::pending()), "")
            .await;
    assert!(
        tokio::time::timeout(secs(86_400), first.ask("go").into_future()).await.is_err(),
        "the approver is still at it"
    );
    first.suspend().await;

    let model = ScriptedModel::new().script("main", [say("done")]);
    let builder = led_by_all_tools(model).tool(first.naps.tool()).journal(journal);
    let runtime = builder
        .approver(|call| async move { Approval::Deny(format!("No {}.", call.tool)) })
        .build()
        .unwrap();
    let session = Bench {
        session: runtime.resume(first.id()).await.unwrap(),
        runtime,
        naps: Naps::default(),
    };

    assert_eq!(session.quiet().await.unwrap().unwrap().text(), "done");
    assert_eq!(
        (&*session.results("main").await[0], first.naps.started()),
        ("Not run: the host denied this call. No nap.", 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_approver_that_panics_denies() {
    let session = start_with(napping().approver(|_| async { panic!("no such form") }), "").await;

    session.ask("go").await.unwrap();

    assert_has!(session.results("main").await[0], "denied", "no such form");
}

#[tokio::test(start_paused = true)]
async fn someone_is_told_before_the_pause_and_again_only_if_that_failed() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let noted = told.clone();
    let builder = napping().journal(MemoryJournal::new()).notify(move |session, request| {
        let noted = noted.clone();
        async move {
            sleep(secs(5)).await;
            noted.lock().push(format!("{session} {}", request.tool));
            if noted.lock().len() == 1 { Err("the pager is down") } else { Ok(()) }
        }
    });
    let mut bench = start_with(builder, "").await;
    bench.ask("go").await.unwrap_err();

    for calls in [1, 2, 2] {
        assert_eq!(*told.lock(), vec![format!("{} nap", bench.id()); calls]);
        bench.suspend().await;
        bench.session = bench.runtime.resume(bench.id()).await.unwrap();
        waiting(&bench).await;
    }
    assert_has!(
        bench.log().await.all("warning")[0],
        "nobody was told of request 1: the pager is down"
    );
}

#[tokio::test(start_paused = true)]
async fn a_replay_takes_the_recorded_decisions_and_runs_no_call_that_needed_one() {
    let model = ScriptedModel::new()
        .script("main", [nap(1).and_call("Agent", foreground("a")), nap(2), say("done")])
        .script("a", [say("ok")]);
    let session = start_with(led_by_all_tools(model).ask("nap").ask("Agent"), "").await;
    session.ask("go").await.unwrap_err();
    for decision in
        [Decision::approve(), Decision::approve_with(json!({ "seconds": 0 })), Decision::deny("")]
    {
        let request = waiting(&session).await.into_iter().min_by_key(|it| it.tool.clone()).unwrap();
        session.decide(request.id, decision, "me").await.unwrap();
    }
    session.quiet().await.unwrap();

    let (replay, naps) = (Replay::of_session(&session.view()).await.unwrap(), Naps::default());
    let replayed = replay
        .rerun(deputize::testing::Rerun::Everything)
        .run(led_by_all_tools("ollama:none").tool(naps.tool()))
        .await
        .unwrap();

    assert_eq!((replayed.divergence, naps.started()), (None, 0));
}
