//! Bringing a worktree's work into a workspace, as uncommitted changes.
//!
//! All is worked out in git's objects, so a conflict changes nothing. Then each file is replaced at once. A
//! merge that a crash cut short is simply made again, since what is already there merges with itself.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use deputize_actors::prompt::worktrees::list;
use deputize_actors::protocol::Worktree;
use tokio::sync::OwnedMutexGuard;

use super::make::top_of;
use super::private::PrivateRepository;
use super::record::{Record, Stage, Stamp};
use super::snapshot::{self, Change, Scratch};
use super::{GitWorktrees, files, text};
use crate::support::text_file;
use crate::tool::builtin::change;

/// All that a worktree holds, committed or not.
#[derive(Debug)]
pub(super) struct Work {
    pub(super) tree: String,
    pub(super) changes: Vec<Change>,
    /// The submodules and nested repositories that have changes, which no tree holds.
    unmergeable: Vec<String>,
}

/// What a merge came to.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Merge {
    /// The work is in the workspace, uncommitted, and the worktree and its branch are gone.
    #[non_exhaustive]
    Merged {
        /// The files that it changed, made or deleted.
        files: Vec<String>,
    },
    /// Nothing was changed. When the agent is next sent a message, its worktree gets the conflicts to resolve.
    #[non_exhaustive]
    Conflict {
        /// The files that both sides changed.
        files: Vec<String>,
    },
}

/// The steps that are left once nothing can conflict.
struct Plan {
    top: PathBuf,
    changes: Vec<Change>,
    /// Holds the new files.
    staged: Scratch,
    /// Each file as it was when the merge was worked out.
    stamps: BTreeMap<String, Option<Stamp>>,
}

impl Work {
    pub(super) fn paths(&self) -> Vec<&str> {
        self.changes.iter().map(|it| &*it.path).collect()
    }
}

impl GitWorktrees {
    pub(super) async fn work_of(&self, record: &Record) -> io::Result<Work> {
        let (Worktree { root, branch, base, .. }, mut unmergeable) = (&record.worktree, Vec::new());
        let main = self.main_git(&record.worktree);
        let tree = if root.is_dir() {
            let git = self.git_in(&record.worktree).await?;
            let mut paths = snapshot::uncommitted(&git).await?;
            unmergeable.extend(paths.extract_if(.., |path| !snapshot::is_plain(root, path)));
            unmergeable.extend(self.changed_submodules(record, false).await?);
            let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
            snapshot::tree_with(&git, root, self.tip_of(&record.worktree).await?.as_str(), &paths)
                .await?
        } else {
            main.run(&["rev-parse", &format!("refs/heads/{branch}^{{tree}}")]).await?
        };
        let changes = snapshot::changes(&main, base, &tree).await?;
        let is_unfit =
            |it: &&Change| it.is_submodule || it.path.contains(char::REPLACEMENT_CHARACTER);
        unmergeable.extend(changes.iter().filter(is_unfit).map(|it| it.path.clone()));
        unmergeable.sort();
        unmergeable.dedup();
        Ok(Work { tree, changes, unmergeable })
    }

    /// A checkout that is on another commit than its branch has work in two places, and only a person
    /// can say which is meant.
    async fn tip_of(&self, worktree: &Worktree) -> io::Result<String> {
        let git = self.git.of(&worktree.git_dir, &worktree.root);
        let head = git.run(&["rev-parse", "HEAD"]).await?;
        if git.holds(&head, &format!("refs/heads/{}", worktree.branch)).await {
            return Ok(head);
        }
        Err(io::Error::other(format!(
            "its HEAD lacks commits of its branch; check out {} there",
            worktree.branch
        )))
    }

    /// The changes to these paths, as a patch.
    pub(super) async fn patch(
        &self,
        record: &Record,
        work: &Work,
        paths: &[&str],
    ) -> io::Result<String> {
        let diff = [
            "-c",
            "core.quotePath=false",
            "diff-tree",
            "-r",
            "-p",
            "--no-ext-diff",
            "--no-textconv",
        ];
        let git = self.main_git(&record.worktree);
        git.run_on(&[&diff[..], &[&record.worktree.base, &work.tree]].concat(), paths).await
    }

    /// Merges `work` into a workspace, and removes the worktree.
    pub(super) async fn merge(
        &self,
        turn: OwnedMutexGuard<()>,
        mut record: Record,
        work: Work,
        into: &Path,
    ) -> io::Result<Merge> {
        let files: Vec<String> = work.paths().into_iter().map(String::from).collect();
        let plan = match self.plan(&record, &work, into).await? {
            Ok(plan) => plan,
            Err(files) => {
                record.behind_in.clone_from(&files);
                record.save_as(Stage::Idle)?;
                return Ok(Merge::Conflict { files });
            }
        };
        // A stop must not leave the workspace half changed, so this goes on if the caller is dropped.
        let applied = tokio::task::spawn_blocking(move || {
            plan.apply()?;
            record.save_as(Stage::Removing).map(|()| (record, turn))
        });
        let (mut record, _turn) = applied.await??;
        self.remove(&mut record).await?;
        Ok(Merge::Merged { files })
    }

