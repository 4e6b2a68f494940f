//! Workflows across a crash.

use deputize::journal::Journal;
use deputize::workflow::WorkflowStatus;

use super::*;
use crate::support::journal::Spy;

fn asked(model: &ScriptedModel) -> Vec<String> {
    model.requests().iter().map(|request| request.origin().definition.to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn with_two_of_three_finished_only_the_third_is_asked_again_whatever_their_order() {
    for seconds in [[1, 2, 9], [2, 1, 9], [1, 9, 2], [2, 9, 1], [9, 1, 2], [9, 2, 1]] {
        let journal = MemoryJournal::new();
        let first = team(scripts(&seconds)).journal(journal.clone()).build().unwrap();
        let lost = begin(&first, |flow| plan(flow, "Oslo".into())).await;
        sleep(secs(5)).await;
        drop(first);
        assert_eq!(lost.result().await, Err(Error::Suspended));
        let model = scripts(&seconds);
        let runtime = team(model.clone()).journal(journal).build().unwrap();

        begin(&runtime, |flow| plan(flow, "Oslo".into())).await.result().await.unwrap();

        assert_eq!(
            asked(&model),
            [SPECIALISTS[seconds.iter().position(|&time| time == 9).unwrap()], "summariser"]
        );
        assert_eq!(user_text(&model.requests()[1]).matches("<entry").count(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn g9_a_workflow_resumes_from_every_prefix_of_its_journal() {
    // The selector's first reply needs repair, so that a crash can fall in the middle of one.
    let model = |requests: Arc<Mutex<usize>>| {
        model_fn(move |request| {
            *requests.lock() += 1;
            async move {
                sleep(secs(request.agent().index() as u64)).await;
                Ok(say(if replies(&request) == 1 {
                    json!({ "specialists": SPECIALISTS }).to_string()
                } else {
                    "words".into()
                }))
            }
        })
    };
    let spy = Spy::default();
    let first = team(model(Arc::default())).journal(spy.clone()).build().unwrap();
    begin(&first, |flow| plan(flow, "Oslo".into())).await.result().await.unwrap();
    let whole = log(&first).await;

    for length in spy.commits() {
        let (prefix, journal, requests) =
            (Log(whole.0[..length].to_vec()), MemoryJournal::new(), Arc::default());
        journal.create(&"w".parse().unwrap(), prefix.0.clone()).await.unwrap();
        let runtime = team(model(Arc::clone(&requests))).journal(journal).build().unwrap();

        assert_eq!(
            begin(&runtime, |flow| plan(flow, "Oslo".into())).await.result().await.unwrap(),
            "words"
        );

        assert_eq!(prefix.count("model.replied") + *requests.lock(), 6, "from event {length}");
        assert_eq!(log(&runtime).await.count("step.completed"), 5);
    }
}

async fn wait_twice(flow: Flow) -> Result<Option<String>, WorkflowError> {
    flow.set_state(&"asleep")?;
    flow.sleep("rest", secs(100)).await?;
    flow.set_state(&"listening")?;
    flow.signal("answer", "go", secs(100)).await
}

#[tokio::test(start_paused = true)]
async fn a_sleep_and_a_signal_survive_a_restart() {
    for (signalled, total) in [(true, 100), (false, 200)] {
        let (journal, started) = (MemoryJournal::new(), Instant::now());
        let runtime = || team(ScriptedModel::new()).journal(journal.clone()).build().unwrap();
        for _ in 0..total / 60 {
            let runtime = runtime();
            let workflow = begin(&runtime, wait_twice).await;
            sleep(secs(60)).await;
            assert_eq!(workflow.lifecycle().await.unwrap().status, WorkflowStatus::Paused);
            if signalled {
                workflow.signal("go", "early").await.unwrap();
            }
            runtime.shutdown().await;
        }
        let runtime = runtime();

        let answer = begin(&runtime, wait_twice).await.result().await.unwrap();

        assert_eq!(
            (answer.as_deref(), started.elapsed()),
            (signalled.then_some("early"), secs(total))
        );
        assert_eq!(
            log(&runtime).await.count("workflow.updated"),
            2,
            "a resume goes through no old state"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_lost_a_race_is_not_started_again() {
    let (journal, model) =
        (MemoryJournal::new(), ScriptedModel::new().script("weather", [Step::hang()]));
    let race = async |flow: Flow| {
        tokio::select! {
            biased;
            _ = flow.ask("slow", "weather", "go") => {}
            _ = flow.sleep("patience", secs(5)) => {}
        }
        flow.sleep("after", secs(60)).await
    };
    for _ in 0..2 {
        let runtime = team(model.clone()).journal(journal.clone()).build().unwrap();
        begin(&runtime, race).await;
        sleep(secs(10)).await;
        runtime.shutdown().await;
    }

    assert_eq!(model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_race_keeps_its_winner_when_a_cancelled_workflow_is_resumed() {
    let race = async |flow: Flow| {
        let winner = tokio::select! {
            biased;
            _ = flow.sleep("train", secs(50)) => "train",
            _ = flow.sleep("bus", secs(5)) => "bus",
        };
        let travelled = flow.sleep("travel", secs(600)).await;
        let refund = async || {
            sleep(secs(60)).await;
            Ok::<_, String>(())
        };
        flow.step(format!("refund the {winner}"), refund).shielded().await?;
        flow.set_state(&winner)?;
        travelled
    };
    let journal = MemoryJournal::new();
    let runtime = || team(ScriptedModel::new()).journal(journal.clone()).build().unwrap();
    let first = runtime();
    let workflow = begin(&first, race).await;
    sleep(secs(10)).await;
    tokio::time::timeout(secs(10), workflow.cancel()).await.unwrap_err();
    first.shutdown().await;

    let second = runtime();
    let workflow = begin(&second, race).await;

    assert_eq!(workflow.result().await, Err(Error::Workflow(WorkflowError::Cancelled)));
    assert_eq!(workflow.lifecycle().await.unwrap().state_as::<String>().unwrap(), "bus");
}

#[tokio::test(start_paused = true)]
async fn starting_an_id_that_exists_attaches_to_it() {
    let model = scripts(&[1]);
    let runtime = team(model.clone()).build().unwrap();
    let start = |name: &str, id: &str, city: &str| {
        runtime.workflow(name).id(id).start(plan, city.to_owned())
    };

    let (first, during) =
        tokio::try_join!(start("plan", "w", "Oslo"), start("plan", "w", "Rome")).unwrap();
    assert_eq!(first.result().await, during.result().await);
    let later = start("plan", "w", "Bern").await.unwrap();

    assert_eq!(
        (later.result().await.unwrap().as_str(), &*later.lifecycle().await.unwrap().input),
        ("the brief", &json!("Oslo"))
    );
    assert_eq!(asked(&model), ["selector", "weather", "summariser"]);
    assert_has!(start("other", "w", "Oslo").await.unwrap_err(), "a workflow named \"plan\"");
}
