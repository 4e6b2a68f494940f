//! The `Glob` tool.

use std::path::Path;

use deputize_actors::prompt::tools;
use globset::GlobBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::listing::Listing;
use super::workspace::Workspace;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;

const MAX_FILES: usize = 200;

pub(super) fn tool() -> Tool {
    Tool::new("Glob", tools::GLOB, Handler).read_only().with_traits(|it| it.scoped = true)
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    /// Folder to search
    path: Option<String>,
}

struct Handler;

impl ToolHandler for Handler {
    type Arguments = Arguments;
    type Output = String;

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        Workspace::of(&context, "Glob")?.run(move |workspace| find(workspace, &arguments)).await
    }
}

fn find(workspace: &Workspace, arguments: &Arguments) -> Result<String, ToolError> {
    let start = workspace.resolve(arguments.path.as_deref().unwrap_or_default())?;
    let matches = file_matcher(workspace, &start, &arguments.pattern)?;
    let mut page = Listing::new(0, MAX_FILES);
    for file in workspace.files(&start).filter(|file| matches(file)) {
        page.push(workspace.show(&file));
    }
    let note = match page.total() {
        0 => Some("No files found.".into()),
        total => {
            page.next().map(|shown| format!("[{shown} of {total} files. Narrow the pattern.]"))
        }
    };
    Ok(page.finish(note))
}

/// A test of the files under `start`. A pattern with no `/` matches a name at any depth, and any
/// other a path from `start` or from the workspace's root.
pub(super) fn file_matcher<'a>(
    workspace: &'a Workspace,
    start: &'a Path,
    pattern: &str,
) -> Result<impl Fn(&Path) -> bool + use<'a>, ToolError> {
    let inside = Path::new(pattern).strip_prefix(workspace.root()).unwrap_or(Path::new(pattern));
    if inside.has_root() || inside.iter().any(|part| part == "..") {
        return Err(format!("{pattern} is outside the workspace. Use a pattern inside it.").into());
    }
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let glob = format!("{anywhere}{}", inside.to_string_lossy().trim_start_matches("./"));
    let glob = GlobBuilder::new(&glob).literal_separator(true).build()?;
    // A set reports a pattern that is too large, where a single matcher would panic.
    let glob = globset::GlobSetBuilder::new().add(glob).build()?;
    let from = move |base: &Path, file: &Path| {
        file.strip_prefix(base).is_ok_and(|path| glob.is_match(path))
    };
    Ok(move |file: &Path| from(start, file) || from(workspace.root(), file))
}
