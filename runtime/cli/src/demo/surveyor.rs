//! The stand-in's rules for a surveyor.

use std::sync::Arc;

use deputize::model::{Reply, Request, ToolResult};
use serde_json::json;

use super::between;

pub(super) const TASK: &str = "Count the files and TODOs in this folder: ";
pub(super) const FIRST_TODO: &str = "Where is your first TODO?";
pub(super) const LINES: &str = "How many lines of text do your files have?";

pub(super) fn reply(request: &Request) -> Reply {
    let folder = request.origin().task.trim_start_matches(TASK);
    match (request.last_text(), request.last_results()) {
        (Some(mail), _) if mail.starts_with(TASK) => count_calls(Reply::default(), folder, "*"),
        (Some(mail), _) if mail.contains(FIRST_TODO) => Reply::call(
            "Grep",
            json!({ "pattern": "TODO", "path": folder, "output_mode": "content", "head_limit": 1 }),
        ),
        (Some(_), _) => {
            Reply::call("Grep", json!({ "pattern": "^", "path": folder, "output_mode": "count" }))
        }
        (None, [found]) => Reply::text(match matching_lines(&found.content) {
            Some(lines) => format!("{lines} lines"),
            None => found.content.lines().next().unwrap_or_default().chars().take(160).collect(),
        }),
        (None, results) => Reply::text(match Counts::of(results) {
            Some(Counts { files, todos }) => format!("{files} files, {todos} TODOs"),
            None => "The folder could not be read.".into(),
        }),
    }
}

/// Adds the two calls whose results [`Counts::of`] reads.
pub(super) fn count_calls(reply: Reply, folder: &str, files: &str) -> Reply {
    let todos = json!({ "pattern": "TODO", "path": folder, "glob": files, "output_mode": "count" });
    reply.and_call("Glob", json!({ "pattern": files, "path": folder })).and_call("Grep", todos)
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) files: usize,
    pub(super) todos: usize,
}

impl Counts {
    /// From the results of [`count_calls`].
    pub(super) fn of(results: &[Arc<ToolResult>]) -> Option<Self> {
        let [.., glob, grep] = results else { return None };
        if glob.is_error || grep.is_error {
            return None;
        }
        let last = glob.content.lines().last().unwrap_or_default();
        let files = match between(last, " of ", " files. Narrow") {
            Some(total) => total.parse().ok()?,
            None if last == "No files found." => 0,
            None => glob.content.lines().count(),
        };
        Some(Self { files, todos: matching_lines(&grep.content)? })
    }

    /// From a surveyor's report.
    pub(super) fn reported(report: &str) -> Option<Self> {
        let (files, todos) = report.strip_suffix(" TODOs")?.split_once(" files, ")?;
        Some(Self { files: files.parse().ok()?, todos: todos.parse().ok()? })
    }
}

/// The total of a `Grep` that counted.
fn matching_lines(output: &str) -> Option<usize> {
    output.lines().rev().find_map(|line| match line {
        "No matches found." => Some(0),
        _ => line.strip_prefix('[')?.split_once(" matching lines in ")?.0.parse().ok(),
    })
}
