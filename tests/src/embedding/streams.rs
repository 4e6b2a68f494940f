//! One stream of events and deltas.

use std::sync::atomic::{AtomicUsize, Ordering};

use deputize::hook::Hook;
use deputize::model::{DeltaKind, DeltaSink, Model};
use deputize::session::{Update, Updates};
use futures::StreamExt;

use crate::support::*;

/// Reads as a user interface would, checking that it shows each reply when that is recorded.
async fn read(updates: Updates) -> Vec<Value> {
    let (mut shown, mut all) = (std::collections::BTreeMap::<AgentId, String>::new(), Vec::new());
    for update in updates.map(Result::unwrap).collect::<Vec<_>>().await {
        match &update {
            Update::Delta(it) if it.kind == DeltaKind::Text => {
                shown.entry(it.agent).or_default().push_str(&it.text);
            }
            Update::Discard { agent, .. } => drop(shown.remove(agent)),
            Update::Event(Event {
                agent: Some(agent),
                kind: EventKind::ModelReplied(reply),
                ..
            }) => {
                assert_eq!(shown.remove(agent).unwrap_or_default(), *reply.text);
            }
            _ => {}
        }
        all.push(json!(update));
    }
    assert!(shown.is_empty(), "{shown:?} was neither recorded nor discarded");
    all
}

fn types(updates: &[Value]) -> Vec<&str> {
    updates.iter().map(|it| it["type"].as_str().unwrap()).collect()
}

/// Thinks, and writes `words`. Its first call then fails.
struct Flaky {
    calls: AtomicUsize,
    words: usize,
}

impl Model for Flaky {
    async fn reply(&self, _: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        deltas.push(DeltaKind::Reasoning, "Hm");
        (0..self.words).for_each(|_| deltas.text("hunter2 "));
        sleep(secs(1)).await;
        if self.calls.fetch_add(1, Ordering::SeqCst) == 0 {
            Err(outage())
        } else {
            Ok(say("hunter2 ".repeat(self.words)))
        }
    }
}

fn flaky(words: usize) -> RuntimeBuilder {
    Runtime::builder().model(Flaky { calls: AtomicUsize::new(0), words })
}

#[tokio::test(start_paused = true)]
async fn deltas_stand_between_their_events_a_retry_is_explicit_and_the_turn_ends_it() {
    let session = start_with(flaky(1), "").await;
    let updates = read(session.ask("Go").stream().await.unwrap()).await;
    let from_call: Vec<_> =
        types(&updates).into_iter().skip_while(|&it| it != "model.requested").collect();
    let call = ["model.requested", "delta", "delta"];
    assert_eq!(
        from_call,
        [
            &call[..],
            &["discard", "model.retrying"],
            &call,
            &["model.replied", "run.finished", "turn.finished"]
        ]
        .concat()
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_told_of_its_gap_and_still_gets_all_the_text() {
    let session = start_with(flaky(5_000), "").await;
    let updates = session.ask("Go").stream().await.unwrap();
    session.quiet().await.unwrap();
    assert!(types(&read(updates).await).contains(&"gap"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_replies_of_many_agents_come_whole_on_real_threads() {
    let model = ScriptedModel::new().script("worker", [say("word ".repeat(300))]);
    let session = start(
        model.script("main", [spawn_workers(40)]).script("main", vec![say("So far so good"); 41]),
        "max_concurrent=25",
    )
    .await;
    let updates = read(session.ask("Go").stream().await.unwrap()).await;
    assert_eq!(types(&updates).iter().filter(|&&it| it == "run.finished").count(), 41);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_call_is_discarded_and_a_late_reader_gets_replies_in_one_piece() {
    let session = start_with(flaky(3), "").await;
    let updates = session.ask("Go").stream().await.unwrap();
    sleep(Duration::from_millis(10)).await;
    session.interrupt_all().await.unwrap();
    assert!(types(&read(updates).await).contains(&"discard"));

    session.ask("Again").await.unwrap();
    let late = session.events().with_deltas();
    session.suspend().await;
    assert_eq!(types(&read(late).await).iter().filter(|&&it| it == "delta").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn what_a_hook_redacts_is_withheld_or_else_taken_back() {
    struct Redact(bool);
    impl Hook for Redact {
        fn withholds_deltas(&self, _: &Request) -> bool {
            self.0
        }
        async fn after_model(&self, _: &Request, reply: &mut Reply) {
            reply.text = reply.text.replace("hunter2", "[password]").into();
        }
    }
    for withholds in [true, false] {
        let session = start_with(flaky(2).hook(Redact(withholds)), "").await;
        let old_stream = session.deltas();
        let updates = json!(read(session.ask("Go").stream().await.unwrap()).await).to_string();
        session.suspend().await;
        assert_has!(updates, "[password]");
        assert_eq!(
            (updates.contains("hunter2"), old_stream.count().await > 0),
            (!withholds, !withholds)
        );
    }
}