    /// The plan, or the files that conflict.
    async fn plan(
        &self,
        record: &Record,
        work: &Work,
        into: &Path,
    ) -> io::Result<Result<Plan, Vec<String>>> {
        let base = &record.worktree.base;
        let refuse = |words: &str, names: &[String]| {
            io::Error::other(format!("{words}: {}", list(names, names.len())))
        };
        if !work.unmergeable.is_empty() {
            let words = "a merge cannot bring what is in a submodule or a nested repository, or has a name that is not UTF-8";
            return Err(refuse(words, &work.unmergeable));
        }
        let unresolved = unresolved(record, work);
        if !unresolved.is_empty() {
            return Err(refuse("the worktree still has conflicts to resolve in", &unresolved));
        }
        if PrivateRepository::of(&self.git, &record.worktree).has_stash().await? {
            return Err(io::Error::other(
                "its agent left a stash, which would be lost; have it pop or drop that",
            ));
        }
        if work.changes.is_empty() && record.marked.is_empty() {
            return Err(io::Error::other(
                "it has changed no file that git tracks; discard it if its ignored files can go",
            ));
        }
        let top = top_of(&into.canonicalize()?, prefix_of(&record.worktree))?;
        let common = record.worktree.common_dir();
        let git = self.git.of(common, &top).writing(common).without_local_filters().await?;

        let paths = work.paths();
        let stamps = paths.iter().map(|&path| (path.into(), Stamp::of(&top.join(path)))).collect();
        let ours = snapshot::tree_with(&git, &top, base, &paths).await?;
        let (merged, mut conflicts) = snapshot::merge(&git, base, &ours, &work.tree).await?;
        let changes = snapshot::changes(&git, &ours, &merged).await?;
        if conflicts.is_empty() {
            // Git may have followed a rename to a path that was never judged.
            let is_unfit =
                |it: &&Change| is_blocked(&top, it, &changes) || !paths.contains(&&*it.path);
            conflicts.extend(changes.iter().filter(is_unfit).map(|it| it.path.clone()));
        }
        if !conflicts.is_empty() {
            return Ok(Err(conflicts));
        }
        let staged = Scratch::new(&git, &merged).await?;
        let new: Vec<&str> =
            changes.iter().filter(|it| !it.is_deleted).map(|it| &*it.path).collect();
        let prefix = format!("--prefix={}/files/", text(staged.folder.path())?);
        staged.git.run_on(&["checkout-index", &prefix], &new).await?;
        Ok(Ok(Plan { top, changes, staged, stamps }))
    }
}

impl Plan {
    fn apply(self) -> io::Result<()> {
        let _writer = change::lock();
        if let Some((path, _)) =
            self.stamps.iter().find(|(path, stamp)| Stamp::of(&self.top.join(path)) != **stamp)
        {
            return Err(io::Error::other(format!("{path} changed meanwhile; try again")));
        }
        let (deleted, new): (Vec<_>, Vec<_>) = self.changes.iter().partition(|it| it.is_deleted);
        deleted.iter().try_for_each(|it| files::delete(&self.top, &it.path))?;
        let staged = self.staged.folder.path().join("files");
        new.iter().try_for_each(|it| files::put(&staged.join(&it.path), &self.top.join(&it.path)))
    }
}

/// Where its workspace is in a worktree.
pub(super) fn prefix_of(worktree: &Worktree) -> &Path {
    worktree.path.strip_prefix(&worktree.root).unwrap_or(Path::new(""))
}

/// Whether something that the merge does not delete stands where a new file, or a folder for it, must go.
fn is_blocked(top: &Path, change: &Change, all: &[Change]) -> bool {
    let is_deleted = |path: &Path| all.iter().any(|it| it.is_deleted && top.join(&it.path) == path);
    let place = top.join(&change.path);
    if change.is_deleted {
        false
    } else if let Some(obstacle) = snapshot::obstacle(top, &change.path) {
        !is_deleted(&top.join(obstacle))
    } else {
        let inside = walkdir::WalkDir::new(&place)
            .follow_root_links(false)
            .min_depth(1)
            .into_iter()
            .flatten();
        let mut files = inside.filter(|it| !it.file_type().is_dir()).peekable();
        place.symlink_metadata().is_ok_and(|it| it.is_dir())
            && (files.peek().is_none() || files.any(|it| !is_deleted(it.path())))
    }
}

/// The files that have markers, and those in conflict that nobody has touched, since some cannot hold markers.
fn unresolved(record: &Record, work: &Work) -> Vec<String> {
    let root = &record.worktree.root;
    let has_markers = |path: &&str| {
        text_file::read_up_to(&root.join(path), 16)
            .is_ok_and(|it| it.lines().any(snapshot::is_marker))
    };
    let marked = work.paths().into_iter().filter(|_| !record.marked.is_empty()).filter(has_markers);
    let untouched = record
        .marked
        .iter()
        .filter(|(path, stamp)| stamp.is_some() && **stamp == Stamp::of(&root.join(path)));
    let paths: BTreeSet<&str> = marked.chain(untouched.map(|(path, _)| &**path)).collect();
    paths.into_iter().map(String::from).collect()
}
