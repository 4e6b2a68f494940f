//! Retries, timeouts, cancelling, and mistakes in a workflow's code.

use deputize::workflow::{StepStatus, WorkflowStatus};

use super::*;

fn hanging() -> Runtime {
    team(
        ScriptedModel::new()
            .script("weather", [Step::hang()])
            .script("budget", [after(1, rejection())]),
    )
    .build()
    .unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_step_is_retried_with_growing_waits_and_then_falls_back() {
    let (runtime, started) = (hanging(), Instant::now());
    let workflow = begin(&runtime, async |flow| {
        match flow.ask("forecast", "weather", "go").timeout(secs(10)).retries(2).await {
            Err(WorkflowError::StepTimedOut { .. }) => {
                flow.step("guess", async || Ok::<_, String>("sunny".to_owned())).await
            }
            other => other,
        }
    })
    .await;

    sleep(secs(15)).await;

    let lifecycle = workflow.lifecycle().await.unwrap();
    let [step] = &lifecycle.pending().collect::<Vec<_>>()[..] else { panic!("{lifecycle:?}") };
    assert_eq!((lifecycle.status, step.attempts), (WorkflowStatus::Running, 2));
    assert_has!(step.cause.as_ref().unwrap(), "\"forecast\" timed out");
    assert_eq!(
        (workflow.result().await.unwrap().as_str(), started.elapsed()),
        ("sunny", secs(10 + 1 + 10 + 2 + 10))
    );
    assert_eq!(log(&runtime).await.count("run.finished"), 3);
}

#[tokio::test(start_paused = true)]
async fn code_that_fails_or_panics_is_a_failed_attempt() {
    let runtime = hanging();
    let workflow = begin(&runtime, async |flow| {
        let mut calls = 0;
        let flaky = || {
            calls += 1;
            assert!(calls > 1, "first");
            std::future::ready(if calls > 2 { Ok(calls) } else { Err("second") })
        };
        flow.step("flaky", flaky).retries(5).await
    });

    assert_eq!(workflow.await.result().await, Ok(3));

    let failures = log(&runtime).await.all("step.failed");
    assert_eq!(
        [0, 1].map(|index| failures[index]["error"]["cause"].clone()),
        ["it panicked: first", "second"]
    );
}

#[tokio::test(start_paused = true)]
async fn one_failure_of_a_group_stops_the_others_and_is_the_workflows_cause() {
    let runtime = hanging();
    let workflow = begin(&runtime, async |flow| {
        try_join_all(["weather", "budget"].map(|name| flow.ask(name, name, "go"))).await
    })
    .await;

    assert_has!(workflow.result().await.unwrap_err(), "the step \"budget\" failed", "bad request");

    let lifecycle = workflow.lifecycle().await.unwrap();
    assert_eq!(
        lifecycle.steps.iter().map(|it| it.status).collect::<Vec<_>>(),
        [StepStatus::Abandoned, StepStatus::Failed]
    );
    assert_eq!(Some(lifecycle), runtime.view("w").await.unwrap().workflow().await.unwrap());
    assert_eq!(log(&runtime).await.all("run.finished")[1]["outcome"]["status"], "stopped");
}

async fn book_and_undo(flow: Flow, (): ()) -> Result<String, WorkflowError> {
    let booked = flow.ask("book", "weather", "go").await;
    flow.sleep("never", secs(1)).await.unwrap_err();
    let refund = async || {
        sleep(secs(60)).await;
        Ok::<_, String>(())
    };
    flow.step("refund", refund).shielded().await?;
    flow.set_state(&"refunded")?;
    booked
}

#[tokio::test(start_paused = true)]
async fn a_workflow_that_is_cancelled_or_times_out_can_undo_its_work() {
    for cause in [WorkflowError::Cancelled, WorkflowError::TimedOut] {
        let runtime = hanging();
        let workflow = runtime
            .workflow("test")
            .id("w")
            .timeout(secs(100))
            .start(book_and_undo, ())
            .await
            .unwrap();
        sleep(secs(1)).await;

        if cause == WorkflowError::Cancelled {
            workflow.cancel().await.unwrap();
        }

        assert_eq!(workflow.result().await, Err(Error::Workflow(cause)));
        let lifecycle = workflow.lifecycle().await.unwrap();
        assert_eq!(
            (lifecycle.status, lifecycle.state_as::<String>().unwrap().as_str()),
            (WorkflowStatus::Failed, "refunded")
        );
        assert_has!(workflow.signal("late", 1).await.unwrap_err(), "has ended");
        log(&runtime).await;
    }
}

#[tokio::test(start_paused = true)]
async fn code_that_ignores_a_cancel_is_dropped() {
    let runtime = hanging();
    let workflow: Workflow<()> = begin(&runtime, |_| std::future::pending()).await;

    workflow.cancel().await.unwrap();

    assert_eq!(workflow.result().await, Err(WorkflowError::Cancelled.into()));
}

#[tokio::test(start_paused = true)]
async fn signals_are_taken_in_order_and_a_wait_ends_at_its_deadline() {
    let runtime = hanging();
    let workflow = begin(&runtime, async |flow| {
        let mut taken = Vec::new();
        for key in ["a", "b", "c", "d"] {
            taken.push(
                flow.signal::<u32>(key, "vote", secs(60)).await.map_err(|error| error.to_string()),
            );
        }
        Ok(taken)
    })
    .await;

    for vote in [json!(1), json!("two"), json!(3)] {
        workflow.signal("vote", vote).await.unwrap();
    }

    let taken = workflow.result().await.unwrap();
    assert_eq!([&taken[0], &taken[2], &taken[3]], [&Ok(Some(1)), &Ok(Some(3)), &Ok(None)]);
    assert_has!(taken[1].clone().unwrap_err(), "\"b\"", "does not fit");
}

#[tokio::test(start_paused = true)]
async fn a_fault_in_the_code_names_its_step_and_can_be_mended() {
    let runtime = hanging();
    let count = |flow: &Flow, key: &str| flow.step(key, async || Ok::<_, String>(7));

    let twice = begin(&runtime, async move |flow| {
        Ok(count(&flow, "count").await? + count(&flow, "count").await?)
    })
    .await;
    assert_eq!(
        twice.result().await,
        Err(WorkflowError::DuplicateKey { step: "count".into() }.into())
    );

    let retyped =
        begin(&runtime, async |flow| flow.step("count", async || Ok::<_, String>(true)).await)
            .await;
    assert_has!(
        retyped.result().await.unwrap_err(),
        "\"count\" no longer fits",
        "expected a boolean"
    );
    let reshaped = begin(&runtime, async |flow| flow.sleep("count", secs(1)).await).await;
    assert_has!(reshaped.result().await.unwrap_err(), "\"count\" no longer fits", "`sleep`");
    let panicking: Workflow<()> = begin(&runtime, async |_| panic!("oops")).await;
    assert_has!(panicking.result().await.unwrap_err(), "oops");

    assert_eq!(
        begin(&runtime, async move |flow| count(&flow, "count").await).await.result().await,
        Ok(7)
    );
    assert_eq!(log(&runtime).await.count("step.started"), 1);
}
