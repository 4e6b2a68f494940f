//! Making a worktree from its parent's workspace, and bringing it up to date with that.

use std::path::{Path, PathBuf};
use std::{fs, io};

use deputize_actors::port::WorktreeOwner;
use deputize_actors::protocol::Worktree;
use sha2::{Digest, Sha256};

use super::git::Git;
use super::private::PrivateRepository;
use super::record::{Record, Stage, Stamp};
use super::{GitWorktrees, files, snapshot, submodules, text};
use crate::tool::builtin::DeniedPaths;

/// Uncommitted files go into the repository's objects, so a large one is left behind.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_CARRIED_BYTES: u64 = 256 << 20;

/// The checkout that holds a parent's workspace.
struct Source {
    git: Git,
    top: PathBuf,
    /// Where the workspace is in it.
    prefix: PathBuf,
    common: PathBuf,
    /// The top of the session's own checkout, which is `top` unless the parent is isolated too.
    main: PathBuf,
    denied: DeniedPaths,
}

impl GitWorktrees {
    /// Where an agent's worktree is made. It is the same after a crash, so that nothing is made twice.
    pub(super) fn root_for(&self, owner: &WorktreeOwner) -> io::Result<PathBuf> {
        let (started_at, seed) = owner.birth;
        let name =
            format!("{:.6}", format!("{:x}", Sha256::digest(format!("{started_at} {seed}"))));
        Ok(self.made_folder()?.join(label(owner)).join(name))
    }

    /// A new worktree. If one that has `gone` left its branch behind, that is checked out again.
    pub(super) async fn make(
        &self,
        owner: &WorktreeOwner,
        gone: Option<Worktree>,
    ) -> io::Result<Record> {
        let (source, root) = (self.source_of(owner).await?, self.root_for(owner)?);
        let (branch, base, lacks) = if let Some(gone) = &gone {
            (gone.branch.clone(), gone.base.clone(), Vec::new())
        } else {
            let (base, lacks) = source.commit_of_its_files(&[]).await?;
            let name = root.file_name().unwrap_or_default().display();
            (format!("deputize/{}-{name}", label(owner)), base, lacks)
        };
        // Git will choose the last name of this.
        let git_dir = source.common.join("worktrees").join(root.file_name().unwrap_or_default());
        let mut worktree =
            Worktree::new(root.join(&source.prefix).into(), branch, base, root, git_dir);
        worktree.lacks = lacks;
        let mut record = Record::new(owner, worktree, Stage::Making);
        record.save_as(Stage::Making)?;
        match self.check_out(&mut record, &source, gone.is_some()).await {
            Ok(()) => Ok(record),
            Err(error) => self.remove(&mut record).await.and(Err(error)),
        }
    }

    async fn check_out(
        &self,
        record: &mut Record,
        source: &Source,
        has_branch: bool,
    ) -> io::Result<()> {
        let Worktree { path, root, branch, base, .. } = record.worktree.clone();
        fs::create_dir_all(&root)?;
        let git = source.git.clone().writing(&root);
        let add = ["worktree", "add", "--no-checkout", text(&root)?];
        let start = if has_branch { vec!["--force", &branch] } else { vec!["-b", &branch, &base] };
        git.run(&[&add[..], &start].concat()).await?;
        let git = git.finding(&root);
        record.worktree.git_dir = git.run(&["rev-parse", "--absolute-git-dir"]).await?.into();
        git.run(&["reset", "--quiet", "--hard"]).await?;
        fs::create_dir_all(&path)?;
        // A commit can have a link where the workspace has a folder.
        if path.canonicalize()? != *path {
            return Err(io::Error::other("the workspace is a link in the last commit"));
        }
        record.submodules =
            submodules::fill(&self.git, &base, &source.common, &source.main, &root).await?;
        for submodule in &record.submodules {
            if submodule.has_changes(&self.git, &source.top, false).await?
                && !record.worktree.lacks.contains(&submodule.path)
            {
                record.worktree.lacks.push(submodule.path.clone());
            }
        }
        for path in source.included().await? {
            if snapshot::obstacle(&root, &path).is_none()
                && root.join(&path).symlink_metadata().is_err()
            {
                files::put(&source.top.join(&path), &root.join(&path))?;
                record.included.extend(Stamp::of(&root.join(&path)).map(|stamp| (path, stamp)));
            }
        }
        Ok(())
    }

    /// Brings in the parent's latest work, with markers where it conflicts. The next merge starts from that.
    pub(super) async fn catch_up(
        &self,
        owner: &WorktreeOwner,
        record: &mut Record,
    ) -> io::Result<()> {
        let (new_base, lacks) =
            self.source_of(owner).await?.commit_of_its_files(&record.behind_in).await?;
        let (git, work) = (self.git_in(&record.worktree).await?, self.work_of(record).await?);
        let parents = git.run(&["rev-parse", &format!("{new_base}^{{tree}}")]).await?;
        let (merged, conflicts) =
            snapshot::merge(&git, &record.worktree.base, &work.tree, &parents).await?;
        let tip = git.run(&["rev-parse", "HEAD"]).await?;
        let commit = git.commit(&merged, &[&tip, &new_base], "Bring in the parent's work").await?;

        record.marked = conflicts.iter().map(|path| (path.clone(), None)).collect();
        (record.worktree.base, record.worktree.lacks, record.worktree.conflicts) =
            (new_base, lacks, conflicts);
        record.behind_in.clear();
        record.save_as(Stage::Updating(commit))?;
        self.finish_update(record).await
    }

