//! Commands as data, their keys, and limits that change while a session works.

use deputize::command::{HostCommand, HostReply};
use deputize::journal::MemoryJournal;

use crate::support::journal::Spy;
use crate::support::*;

fn command(json: Value) -> HostCommand {
    serde_json::from_value(json).unwrap()
}

fn slow_model(seconds: u64) -> impl deputize::model::Model {
    model_fn(move |request| async move {
        sleep(secs(seconds)).await;
        Ok(say(format!("heard {}", request.last_text().unwrap_or_default())))
    })
}

#[tokio::test(start_paused = true)]
async fn commands_in_json_get_their_replies() {
    let session = start(slow_model(5), "team").await;
    let mut replies = Vec::new();

    for json in [
        json!({ "type": "spawn", "task": "Look", "name": "a" }),
        json!({ "type": "send", "to": "a", "message": "Look harder" }),
        json!({ "type": "create_task", "subject": "Test" }),
        json!({ "type": "ask", "prompt": "Hello" }),
        json!({ "type": "close", "agent": "a" }),
    ] {
        replies.push(json!(session.command(command(json)).await.unwrap()));
    }

    let task = json!({ "type": "task", "id": 1, "subject": "Test", "description": "", "status": "pending", "owner": null, "blocked_by": [] });
    let expected = [
        json!({ "type": "spawned", "agent": "agent:1", "run": 1 }),
        json!({ "type": "sent", "message": 1, "to": "agent:1", "run": 1, "delivery": "mailbox" }),
        task,
        json!({ "type": "asked", "turn": 1, "first_seq": 10 }),
        json!({ "type": "done" }),
    ];
    assert_eq!(replies, expected);
    assert_eq!(session.state_of("a").await, AgentState::Closed);
}

#[test]
fn a_misspelt_field_is_an_error_and_not_a_default() {
    let misspelt = json!({ "type": "spawn", "task": "Look", "nmae": "a" });
    assert_has!(serde_json::from_value::<HostCommand>(misspelt).unwrap_err(), "nmae");
}

#[tokio::test(start_paused = true)]
async fn a_key_gives_the_first_reply_again_and_does_nothing_even_after_a_crash() {
    let builder = Runtime::builder().model(slow_model(5)).journal(MemoryJournal::new());
    let mut bench = start_with(builder, "").await;
    let run = bench.spawn("Explore", "Look").key("spawn").await.unwrap();
    let receipt = bench.send(run.agent(), "More").key("send").await.unwrap();
    let turn = bench.ask("one").key("ask").await.unwrap();
    bench.ask("two").await.unwrap();

    bench.suspend().await;
    bench.session = bench.runtime.resume(bench.id()).await.unwrap();
    let before = bench.view().seq().await.unwrap();

    assert_eq!(bench.spawn("Explore", "Look").key("spawn").await.unwrap().id(), run.id());
    assert_eq!(bench.send(run.agent(), "More").key("send").await.unwrap(), receipt);
    assert_eq!(bench.ask("one").key("ask").await.unwrap(), turn);
    assert_eq!((turn.text(), bench.view().seq().await.unwrap()), ("heard one", before));
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_is_repeated_in_its_turn_is_heard_once() {
    let session = start(slow_model(5), "").await;

    let (first, second) = tokio::join!(session.ask("go").key("k"), session.ask("go").key("k"));

    assert_eq!(first.unwrap(), second.unwrap());
    assert_eq!(session.mail("main").await, "go");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_repeated_too_and_a_key_serves_one_type_of_command() {
    let session = start(slow_model(5), "").await;
    let first = session.send("a", "Hello").key("k").await.unwrap_err();
    session.hire("a").await;

    let again = session.send("a", "Hello").key("k").await.unwrap_err();
    let other = session.command(HostCommand::stop("a")).key("k").await;

    assert_eq!(again.to_string(), first.to_string());
    assert_fits!(other, Err(Error::Refused(Refusal::KeyReused { .. })));
    assert_eq!(session.state_of("a").await, AgentState::Running);
    for key in [String::new(), "k".repeat(257)] {
        assert_fits!(session.ask("go").key(key).await, Err(Error::Refused(Refusal::InvalidKey)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_commits_with_its_command_or_not_at_all() {
    let journal = Spy::default();
    let mut bench =
        start_with(Runtime::builder().model(slow_model(5)).journal(journal.clone()), "").await;
    journal.fail(true);
    assert_fits!(bench.spawn("Explore", "Look").key("k").await, Err(Error::Journal(_)));
    journal.fail(false);
    bench.session = bench.runtime.resume(bench.id()).await.unwrap();

    let run = bench.spawn("Explore", "Look").key("k").await.unwrap();

    assert_eq!(&*run.outcome().await.unwrap().text, "heard Look");
    assert_eq!(bench.log().await.count("key.used"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_higher_cap_starts_queued_runs_at_once_and_a_lower_one_stops_none() {
    let (session, began) = (start(slow_model(10), "max_concurrent=1").await, Instant::now());
    for name in ["a", "b", "c", "d", "e"] {
        session.hire(name).await;
    }

    session.set("max_concurrent", 3).await.unwrap();
    session.set("max_concurrent", 1).await.unwrap();
    let turn = session.quiet().await.unwrap().unwrap();

    // Three together, and then the other two one after the other.
    assert_eq!((session.log().await.peak(), began.elapsed()), (3, secs(30)));
    assert_eq!(turn.unfinished(), []);
}

#[tokio::test(start_paused = true)]
async fn a_shorter_timeout_applies_to_runs_in_progress_and_outlasts_a_resume() {
    let builder = Runtime::builder().model(slow_model(100)).journal(MemoryJournal::new());
    let bench = start_with(builder, "").await;
    let run = bench.hire("a").await;

    bench.set("run_timeout", "7s").await.unwrap();
    let outcome = run.outcome().await.unwrap();
    bench.suspend().await;

    assert_eq!((outcome.status, outcome.duration), (Status::TimedOut, secs(7)));
    let resumed = bench.runtime.resume(bench.id()).await.unwrap();
    assert_eq!(resumed.view().limits().await.unwrap().run_timeout, secs(7));
}

#[tokio::test(start_paused = true)]
async fn limits_change_all_or_none() {
    let session = start(slow_model(5), "").await;

    let refused =
        session.command(HostCommand::set_limits([("mailbox", 1), ("max_concurrent", 26)])).await;

    assert_has!(refused.unwrap_err(), "max_concurrent must be from 1 to 25");
    assert_eq!(session.view().limits().await.unwrap(), deputize::Limits::default());
    assert_fits!(
        session.command(HostCommand::set_limits([("mailbox", 1)])).await,
        Ok(HostReply::Done { .. })
    );
}

#[tokio::test(start_paused = true)]
async fn json_too_deep_to_read_back_is_refused() {
    let session = start(slow_model(5), "").await;
    let schema = (0..200).fold(json!({}), |inner, _| json!({ "items": inner }));

    let refused = session
        .command(command(json!({ "type": "spawn", "task": "t", "reply_schema": schema })))
        .await;

    assert_fits!(refused, Err(Error::Refused(Refusal::TooDeep { .. })));
}
