//! Leaving a worktree: saying what it holds, or removing it.

use std::io;
use std::path::Path;

use deputize_actors::protocol::{Worktree, WorktreeChanges};

use super::git::parse_refs;
use super::private::PrivateRepository;
use super::record::{Record, Stage, Stamp};
use super::{GitWorktrees, snapshot, submodules, text};

const MAX_FILES: usize = 200;
const MAX_SUBJECT_CHARS: usize = 200;

impl GitWorktrees {
    /// Takes a worktree back from its agent. Gives `false` if it is gone, or held no work and now is.
    pub(super) async fn leave(&self, record: &mut Record) -> io::Result<bool> {
        let worktree = record.worktree.clone();
        let private = PrivateRepository::of(&self.git, &worktree);
        self.residents.evict(&worktree.root).await;
        let is_kept = match record.stage {
            Stage::Making | Stage::Removing => false,
            _ if worktree.root.is_dir() => {
                self.finish_update(record).await?;
                private.take_back().await?;
                private.holds_work().await? || !self.is_clean(record).await?
            }
            _ => {
                if private.is_lent() {
                    private.save_commits().await?;
                }
                self.branch_of(&worktree).await.is_some_and(|tip| tip != worktree.base)
            }
        };
        if !is_kept {
            return self.remove(record).await.map(|()| false);
        }
        record.worktree.conflicts.clear();
        record.save_as(Stage::Idle).map(|()| true)
    }

    /// The commit that its branch is at, if that is still there.
    pub(super) async fn branch_of(&self, worktree: &Worktree) -> Option<String> {
        let branch = format!("refs/heads/{}", worktree.branch);
        self.main_git(worktree).run(&["rev-parse", "--verify", &branch]).await.ok()
    }

