//! The host's rules for tools, from code and from files.

use std::path::Path;

use deputize_actors::protocol::{ToolRule, did_you_mean};
use serde::Deserialize;

use super::{Diagnostic, names_a_tool};
use crate::Error;
use crate::support::text_file;

/// Where Claude Code keeps a project's settings.
pub(crate) const CLAUDE_SETTINGS: [&str; 2] =
    [".claude/settings.json", ".claude/settings.local.json"];

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Settings {
    permissions: Option<Permissions>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with a list named deny")]
struct Permissions {
    deny: Option<Vec<String>>,
}

/// The `permissions.deny` of a settings file, and a warning for each entry that is not a rule.
/// A file that cannot be read is an error, since it may have been meant to deny something.
pub(crate) fn claude_denials(path: &Path) -> Result<(Vec<String>, Vec<Diagnostic>), Error> {
    let refuse = |line, cause: String| {
        Error::in_file(path, line, format!("its denials cannot be read: {cause}"))
    };
    let text = text_file::read(path).map_err(|error| refuse(None, error.to_string()))?;
    let settings: Settings = match serde_json::from_str(&text) {
        Err(_) if text.trim().is_empty() => Settings::default(),
        read => read.map_err(|error| refuse(Some(error.line()), error.to_string()))?,
    };
    let (mut rules, mut warnings) = (Vec::new(), Vec::new());
    for entry in settings.permissions.and_then(|it| it.deny).into_iter().flatten() {
        if let Err(error) = entry.parse::<ToolRule>() {
            let line = text.lines().position(|line| line.contains(&entry)).map(|index| index + 1);
            warnings.push(Diagnostic::warning(
                path,
                line,
                format!("{error}, so it denies nothing"),
            ));
        } else {
            rules.push(entry);
        }
    }
    Ok((rules, warnings))
}

/// Why a rule to `allow` or `deny` could do nothing, given the `names` of the tools.
pub(crate) fn fault_of_rule(verb: &str, text: &str, names: &[String]) -> Option<String> {
    let rule: ToolRule = match text.parse() {
        Ok(rule) => rule,
        Err(error) => return Some(error.to_string()),
    };
    // A server may be denied whether or not this run starts it.
    let is_known =
        names_a_tool(&rule, names) || verb != "allow" && rule.name().starts_with("mcp__");
    let hint = || did_you_mean(rule.name(), names.iter().map(String::as_str));
    (!is_known).then(|| format!("there is no such tool to {verb}{}", hint()))
}

/// A list of denials, with the tools that do the same as one which it denies whole.
pub(crate) fn with_alike_tools(mut denied: Vec<String>) -> Vec<String> {
    for (tool, alike) in [("Read", &["Glob", "Grep"][..]), ("Edit", &["Write"])] {
        let mut rules = denied.iter().filter_map(|text| text.parse::<ToolRule>().ok());
        if rules.any(|rule| rule.names(tool) && rule.pattern().is_none()) {
            denied.extend(alike.iter().map(ToString::to_string));
        }
    }
    denied
}

/// A list of marks, in which either way of changing a file stands for both.
pub(crate) fn marks_with_alike_tools(marks: Vec<String>) -> Vec<String> {
    let rules = marks.iter().filter_map(|text| text.parse::<ToolRule>().ok());
    let of_files = rules
        .filter(|rule| rule.names("Edit") || rule.names("Write"))
        .filter_map(|rule| rule.pattern().cloned());
    let alike: Vec<String> = of_files
        .flat_map(|paths| ["Edit", "Write"].map(|tool| format!("{tool}({paths})")))
        .collect();
    let mut marks = with_alike_tools(marks);
    for rule in alike {
        if !marks.contains(&rule) {
            marks.push(rule);
        }
    }
    marks
}
