//! What a model is told of a tool call that gave no output of its own.

use std::sync::Arc;
use std::time::Duration;

use super::text::head;
use crate::protocol::{Scope, ToolSpec};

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
    format!("Not run: you have no tool {:?}. Your tools: {offered}.", head(name, 80))
}

/// For a tool whose server did not start.
pub(crate) fn unavailable(cause: &str) -> String {
    format!("Not run: {cause}.")
}

pub(crate) fn not_json(error: &serde_json::Error) -> String {
    format!("Not run: the arguments are not JSON ({error}). Send the call again.")
}

/// For arguments that are JSON, but not of the tool's shape.
pub(crate) fn misfit(error: &serde_json::Error) -> String {
    format!(
        "Not run: the arguments do not fit this tool ({:.500}). Send the call again.",
        error.to_string()
    )
}

pub(crate) fn panicked(cause: &str) -> String {
    format!("The tool panicked: {cause}")
}

pub(crate) fn timed_out(timeout: Duration) -> String {
    let timeout = humantime::format_duration(timeout);
    format!("The call was cut off after {timeout} (command_timeout). Its outcome is unknown.")
}

/// For a call that the agent's own definition does not allow.
pub fn outside_tool_list(tool: &str, scope: &Scope) -> String {
    format!("Not run: your tool list does not allow this call.{}", terms(tool, scope))
}

/// For a call that a hook refused.
pub fn refused_by_hook(reason: &str) -> String {
    format!("Not run: {reason}")
}

/// For a call above the ceiling, with nobody to approve it.
pub fn not_allowed(tool: &str, ceiling: Option<&Scope>) -> String {
    let terms = ceiling.map(|scope| terms(tool, scope)).unwrap_or_default();
    format!("Not run: the host has not allowed this call, and nobody is there to ask.{terms}")
}

/// For a call that the host was asked about, and denied.
pub fn denied(reason: &str) -> String {
    format!("Not run: the host denied this call. {reason}").trim_end().into()
}

/// A scope in words, so that the model can stay inside it.
fn terms(tool: &str, scope: &Scope) -> String {
    let list = |label: &str, patterns: &[Arc<str>]| {
        let rules: Vec<String> =
            patterns.iter().map(|pattern| format!("{tool}({pattern})")).collect();
        (!rules.is_empty()).then(|| format!(" {label}: {}.", rules.join(", ")))
    };
    let only = list("Allowed", scope.only.as_deref().unwrap_or_default());
    only.into_iter().chain(list("Denied", &scope.except)).collect()
}
