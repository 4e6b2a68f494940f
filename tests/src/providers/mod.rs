//! The HTTP providers on loopback, and what the runtime does when any provider falters.

mod billing;
mod captures;
mod errors;
mod fallback;
mod outages;
mod protocols;
mod requests;
mod settings;
mod streams;

use crate::support::mock::{Answer, Mock};
use crate::support::*;

fn error(status: u16, message: &str) -> Answer {
    Answer::http(status, json!({ "error": { "message": message } }).to_string())
}

/// The first failure of a session that does not retry: its kind, and the line that the host gets.
async fn failure(protocol: &str, answer: Answer) -> (Value, String) {
    let mock = Mock::playing([answer]).await;
    let session = start_with(mock.runtime(protocol), "retry_window=0s stall_timeout=300ms").await;
    let line = session.ask("go").await.unwrap_err().to_string();
    assert!(!line.contains('\n'), "{line}");
    (session.log().await.all("model.failed")[0]["error"].clone(), line)
}

fn frames(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|it| format!("data: {it}\n\n")).collect::<Vec<_>>().concat()
}

/// Claude's events for a signed thinking block and then a call to `Glob`, or with no `id`, for text.
fn thoughtful(signature: &str, id: Option<&str>, input_tokens: u64) -> Vec<Value> {
    let (block, delta) = match id {
        Some(id) => (
            json!({ "type": "tool_use", "id": id, "name": "Glob", "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": r#"{"pattern":"none"}"# }),
        ),
        None => {
            (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": "yes" }))
        }
    };
    let usage = json!({ "input_tokens": input_tokens, "output_tokens": 1 });
    vec![
        json!({ "type": "message_start", "message": { "id": "m", "role": "assistant", "model": "small", "content": [], "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "thinking", "thinking": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "signature_delta", "signature": signature } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "content_block_start", "index": 1, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 1, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 1 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": id.map_or("end_turn", |_| "tool_use") }, "usage": { "output_tokens": 5 } }),
        json!({ "type": "message_stop" }),
    ]
}
