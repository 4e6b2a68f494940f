//! G8: every transcript sent to a provider is valid. The test models refuse any other.

use deputize::model::ToolCall;

use crate::support::*;

/// Takes a second for each call, and uses tools, a foreground delegate and a fork in turn.
fn busy_model(overflow_at: Option<Duration>) -> impl deputize::model::Model {
    let (started, overflow_at) = (Instant::now(), Arc::new(Mutex::new(overflow_at)));
    model_fn(move |request| {
        let overflows = request.messages().len() > 1
            && overflow_at.lock().take_if(|at| started.elapsed() >= *at).is_some();
        async move {
            sleep(secs(1)).await;
            let fork = json!({ "prompt": "Look too", "subagent_type": "fork" });
            let helper = json!({ "prompt": "Help", "run_in_background": false });
            Ok(match (request.agent() == AgentId::MAIN, replies(&request)) {
                _ if overflows => {
                    return Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long"));
                }
                _ if request.is_compaction() => say("summary"),
                (true, 0) => {
                    nap(1).and_call("Agent", fork).and_call("nap", json!({ "seconds": 2 }))
                }
                (true, 1) => nap(1).and_call("Agent", helper).and_call("Agent", "{ cut"),
                (false, 0 | 1) => nap(1),
                _ => say("done"),
            })
        }
    })
}

async fn every_run_ends_well_or_stopped(session: &Bench) {
    for ending in session.log().await.all("run.finished") {
        assert_fits!(ending["outcome"]["status"].as_str(), Some("completed" | "stopped"));
    }
}

#[tokio::test(start_paused = true)]
async fn g8_holds_after_a_cancel_at_every_step() {
    for half_seconds in 0..24 {
        let session = start_with(led_by_all_tools(busy_model(None)), "").await;
        session.send("main", "go").await.unwrap();
        sleep(Duration::from_millis(500 * half_seconds)).await;
        session.interrupt_all().await.unwrap();

        for agent in session.view().agents(..).await.unwrap().items {
            session.send(agent.id, "go on").await.unwrap();
        }

        session.quiet().await.unwrap();
        every_run_ends_well_or_stopped(&session).await;
    }
}

#[tokio::test(start_paused = true)]
async fn g8_holds_after_a_compaction_at_every_step() {
    for second in 1..8 {
        let session = start_with(led_by_all_tools(busy_model(Some(secs(second)))), "").await;

        session.ask("go").await.unwrap();

        assert_eq!(session.log().await.count("thread.compacted"), 1);
        every_run_ends_well_or_stopped(&session).await;
    }
}

#[tokio::test(start_paused = true)]
async fn g8_results_keep_their_calls_order_and_mail_comes_after_them() {
    let calls = nap(3).and_call("Agent", background("a")).and_call("nap", json!({ "seconds": 1 }));
    let model =
        ScriptedModel::new().script("main", [calls, say("done")]).script("a", [say("quick")]);
    let session = start_with(led_by_all_tools(model.clone()), "").await;

    assert_eq!(session.ask("go").await.unwrap().duration(), secs(3), "calls run side by side");

    let request = model.requests_of("main").pop().unwrap();
    let names: Vec<&str> = request.last_results().iter().map(|it| &*it.name).collect();
    assert_eq!(names, ["nap", "Agent", "nap"]);
    assert_has!(request.last_text().unwrap(), "<task-notification>");
}

#[tokio::test(start_paused = true)]
async fn g8_calls_that_share_an_id_are_told_apart() {
    let mut reply = Reply::default();
    reply.calls = vec![ToolCall::new("same", "nap", r#"{"seconds":1}"#); 3];
    let model = ScriptedModel::new().script("a", [reply, say("done")]);
    let session = start(model.clone(), "").await;

    session.hire("a").await.outcome().await.unwrap();

    let ids: std::collections::BTreeSet<_> =
        model.requests()[1].last_results().iter().map(|it| it.id.clone()).collect();
    assert_eq!(ids.len(), 3);
}
