//! Patterns such as `Bash(git diff:*)`.
//!
//! An allowance must be sure of all that a script does, so only a plain script passes one. A denial
//! lets any script through whose commands can all be named, and are not the one denied.

use std::sync::Arc;

use deputize_actors::protocol::Scope;

use super::programs::{self, ShellInput};
use super::script::{Command, Script, Word};
use crate::tool::hook::ToolUse;

/// Each command of the script must be allowed, and none denied.
pub(in crate::tool) fn within_patterns(call: &ToolUse, scope: &Scope) -> bool {
    let text = call.arguments.get("command").and_then(|it| it.as_str());
    text.and_then(Script::parse).is_some_and(|script| {
        scope.only.as_ref().is_none_or(|only| is_allowed(&script, only))
            && (scope.except.is_empty() || !is_denied(&script, &scope.except))
    })
}

fn is_allowed(script: &Script, patterns: &[Arc<str>]) -> bool {
    script.is_plain && script.commands.iter().all(|command| matches_whole(patterns, command))
}

fn is_denied(script: &Script, patterns: &[Arc<str>]) -> bool {
    let mut commands = script.commands.iter().map(|it| &it.words).chain(&script.implied);
    script.commands.iter().any(|command| matches_whole(patterns, command))
        || commands.any(|words| may_run_denied(words, patterns))
}

fn matches_whole(patterns: &[Arc<str>], command: &Command) -> bool {
    let (line, _) = known_start(&command.all_words());
    patterns.iter().any(|pattern| matches(pattern, &line))
}

/// Looks from each word on, to catch `env rm` and `find -exec sh -c 'rm x'`.
fn may_run_denied(words: &[Word], patterns: &[Arc<str>]) -> bool {
    let starts = if programs::is_inert(words) { 1 } else { words.len() };
    programs::runs_unnamed(words)
        || (0..starts).filter_map(|start| words.get(start..)).any(|words| {
            may_match(words, patterns)
                || programs::without_options(words).is_some_and(|it| may_match(&it, patterns))
                || has_denied_script(words, patterns)
        })
}

/// Under any folder, to catch `/bin/rm`.
fn may_match(words: &[Word], patterns: &[Arc<str>]) -> bool {
    let Some(Word::Known(first)) = words.first() else { return false };
    let (line, is_whole) = known_start(words);
    let bare = first.rfind('/').and_then(|slash| line.get(slash + 1..));
    [&*line].into_iter().chain(bare).any(|line| {
        patterns.iter().any(|it| matches(it, line) || !is_whole && may_match_with_more(it, line))
    })
}

fn has_denied_script(words: &[Word], patterns: &[Arc<str>]) -> bool {
    let Some(ShellInput::Text(text)) = programs::shell_input(words) else { return false };
    text.known().and_then(Script::parse).is_none_or(|script| is_denied(&script, patterns))
}

/// The words as one line up to where they are known, and whether that is all of them.
fn known_start(words: &[Word]) -> (String, bool) {
    let mut parts = Vec::new();
    for word in words {
        match word {
            Word::Known(text) => parts.push(&**text),
            Word::Unknown { start } => return ([parts, vec![start]].concat().join(" "), false),
        }
    }
    (parts.join(" "), true)
}

/// `a b:*` and `a b *` take any further words, another `*` any text, and all else is literal.
fn matches(pattern: &str, line: &str) -> bool {
    match stem(pattern) {
        Some(stem) => fits(stem, line) || fits(&format!("{stem} *"), line),
        None => fits(pattern, line),
    }
}

/// Whether some text after `start` could make it match.
fn may_match_with_more(pattern: &str, start: &str) -> bool {
    let pattern = stem(pattern).unwrap_or(pattern);
    match pattern.split_once('*') {
        Some((head, _)) => head.starts_with(start) || start.starts_with(head),
        // What is unknown may be no word at all.
        None => pattern.starts_with(start) || pattern == start.trim_end(),
    }
}

fn stem(pattern: &str) -> Option<&str> {
    pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *"))
}

fn fits(glob: &str, line: &str) -> bool {
    let Some((head, rest)) = glob.split_once('*') else { return glob == line };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = line.strip_prefix(head).and_then(|line| line.strip_suffix(tail));
    inside.is_some_and(|inside| {
        middle.split('*').try_fold(inside, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}
