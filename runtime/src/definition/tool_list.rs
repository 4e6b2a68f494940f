//! Lists in front matter: `a, b`, `[a, b]` or one entry a line, valid YAML or not.

use deputize_actors::protocol::{DELEGATION_TOOLS, ToolRule};
use serde_json::Value;

use super::front_matter::Field;

/// Names that may be told apart by spaces alone. Any other words could be prose, such as
/// `all but Bash`, and must not be read as granting what they mention.
const PLAIN_TOOLS: [&str; 12] = [
    "Read",
    "Glob",
    "Grep",
    "Write",
    "Edit",
    "Bash",
    "WebFetch",
    "WebSearch",
    "Agent",
    "Task",
    "Skill",
    "SendMessage",
];

/// The entries of a list. From a mapping such as `read: true`, the keys that are true.
pub(super) fn entries(field: &Field<'_>) -> Vec<String> {
    let text = match &field.yaml {
        // Joined again, since YAML splits `[Agent(a, b)]` at its comma.
        Some(Value::Array(items)) => {
            let item = |item: &Value| item.as_str().map_or_else(|| item.to_string(), String::from);
            items.iter().map(item).collect::<Vec<_>>().join(", ")
        }
        Some(Value::Object(map)) => {
            return map
                .iter()
                .filter(|(_, on)| **on == true)
                .map(|(name, _)| name.clone())
                .collect();
        }
        Some(_) => field.text(),
        None => field.text().lines().map(without_comment).collect::<Vec<_>>().join("\n"),
    };
    let tidy = |entry: &str| {
        let entry = entry.trim().trim_start_matches("- ");
        entry.trim_matches(|c: char| c.is_whitespace() || "[]\"'“”‘’`".contains(c)).to_owned()
    };
    split(&text, |c| ",;\n".contains(c))
        .into_iter()
        .map(tidy)
        .filter(|entry| !entry.is_empty())
        .collect()
}

/// The entries of a tool list, which may also be set apart by spaces.
pub(super) fn tools(field: &Field<'_>) -> Vec<String> {
    let is_tool = |word: &&str| {
        let name = word.split('(').next().unwrap_or_default();
        name.starts_with("mcp__") || PLAIN_TOOLS.iter().any(|tool| tool.eq_ignore_ascii_case(name))
    };
    let by_spaces = |entry: String| {
        let words: Vec<&str> =
            split(&entry, char::is_whitespace).into_iter().filter(|it| !it.is_empty()).collect();
        if words.iter().all(is_tool) {
            words.into_iter().map(String::from).collect()
        } else {
            vec![entry]
        }
    };
    entries(field).into_iter().flat_map(by_spaces).map(in_usual_case).collect()
}

fn in_usual_case(entry: String) -> String {
    let (name, pattern) = entry.split_at(entry.find('(').unwrap_or(entry.len()));
    let usual = PLAIN_TOOLS.iter().find(|tool| tool.eq_ignore_ascii_case(name));
    usual.map(|name| format!("{name}{pattern}")).unwrap_or(entry)
}

fn without_comment(line: &str) -> &str {
    line.split_once('#').map_or(line, |(before, _)| before)
}

/// Splits at separators that are outside brackets.
fn split(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<&str> {
    let mut depth = 0_usize;
    text.split(|c| {
        match c {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && is_separator(c)
    })
    .collect()
}

/// Whether a rule is about a delegation tool or any of `names`, which may end in `*`.
pub(crate) fn names_a_tool(rule: &ToolRule, names: &[String]) -> bool {
    let mut names = names.iter().map(String::as_str).chain(DELEGATION_TOOLS);
    names.any(|name| {
        rule.names(name) || name.strip_suffix('*').is_some_and(|it| rule.name().starts_with(it))
    })
}
