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
    assert!(requests[1].is_compaction() && tool_names(&requests[1]) == tool_names(&requests[0]));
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

#[tokio::test(start_paused = true)]
async fn a_first_prompt_that_can_never_fit_does_not_doom_the_session() {
    let model = model_fn(|request| async move {
        if bytes(&request) > 20_000 {
            Err(ModelError::new(ModelErrorKind::ContextOverflow, "too long"))
        } else {
            Ok(say("fine"))
        }
    });
    let session = start(model, "").await;

    assert_fits!(session.ask("x".repeat(60_000)).await, Err(Error::Incomplete(_)));
    assert_eq!(session.ask("something short").await.unwrap().text(), "fine");
    session.log().await;
}

#[tokio::test(start_paused = true)]
async fn a_blank_summary_fails_the_run_and_erases_nothing() {
    let model = ScriptedModel::new()
        .script("main", [nap(1).usage(Usage::new(900, 10)), say("").cut().usage(Usage::new(5, 5))]);
    let session =
        start_with(led_by_all_tools(model).context_window("custom:model", 1_000), "").await;

    assert_has!(session.ask("go").await.unwrap_err(), "no summary");
    assert_eq!(
        (
            session.log().await.count("thread.compacted"),
            session.view().usage().await.unwrap().total()
        ),
        (0, 920)
    );
}

#[tokio::test(start_paused = true)]
async fn the_tool_results_of_one_reply_share_a_bound() {
    let flood = Tool::from_fn("flood", "Says much", |()| async { Ok("x".repeat(30_000)) });
    let many = (0..40).fold(Reply::default(), |reply, _| reply.and_call("flood", "{}"));
    let model =
        ScriptedModel::new().script("main", [Reply::call("flood", "{}"), many, say("done")]);
    let session = start_with(led_by_all_tools(model).tool(flood), "").await;

    session.ask("go").await.unwrap();

    let results = session.results("main").await;
    assert_eq!(results[0].len(), 30_000);
    assert!(results[1..].iter().all(|it| it.ends_with("[Cut at 3200 of 30000 characters.]")));
}
