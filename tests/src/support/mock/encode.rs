//! Writing a reply as each protocol streams it.

use std::sync::atomic::{AtomicU64, Ordering};

use deputize::model::Reply;
use serde_json::{Value, json};

/// The frames of a stream.
pub(super) fn chunks(protocol: &str, reply: &Reply) -> Vec<String> {
    let named =
        |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    let data = |event: Value| format!("data: {event}\n\n");
    match protocol {
        "anthropic" => anthropic(reply).into_iter().map(named).collect(),
        "openai" => responses(reply).into_iter().map(named).collect(),
        "gemini" => gemini(reply).into_iter().map(data).collect(),
        _ => chat(reply).into_iter().map(data).chain(["data: [DONE]\n\n".into()]).collect(),
    }
}

fn new_id() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("call_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn words(reply: &Reply) -> impl Iterator<Item = &str> {
    reply.text.split_inclusive(' ')
}

/// Of the three ways to end, the one that fits.
fn ending<'a>(reply: &Reply, [cut, calls, done]: [&'a str; 3]) -> &'a str {
    match (reply.cut, reply.calls.is_empty()) {
        (true, _) => cut,
        (false, false) => calls,
        (false, true) => done,
    }
}

fn object(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| json!({}))
}

fn anthropic(reply: &Reply) -> Vec<Value> {
    let usage = json!({ "input_tokens": reply.usage.input_tokens, "output_tokens": 0 });
    let message = json!({ "id": "msg", "type": "message", "role": "assistant", "model": "small", "content": [], "usage": usage });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    let text = (
        json!({ "type": "text", "text": "" }),
        words(reply).map(|it| json!({ "type": "text_delta", "text": it })).collect(),
    );
    let calls = reply.calls.iter().map(|call| {
        let block = json!({ "type": "tool_use", "id": new_id(), "name": call.name, "input": {} });
        (block, vec![json!({ "type": "input_json_delta", "partial_json": call.arguments })])
    });
    let blocks = (!reply.text.is_empty()).then_some(text).into_iter().chain(calls);
    for (index, (block, deltas)) in blocks.enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(deltas.into_iter().map(
            |it: Value| json!({ "type": "content_block_delta", "index": index, "delta": it }),
        ));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let delta = json!({ "stop_reason": ending(reply, ["max_tokens", "tool_use", "end_turn"]) });
    events.push(json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": reply.usage.output_tokens } }));
    events.push(json!({ "type": "message_stop" }));
    events
}

fn chat(reply: &Reply) -> Vec<Value> {
    let chunk = |choices: Value| json!({ "id": "chat", "object": "chat.completion.chunk", "model": "small", "choices": choices });
    let calls = reply.calls.iter().enumerate().map(|(index, call)| {
        let function = json!({ "name": call.name, "arguments": call.arguments });
        json!({ "tool_calls": [{ "index": index, "id": new_id(), "type": "function", "function": function }] })
    });
    let deltas = words(reply).map(|word| json!({ "content": word })).chain(calls);
    let mut events: Vec<Value> =
        deltas.map(|it| chunk(json!([{ "index": 0, "delta": it }]))).collect();
    let reason = ending(reply, ["length", "tool_calls", "stop"]);
    events.push(chunk(json!([{ "index": 0, "delta": {}, "finish_reason": reason }])));
    let (mut last, usage) = (chunk(json!([])), reply.usage);
    last["usage"] = json!({ "prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": usage.total() });
    events.push(last);
    events
}

fn responses(reply: &Reply) -> Vec<Value> {
    let mut events = vec![
        json!({ "type": "response.created", "response": { "id": "resp", "object": "response", "status": "in_progress" } }),
    ];
    let mut output = Vec::new();
    if !reply.text.is_empty() {
        let message = |content: Value| json!({ "type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": content });
        events.push(json!({ "type": "response.output_item.added", "output_index": 0, "item": message(json!([])) }));
        events.extend(words(reply).map(|it| json!({ "type": "response.output_text.delta", "item_id": "msg", "output_index": 0, "content_index": 0, "delta": it })));
        output.push(message(
            json!([{ "type": "output_text", "text": reply.text, "annotations": [] }]),
        ));
    }
    output.extend(reply.calls.iter().map(|call| {
        let id = new_id();
        json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": call.name, "arguments": call.arguments, "status": "completed" })
    }));
    events.extend(output.iter().enumerate().map(|(index, it)| json!({ "type": "response.output_item.done", "output_index": index, "item": it })));
    let (status, usage) = (ending(reply, ["incomplete", "completed", "completed"]), reply.usage);
    let response = json!({
        "id": "resp", "object": "response", "created_at": 1, "model": "small", "status": status, "output": output,
        "incomplete_details": reply.cut.then(|| json!({ "reason": "max_output_tokens" })),
        "usage": { "input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "total_tokens": usage.total() },
    });
    events.push(json!({ "type": format!("response.{status}"), "response": response }));
    events
}

fn gemini(reply: &Reply) -> Vec<Value> {
    let calls = reply
        .calls
        .iter()
        .map(|it| json!({ "functionCall": { "name": it.name, "args": object(&it.arguments) } }));
    let chunk = |part: Value| json!({ "candidates": [{ "index": 0, "content": { "role": "model", "parts": [part] } }] });
    let mut events: Vec<Value> =
        words(reply).map(|word| json!({ "text": word })).chain(calls).map(chunk).collect();
    let (mut last, usage) = (chunk(json!({ "text": "" })), reply.usage);
    last["candidates"][0]["finishReason"] = ending(reply, ["MAX_TOKENS", "STOP", "STOP"]).into();
    last["usageMetadata"] = json!({ "promptTokenCount": usage.input_tokens, "candidatesTokenCount": usage.output_tokens, "totalTokenCount": usage.total() });
    events.push(last);
    events
}
