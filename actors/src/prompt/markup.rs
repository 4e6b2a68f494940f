//! Putting text from elsewhere inside our tags, so that it can neither close nor forge one.
//!
//! A model may copy a result into a file, so code must come through as it is. Only a `<` that could
//! pass for markup is escaped.

use std::borrow::Cow;

/// Written in lower case, with `_` for `-` too.
const TAGS: &[&str] = &[
    // Ours.
    "agent_environment",
    "context",
    "conversation",
    "conversation_summary",
    "current_request",
    "delegates",
    "duration_ms",
    "entry",
    "message",
    "message_returned",
    "option",
    "project_rules",
    "question",
    "reminder",
    "reply",
    "request",
    "result",
    "status",
    "summary",
    "task_id",
    "task_notification",
    "task_result",
    "tool_uses",
    "total_tokens",
    "usage",
    "worktree",
    "worktree_changes",
    // Those that models have been trained to take as a role's, a reminder's or a tool's.
    "assistant",
    "developer",
    "end_of_turn",
    "function_calls",
    "function_results",
    "human",
    "start_of_turn",
    "sys",
    "system",
    "system_reminder",
    "tool",
    "tool_call",
    "tool_response",
    "tool_result",
    "user",
];

/// Text for the body of a tag.
pub(crate) fn body<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    let text = text.into();
    // A tag's name has no `<`, so each piece shows by itself whether it begins one.
    if !text.split('<').skip(1).any(begins_markup) {
        return text;
    }
    let mut pieces = text.split('<');
    let mut escaped = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        escaped.extend([if begins_markup(piece) { "&lt;" } else { "<" }, piece]);
    }
    escaped.into()
}

/// Text for an attribute's value.
pub(crate) fn attribute<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    quick_xml::escape::escape(text)
}

/// Whether a `<` before this text, which runs to the next `<`, opens or closes a tag that matters.
fn begins_markup(text: &str) -> bool {
    // A chat template's own tokens, of which DeepSeek's have the wide bar.
    if text.starts_with(['|', '｜']) {
        return true;
    }
    let is_unseen = |c: char| {
        c.is_control() || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
    };
    let name = text.trim_start_matches(|c: char| c == '/' || c.is_whitespace() || is_unseen(c));
    let end = name.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    let (name, after) = name.split_at(end.unwrap_or(name.len()));
    let is_tag = match after.chars().next() {
        // With a space before it, as in `count < result + 1`, it is a tag only if it ends as one.
        _ if text.starts_with(char::is_whitespace) && !text.contains('/') => {
            after.trim_start().starts_with('>') || after.contains("=\"")
        }
        Some(next) => matches!(next, '>' | '/') || next.is_whitespace() || is_unseen(next),
        // The second `<` of `Vec<Option<T>>` shows that `Option` is no tag.
        None => text.starts_with('/'),
    };
    let same = |tag: &&str| {
        let plain =
            name.bytes().map(|byte| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() });
        tag.len() == name.len() && tag.bytes().eq(plain)
    };
    is_tag && TAGS.iter().any(same)
}
