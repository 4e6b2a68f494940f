//! Replies that think in silence, end oddly or never end.

use std::iter::{once, repeat};

use super::{failure, frames, thoughtful};
use crate::support::mock::{Answer, Mock};
use crate::support::*;

fn chunk(delta: &Value, finish: Option<&str>) -> Value {
    json!({ "id": "c", "model": "small", "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] })
}

fn call(arguments: &str) -> Value {
    json!({ "tool_calls": [{ "index": 0, "id": "c0", "type": "function", "function": { "name": "Glob", "arguments": arguments } }] })
}

fn candidate(text: &str, finish: &str, more: &Value) -> Answer {
    let candidate = json!({ "content": { "role": "model", "parts": [{ "text": text }] }, "finishReason": finish });
    let usage = json!({ "promptTokenCount": 10, "candidatesTokenCount": 5 });
    Answer::stream(frames([
        json!({ "candidates": [with(candidate, more)], "usageMetadata": usage }),
    ]))
}

#[tokio::test]
async fn keep_alives_in_an_open_thinking_block_are_no_stall_until_a_bound() {
    let opening = frames(thoughtful("s", None, 700).into_iter().take(2));
    let pings = repeat(frames([json!({ "type": "ping" })]));
    let endless = Answer::pieces(200, Duration::from_millis(10), once(opening).chain(pings));

    let (error, line) = failure("anthropic", endless).await;

    assert_has!(line, "still thought after 3s 600ms");
    assert_eq!((&error["kind"], &error["usage"]["input_tokens"]), (&json!("stalled"), &json!(700)));
}

#[tokio::test]
async fn a_reply_that_fills_the_window_starts_a_compaction() {
    let full =
        frames(thoughtful("s", None, 9)).replace("end_turn", "model_context_window_exceeded");
    let mock = Mock::playing([
        say("one").into(),
        Answer::stream(full),
        say("gist").into(),
        say("two").into(),
    ])
    .await;
    let session = start_with(mock.runtime("anthropic"), "").await;
    session.ask("first").await.unwrap();

    let turn = session.ask("second").await.unwrap();

    assert_eq!((turn.text(), turn.usage().input_tokens), ("two", 9));
    let summary = &mock.seen()[2].body;
    assert!(
        summary.get("tools").is_none() && !summary.to_string().contains("cache_control"),
        "{summary}"
    );
}

#[tokio::test]
async fn gemini_is_asked_to_go_on_and_to_try_a_malformed_call_again() {
    let mock = Mock::playing([
        candidate("", "MALFORMED_FUNCTION_CALL", &json!({})),
        candidate("first, ", "CONTINUATION", &json!({ "continuationToken": "dG9rZW4=" })),
        candidate("second", "STOP", &json!({})),
    ])
    .await;

    let turn = start_with(mock.runtime("gemini"), "").await.ask("go").await.unwrap();

    assert_eq!((turn.text(), turn.usage().total()), ("first, second", 45));
    assert_eq!(mock.seen()[2].body["continuationToken"], "dG9rZW4=");
}

#[tokio::test]
async fn a_whole_reply_with_no_finish_reason_is_taken() {
    for protocol in ["openai-chat", "ollama"] {
        let unfinished = |delta| Answer::stream(frames([chunk(&delta, None)]) + "data: [DONE]\n\n");
        let mock = Mock::playing([
            unfinished(call(r#"{"pattern":"none"}"#)),
            unfinished(json!({ "content": "done" })),
        ])
        .await;
        let session = start_with(mock.runtime(protocol), "retry_window=0s").await;

        assert_eq!(session.ask("go").await.unwrap().text(), "done");
        assert_eq!(session.log().await.count("tool.started"), 1);
    }
}

#[tokio::test]
async fn a_garbled_chunk_after_good_ones_is_retried() {
    let garbled =
        frames([chunk(&json!({ "content": "one " }), None)]) + "data: {\"choices\":[{\"del\n\n";

    let (error, line) = failure("openai-chat", Answer::stream(garbled)).await;

    assert_eq!(error["kind"], "unavailable", "{line}");
}

#[tokio::test]
async fn no_body_is_read_without_end() {
    let endless = |status| Answer::pieces(status, Duration::ZERO, repeat("x".repeat(1 << 20)));
    for (status, words) in [(500, "answered 500: xxx"), (200, "32 MiB in one line")] {
        let mock = Mock::playing([endless(status)]).await;

        let error = start_with(mock.runtime("openai-chat"), "retry_window=0s")
            .await
            .ask("go")
            .await
            .unwrap_err();

        assert_has!(error, words);
    }
}

#[tokio::test]
async fn long_arguments_are_refused_only_if_repairing_them_would_take_time_by_the_square() {
    let list = "1,".repeat(20_000);
    for (arguments, replies) in [
        (format!(r#"{{"a":{}"#, "[".repeat(40_000)), 1),
        (format!(r#"{{"a":oops,"b":[{list}1]}}"#), 1),
        (format!(r#"{{"b":[{list}"#), 2),
        (format!(r#"{{"b":[{list}1]}}"#), 2),
    ] {
        let long =
            Answer::stream(frames([chunk(&call(&arguments), Some("length"))]) + "data: [DONE]\n\n");
        let mock = Mock::playing([long, say("done").into()]).await;
        let session = start_with(mock.runtime("openai-chat"), "").await;

        assert_eq!(session.ask("go").await.unwrap().text(), "done");

        assert_eq!(session.log().await.count("model.replied"), replies, "{arguments:.20}");
    }
}
