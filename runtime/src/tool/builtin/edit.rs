//! The `Edit` tool.

use deputize_actors::prompt::tools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change;
use super::seen::{Knowledge, SeenFiles};
use super::text::{TextFile, as_shown};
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
    let file = TextFile::decode(&before).map_err(|why| format!("Not edited: {name} {why}."))?;
    let (old, new) = (as_shown(&arguments.old_string), &arguments.new_string);

    let count = match file.count(&old) {
        _ if old.is_empty() || old == as_shown(new) => {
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
    let after = file.edited(&old, new);
    change::replace(&path, &after).map_err(|error| format!("{name}: {error}."))?;
    if seen_files.knowledge(&path, &before) == Knowledge::Whole {
        seen_files.wrote(&path, &after);
    }
    Ok(format!(
        "Edited {} in {count} {}.",
        workspace.show(&path),
        if count == 1 { "place" } else { "places" }
    ))
}
