//! Patterns such as `Bash(git diff:*)`.
//!
//! Only plain shell is understood: words, quotes, and commands joined by `;`, `&`, `|` or line ends.
//! Anything else could run what no pattern has seen, so it passes none.

use deputize_actors::protocol::Scope;
use globset::{Glob, GlobSet};

use crate::tool::hook::ToolUse;

/// Redirections that write to no file.
const HARMLESS: [&str; 7] =
    ["2>&1", ">&2", "2>/dev/null", "2> /dev/null", ">/dev/null", "> /dev/null", "&>/dev/null"];

/// Each command of the script must be allowed, and none denied.
pub(in crate::tool) fn within_patterns(call: &ToolUse, scope: &Scope) -> bool {
    let script = call.arguments.get("command").and_then(|it| it.as_str());
    let is_allowed = |words: &[String]| {
        scope.only.as_ref().is_none_or(|only| only.iter().any(|pattern| matches(pattern, words)))
    };
    let is_denied = |words: &[String]| {
        // At any word and under any folder, to catch `env rm` and `/bin/rm`.
        let mut words = words.to_vec();
        let is_listed =
            |words: &[String]| scope.except.iter().any(|pattern| matches(pattern, words));
        while !words.is_empty() {
            let as_written = is_listed(&words);
            if let Some(first) = words.first_mut() {
                first.drain(..first.rfind('/').map_or(0, |slash| slash + 1));
            }
            if as_written || is_listed(&words) {
                return true;
            }
            words.remove(0);
        }
        false
    };
    script
        .and_then(commands)
        .is_some_and(|commands| commands.iter().all(|words| is_allowed(words) && !is_denied(words)))
}

/// `a b:*` and `a b *` take any further words, another `*` any text, and all else is literal.
fn matches(pattern: &str, words: &[String]) -> bool {
    let stem = pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *"));
    let glob =
        stem.unwrap_or(pattern).split('*').map(globset::escape).collect::<Vec<_>>().join("*");
    let globs = [Some(glob.clone()), stem.map(|_| format!("{glob} *"))];
    let set = GlobSet::new(globs.iter().flatten().filter_map(|glob| Glob::new(glob).ok()));
    set.is_ok_and(|set| set.is_match(words.join(" ")))
}

/// The words of each command, or `None` if the script is not plain.
fn commands(script: &str) -> Option<Vec<Vec<String>>> {
    /// More than any command that a pattern is meant for, and few enough to judge quickly.
    const MAX_WORDS: usize = 1_000;
    let (mut sources, mut rest, mut quote) = (vec![String::new()], script, None);
    while let Some(c) = rest.chars().next() {
        let after_redirection = |it: &&str| {
            rest.strip_prefix(' ')?
                .strip_prefix(*it)
                .filter(|after| after.chars().next().is_none_or(|c| " ;&|\n".contains(c)))
        };
        if let Some(after) = HARMLESS.iter().find_map(after_redirection).filter(|_| quote.is_none())
        {
            rest = after;
            continue;
        }
        rest = rest.strip_prefix(c)?;
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (Some('\''), _) => {}
            // An escaped character is part of a word, whatever it is.
            (_, '\\') => {
                let escaped = rest.chars().next().filter(|next| *next != '\n')?;
                rest = rest.strip_prefix(escaped)?;
                sources.last_mut()?.extend([c, escaped]);
                continue;
            }
            (_, '$' | '`') | (None, '<' | '>' | '(' | ')' | '{' | '}' | '#' | '!') => return None,
            (None, '\'' | '"') => quote = Some(c),
            (None, ';' | '&' | '|' | '\n') => {
                sources.push(String::new());
                continue;
            }
            _ => {}
        }
        sources.last_mut()?.push(c);
    }
    let commands = sources.iter().map(|source| shlex::split(source)).collect::<Option<Vec<_>>>()?;
    let commands: Vec<_> = commands.into_iter().filter(|words| !words.is_empty()).collect();
    // `"git diff" x` is not git, and `r?` may be anything.
    let is_named = |words: &Vec<String>| {
        words.first().is_some_and(|name| !name.contains([' ', '*', '?', '[']))
    };
    (commands.iter().all(is_named) && commands.iter().map(Vec::len).sum::<usize>() <= MAX_WORDS)
        .then_some(commands)
}
