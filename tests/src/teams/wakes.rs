//! The limit `wake`: when a result wakes its owner, and what the wakes cost.

use deputize::Wake;
use deputize::event::Timestamp;
use deputize::hook::Decision;
use deputize::journal::MemoryJournal;
use deputize::testing::model_fn;

use crate::support::*;

/// A coordinator that starts these delegates and then only waits. Each delegate takes as many seconds as its name
/// says, and then does `last`.
fn team(calls: &[Value], last: fn(u64) -> Result<Reply, ModelError>) -> RuntimeBuilder {
    let start =
        calls.iter().fold(Reply::default(), |reply, it| reply.and_call("Agent", it.clone()));
    Runtime::builder().model(model_fn(move |request| {
        let start = start.clone();
        async move {
            let seconds = request.origin().name.as_ref().map(|it| it.parse().unwrap());
            match (seconds, replies(&request)) {
                (Some(seconds), 0) => {
                    sleep(secs(seconds)).await;
                    last(seconds)
                }
                (None, 0) => Ok(start),
                _ => Ok(say("ok").usage(Usage::new(100, 10).cached(75, 0))),
            }
        }
    }))
}

fn taking(seconds: impl IntoIterator<Item = u64>) -> Vec<Value> {
    seconds.into_iter().map(|it| background(&it.to_string())).collect()
}

#[expect(clippy::unnecessary_wraps, reason = "it is given to `team`")]
fn done(_: u64) -> Result<Reply, ModelError> {
    Ok(say("done"))
}

/// The seconds at which the coordinator read results, with how many it read.
async fn reads(session: &Session) -> Vec<(u64, usize)> {
    let log = Log::of(&session.view()).await.checked();
    let time = |event: &Value| event["at"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let began = time(&log.all("turn.started")[0]);
    let read = |event: &Value| {
        let count = event["runs"].as_array()?.len();
        (count > 0).then(|| (time(event).since(began).as_secs(), count))
    };
    log.all("mail.read").iter().filter_map(read).collect()
}

#[tokio::test(start_paused = true)]
async fn twenty_five_delegates_cost_three_calls_together_and_twenty_seven_each() {
    for (wake, calls, wakes) in [("together", 3, 1), ("each", 27, 25), ("9500ms", 5, 3)] {
        let session =
            start_with(team(&taking(1..=25), done), &format!("max_concurrent=25 wake={wake}"))
                .await;

        assert_eq!(session.ask("go").await.unwrap().duration(), secs(25));

        let callers = session.log().await.agents("model.requested");
        assert_eq!(callers.iter().filter(|it| *it == "main").count(), calls, "{wake}");
        assert_eq!(session.mail("main").await.matches("<task-notification>").count(), 25);
        let counted = session.view().wakes().await.unwrap();
        assert_eq!((counted.count, counted.usage.total()), (wakes, u64::from(wakes) * 110));
        assert_eq!(counted.usage.cache_hit_rate(), Some(0.75));
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_counts_from_the_first_result_and_the_last_delegate_cuts_it_short() {
    let session = start_with(team(&taking([1, 3, 10, 12]), done), "wake=5s").await;

    session.ask("go").await.unwrap();

    assert_eq!(reads(&session).await, [(6, 2), (12, 2)]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_question_wakes_the_owner_at_once_with_what_has_gathered() {
    let fails = |seconds| if seconds == 2 { Err(rejection()) } else { done(seconds) };
    let asks = |seconds| if seconds == 2 { Ok(ask_parent("Which?")) } else { done(seconds) };
    for last in [fails, asks] {
        let session = start_with(team(&taking([1, 2, 3, 4]), last), "wake=together").await;

        session.ask("go").await.unwrap();

        assert_eq!(reads(&session).await, [(2, 2), (4, 2)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_wakes_the_owner_at_once() {
    let session = start_with(team(&taking([1, 9]), done), "wake=together").await;

    session.send("main", "go").await.unwrap();
    sleep(secs(4)).await;
    session.ask("Any news?").await.unwrap();

    assert_eq!(reads(&session).await, [(4, 1), (9, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_chooses_for_its_own_delegate() {
    let choosing = |name, wake| with(background(name), &json!({ "wake": wake }));
    for (limit, calls) in [
        ("each", [choosing("1", "Together"), background("2"), choosing("3", "together")]),
        ("together", [background("1"), choosing("2", "each"), background("3")]),
    ] {
        let session = start_with(team(&calls, done), &format!("wake={limit}")).await;

        session.ask("go").await.unwrap();

        assert_eq!(reads(&session).await, [(2, 2), (3, 1)]);
    }
    let session = start_with(team(&[choosing("1", "later")], done), "").await;
    session.ask("go").await.unwrap();
    assert_has!(session.results("main").await[0], "each, together, or a time");
}

#[tokio::test(start_paused = true)]
async fn a_turn_does_not_pause_for_a_person_before_gathered_results_are_read() {
    let naps = |seconds| if seconds == 2 { Ok(nap(1)) } else { done(seconds) };
    let session = start_with(team(&taking([1, 2]), naps).ask("nap"), "wake=5s").await;

    assert_fits!(session.ask("go").await, Err(Error::Paused(_)));

    assert_eq!(session.mail("main").await.matches("<task-notification>").count(), 1);
    session.decide(1, Decision::approve(), "me").await.unwrap();
    session.finished().await.unwrap();
    assert_eq!(reads(&session).await, [(6, 1), (7, 1)]);
}

#[tokio::test(start_paused = true)]
async fn results_go_on_gathering_after_a_resume() {
    let runtime = team(&taking([1, 2, 9]), done).journal(MemoryJournal::new()).build().unwrap();
    let session = runtime.session().wake(Wake::Together).await.unwrap();
    session.send("main", "go").await.unwrap();
    sleep(secs(3)).await;
    session.suspend().await;

    let resumed = runtime.resume(session.id()).await.unwrap();
    resumed.quiet().await.unwrap();

    assert_eq!(reads(&resumed).await.iter().map(|it| it.1).collect::<Vec<_>>(), [3]);
}

#[test]
fn a_bad_value_is_told_the_right_ones() {
    for value in ["", "all", "0s", "5h", "-1s"] {
        let refused = deputize::Limits::default().set("wake", value).unwrap_err();
        assert_has!(refused, "each, together, or a time from 1ms to 4h");
    }
}