    /// The files that differ from its first commit, on its branch or in its checkout.
    pub(super) async fn changed_paths(&self, worktree: &Worktree) -> io::Result<Vec<String>> {
        let branch = format!("refs/heads/{}", worktree.branch);
        let committed =
            snapshot::changes(&self.main_git(worktree), &worktree.base, &branch).await?;
        let mut files: Vec<String> = committed.into_iter().map(|it| it.path).collect();
        if worktree.root.is_dir() {
            files.extend(snapshot::uncommitted(&self.git_in(worktree).await?).await?);
        }
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// What a worktree holds, of the files that `is_shown`.
    pub(super) async fn changes(
        &self,
        worktree: &Worktree,
        is_shown: impl Fn(&str) -> bool,
    ) -> io::Result<WorktreeChanges> {
        let (main, files) = (self.main_git(worktree), self.changed_paths(worktree).await?);
        let range = format!("{}..refs/heads/{}", worktree.base, worktree.branch);
        let log = [
            "log",
            "-z",
            "--no-show-signature",
            "--no-merges",
            "--reverse",
            "-50",
            "--format=%h %s",
            &range,
        ];

        let mut changes = WorktreeChanges::default();
        changes.total_files = files.len();
        changes.files = files.into_iter().filter(|path| is_shown(path)).take(MAX_FILES).collect();
        changes.commits = main
            .list(&log)
            .await?
            .iter()
            .map(|line| format!("{line:.MAX_SUBJECT_CHARS$}"))
            .collect();
        Ok(changes)
    }

    /// Clean means at its first commit, with no file changed, and none new or ignored that it was not given.
    async fn is_clean(&self, record: &Record) -> io::Result<bool> {
        let (Worktree { root, base, .. }, git) =
            (&record.worktree, self.git_in(&record.worktree).await?);
        let is_at_base = git.run(&["rev-parse", "HEAD"]).await? == *base
            && self.branch_of(&record.worktree).await.is_none_or(|tip| tip == *base);
        if !is_at_base || !snapshot::uncommitted(&git).await?.is_empty() {
            return Ok(false);
        }
        let is_as_given = |path: &String| {
            record.included.get(path).copied() == Stamp::of(&root.join(path))
                && record.included.contains_key(path)
        };
        Ok(git.list(&["ls-files", "-z", "--others"]).await?.iter().all(is_as_given)
            && self.changed_submodules(record, true).await?.is_empty())
    }

    /// One that it was not given has changes if it has any file.
    pub(super) async fn changed_submodules(
        &self,
        record: &Record,
        ignored_count: bool,
    ) -> io::Result<Vec<String>> {
        let (Worktree { root, base, .. }, mut changed) = (&record.worktree, Vec::new());
        for submodule in &record.submodules {
            if submodule.has_changes(&self.git, root, ignored_count).await? {
                changed.push(submodule.path.clone());
            }
        }
        let links = submodules::links(&self.main_git(&record.worktree), base)
            .await?
            .into_iter()
            .map(|(path, _)| path);
        let is_given = |path: &String| record.submodules.iter().any(|it| it.path == *path);
        changed.extend(links.filter(|path| {
            !is_given(path) && root.join(path).read_dir().is_ok_and(|mut it| it.next().is_some())
        }));
        Ok(changed)
    }

    /// Removes all of a worktree, however much of it there is.
    pub(super) async fn remove(&self, record: &mut Record) -> io::Result<()> {
        // One that was being made again has the branch of an earlier worktree, which holds work.
        let only_at_base = record.stage == Stage::Making;
        if !only_at_base {
            record.save_as(Stage::Removing)?;
        }
        self.remove_checkout(&record.worktree).await?;
        let Worktree { root, branch, base, .. } = &record.worktree;
        if let Some(tip) = self.branch_of(&record.worktree).await {
            if only_at_base && tip != *base {
                return record.save_as(Stage::Idle);
            }
            self.delete_branch(&record.worktree, branch).await?;
        }
        record.delete()?;
        if let Some(agents_folder) =
            root.parent().filter(|it| it.parent() == self.folder().ok().as_deref())
        {
            let _ = tokio::fs::remove_dir(agents_folder).await; // It fails unless that is empty.
        }
        Ok(())
    }

    /// Removes its files and git's record of them, but not its branch.
    pub(super) async fn remove_checkout(&self, worktree: &Worktree) -> io::Result<()> {
        // Each that points here is looked for, since a crash can come before git has said which it made.
        let link = format!("{}/.git", text(&worktree.root)?);
        let points_here = |git_dir: &Path| {
            std::fs::read_to_string(git_dir.join("gitdir")).is_ok_and(|it| {
                it.trim_end() == link || git_dir == worktree.git_dir && it.starts_with('.')
            })
        };
        let git_dirs =
            worktree.common_dir().join("worktrees").read_dir().into_iter().flatten().flatten();
        let git_dirs: Vec<_> = git_dirs.map(|it| it.path()).filter(|it| points_here(it)).collect();
        for folder in [&worktree.root].into_iter().chain(&git_dirs).filter(|it| it.exists()) {
            tokio::fs::remove_dir_all(folder).await?;
        }
        PrivateRepository::of(&self.git, worktree).remove().await
    }

    /// One that a person has checked out is theirs now, and stays.
    async fn delete_branch(&self, worktree: &Worktree, branch: &str) -> io::Result<()> {
        let (git, name) = (self.main_git(worktree), format!("refs/heads/{branch}"));
        let checkouts = git.run(&["worktree", "list", "--porcelain"]).await?;
        if checkouts.lines().any(|line| line.strip_prefix("branch ") == Some(&name)) {
            return Ok(());
        }
        git.run(&["update-ref", "-d", &name]).await.map(drop)
    }

    /// The other branches that its agent made, which are saved beside its own, if nobody has moved them.
    pub(super) async fn side_branches(&self, worktree: &Worktree) -> Vec<String> {
        let own = PrivateRepository::of(&self.git, worktree).own_refs().await.unwrap_or_default();
        let listing = [
            "for-each-ref",
            "--format=%(objectname) %(refname:short)",
            &format!("refs/heads/{}-*", worktree.branch),
        ];
        let listed = parse_refs(&self.main_git(worktree).run(&listing).await.unwrap_or_default());
        listed
            .into_iter()
            .filter(|(_, id)| own.values().any(|it| it == id))
            .map(|(name, _)| name)
            .collect()
    }

    /// Gives up all the work in a worktree.
    pub(super) async fn discard(&self, record: &mut Record) -> io::Result<()> {
        for branch in self.side_branches(&record.worktree).await {
            self.delete_branch(&record.worktree, &branch).await?;
        }
        record.stage = Stage::Removing;
        self.remove(record).await
    }
}
