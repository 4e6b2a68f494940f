//! A place of its own for an agent to work in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The git worktree of an agent that has `isolation: "worktree"`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
        Self { path, branch, base, root, git_dir }
    }

    /// The repository's own git directory. `git_dir` is `worktrees/NAME` inside it.
    pub fn common_dir(&self) -> &Path {
        self.git_dir.ancestors().nth(2).unwrap_or(&self.git_dir)
    }
}
