//! The `Skill` tool.

use deputize_actors::prompt::tools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::workspace::Workspace;
use super::{DeniedPaths, ToolContext, ToolError, ToolHandler, read};
use crate::Tool;
use crate::definition::Skill;

pub(super) fn tool() -> Tool {
    Tool::new("Skill", tools::SKILL, Handler).read_only()
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    skill: String,
    /// Path within the skill's folder
    file: Option<String>,
    /// First line of that file
    offset: Option<usize>,
}

struct Handler;

impl ToolHandler for Handler {
    type Arguments = Arguments;
    type Output = String;

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        let (skills, name) = (context.profile().skills(), arguments.skill.trim());
        let skill =
            skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
                let own: Vec<&str> = skills.iter().map(|skill| skill.name.as_str()).collect();
                format!("You have no skill {name:?}. Your skills: {}.", own.join(", "))
            })?;
        let Some(file_path) = arguments.file.filter(|file| !file.is_empty()) else {
            return body(skill, &context);
        };
        let folder = skill.folder.clone().ok_or("This skill has no files.")?;
        let arguments = read::Arguments { file_path, offset: arguments.offset, limit: None };
        let read = move |folder: &Workspace| Ok(read::read(folder, &arguments)?.text);
        Workspace::elsewhere(&context, "Read", folder)?.run(read).await
    }
}

/// A skill's instructions, with its folder filled in.
fn body(skill: &Skill, context: &ToolContext) -> Result<String, ToolError> {
    let Some(folder) = &skill.folder else { return Ok(skill.body.clone()) };
    if DeniedPaths::of(context, &["Read"])?.covers(&folder.join("SKILL.md"), false) {
        return Err(format!(
            "Your tool list does not allow the files of the skill {:?}.",
            skill.name
        )
        .into());
    }
    Ok(skill.body.replace("${CLAUDE_SKILL_DIR}", &folder.to_string_lossy()))
}
