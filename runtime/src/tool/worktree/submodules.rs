//! Giving a worktree the submodules that the main checkout has, with no network.
//!
//! Each is a clone that borrows the objects of the main checkout's. An agent can change that clone's
//! settings, so once it is made, git is only ever run with the original's.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::snapshot::Scratch;
use super::text;

const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Submodule {
    /// From the top of the checkout.
    pub(super) path: String,
    /// The main checkout's.
    git_dir: PathBuf,
    commit: String,
}

impl Submodule {
    /// Whether its files in a checkout differ from its commit.
    pub(super) async fn has_changes(
        &self,
        git: &Git,
        root: &Path,
        ignored_count: bool,
    ) -> io::Result<bool> {
        let folder = root.join(&self.path);
        if folder.canonicalize().ok().as_ref() != Some(&folder) {
            return Ok(true);
        }
        let git = git.of(&self.git_dir, &folder).without_local_filters().await?;
        let scratch = Scratch::new(&git, &self.commit).await?;
        scratch.git.run(&["update-index", "-q", "--ignore-submodules", "--refresh"]).await?;
        let changed =
            scratch.git.run(&["diff-files", "--name-only", "--ignore-submodules=all"]).await?;
        let others =
            ["ls-files", "--others", "--directory", "--no-empty-directory", "--exclude-standard"];
        let others = others.get(..others.len() - usize::from(ignored_count)).unwrap_or_default();
        Ok(!changed.is_empty() || !scratch.git.run(others).await?.is_empty())
    }
}

/// The path and commit of each submodule of a commit.
pub(super) async fn links(git: &Git, commit: &str) -> io::Result<Vec<(String, String)>> {
    let link = |entry: &String| {
        let (commit, path) = entry.strip_prefix("160000 commit ")?.split_once('\t')?;
        Some((path.into(), commit.into()))
    };
    Ok(git
        .list(&["ls-tree", "-r", "-d", "-z", "--full-tree", commit])
        .await?
        .iter()
        .filter_map(link)
        .collect())
}

/// Checks out in `root` each submodule of `commit`, at any depth, whose objects the checkout at `main` has.
pub(super) async fn fill(
    git: &Git,
    commit: &str,
    common: &Path,
    main: &Path,
    root: &Path,
) -> io::Result<Vec<Submodule>> {
    let (mut filled, mut level) = (Vec::new(), links(&git.of(common, common), commit).await?);
    for _ in 0..MAX_DEPTH {
        for (path, commit) in std::mem::take(&mut level) {
            let (original, copy) = (main.join(&path), root.join(&path));
            let Some(git_dir) = git_dir_of(git, &original, common, &commit).await else { continue };
            // A sparse checkout may have left it out.
            if copy.canonicalize().ok().as_ref() != Some(&copy) {
                continue;
            }
            let cloning = git.finding(root).writing(&copy);
            let clone = [
                "-c",
                "protocol.file.allow=always",
                "clone",
                "--quiet",
                "--shared",
                "--no-checkout",
                "--template=",
            ];
            cloning.run(&[&clone[..], &[text(&git_dir)?, text(&copy)?]].concat()).await?;
            let inside = cloning.of(&copy.join(".git"), &copy);
            inside.run(&["checkout", "--quiet", "--detach", &commit]).await?;
            let nested = links(&inside, &commit).await?;
            level.extend(
                nested.into_iter().map(|(inner, commit)| (format!("{path}/{inner}"), commit)),
            );
            filled.push(Submodule { path, git_dir, commit });
        }
    }
    Ok(filled)
}

/// The repository of a submodule that is checked out, if it is the project's own and has this commit.
async fn git_dir_of(git: &Git, folder: &Path, common: &Path, commit: &str) -> Option<PathBuf> {
    folder.join(".git").symlink_metadata().ok()?;
    let git = git.finding(folder);
    let git_dir = PathBuf::from(git.run(&["rev-parse", "--absolute-git-dir"]).await.ok()?);
    git.run(&["cat-file", "-e", commit]).await.ok()?;
    (git_dir.starts_with(common) || git_dir.starts_with(folder)).then_some(git_dir)
}
