//! A place of its own for an agent to work in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The tool with which an agent sees, merges or discards a delegate's worktree.
pub const WORKTREE_TOOL: &str = "Worktree";

/// The git worktree of an agent that has `isolation: "worktree"`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Worktree {
    /// The folder that the agent works in.
    pub path: Arc<Path>,
    /// The branch that was made for it.
    pub branch: String,
    /// The commit that it began at.
    pub base: String,
    /// The top of the checkout, which is `path` unless the workspace is a folder within it.
    pub root: PathBuf,
    /// Where git keeps its own files for it, inside the repository's.
    pub git_dir: PathBuf,
    /// The parent's uncommitted files that it could not be given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<String>,
    /// The files in which the parent's work was brought in with conflict markers, for the agent to resolve.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<String>,
    /// The work that it held when it was last left. `None` while an agent works in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Arc<WorktreeChanges>>,
}

/// How a worktree differs from the commit that it began at.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WorktreeChanges {
    /// The first 200 files that were changed, made or deleted, whether or not that is committed. Those that
    /// the parent may not read are left out.
    pub files: Vec<String>,
    /// How many there are in all.
    pub total_files: usize,
    /// The short id and the subject of each of the last 50 commits, the oldest first.
    pub commits: Vec<String>,
}

#[doc(hidden)]
impl Worktree {
    pub fn new(
        path: Arc<Path>,
        branch: String,
        base: String,
        root: PathBuf,
        git_dir: PathBuf,
    ) -> Self {
        let (lacks, conflicts) = (Vec::new(), Vec::new());
        Self { path, branch, base, root, git_dir, lacks, conflicts, changes: None }
    }

    /// The repository's own git directory. `git_dir` is `worktrees/NAME` inside it.
    pub fn common_dir(&self) -> &Path {
        self.git_dir.ancestors().nth(2).unwrap_or(&self.git_dir)
    }
}
