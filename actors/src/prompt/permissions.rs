//! What a model is told of a call that it may not make.

use std::sync::Arc;

use crate::protocol::Scope;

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

pub(crate) const EXPIRED: &str = "Nobody decided in time.";
pub(crate) const ONLY_THE_COORDINATOR_ASKS: &str = "Not run: only the coordinator asks the user. Use AskParent, or say in your report what you need.";

pub(crate) fn unanswered(reason: &str) -> String {
    format!("The user gave no answer. {reason}").trim_end().into()
}

/// The result of a call that a person changed.
pub(crate) fn rewritten(arguments: &str, result: &str) -> String {
    format!(
        "The host approved this call with other arguments: {}\n{result}",
        super::text::head(arguments, 2_000)
    )
}
