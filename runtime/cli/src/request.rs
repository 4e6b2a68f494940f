//! Showing a person what waits for them, and reading what they type.

use std::fmt::Write;
use std::io::Read;

use console::style;
use deputize::hook::{ApprovalRequest, Decision};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::output::{inert, one_line};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// All of a request, with nothing cut: a question with its options, an edit as a diff, a command in full.
pub(crate) fn describe(request: &ApprovalRequest) -> String {
    let (who, id) = (one_line(&request.label), request.id);
    if let Some(asked) = request.question() {
        let options =
            (1..).zip(&asked.options).map(|(number, it)| format!("\n  {number}. {}", one_line(it)));
        return options
            .fold(format!("{id}. {who} asks: {}", indented(&asked.question)), |text, option| {
                text + &option
            });
    }
    let mut text = format!(
        "{id}. {who} wants to call {}:",
        style(one_line(&request.tool)).for_stderr().bold()
    );
    let change = change(request);
    for (name, value) in request.arguments.as_object().into_iter().flatten() {
        if change.is_none() || !["old_string", "new_string", "content"].contains(&name.as_str()) {
            let value = value.as_str().map_or_else(|| value.to_string(), String::from);
            let _ = write!(text, "\n  {}: {}", one_line(name), indented(&value));
        }
    }
    text + &change.map(|(old, new)| diff(&old, new)).unwrap_or_default()
}

/// What to type.
pub(crate) fn choices(request: &ApprovalRequest) -> String {
    match (&request.rule, request.question().is_some_and(|it| it.options.is_empty())) {
        (Some(rule), _) => format!(
            "Allow? [y]es, [n]o, [a]ll of {} for this session, or a reason to refuse",
            one_line(rule)
        ),
        (None, true) => "Your answer".into(),
        (None, false) => "A number, or your own answer".into(),
    }
}

/// Anything but a yes denies a call.
pub(crate) fn decision(request: &ApprovalRequest, line: &str) -> Decision {
    let line = line.trim();
    match (&request.rule, line.to_lowercase().as_str()) {
        (_, "") | (Some(_), "n" | "no") => Decision::deny(""),
        (Some(_), "y" | "yes") => Decision::approve(),
        (Some(rule), "a" | "all") => Decision::approve_for_session(rule.clone()),
        (Some(_), _) => Decision::deny(line),
        (None, _) => answer(request, line),
    }
}

/// A number stands for that option, unless it is an option itself.
pub(crate) fn answer(request: &ApprovalRequest, text: &str) -> Decision {
    let options = request.question().map(|it| it.options).unwrap_or_default();
    let number =
        text.trim().parse::<usize>().ok().filter(|_| !options.iter().any(|it| it == text.trim()));
    Decision::answer(
        number.and_then(|it| options.get(it.checked_sub(1)?)).map_or(text, String::as_str),
    )
}

/// The name that decisions are recorded under.
pub(crate) fn user() -> String {
    let named = ["USER", "LOGNAME", "USERNAME"].into_iter().filter_map(|it| std::env::var(it).ok());
    named.into_iter().find(|it| !it.trim().is_empty()).unwrap_or_else(|| "the command line".into())
}

fn indented(text: &str) -> String {
    inert(text).replace('\n', "\n    ")
}

/// The text before and after, if the call changes a file.
fn change(request: &ApprovalRequest) -> Option<(String, &str)> {
    let text = |name| request.arguments.get(name).and_then(Value::as_str);
    match &*request.tool {
        "Edit" => Some((text("old_string")?.into(), text("new_string")?)),
        "Write" => {
            let mut old = String::new();
            let path = request.workspace.join(text("file_path")?).canonicalize().ok();
            let file = path
                .filter(|it| it.is_file() && it.starts_with(&request.workspace))
                .and_then(|it| std::fs::File::open(it).ok());
            // If it cannot be read, all of the new text is shown as added.
            let _ = file.map(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut old));
            Some((old.replace("\r\n", "\n"), text("content")?))
        }
        _ => None,
    }
}

fn diff(old: &str, new: &str) -> String {
    let (diff, mut text) = (
        TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(old, new),
        String::new(),
    );
    for hunk in diff.unified_diff().iter_hunks() {
        let _ = write!(text, "\n  {}", style(hunk.header()).for_stderr().dim());
        for change in hunk.iter_changes() {
            let line =
                style(format!("{}{}", change.tag(), inert(change.value().trim_end_matches('\n'))))
                    .for_stderr();
            let _ = write!(
                text,
                "\n  {}",
                match change.tag() {
                    ChangeTag::Delete => line.red(),
                    ChangeTag::Insert => line.green(),
                    ChangeTag::Equal => line,
                }
            );
        }
    }
    text
}
