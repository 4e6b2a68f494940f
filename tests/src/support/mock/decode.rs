//! Reading each protocol's request, and refusing the transcripts that hosted APIs refuse.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    User(String),
    /// A reply, with the ids of its calls.
    Assistant(Vec<String>),
    /// The id of a call, and its result.
    Result(String, String),
    /// An image or a PDF, in a protocol that gives each part of a message an item.
    File,
}

pub(super) fn transcript(protocol: &str, body: &Value) -> Result<Vec<Item>, String> {
    let items = match protocol {
        "anthropic" if !body["max_tokens"].is_u64() => return Err("max_tokens is required".into()),
        "anthropic" => list(&body["messages"]).flat_map(anthropic).collect(),
        "openai" => responses(body),
        "gemini" => list(&body["contents"]).flat_map(gemini).collect(),
        _ => list(&body["messages"]).filter_map(chat).collect(),
    };
    check(items)
}

fn check(items: Vec<Item>) -> Result<Vec<Item>, String> {
    let mut open: Vec<&String> = Vec::new();
    for item in &items {
        match item {
            Item::Result(id, _) if open.first() == Some(&id) => drop(open.remove(0)),
            Item::Result(id, _) => return Err(format!("the result for {id} follows no such call")),
            _ if !open.is_empty() => return Err(format!("the calls {open:?} have no results")),
            Item::User(text) if text.trim().is_empty() => return Err("a message is empty".into()),
            Item::User(_) | Item::File => {}
            Item::Assistant(calls) => open.extend(calls),
        }
    }
    match (items.first(), items.last()) {
        (Some(Item::User(_)), Some(Item::User(_) | Item::File | Item::Result(..)))
            if open.is_empty() =>
        {
            Ok(items)
        }
        _ => Err("the transcript must start with a user message, and not end with a reply".into()),
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A string, or the text of a list of parts.
fn text(value: &Value) -> String {
    value.as_str().map_or_else(
        || list(value).filter_map(|part| part["text"].as_str()).collect(),
        String::from,
    )
}

fn anthropic(message: &Value) -> Vec<Item> {
    let blocks = || list(&message["content"]);
    if message["role"] == "assistant" {
        // The API takes nothing but an object as a call's input.
        let calls = blocks().filter(|it| it["type"] == "tool_use" && it["input"].is_object());
        return vec![Item::Assistant(calls.map(|it| text(&it["id"])).collect())];
    }
    let item = |block: &Value| match block["type"].as_str() {
        Some("tool_result") => Item::Result(text(&block["tool_use_id"]), text(&block["content"])),
        Some("image" | "document") => Item::File,
        _ => Item::User(text(&block["text"])),
    };
    message["content"]
        .as_str()
        .map_or_else(|| blocks().map(item).collect(), |it| vec![Item::User(it.into())])
}

fn chat(message: &Value) -> Option<Item> {
    let (id, answers) = (|call: &Value| text(&call["id"]), text(&message["tool_call_id"]));
    match message["role"].as_str()? {
        "user" => Some(Item::User(text(&message["content"]))),
        "assistant" => Some(Item::Assistant(list(&message["tool_calls"]).map(id).collect())),
        "tool" => Some(Item::Result(answers, text(&message["content"]))),
        _ => None,
    }
}

fn responses(body: &Value) -> Vec<Item> {
    let mut items = Vec::new();
    for input in list(&body["input"]) {
        let id = text(&input["call_id"]);
        match (input["type"].as_str(), input["role"].as_str(), items.last_mut()) {
            (Some("function_call"), _, Some(Item::Assistant(calls))) => calls.push(id),
            (Some("function_call"), ..) => items.push(Item::Assistant(vec![id])),
            (Some("function_call_output"), ..) => {
                items.push(Item::Result(id, text(&input["output"])));
            }
            (_, Some("assistant"), _) => items.push(Item::Assistant(Vec::new())),
            (_, Some("user"), _)
                if list(&input["content"]).any(|it| it["type"] != "input_text") =>
            {
                items.push(Item::File);
            }
            (_, Some("user"), _) => items.push(Item::User(text(&input["content"]))),
            _ => {}
        }
    }
    items
}

fn gemini(content: &Value) -> Vec<Item> {
    let parts = || list(&content["parts"]);
    if content["role"] == "model" {
        let names = parts().filter_map(|part| part["functionCall"]["name"].as_str());
        return vec![Item::Assistant(names.map(String::from).collect())];
    }
    let item = |part: &Value| match part.get("functionResponse") {
        Some(result) => Item::Result(text(&result["name"]), result["response"].to_string()),
        None if part.get("inlineData").is_some() => Item::File,
        None => Item::User(text(&part["text"])),
    };
    parts().map(item).collect()
}
