//! What the sandbox must keep from one agent's command.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::super::denied_paths::DeniedPaths;
use super::{ToolContext, ToolError};
use crate::support::process::Confinement;
use crate::support::text_file;
use crate::tool::worktree::private_git_dir;

/// What git obeys, in each folder that holds a repository, a submodule or a worktree.
const GIT_SETTINGS: [&str; 4] = ["config", "hooks", "config.worktree", "commondir"];
/// The folders of a repository that hold no other.
const BULK: [&str; 4] = ["objects", "refs", "logs", "lfs"];

/// Files that would redirect git, and that cannot be protected since they do not exist. If a
/// command has made one, it is removed when this is dropped.
pub(super) struct MustStayAbsent(Vec<PathBuf>);

impl Drop for MustStayAbsent {
    fn drop(&mut self) {
        for path in &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}

/// Adds the agent's workspace and denials to the host's sandbox. It reads the disk, so it blocks.
pub(super) fn confine(
    confinement: &mut Confinement,
    context: &ToolContext,
) -> Result<MustStayAbsent, ToolError> {
    let mut absent = Vec::new();
    if context.profile().is_read_only() {
        confinement.sandbox.writable.clear();
    } else {
        let writable = &mut confinement.sandbox.writable;
        *writable = writable.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        writable.push(context.workspace().into());
        writable.extend(context.worktree().map(|it| private_git_dir(&it.root)));
        if !confinement.sandbox.off {
            reserve_private_files(confinement, context);
            absent = protect_git(confinement, context.main_workspace());
        }
        confinement.read_only.extend(DeniedPaths::of(context, &["Write", "Edit"])?.find());
    }
    if let Some(worktree) = context.worktree() {
        let (root, objects) = (&worktree.root, worktree.common_dir().join("objects"));
        // Through a link, an agent in the main checkout could have any denied folder shown.
        let objects = objects.canonicalize().ok().filter(|real| *real == objects);
        confinement.needed.extend([root.clone(), private_git_dir(root)].into_iter().chain(objects));
    }
    confinement.hidden.extend(DeniedPaths::of(context, &["Read"])?.find());
    Ok(MustStayAbsent(absent))
}

/// Only a file that exists can be hidden, and SQLite would trust one that a command had made.
fn reserve_private_files(confinement: &Confinement, context: &ToolContext) {
    for file in context.profile().private_files().iter().filter(|it| confinement.may_write(it)) {
        let _ = File::create_new(file);
    }
}

/// Gives the settings that must stay absent.
fn protect_git(confinement: &mut Confinement, workspace: &Path) -> Vec<PathBuf> {
    let top = workspace.ancestors().find_map(|folder| folder.join(".git").canonicalize().ok());
    let Some(top) = top.filter(|top| confinement.may_write(top)) else { return Vec::new() };
    if !top.is_dir() {
        confinement.read_only.push(top);
        return Vec::new();
    }
    let mut absent = Vec::new();
    let config = text_file::read(&top.join("config")).unwrap_or_default();
    for git_dir in git_dirs(top) {
        // Only what exists can be protected. Git minds an empty `commondir`, but not the others.
        if config.to_lowercase().contains("worktreeconfig") {
            let _ = File::create_new(git_dir.join("config.worktree"));
        }
        if git_dir.join("config").exists() && !git_dir.join("commondir").exists() {
            let _ = fs::create_dir(git_dir.join("hooks"));
            absent.push(git_dir.join("commondir"));
        }
        confinement.read_only.extend(GIT_SETTINGS.map(|name| git_dir.join(name)));
    }
    absent
}

/// A repository's own folder, and those of its submodules and worktrees. Each is known by the files
/// that are protected in it, since a command can move any other, such as `HEAD`.
fn git_dirs(top: PathBuf) -> Vec<PathBuf> {
    let is_git_dir =
        |folder: &Path| ["config", "commondir"].iter().any(|name| folder.join(name).is_file());
    let is_bulk = |entry: &DirEntry| {
        BULK.iter().any(|name| entry.file_name() == *name)
            && entry.path().parent().is_some_and(is_git_dir)
            && !is_git_dir(entry.path())
    };
    let inner = ["modules", "worktrees"].map(|name| top.join(name)).into_iter().flat_map(|start| {
        let walk = WalkDir::new(start).follow_root_links(false).into_iter();
        walk.filter_entry(|entry| entry.file_type().is_dir() && !is_bulk(entry)).flatten()
    });
    inner.map(DirEntry::into_path).filter(|folder| is_git_dir(folder)).chain([top]).collect()
}
