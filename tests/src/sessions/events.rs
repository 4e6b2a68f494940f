//! Subscriptions, pages, and the JSON of events.

use futures::TryStreamExt;

use crate::support::*;

async fn small_team() -> Bench {
    let model = ScriptedModel::new()
        .script("main", [spawn("a"), say("waiting"), say("heard"), say("done")])
        .script("a", steps![after(1, send("main", "half way")), after(1, say("found it"))]);
    let session = start(model, "").await;
    session.ask("go").await.unwrap();
    session
}

/// Each event's agent and type.
async fn outline(events: deputize::session::Events) -> Vec<String> {
    let events: Vec<Event> = events.try_collect().await.unwrap();
    let line = |it: Value| {
        format!("{} {}", it["agent"].as_str().unwrap_or("-"), it["type"].as_str().unwrap())
    };
    events.iter().map(|event| line(json!(event))).collect()
}

#[tokio::test(start_paused = true)]
async fn a_late_subscriber_gets_every_event_from_any_seq() {
    let session = small_team().await;
    let (log, late) = (session.log().await.0, session.events().from_seq(10));

    session.suspend().await;

    assert_eq!(late.try_collect::<Vec<_>>().await.unwrap(), log[9..]);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_can_take_one_thread_or_the_coordinators_view() {
    let session = small_team().await;
    let delegate = session.view().agent("a").await.unwrap().id;
    let (thread, condensed) = (session.events().thread(delegate), session.events().condensed());
    session.suspend().await;

    let (thread, condensed) = (outline(thread).await, outline(condensed).await);

    let others: Vec<_> = thread.iter().filter(|it| !it.starts_with("agent:1")).collect();
    assert_eq!(others, ["main message.sent"]);
    let delegates: Vec<_> = condensed.iter().filter(|it| it.starts_with("agent:1")).collect();
    assert_eq!(delegates, ["agent:1 agent.spawned", "agent:1 run.finished"]);
}

#[tokio::test(start_paused = true)]
async fn lists_are_read_a_page_at_a_time() {
    let session = small_team().await;
    let view = session.view();

    let (agents, runs, thread) = (
        view.agents(1..9).await.unwrap(),
        view.runs(..1).await.unwrap(),
        view.thread("a", 3..).await.unwrap(),
    );

    assert_eq!((agents.items.len(), agents.total, runs.items.len(), runs.total), (1, 2, 1, 2));
    assert_fits!(&thread.items[..], [Message::Assistant(reply)] if &*reply.text == "found it");
    assert_eq!(view.agents(7..).await.unwrap().items, []);
}

#[tokio::test(start_paused = true)]
async fn deltas_name_their_agent_and_end_with_the_session() {
    let session = start(ScriptedModel::new().script("a", [say("two words")]), "").await;
    let deltas = session.deltas();
    session.hire("a").await.outcome().await.unwrap();

    session.suspend().await;

    let deltas: Vec<_> = futures::StreamExt::collect(deltas).await;
    let pieces: Vec<_> = deltas.iter().map(|it| (it.agent.index(), &*it.text)).collect();
    assert_eq!(pieces, [(1, "two "), (1, "words")]);
}

#[tokio::test(start_paused = true)]
async fn events_keep_their_json() {
    let log = small_team().await.log().await;

    let lines = log.0.iter().skip(1).map(|event| {
        let json = json!(event);
        assert_eq!(&serde_json::from_value::<Event>(json.clone()).unwrap(), event);
        with(json, &json!({ "at": "…", "session": "…" })).to_string()
    });

    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[tokio::test(start_paused = true)]
async fn a_turns_stream_has_just_that_turn_and_keeps_its_session_live() {
    let model = ScriptedModel::new().script("main", [say("one").into(), after(5, say("two"))]);
    let Bench { runtime: _runtime, session, .. } = start(model, "").await;
    session.ask("first").await.unwrap();

    let events = session.ask("second").events().await.unwrap();
    drop(session);

    let events: Vec<Event> = futures::TryStreamExt::try_collect(events).await.unwrap();
    assert_fits!(&events[0].kind, EventKind::TurnStarted { turn: 2, .. });
    assert_fits!(&events[events.len() - 1].kind, EventKind::TurnFinished(turn) if turn.text() == "two");
}
