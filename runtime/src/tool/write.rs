//! The `Write` tool.

use std::io::ErrorKind;

use schemars::JsonSchema;
use serde::Deserialize;

use super::change::{self, Witness};
use super::workspace::Workspace;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;

pub(super) fn tool() -> Tool {
    Tool::new("Write", "Create a file, or replace one that you have read.", Handler)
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
        let witness = Witness::of(&context);
        Workspace::of(&context, "Write")?
            .run(move |workspace| write(workspace, &witness, &arguments))
            .await
    }
}

fn write(
    workspace: &Workspace,
    witness: &Witness,
    arguments: &Arguments,
) -> Result<String, ToolError> {
    let (name, content) = (&arguments.file_path, arguments.content.as_bytes());
    let (_writer, path) = (change::lock(), workspace.resolve_for_writing(name)?);
    let verb = match change::contents(&path).map(|old| witness.knows(&path, &old)) {
        Ok(Some(true)) => "Replaced",
        Ok(Some(false)) => {
            Err(format!("Not written: {name} has changed since you read it. Read it again."))?
        }
        Ok(None) => Err(format!("Not written: {name} exists. Read it first."))?,
        Err(error) if error.kind() == ErrorKind::NotFound => "Created",
        Err(error) => Err(format!("{name}: {error}."))?,
    };
    change::replace(&path, content).map_err(|error| format!("{name}: {error}."))?;
    witness.saw(&path, content);
    Ok(format!("{verb} {}.", workspace.show(&path)))
}
