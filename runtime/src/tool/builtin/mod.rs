//! The tools that every runtime has.

#[cfg(feature = "commands")]
mod bash;
pub(super) mod change;
mod denied_paths;
mod edit;
#[cfg(feature = "web")]
mod fetch;
mod glob;
mod grep;
mod listing;
mod read;
#[cfg(feature = "web")]
pub(crate) mod search;
mod seen;
mod skill;
mod text;
mod walk;
mod workspace;
mod write;

pub(crate) use self::denied_paths::DeniedPaths;
#[cfg(feature = "web")]
pub use self::fetch::is_public_address;
use super::permission::PatternCheck;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;

pub(super) const NAMES: &[&str] = &[
    "Read",
    "Glob",
    "Grep",
    "Skill",
    "Write",
    "Edit",
    deputize_actors::protocol::ASK_USER,
    "CronCreate",
    "CronList",
    "CronDelete",
    #[cfg(feature = "commands")]
    "Bash",
    #[cfg(feature = "commands")]
    deputize_actors::protocol::WORKTREE_TOOL,
    #[cfg(feature = "web")]
    "WebFetch",
];

/// A tool, with the meaning of its patterns unless it enforces them itself.
pub(super) type CheckedTool = (Tool, Option<PatternCheck>);

/// Patterns as paths, for a tool with a `file_path`.
pub(super) const PATH_CHECK: PatternCheck = workspace::within_patterns;

/// Whether a file is in an agent's workspace, is not git's own, and is not denied.
#[cfg(feature = "commands")]
pub(super) fn may_change(context: &ToolContext, file: &std::path::Path) -> bool {
    let workspace = workspace::Workspace::elsewhere(context, "Edit", context.workspace().into());
    workspace
        .ok()
        .zip(file.to_str())
        .is_some_and(|(workspace, file)| workspace.resolve_for_writing(file).is_ok())
}

pub(super) fn for_files() -> Vec<CheckedTool> {
    let reading =
        [read::tool(), glob::tool(), grep::tool(), skill::tool()].map(|tool| (tool, None));
    let writing = [write::tool(), edit::tool()].map(|tool| (tool, Some(PATH_CHECK)));
    reading.into_iter().chain(writing).collect()
}

#[cfg(feature = "commands")]
pub(super) fn for_commands(
    shell: crate::support::process::Shell,
    worktrees: super::worktree::GitWorktrees,
) -> CheckedTool {
    (bash::tool(shell, worktrees), Some(bash::within_patterns))
}

#[cfg(feature = "web")]
pub(super) fn for_the_web(private_hosts: Vec<String>) -> CheckedTool {
    (fetch::tool(private_hosts), Some(fetch::within_patterns))
}
