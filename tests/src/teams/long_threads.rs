//! Long results and compaction.

use crate::support::*;

fn bytes(request: &Request) -> usize {
    json!(request.messages()).to_string().len()
}

#[tokio::test(start_paused = true)]
async fn twenty_five_results_of_a_megabyte_leave_the_coordinator_working() {
    let result = format!("{}THE END", "x".repeat(1_000_000));
    let read_on = Reply::call("AgentManage", json!({ "id": "w24", "offset": 999_990 }));
    let model = ScriptedModel::new()
        .script("main", [spawn_workers(25), say("waiting"), read_on, say("done")])
        .script("worker", [after(1, say(result.as_str()))]);
    let session = start(model.clone(), "max_concurrent=25").await;

    session.ask("go").await.unwrap();

    let notified = &model.requests_of("main")[2];
    assert!(bytes(notified) < 150_000, "{} bytes", bytes(notified));
    assert_eq!(notified.last_text().unwrap().matches("Read on with AgentManage").count(), 25);
    assert_has!(session.results("main").await[25], "<result>xxxxxxxxxxTHE END</result>");
    assert_eq!(
        *session.view().runs(1..2).await.unwrap().items[0].outcome.as_ref().unwrap().text,
        result
    );
}

#[tokio::test(start_paused = true)]
async fn a_coordinator_compacted_near_its_window_still_knows_its_live_delegates() {
    let model = ScriptedModel::new()
        .script(
            "main",
            [
                spawn("slow").usage(Usage::new(900, 10)),
                say("I forget everything"),
                say("waiting"),
                say("done"),
            ],
        )
        .script("slow", [after(60, say("at last"))]);
    let session = start_with(
        Runtime::builder().model(model.clone()).context_window("custom:model", 1_000),
        "",
    )
    .await;

    assert_eq!(session.ask("The goal").await.unwrap().text(), "done");

    let requests = model.requests_of("main");
    assert!(requests[1].is_compaction() && requests[1].tools().len() == 0);
    assert_has!(
        user_text(&requests[2]),
        "The goal",
        "I forget everything",
        "agent:1 named \"slow\" (slow's work) is running"
    );
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn an_overflow_is_mended_by_compacting_until_the_thread_fits() {
    let model = model_fn(|request| async move {
        match request {
            it if bytes(&it) > 20_000 => {
                Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long"))
            }
            it if it.is_compaction() => Ok(say("the gist")),
            _ => Ok(say("y".repeat(70_000))),
        }
    });
    let session = start(model, "").await;

    for prompt in ["one", "two", "three"] {
        session.ask(prompt).await.unwrap();
    }

    assert_eq!(session.log().await.count("thread.compacted"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_can_never_fit_fails_at_once() {
    let model = ScriptedModel::new()
        .script("a", [ModelError::new(ModelErrorKind::ContextOverflow, "too long")]);

    let outcome = start(model.clone(), "").await.hire("a").await.outcome().await.unwrap();

    assert_eq!(outcome.status.to_string(), "failed: too long");
    model.assert_finished();
}
