//! The `Write` tool.

use std::io::ErrorKind;

use deputize_actors::prompt::tools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, SeenFiles};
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
    let (name, content) = (&arguments.file_path, arguments.content.as_bytes());
    let (_writer, path) = (change::lock(), workspace.resolve_for_writing(name)?);
    let verb = match change::contents(&path).map(|old| seen_files.knows(&path, &old)) {
        Ok(Some(true)) => "Replaced",
        Ok(Some(false)) => {
            Err(format!("Not written: {name} has changed since you read it. Read it again."))?
        }
        Ok(None) => Err(format!("Not written: {name} exists. Read it first."))?,
        Err(error) if error.kind() == ErrorKind::NotFound => "Created",
        Err(error) => Err(format!("{name}: {error}."))?,
    };
    change::replace(&path, content).map_err(|error| format!("{name}: {error}."))?;
    seen_files.saw(&path, content);
    Ok(format!("{verb} {}.", workspace.show(&path)))
}
