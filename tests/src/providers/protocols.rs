//! A team at work on each protocol, against a mock that refuses an invalid transcript.

use deputize::journal::MemoryJournal;
use deputize::model::DeltaKind;

use crate::support::mock::{Answer, Mock, PROTOCOLS, Seen};
use crate::support::*;

fn team(seen: &Seen) -> Reply {
    let mail = seen.mail();
    match (mail.lines().next().unwrap(), seen.replies()) {
        ("go", 0) => {
            say("On it. ").and_call("Agent", background("a")).and_call("Agent", foreground("b"))
        }
        ("go", _) if mail.contains("<result>a is done</result>") => say("all done"),
        ("go", _) => say(""),
        ("Task of a", 0) => nap(0).and_call("nap", r#"{"seconds": "#).and_call("nope", "{}"),
        ("Task of a", _) => say("a is done"),
        _ => say("b is done"),
    }
    .usage(Usage::new(10, 2))
}

#[tokio::test]
async fn a_team_works_on_every_protocol() {
    for protocol in PROTOCOLS {
        let mock = Mock::start(team).await;
        let session = start_with(mock.runtime(protocol), "").await;

        let turn = session.ask("go").await.unwrap_or_else(|error| panic!("{protocol}: {error}"));

        assert_eq!((turn.text(), turn.unfinished()), ("all done", &[][..]), "{protocol}");
        assert_eq!(turn.usage().total(), 12 * mock.seen().len() as u64, "{protocol}");
        assert_eq!(
            session.naps.started(),
            1,
            "{protocol}: a cut-off call must not be repaired and run"
        );
        assert_has!(mock.seen().last().unwrap().results()[1], "b is done");
        session.log().await;
    }
}

#[tokio::test]
async fn g8_a_stopped_and_resumed_transcript_is_accepted_on_every_protocol() {
    for protocol in PROTOCOLS {
        let mock = Mock::playing([
            nap(600).and_call("nap", json!({ "seconds": 0 })).into(),
            say("done").into(),
        ])
        .await;
        let first = start_with(mock.runtime(protocol).journal(MemoryJournal::new()), "").await;
        first.hire("a").await;
        until(first.events(), "tool.finished").await;
        first.interrupt("a").await.unwrap();
        first.suspend().await;

        let session = first.runtime.resume(first.id()).await.unwrap();
        let outcome =
            session.run(session.send("a", "go on").await.unwrap()).outcome().await.unwrap();

        assert_eq!(outcome.status, Status::Completed, "{protocol}");
        assert_has!(mock.seen()[1].results()[0], "Outcome unknown");
    }
}

#[tokio::test]
async fn text_streams_as_deltas_and_a_cut_reply_is_known_on_every_protocol() {
    for protocol in PROTOCOLS {
        let mock = Mock::start(|_| say("one two thr").cut()).await;
        let session = start_with(mock.runtime(protocol), "max_output_tokens=3").await;
        let mut deltas = session.deltas();

        assert_has!(session.ask("go").await.unwrap_err(), "max_output_tokens");

        for word in ["one ", "two ", "thr"] {
            let delta = deltas.next().await.unwrap();
            assert_eq!((delta.kind, &*delta.text), (DeltaKind::Text, word), "{protocol}");
        }
    }
}

#[tokio::test]
async fn each_agent_can_have_its_own_provider() {
    let lead = Mock::playing([
        Reply::call("Agent", with(foreground("a"), &json!({ "model": "fast" }))).into(),
        say("done").into(),
    ])
    .await;
    let helper = Mock::start(|_| say("helped")).await;
    let builder = lead
        .runtime("anthropic")
        .provider("other", helper.provider("gemini"))
        .alias("fast", "other:flash");

    start_with(builder, "").await.ask("go").await.unwrap();

    assert_has!(helper.seen()[0].uri.path(), "/models/flash:");
    assert_has!(lead.seen()[1].results()[0], "helped");
}

#[tokio::test]
async fn a_base_url_works_with_or_without_its_version() {
    for (protocol, suffix) in
        PROTOCOLS.into_iter().flat_map(|it| ["", "/", "/v1", "/v1/"].map(|suffix| (it, suffix)))
    {
        let mock = Mock::start(|_| say("hello")).await;
        let session =
            start_with(mock.runtime(protocol).base_url(format!("{}{suffix}", mock.url)), "").await;

        assert_eq!(session.ask("go").await.unwrap().text(), "hello", "{protocol} {suffix}");
    }
}

#[tokio::test]
async fn signed_reasoning_goes_back_as_it_came_even_after_a_resume() {
    let events = [
        json!({ "type": "message_start", "message": { "id": "m", "role": "assistant", "model": "small", "content": [], "usage": { "input_tokens": 1, "output_tokens": 0 } } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "thinking", "thinking": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "thinking_delta", "thinking": "hmm" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "signature_delta", "signature": "sealed" } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "content_block_start", "index": 1, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 1, "delta": { "type": "text_delta", "text": "yes" } }),
        json!({ "type": "content_block_stop", "index": 1 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 1 } }),
        json!({ "type": "message_stop" }),
    ];
    let mock =
        Mock::playing([Answer::stream(events.map(|it| format!("data: {it}\n\n")).concat())]).await;
    let first = start_with(mock.runtime("anthropic").journal(MemoryJournal::new()), "").await;
    assert_eq!(first.ask("one").await.unwrap().text(), "yes");
    first.suspend().await;

    first.runtime.resume(first.id()).await.unwrap().ask("two").await.unwrap();

    let sent = &mock.seen()[1].body;
    assert_eq!(
        sent["messages"][1]["content"][0],
        json!({ "type": "thinking", "thinking": "hmm", "signature": "sealed" })
    );
    assert_has!(sent, "cache_control");
}

#[tokio::test]
async fn a_forks_first_request_begins_with_its_parents_byte_for_byte() {
    let fork = json!({ "prompt": "Branch off", "subagent_type": "fork", "model": "ignored", "run_in_background": false });
    for (protocol, messages) in
        [("openai-chat", "messages"), ("openai", "input"), ("gemini", "contents")]
    {
        let mock =
            Mock::playing([nap(0).into(), Reply::call("Agent", &fork).into(), say("done").into()])
                .await;
        start_with(led_by_all_tools("mock:small").provider("mock", mock.provider(protocol)), "")
            .await
            .ask("go")
            .await
            .unwrap();

        let [mut parent, mut fork] = [1, 2].map(|index| mock.seen()[index].body.clone());
        let [before, after] =
            [&mut parent, &mut fork].map(|body| body[messages].take().to_string());
        assert!(after.starts_with(before.trim_end_matches(']')), "{before}\n{after}");
        assert_eq!(parent.to_string(), fork.to_string(), "the model, prompt and tools");
    }
}
