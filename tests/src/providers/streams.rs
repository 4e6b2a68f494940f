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

/// A reply's text and arguments a character at a time, as Chat Completions and as Anthropic stream them.
fn in_pieces(protocol: &str, text: &str, arguments: [&str; 2]) -> Vec<Value> {
    let each =
        |text: &str, event: &dyn Fn(char) -> Value| text.chars().map(event).collect::<Vec<_>>();
    let mut events = Vec::new();
    if protocol == "anthropic" {
        let [start, .., end, stop] = &thoughtful("s", Some("c"), 9)[..] else { panic!() };
        let call = |id| json!({ "type": "tool_use", "id": id, "name": "Glob", "input": {} });
        let blocks = [
            (json!({ "type": "text", "text": "" }), "text_delta", "text", text),
            (call("c0"), "input_json_delta", "partial_json", arguments[0]),
            (call("c1"), "input_json_delta", "partial_json", arguments[1]),
        ];
        events.push(start.clone());
        for (index, (block, kind, field, whole)) in blocks.into_iter().enumerate() {
            events.push(
                json!({ "type": "content_block_start", "index": index, "content_block": block }),
            );
            events.extend(each(whole, &|it| json!({ "type": "content_block_delta", "index": index, "delta": { "type": kind, field: it } })));
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        events.extend([end.clone(), stop.clone()]);
    } else {
        events.extend(each(text, &|it| chunk(&json!({ "content": it }), None)));
        for (index, whole) in arguments.into_iter().enumerate() {
            let piece = |call: &Value| {
                chunk(&json!({ "tool_calls": [with(json!({ "index": index }), call)] }), None)
            };
            events.push(piece(&json!({ "id": format!("c{index}"), "function": { "name": "Glob", "arguments": "" } })));
            events.extend(each(whole, &|it| piece(&json!({ "function": { "arguments": it } }))));
        }
        events.push(chunk(&json!({}), Some("tool_calls")));
    }
    events
}

#[tokio::test]
async fn a_reply_in_small_pieces_is_the_same_whether_or_not_anyone_watches_it_come() {
    let (text, arguments) =
        ("Say \"é\\😀\"\n now", [r#"{"pattern":"a\"b"}"#, r#"{"pattern":"c"}"#]);
    for (protocol, line_end, is_watched) in [
        ("openai-chat", "\n", false),
        ("openai-chat", "\r\n", false),
        ("openai-chat", "\n", true),
        ("anthropic", "\n", false),
        ("anthropic", "\n", true),
    ] {
        let frame = |it: &Value| {
            let name = it["type"].as_str().map(|name| format!("event: {name}{line_end}"));
            format!(": alive{line_end}{}data: {it}{line_end}{line_end}", name.unwrap_or_default())
        };
        let body: String = in_pieces(protocol, text, arguments).iter().map(frame).collect();
        let mock = Mock::playing([Answer::stream(body), say("done").into()]).await;
        let session = start_with(mock.runtime(protocol), "").await;
        let deltas = is_watched.then(|| session.deltas());

        session.ask("go").await.unwrap();

        let reply = &session.log().await.all("model.replied")[0];
        let calls: Vec<_> =
            reply["calls"].as_array().unwrap().iter().map(|it| &it["arguments"]).collect();
        assert_eq!((&reply["text"], json!(calls)), (&json!(text), json!(arguments)), "{protocol}");
        if let Some(mut deltas) = deltas {
            assert_eq!(&*deltas.next().await.unwrap().text, "S");
        }
    }
}

#[tokio::test]
async fn pieces_that_nobody_watches_hold_off_the_stall_timer_unless_they_are_blank() {
    let slowly = |text: &str| {
        let piece = frames([chunk(&json!({ "content": text }), None)]);
        let end = frames([chunk(&json!({}), Some("stop"))]);
        Answer::pieces(200, Duration::from_millis(20), std::iter::repeat_n(piece, 75).chain([end]))
    };
    let mock = Mock::playing([slowly("a")]).await;
    let session = start_with(mock.runtime("openai-chat"), "retry_window=0s stall_timeout=1s").await;

    assert_eq!(session.ask("go").await.unwrap().text(), "a".repeat(75));
    assert_eq!(failure("openai-chat", slowly(" \n")).await.0["kind"], "stalled");
}
