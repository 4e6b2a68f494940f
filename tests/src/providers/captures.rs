//! Responses captured from llama.cpp and Ollama.

use crate::support::mock::{Answer, Mock};
use crate::support::*;

fn capture(name: &str) -> String {
    std::fs::read_to_string(fixture("wire").join(name)).unwrap()
}

/// Plays an answer to a coordinator that cannot spawn, and gives the log.
async fn play(protocol: &str, answer: Answer) -> Log {
    let mock = Mock::playing([answer, say("done").into()]).await;
    let session = start_with(mock.runtime(protocol), "max_spawns=0").await;
    session.ask("go").await.unwrap();
    session.log().await
}

#[tokio::test]
async fn every_captured_stream_gives_its_calls_and_its_usage() {
    let captures = [
        ("llama-360m-chat-stream", "openai-chat", 1, [263, 53, 244]),
        ("llama-360m-chat-parallel-oneshot-stream", "openai-chat", 2, [0, 0, 0]),
        ("llama-360m-messages-stream", "anthropic", 1, [270, 58, 269]),
        ("llama-360m-responses-stream", "openai", 1, [270, 58, 269]),
        ("ollama-1.7b-chat-stream", "openai-chat", 2, [249, 100, 0]),
        ("ollama-1.7b-messages-stream", "anthropic", 2, [251, 101, 0]),
        ("ollama-1.7b-responses-stream", "openai", 2, [251, 101, 0]),
    ];
    for (name, protocol, calls, tokens) in captures {
        let log = play(protocol, Answer::stream(capture(&format!("{name}.response.sse")))).await;

        let reply: Reply = serde_json::from_value(log.all("model.replied").remove(0)).unwrap();
        let Usage { input_tokens, output_tokens, cache_read_tokens, .. } = reply.usage;
        assert_eq!(
            (reply.calls.len(), [input_tokens, output_tokens, cache_read_tokens]),
            (calls, tokens),
            "{name}"
        );
        for call in reply.calls {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap();
            assert!(&*call.name == "Agent" && arguments["prompt"].is_string(), "{name}: {call:?}");
        }
    }
}

/// A captured whole response, as the one chunk of a stream.
fn as_stream(name: &str) -> Answer {
    Answer::stream(format!("data: {}\n\ndata: [DONE]\n\n", capture(name)))
}

#[tokio::test]
async fn a_captured_call_that_was_cut_off_is_not_run() {
    let log = play("openai-chat", as_stream("llama-360m-chat-truncated-call.response.json")).await;

    assert_eq!(log.count("tool.started"), 0);
    assert_has!(log.all("tool.finished")[0], "hit the output limit");
}

#[tokio::test]
async fn a_captured_answer_gives_its_text() {
    let log =
        play("openai-chat", as_stream("llama-360m-chat-parallel-oneshot-results.response.json"))
            .await;

    assert_eq!(log.all("model.replied")[0]["text"], "1. Paris. 2. 144");
}

#[tokio::test]
async fn every_captured_overflow_leads_to_a_compaction() {
    for (name, protocol) in [
        ("llama-360m-chat-overflow-stream.response.sse", "openai-chat"),
        ("llama-360m-messages-overflow.response.json", "anthropic"),
        ("llama-360m-responses-overflow.response.json", "openai"),
    ] {
        let overflow = Answer::http(400, capture(name));
        let mock = Mock::playing([
            say("first").into(),
            overflow,
            say("the gist").into(),
            say("second").into(),
        ])
        .await;
        let session = start_with(mock.runtime(protocol), "").await;
        session.ask("one").await.unwrap();

        assert_eq!(session.ask("two").await.unwrap().text(), "second");

        assert_has!(mock.seen()[3].mail(), "the gist", "two");
    }
}
