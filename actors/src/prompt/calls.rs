//! What a model is told of a tool call that gave no output of its own.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::text::head;
use crate::protocol::{ToolSpec, read_json};

pub(crate) const DONE: &str = "Done.";
pub(crate) const TOOL_GONE: &str = "The tool is gone.";
pub(crate) const NEVER_STARTED: &str = "Not run: your run ended before this call started.";
pub(crate) const OUTCOME_UNKNOWN: &str = "Outcome unknown: this call started, but was interrupted \
    before its result was recorded. Check whether it took effect before you repeat it.";
pub(crate) const CUT_OFF: &str =
    "Not run: your reply hit the output limit in this call. Send it again, shorter.";
pub(crate) const NOT_AN_OBJECT: &str =
    "Not run: the arguments must be a JSON object. Send the call again.";
pub(crate) const GOES_TO_PARENT: &str = "You are a fork. The result of this call goes to your \
    parent. Your own task follows: do it yourself, and reply with what you find.";
/// Stands in for a result with no text, which providers refuse.
pub const NO_OUTPUT: &str = "(no output)";

pub(crate) fn unknown_tool(name: &str, offered: &[Arc<ToolSpec>]) -> String {
    let offered: Vec<&str> = offered.iter().map(|spec| &*spec.name).collect();
    let offered = if offered.is_empty() { "none".into() } else { offered.join(", ") };
    if name.trim().is_empty() {
        return format!("Not run: this call has no name. Your tools: {offered}.");
    }
    format!("Not run: you have no tool {:?}. Your tools: {offered}.", head(name, 80))
}

/// For a tool whose server did not start.
pub(crate) fn unavailable(cause: &str) -> String {
    format!("Not run: {cause}.")
}

pub(crate) fn not_json(error: &serde_json::Error) -> String {
    format!("Not run: the arguments are not JSON ({error}). Send the call again.")
}

/// Reads a call's arguments. The error names the field that does not fit.
pub fn arguments<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    read_json(json).map_err(|cause| {
        format!("Not run: the arguments do not fit this tool ({cause:.500}). Send the call again.")
    })
}

pub(crate) fn panicked(cause: &str) -> String {
    format!("The tool panicked: {cause}")
}

pub(crate) fn timed_out(timeout: Duration) -> String {
    let timeout = humantime::format_duration(timeout);
    format!("The call was cut off after {timeout} (command_timeout). Its outcome is unknown.")
}

/// Shows the right form of an argument, for the end of its call's error.
pub(crate) fn right_form(argument: &str, schema: &Value) -> Option<String> {
    let form =
        match schema.get("type").and_then(|it| it.as_str().or_else(|| it.get(0)?.as_str()))? {
            "integer" => "a whole number, such as 10",
            "number" => "a number, such as 1.5",
            "boolean" => "true or false",
            "string" => "one string, such as \"text\"",
            "object" => "a JSON object, such as {\"key\": \"value\"}",
            "array" => match schema.pointer("/items/type").and_then(Value::as_str) {
                Some("integer" | "number") => "a JSON list, such as [1, 2]",
                Some("object") => "a JSON list of objects, such as [{…}, {…}]",
                _ => "a JSON list, such as [\"a\", \"b\"]",
            },
            _ => return None,
        };
    Some(format!(" Give {:?} as {form}.", head(argument, 80)))
}

/// Stands as the agent's turn between tool results and mail, for a server that demands one.
pub const AFTER_RESULTS: &str = "I have the results.";

/// Keeps for the model the part of a tool's schema that providers refuse at its root.
pub fn with_root_constraint(description: &str, constraint: &serde_json::Value) -> String {
    format!("{description}\nThe arguments must also fit this schema: {constraint}")
}
