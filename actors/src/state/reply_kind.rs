//! Telling an answer from a reply that only looks like one.

use serde_json::Value;

use crate::profile::Profile;
use crate::protocol::Reply;

/// What a reply that called no tool amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReplyKind {
    Answer,
    /// The output limit ended it.
    Cut,
    Empty,
    /// The whole of it is a call to one of the agent's tools, which its server did not recognise.
    CallAsText,
}

impl ReplyKind {
    /// `expects_json` says that a bare JSON object is what the agent was asked for.
    pub(crate) fn of(reply: &Reply, profile: &Profile, expects_json: bool) -> Self {
        let text = reply.text.trim();
        let has_tool =
            |name: &str| profile.specs.iter().any(|it| it.name.eq_ignore_ascii_case(name));
        if reply.cut {
            Self::Cut
        } else if text.is_empty() {
            Self::Empty
        } else if called_tool(text, expects_json).is_some_and(|name| has_tool(&name)) {
            Self::CallAsText
        } else {
            Self::Answer
        }
    }
}

/// The tool of the first call, if the text is nothing but calls in a form that models are trained on.
fn called_tool(text: &str, expects_json: bool) -> Option<String> {
    let fenced = text.strip_prefix("```").and_then(|it| it.strip_suffix("```"));
    let text = fenced.map_or(text, |it| it.trim_start_matches(char::is_alphabetic)).trim();
    if let Some(marked) =
        ["<tool_call>", "<|tool_call|>", "<|python_tag|>", "[TOOL_CALLS]", "<function_calls>"]
            .iter()
            .find_map(|mark| text.strip_prefix(mark))
    {
        let first = marked.split("</tool_call>").next()?.trim();
        // Prose after the calls makes it a reply that quotes them.
        return text
            .ends_with(['>', '}', ']', ')'])
            .then(|| in_markup(first).or_else(|| named_first(first)))?;
    }
    in_markup(text)
        .filter(|_| text.ends_with('>'))
        .or_else(|| in_json(text).filter(|_| !expects_json))
        .or_else(|| as_function(text))
}

/// `<function=Read>…` or `<invoke name="Read">…`.
fn in_markup(text: &str) -> Option<String> {
    let name = text.strip_prefix("<function=").or_else(|| text.strip_prefix("<invoke name=\""))?;
    Some(name.split(['>', '"']).next()?.into())
}

/// After a mark that announces a call, its JSON need not be valid.
fn named_first(text: &str) -> Option<String> {
    let quoted = || text.split_once("\"name\"")?.1.split('"').nth(1);
    let bare = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').next();
    bare.filter(|name| !name.is_empty()).or_else(quoted).map(String::from)
}

/// `{"name": "Read", "arguments": …}`, by itself or in a list.
fn in_json(text: &str) -> Option<String> {
    let json: Value = text.starts_with(['{', '[']).then(|| serde_json::from_str(text).ok())??;
    let call = json.get(0).unwrap_or(&json);
    let call = call.get("function").filter(|it| it.is_object()).unwrap_or(call);
    ["arguments", "parameters", "input"].iter().find_map(|key| call.get(key))?;
    Some(call.get("name")?.as_str()?.into())
}

/// `Read(file_path="f")` or `Read({"file_path": "f"})`.
fn as_function(text: &str) -> Option<String> {
    let (name, arguments) = text.strip_suffix(')')?.split_once('(')?;
    let is_word =
        |it: &str| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let is_keyword = arguments.split_once('=').is_some_and(|(key, _)| is_word(key.trim()));
    (is_word(name) && (is_keyword || arguments.starts_with('{') && arguments.ends_with('}')))
        .then(|| name.into())
}
