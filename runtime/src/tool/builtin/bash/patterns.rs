//! Patterns such as `Bash(git diff:*)`.
//!
//! An allowance must be sure of all that a script does, so only a plain script passes one. A denial
//! lets any script through whose commands can all be named, and are not the one denied.

use std::sync::Arc;

use deputize_actors::protocol::Scope;

use super::script::{Command, Script, Word};
use crate::tool::hook::ToolUse;

/// Commands that run the command which their arguments name.
const WRAPPERS: [&str; 14] = [
    "builtin", "command", "doas", "env", "exec", "ionice", "nice", "nohup", "setsid", "stdbuf",
    "sudo", "time", "timeout", "xargs",
];
/// Commands that never do. Any other might, as `find -exec` and `uv run` can.
const INERT: [&str; 26] = [
    "[",
    "cat",
    "cd",
    "cp",
    "diff",
    "echo",
    "git add",
    "git commit",
    "git diff",
    "git log",
    "git rm",
    "git show",
    "git status",
    "grep",
    "head",
    "ls",
    "man",
    "mkdir",
    "mv",
    "printf",
    "tail",
    "test",
    "touch",
    "type",
    "wc",
    "which",
];
const SHELLS: [&str; 4] = ["bash", "dash", "sh", "zsh"];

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
        || commands.any(|words| {
            patterns.iter().any(|pattern| may_be_denied(pattern, words))
                || has_denied_shell(words, patterns)
        })
}

fn matches_whole(patterns: &[Arc<str>], command: &Command) -> bool {
    let (line, _) = known_start(&command.all_words());
    patterns.iter().any(|pattern| matches(pattern, &line))
}

/// Looks from each word on and under any folder, to catch `env rm` and `/bin/rm`.
fn may_be_denied(pattern: &str, words: &[Word]) -> bool {
    let (line, _) = known_start(words);
    let is_inert = INERT.iter().any(|it| matches(&format!("{it} *"), &line));
    let starts = if is_inert { 1 } else { words.len() };
    wraps_unnamed(words)
        || (0..starts).filter_map(|start| words.get(start..)).any(|words| {
            let Some(Word::Known(first)) = words.first() else { return false };
            let (line, is_whole) = known_start(words);
            let bare = first.rfind('/').and_then(|slash| line.get(slash + 1..));
            [&*line].into_iter().chain(bare).any(|line| {
                matches(pattern, line) || !is_whole && may_match_with_more(pattern, line)
            })
        })
}

/// As in `env -i $PROGRAM`.
fn wraps_unnamed(words: &[Word]) -> bool {
    matches!(unwrapped(words).first(), Some(Word::Unknown { .. }))
}

/// A shell's script is judged if `-c` gives it, and cannot be named if it comes from the input.
fn has_denied_shell(words: &[Word], patterns: &[Arc<str>]) -> bool {
    let Some((_, arguments)) =
        unwrapped(words).split_first().filter(|(name, _)| is_one_of(name, &SHELLS))
    else {
        return false;
    };
    let is_option = |word: &Word| word.start().starts_with('-');
    let has_script = |word: &Word| {
        is_option(word) && !word.start().starts_with("--") && word.start().contains('c')
    };
    match arguments.iter().position(has_script).and_then(|at| arguments.get(at..)) {
        Some(rest) => {
            let text = rest.iter().find(|word| !is_option(word)).and_then(Word::known);
            text.and_then(Script::parse).is_none_or(|script| is_denied(&script, patterns))
        }
        None => arguments.iter().all(|word| is_option(word) && word.start() != "--version"),
    }
}

/// The command that is left once its wrappers and their settings are taken away.
fn unwrapped(words: &[Word]) -> &[Word] {
    let is_setting = |text: &str| {
        text.contains('=') || text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    if !words.first().is_some_and(|name| is_one_of(name, &WRAPPERS)) {
        return words;
    }
    let inner = words.iter().position(|it| !is_one_of(it, &WRAPPERS) && !is_setting(it.start()));
    inner.and_then(|at| words.get(at..)).unwrap_or_default()
}

/// Under any folder.
fn is_one_of(word: &Word, programs: &[&str]) -> bool {
    word.known().and_then(|path| path.rsplit('/').next()).is_some_and(|it| programs.contains(&it))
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
