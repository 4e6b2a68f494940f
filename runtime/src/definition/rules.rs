//! The host's rules for tools, from code and from files.

use std::path::Path;

use deputize_actors::protocol::{ToolRule, did_you_mean};
use serde::Deserialize;
use serde_json::Value;

use super::{Diagnostic, names_a_tool};
use crate::Error;
use crate::support::text_file;

/// Where Claude Code keeps a project's settings.
pub(crate) const CLAUDE_SETTINGS: [&str; 2] =
    [".claude/settings.json", ".claude/settings.local.json"];

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct SettingsFile {
    permissions: Option<Permissions>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with a list named deny")]
struct Permissions {
    deny: Option<Vec<String>>,
}

/// What a settings file of Claude Code's says that matters here.
#[derive(Debug, Default)]
pub(crate) struct ClaudeSettings {
    pub(crate) deny: Vec<String>,
    pub(crate) allow: Vec<String>,
    /// One for each denial that is not a rule.
    pub(crate) warnings: Vec<Diagnostic>,
    /// One for each other key.
    pub(crate) passed_over: Vec<Diagnostic>,
}

impl ClaudeSettings {
    /// A file that cannot be read is an error, since it may have been meant to deny something.
    pub(crate) fn read(path: &Path) -> Result<Self, Error> {
        let refuse = |line, cause: String| {
            Error::in_file(path, line, format!("its denials cannot be read: {cause}"))
        };
        let text = text_file::read(path).map_err(|error| refuse(None, error.to_string()))?;
        let file: SettingsFile = match serde_json::from_str(&text) {
            Err(_) if text.trim().is_empty() => SettingsFile::default(),
            read => read.map_err(|error| refuse(Some(error.line()), error.to_string()))?,
        };
        let warn = |about: &str, message| {
            Diagnostic::warning(
                path,
                text.lines().position(|line| line.contains(about)).map(|index| index + 1),
                message,
            )
        };
        let mut settings = Self::default();
        for entry in file.permissions.and_then(|it| it.deny).into_iter().flatten() {
            match entry.parse::<ToolRule>() {
                Err(error) => {
                    settings.warnings.push(warn(&entry, format!("{error}, so it denies nothing")));
                }
                Ok(_) => settings.deny.push(entry),
            }
        }
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        let allow =
            json.pointer("/permissions/allow").and_then(Value::as_array).into_iter().flatten();
        settings.allow = allow.filter_map(Value::as_str).map(String::from).collect();
        for (pointer, known) in
            [("", ["permissions", "$schema"]), ("/permissions", ["allow", "deny"])]
        {
            let keys = json.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
            let is_empty = |value: &Value| value.as_array().is_some_and(Vec::is_empty);
            let others =
                keys.filter(|(key, value)| !known.contains(&key.as_str()) && !is_empty(value));
            settings.passed_over.extend(others.map(|(key, _)| {
                warn(&format!("{key:?}"), format!("the key {key:?} is not honoured"))
            }));
        }
        Ok(settings)
    }
}

/// A denial that was written for a folder above the workspace, in a form that means the same from anywhere.
pub(crate) fn from_folder(folder: &Path, text: String) -> String {
    let is_of_paths =
        |rule: &ToolRule| ["Read", "Edit", "Write", "Glob", "Grep"].iter().any(|it| rule.names(it));
    let rule = text.parse::<ToolRule>().ok().filter(is_of_paths);
    let Some((name, pattern)) = rule.as_ref().and_then(|it| Some((it.name(), &**it.pattern()?)))
    else {
        return text;
    };
    if ["//", "~/", "!"].iter().any(|it| pattern.starts_with(it)) {
        return text;
    }
    let (rest, folder) =
        (pattern.trim_start_matches("./"), globset::escape(&folder.to_string_lossy()));
    // A single name matches at any depth.
    let depth =
        if rest.trim_end_matches("/**").trim_end_matches('/').contains('/') { "" } else { "**/" };
    format!("{name}(/{folder}/{depth}{})", rest.trim_start_matches('/'))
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
