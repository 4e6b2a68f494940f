//! An agent that goes round in circles.

use crate::support::*;

fn missing(name: &str) -> Reply {
    Reply::call("Read", json!({ "file_path": name }))
}

/// Goes through `cycle` `times` times and then answers. Gives its status, its calls, and the first
/// call that had a reminder.
async fn circle(cycle: Vec<Reply>, times: usize, settings: &str) -> (Status, usize, Option<usize>) {
    let steps = cycle.iter().cycle().take(cycle.len() * times).cloned().chain([say("over")]);
    let model = ScriptedModel::new().script("a", steps);
    let session = start(model.clone(), settings).await;
    let outcome = session.hire("a").await.outcome().await.unwrap();
    let told = model.requests().iter().position(|it| user_text(it).contains("the same calls"));
    assert!(session.log().await.count("agent.reminded") <= 1);
    (outcome.status, model.requests().len(), told.map(|index| index + 1))
}

#[tokio::test(start_paused = true)]
async fn a_failing_call_is_pointed_out_by_the_fifth_time_and_stopped_at_max_repeats() {
    let (status, calls, told) = circle(vec![missing("a")], 90, "").await;

    assert_fits!(status, Status::Exhausted { limit: Budget::MaxRepeats, .. });
    assert_eq!((calls, told), (20, Some(5)));
}

#[tokio::test(start_paused = true)]
async fn so_is_a_short_cycle() {
    let (status, calls, told) =
        circle(vec![missing("a"), nap(0), missing("b")], 30, "max_repeats=6").await;

    assert_has!(status, "max_repeats");
    assert_eq!((calls, told), (3 * 6, Some(3 * 4 + 1)));
}

#[tokio::test(start_paused = true)]
async fn polling_is_pointed_out_but_not_stopped() {
    assert_eq!(circle(vec![nap(1)], 50, "").await, (Status::Completed, 51, Some(5)));
}

#[tokio::test(start_paused = true)]
async fn calls_that_differ_are_no_cycle() {
    let calls = (0..30).map(|n| missing(&format!("file-{n}"))).collect();
    assert_eq!(circle(calls, 1, "max_repeats=2").await, (Status::Completed, 31, None));
}

#[tokio::test(start_paused = true)]
async fn mail_starts_the_count_again() {
    let steps = (0..6).map(|_| after(10, missing("a"))).chain([say("over").into()]);
    let session = start(ScriptedModel::new().script("a", steps), "max_repeats=4").await;
    let run = session.hire("a").await;

    sleep(secs(25)).await;
    session.send("a", "It is there now").await.unwrap();

    assert_eq!(run.outcome().await.unwrap().status, Status::Completed);
}
