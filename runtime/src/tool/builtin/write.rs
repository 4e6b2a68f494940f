//! The `Write` tool.

use std::io::ErrorKind;

use deputize_actors::prompt::tools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change;
use super::seen::{Knowledge, SeenFiles};
use super::text::TextFile;
use super::workspace::Workspace;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;

pub(super) fn tool() -> Tool {
    Tool::new("Write", tools::WRITE, Handler)
        .with_traits(|it| (it.scoped, it.ordered) = (true, true))
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    file_path: String,
    content: String,
}

struct Handler;

impl ToolHandler for Handler {
    type Arguments = Arguments;
    type Output = String;

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        let seen_files = SeenFiles::of(&context);
        Workspace::of(&context, "Write")?
            .run(move |workspace| write(workspace, &seen_files, &arguments))
            .await
    }
}

fn write(
    workspace: &Workspace,
    seen_files: &SeenFiles,
    arguments: &Arguments,
) -> Result<String, ToolError> {
    let (name, content) = (&arguments.file_path, &arguments.content);
    let (_writer, path) = (change::lock(), workspace.resolve_for_writing(name)?);
    let (verb, bytes) = match change::contents(&path) {
        Ok(old) => {
            let file = replaceable(&old, seen_files.knowledge(&path, &old));
            (
                "Replaced",
                file.map_err(|why| format!("Not written: {name} {why}."))?.rewritten(content),
            )
        }
        Err(_) if path.is_symlink() => Err(format!(
            "Not written: {name} is a link to a file that does not exist. Write that file by its own name."
        ))?,
        Err(error) if error.kind() == ErrorKind::NotFound => ("Created", content.as_bytes().into()),
        Err(error) => Err(format!("{name}: {error}."))?,
    };
    change::replace(&path, &bytes).map_err(|error| format!("{name}: {error}."))?;
    seen_files.wrote(&path, &bytes);
    Ok(format!("{verb} {}.", workspace.show(&path)))
}

/// The file, if the agent has seen all that would be lost with it. Otherwise, why not and what to do.
fn replaceable(contents: &[u8], knowledge: Knowledge) -> Result<TextFile, String> {
    let file = TextFile::decode(contents)?;
    match knowledge {
        Knowledge::Whole => Ok(file),
        Knowledge::None => Err("exists. Read it first".into()),
        Knowledge::Stale => Err("has changed since you read it. Read it again".into()),
        Knowledge::Cut => {
            Err("has a line that is too long to be shown whole. Change it with Edit".into())
        }
        Knowledge::UpTo(line) => Err(format!(
            "has lines that you have not seen. Read on with offset {}, or change it with Edit",
            line + 1
        )),
    }
}
