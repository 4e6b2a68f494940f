//! A Chat Completions server on loopback, for the workloads that go over real HTTP.

use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::http::header::CONTENT_TYPE;
use deputize::model::{Protocol, Provider, Reply};
use deputize::{Runtime, RuntimeBuilder};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

/// Serves until the process ends, and gives a runtime whose model it is. `decide` gets the messages
/// after the system prompt.
pub fn serve(decide: fn(&[Value]) -> (Duration, Reply)) -> Result<RuntimeBuilder> {
    let answer = move |Json(request): Json<Value>| async move {
        let messages = request.get("messages").and_then(Value::as_array);
        let (delay, reply) = decide(messages.and_then(|all| all.get(1..)).unwrap_or_default());
        tokio::time::sleep(delay).await;
        ([(CONTENT_TYPE, "text/event-stream")], stream(&reply))
    };
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let url = format!("http://{}", socket.local_addr()?);
    tokio::spawn(
        axum::serve(socket.listen(4096)?, axum::Router::new().fallback(answer)).into_future(),
    );
    let provider = Provider::http(Protocol::OpenAiChat).base_url(url);
    Ok(Runtime::builder().provider("loopback", provider).model("loopback:scripted"))
}

/// A message's text, which may be a string or a list of parts.
pub fn text(message: &Value) -> &str {
    let content = message.pointer("/content/0/text").or(message.get("content"));
    content.and_then(Value::as_str).unwrap_or_default()
}

fn stream(reply: &Reply) -> String {
    let calls = reply.calls.iter().enumerate().map(|(index, call)| {
        let function = json!({ "name": call.name, "arguments": call.arguments });
        json!({ "index": index, "id": format!("call_{index}"), "type": "function", "function": function })
    });
    let delta = json!({ "role": "assistant", "content": reply.text, "tool_calls": calls.collect::<Vec<_>>() });
    let reason = if reply.calls.is_empty() { "stop" } else { "tool_calls" };
    let chunk = json!({
        "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }],
        "usage": { "prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2 },
    });
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}