    pub(super) async fn finish_update(&self, record: &mut Record) -> io::Result<()> {
        let Stage::Updating(commit) = &record.stage else { return Ok(()) };
        let Worktree { root, git_dir, branch, .. } = &record.worktree;
        // Only an update that was cut short can have left this.
        let _ = fs::remove_file(git_dir.join("index.lock"));
        let git = self.git_in(&record.worktree).await?.writing(root);
        git.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")]).await?;
        // A new file that the parent has since renamed would otherwise stay.
        git.run(&["clean", "--quiet", "--force", "-d"]).await?;
        git.run(&["reset", "--quiet", "--hard", commit]).await?;
        for (path, stamp) in &mut record.marked {
            *stamp = Stamp::of(&root.join(path));
        }
        record.save_as(Stage::Idle)
    }

    async fn source_of(&self, owner: &WorktreeOwner) -> io::Result<Source> {
        let is_ours = owner.source.starts_with(self.made_folder()?);
        let lent = is_ours.then(|| PrivateRepository::lent_around(&owner.source)).flatten();
        let (git, prefix) = if let Some(parent) = lent {
            PrivateRepository::of(&self.git, &parent).save_commits().await?;
            let prefix = owner.source.strip_prefix(&parent.root).map_err(io::Error::other)?;
            (self.git.of(&parent.git_dir, &parent.root), prefix.into())
        } else {
            let git = self.git.finding(&owner.source);
            let prefix = git.run(&["rev-parse", "--show-prefix"]).await?;
            (git, PathBuf::from(prefix))
        };
        let (top, main) = (top_of(&owner.source, &prefix)?, top_of(&owner.workspace, &prefix)?);
        let found = git
            .run(&["rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir"])
            .await?;
        let (common, git_dir) =
            found.split_once('\n').ok_or_else(|| io::Error::other("git named no repository"))?;
        let git =
            git.of(git_dir.as_ref(), &top).writing(common.as_ref()).without_local_filters().await?;
        let denied =
            DeniedPaths::to_read(&owner.profile, &owner.workspace).map_err(io::Error::other)?;
        Ok(Source { git, top, prefix, common: common.into(), main, denied })
    }
}

impl Source {
    /// Its `HEAD`, or a commit on that of its uncommitted work. Also the paths that had to be left out.
    ///
    /// Git may not count the files that are `in_conflict` as changed, as when it ignores them.
    async fn commit_of_its_files(
        &self,
        in_conflict: &[String],
    ) -> io::Result<(String, Vec<String>)> {
        let head = self.git.run(&["rev-parse", "--verify", "HEAD"]).await;
        let head = head.map_err(|_| io::Error::other("the repository has no commit yet"))?;
        let (mut uncommitted, mut room) =
            (snapshot::uncommitted(&self.git).await?, MAX_CARRIED_BYTES);
        let unlisted =
            |path: &&String| snapshot::is_file(&self.top, path) && !uncommitted.contains(path);
        uncommitted.extend(in_conflict.iter().filter(unlisted).cloned().collect::<Vec<_>>());
        let mut fits = |path: &str| {
            let bytes = self.top.join(path).symlink_metadata().map_or(0, |it| it.len());
            let fits = bytes <= MAX_FILE_BYTES.min(room) && snapshot::is_plain(&self.top, path);
            room -= if fits { bytes } else { 0 };
            fits
        };
        let readable = uncommitted.iter().map(String::as_str).filter(|path| self.may_read(path));
        let (carried, lacks): (Vec<&str>, Vec<&str>) = readable.partition(|path| fits(path));
        let lacks = lacks.into_iter().map(String::from).collect();
        if carried.is_empty() {
            return Ok((head, lacks));
        }
        let tree = snapshot::tree_with(&self.git, &self.top, &head, &carried).await?;
        Ok((self.git.commit(&tree, &[&head], "The parent's uncommitted work").await?, lacks))
    }

    /// The untracked files that its `.worktreeinclude` lists.
    async fn included(&self) -> io::Result<Vec<String>> {
        let list = self.top.join(".worktreeinclude");
        if !list.is_file() {
            return Ok(Vec::new());
        }
        let mut paths = self
            .git
            .list(&["ls-files", "-z", "--others", "--ignored", "--exclude-from", text(&list)?])
            .await?;
        paths.retain(|path| self.may_read(path) && snapshot::is_file(&self.top, path));
        Ok(paths)
    }

    fn may_read(&self, path: &str) -> bool {
        !self.denied.covers(&self.main.join(path), false)
    }
}

fn label(owner: &WorktreeOwner) -> String {
    format!("{}-{}", owner.session, owner.agent.index()).replace([':', '.'], "-")
}

/// The top of the checkout in which a workspace is the folder `prefix`.
pub(super) fn top_of(workspace: &Path, prefix: &Path) -> io::Result<PathBuf> {
    let top = workspace
        .ancestors()
        .nth(prefix.components().count())
        .filter(|_| workspace.ends_with(prefix));
    top.map(Into::into)
        .ok_or_else(|| io::Error::other(format!("{} is not in that checkout", workspace.display())))
}
