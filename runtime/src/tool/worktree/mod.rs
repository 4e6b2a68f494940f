//! Git worktrees for isolated agents.
//!
//! ```text
//! FOLDER/SESSION-N/NAME/           the checkout
//! FOLDER/SESSION-N/NAME.json       its record
//! FOLDER/SESSION-N/NAME.private/   the repository that its commands use
//! ```

mod files;
mod git;
mod kept;
mod leave;
mod lfs;
mod make;
mod merge;
mod private;
mod record;
mod residents;
mod snapshot;
mod submodules;
mod tool;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::port::{Left, WorktreeOwner, Worktrees};
use deputize_actors::protocol::{GitState, Worktree};
use futures::future::BoxFuture;

use self::git::Git;
pub use self::merge::Merge;
use self::private::PrivateRepository;
pub(super) use self::private::private_git_dir;
pub(crate) use self::record::{Record, Stage};
#[cfg(feature = "mcp")]
pub(super) use self::residents::Resident;
pub(super) use self::residents::Residents;
pub(super) use self::tool::tool;
use super::builtin::DeniedPaths;
use crate::support::places;
use crate::support::process::Shell;

/// Long enough to check out a very large repository.
const PATIENCE: Duration = Duration::from_mins(10);
/// A session does not wait longer than this to learn the state of its checkout.
const LONGEST_STATUS: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub(crate) struct GitWorktrees {
    git: Arc<Git>,
    /// `None` is the user's data directory.
    folder: Option<PathBuf>,
    /// Git's own bookkeeping of worktrees fails when two are added at once.
    turn: Arc<tokio::sync::Mutex<()>>,
    pub(super) residents: Residents,
}

impl Worktrees for GitWorktrees {
    fn open(
        &self,
        owner: WorktreeOwner,
        known: Option<Arc<Worktree>>,
    ) -> BoxFuture<'static, Result<Worktree, String>> {
        let this = self.clone();
        Box::pin(async move {
            this.patiently(this.enter(&owner, known.as_deref()))
                .await
                .map_err(|error| error.to_string())
        })
    }

    fn close(&self, owner: WorktreeOwner, worktree: Arc<Worktree>) -> BoxFuture<'static, Left> {
        let this = self.clone();
        Box::pin(async move {
            this.patiently(this.close_now(&owner, &worktree)).await.unwrap_or_else(|error| {
                let Worktree { root, branch, .. } = &*worktree;
                tracing::warn!(
                    target: "deputize::sandbox",
                    "the worktree {} is kept, and {branch} may lack its commits: {error}",
                    root.display()
                );
                Left::Kept(None)
            })
        })
    }
}

impl GitWorktrees {
    pub(crate) fn new(shell: &Shell, folder: Option<PathBuf>) -> Self {
        let git = Git::new(shell.launcher.clone(), shell.confinement.clone());
        Self { git: Arc::new(git), folder, turn: Arc::default(), residents: Residents::default() }
    }

    /// The state of the checkout that holds a folder, if git can say.
    pub(crate) async fn state_of(&self, folder: &Path) -> Option<GitState> {
        let status = [
            "--no-optional-locks",
            "status",
            "--porcelain=v2",
            "--branch",
            "--ignore-submodules=dirty",
        ];
        let look =
            async { self.git.finding(folder).without_local_filters().await?.run(&status).await };
        let status = tokio::time::timeout(LONGEST_STATUS, look).await.ok()?.ok()?;
        let branch = status.lines().find_map(|line| line.strip_prefix("# branch.head "));
        Some(GitState {
            branch: branch.filter(|name| *name != "(detached)").map(String::from),
            uncommitted: status.lines().filter(|line| !line.starts_with('#')).count(),
        })
    }

    /// Points a worktree at its private repository, if it is not already.
    pub(super) async fn prepare_for_commands(&self, worktree: &Worktree) -> io::Result<()> {
        let private = PrivateRepository::of(&self.git, worktree);
        if private.is_lent() { Ok(()) } else { self.patiently(private.lend()).await }
    }

    async fn patiently<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let _turn = self.turn.lock().await;
        tokio::time::timeout(PATIENCE, Box::pin(work)).await?
    }

    async fn enter(&self, owner: &WorktreeOwner, known: Option<&Worktree>) -> io::Result<Worktree> {
        let root = known.map_or_else(|| self.root_for(owner), |it| Ok(it.root.clone()))?;
        // The journal may not have heard that it was made, or made again elsewhere.
        let recorded = Record::read(&root)?.or(Record::read(&self.root_for(owner)?)?);
        let mut record =
            match recorded.or(known.map(|it| Record::new(owner, it.clone(), Stage::Idle))) {
                Some(record)
                    if record.worktree.root.is_dir()
                        && !matches!(record.stage, Stage::Making | Stage::Removing) =>
                {
                    record
                }
                Some(mut gone) => {
                    let has_branch = self.leave(&mut gone).await? || gone.stage == Stage::Idle;
                    if has_branch {
                        self.remove_checkout(&gone.worktree).await?;
                        gone.delete()?;
                    }
                    self.make(owner, has_branch.then_some(gone.worktree)).await?
                }
                None => self.make(owner, None).await?,
            };
        self.finish_update(&mut record).await?;
        if !record.behind_in.is_empty() {
            self.catch_up(owner, &mut record).await?;
        }
        std::fs::create_dir_all(&record.worktree.path)?;
        record.worktree.changes = None;
        record.save_as(Stage::InUse).map(|()| record.worktree)
    }

    async fn close_now(&self, owner: &WorktreeOwner, worktree: &Worktree) -> io::Result<Left> {
        let mut record = match Record::read(&worktree.root)? {
            Some(record) => record,
            None if worktree.root.is_dir() => Record::new(owner, worktree.clone(), Stage::Idle),
            None => return Ok(Left::Gone),
        };
        let left = self.leave(&mut record).await;
        if left.is_err() && record.stage == Stage::InUse {
            record.save_as(Stage::Idle)?;
        }
        if !left? {
            return Ok(Left::Gone);
        }
        let denied = DeniedPaths::to_read(&owner.parents_profile, &owner.workspace)
            .map_err(io::Error::other)?;
        let top = make::top_of(&owner.workspace, merge::prefix_of(worktree))?;
        Ok(Left::Kept(
            self.changes(&record.worktree, |path| !denied.covers(&top.join(path), false))
                .await
                .ok(),
        ))
    }

    /// Git in a worktree. LFS keeps a copy of each file that it compares, so it can write to the repository.
    async fn git_in(&self, worktree: &Worktree) -> io::Result<Git> {
        self.git
            .of(&worktree.git_dir, &worktree.root)
            .writing(worktree.common_dir())
            .without_local_filters()
            .await
    }

    /// Git in the repository, for a step that needs no checkout.
    fn main_git(&self, worktree: &Worktree) -> Git {
        let common = worktree.common_dir();
        self.git.of(common, common).writing(common)
    }

    fn folder(&self) -> io::Result<PathBuf> {
        let folder = match &self.folder {
            Some(folder) => folder.clone(),
            None => places::data_folder()
                .ok_or_else(|| io::Error::other("there is no home directory"))?
                .join("worktrees"),
        };
        Ok(folder.canonicalize().unwrap_or(folder))
    }

    fn made_folder(&self) -> io::Result<PathBuf> {
        std::fs::create_dir_all(self.folder()?)?;
        self.folder()
    }
}

fn text(path: &Path) -> io::Result<&str> {
    path.to_str().ok_or_else(|| io::Error::other(format!("{} is not UTF-8", path.display())))
}
