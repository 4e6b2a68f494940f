//! What a rule that marks calls for approval means for each tool.

use deputize_actors::port::Clearance;
use deputize_actors::protocol::Scope;

use super::hook::ToolUse;
use super::permission::PatternCheck;
use super::{ToolContext, builtin};

/// The meaning of patterns for a tool that otherwise enforces them itself.
pub(super) fn check_of(tool: &str) -> Option<PatternCheck> {
    (tool == "Read").then_some(builtin::PATH_CHECK)
}

/// A pattern marks all that it would deny, so no spelling of a call gets round it. On a tool that takes
/// no pattern, it marks every call.
pub(super) fn is_marked(call: &ToolUse, check: Option<PatternCheck>) -> bool {
    let Some(marked) = call.context.profile().marked(&call.tool) else { return false };
    marked.only.clone().zip(check).is_none_or(|(except, check)| {
        let call = ToolUse { context: call.context.denied_the_marked(), ..call.clone() };
        !check(&call, &Scope { only: None, except })
    })
}

/// These reach files and hosts that their arguments do not name, so they leave out the marked ones.
pub(super) fn kept_from_the_marked(tool: &str, context: ToolContext) -> ToolContext {
    let is_approved = matches!(context.clearance(), Clearance::Approved | Clearance::Rewritten);
    if matches!(tool, "Grep" | "Skill" | "WebFetch") && !is_approved {
        context.denied_the_marked()
    } else {
        context
    }
}

/// A rule for this call and its like: a command's first words, a host, or else the whole tool.
pub(super) fn rule_for(call: &ToolUse, check: Option<PatternCheck>) -> String {
    let argument = |name| call.arguments.get(name).and_then(|it| it.as_str());
    let is_word = |word: &&str| {
        !word.starts_with('-') && word.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c))
    };
    let pattern = match &*call.tool {
        "Bash" => argument("command").map(|it| {
            format!(
                "{}:*",
                it.split_whitespace().take(2).take_while(is_word).collect::<Vec<_>>().join(" ")
            )
        }),
        "WebFetch" => argument("url")
            .and_then(|it| Some(format!("domain:{}", url::Url::parse(it).ok()?.host_str()?))),
        _ => None,
    };
    let covers_it = |pattern: &String| {
        check.is_some_and(|check| {
            check(call, &Scope { only: Some(vec![pattern.as_str().into()]), except: Vec::new() })
        })
    };
    pattern
        .filter(covers_it)
        .map_or_else(|| call.tool.to_string(), |pattern| format!("{}({pattern})", call.tool))
}
