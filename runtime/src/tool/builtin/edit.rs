//! The `Edit` tool.

use deputize_actors::prompt::tools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, SeenFiles};
use super::workspace::Workspace;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;

/// What an edit may make of a file, since a short string replaced everywhere can multiply it.
const MAX_EDITED_BYTES: usize = 32 << 20;

pub(super) fn tool() -> Tool {
    Tool::new("Edit", tools::EDIT, Handler).with_traits(|it| (it.scoped, it.ordered) = (true, true))
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

struct Handler;

impl ToolHandler for Handler {
    type Arguments = Arguments;
    type Output = String;

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        let seen_files = SeenFiles::of(&context);
        Workspace::of(&context, "Edit")?
            .run(move |workspace| edit(workspace, &seen_files, &arguments))
            .await
    }
}

/// It applies to the file as it is now, so it keeps whatever others have changed elsewhere in it.
fn edit(
    workspace: &Workspace,
    seen_files: &SeenFiles,
    arguments: &Arguments,
) -> Result<String, ToolError> {
    let name = &arguments.file_path;
    let (_writer, path) = (change::lock(), workspace.resolve_for_writing(name)?);
    let before = change::contents(&path).map_err(|error| format!("{name}: {error}."))?;
    let text = str::from_utf8(&before).map_err(|_| format!("Not edited: {name} is not UTF-8."))?;
    // `Read` shows no carriage returns, so a model sends none.
    let has_crlf =
        text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count();
    let as_in_file = |it: &str| {
        if has_crlf { it.replace("\r\n", "\n").replace('\n', "\r\n") } else { it.into() }
    };
    let (old, new) = (as_in_file(&arguments.old_string), as_in_file(&arguments.new_string));

    let count = match text.matches(&old).count() {
        _ if old.is_empty() || old == new => {
            Err("Not edited: old_string must have text, and differ from new_string.")?
        }
        0 => Err(format!("Not edited: old_string is not in {name}. Read it again."))?,
        count if count.saturating_mul(new.len()) > MAX_EDITED_BYTES => {
            Err("Not edited: the file would pass 32 MiB.")?
        }
        count if count == 1 || arguments.replace_all == Some(true) => count,
        count => Err(format!(
            "Not edited: old_string is in {name} {count} times. Give more of its context, or set replace_all."
        ))?,
    };
    let after = text.replace(&old, &new);
    change::replace(&path, after.as_bytes()).map_err(|error| format!("{name}: {error}."))?;
    if seen_files.knows(&path, &before) == Some(true) {
        seen_files.saw(&path, after.as_bytes());
    }
    Ok(format!(
        "Edited {} in {count} {}.",
        workspace.show(&path),
        if count == 1 { "place" } else { "places" }
    ))
}
