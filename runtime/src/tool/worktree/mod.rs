//! Git worktrees for isolated agents.

mod git;
mod lfs;
mod private;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::port::Worktrees;
use deputize_actors::protocol::Worktree;
use etcetera::BaseStrategy;
use futures::future::BoxFuture;

use self::git::Git;
use self::private::PrivateRepository;
pub(super) use self::private::private_git_dir;
use crate::support::process::Shell;
use crate::{AgentId, SessionId};

/// Long enough to check out a very large repository.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub(crate) struct GitWorktrees {
    git: Arc<Git>,
    /// `None` is the user's data directory.
    folder: Option<PathBuf>,
    /// Git's own bookkeeping of worktrees fails when two are added at once.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Worktrees for GitWorktrees {
    fn open(
        &self,
        session: SessionId,
        agent: AgentId,
        source: Arc<Path>,
        known: Option<Arc<Worktree>>,
    ) -> BoxFuture<'static, Result<Worktree, String>> {
        let this = self.clone();
        Box::pin(async move {
            let label = format!("{session}-{}", agent.index()).replace([':', '.'], "-");
            let opened = match known {
                Some(known) if known.path.is_dir() => return Ok((*known).clone()),
                known => this.patiently(this.add(&label, &source, known)).await,
            };
            opened.map_err(|error| error.to_string())
        })
    }

    fn remove_if_clean(&self, worktree: Arc<Worktree>) -> BoxFuture<'static, bool> {
        let this = self.clone();
        Box::pin(async move {
            this.patiently(this.close(&worktree)).await.unwrap_or_else(|error| {
                let Worktree { root, branch, .. } = &*worktree;
                tracing::warn!(
                    target: "deputize::sandbox",
                    "the worktree {} is kept, and {branch} may lack its commits: {error}",
                    root.display()
                );
                false
            })
        })
    }
}

impl GitWorktrees {
    pub(crate) fn new(shell: &Shell, folder: Option<PathBuf>) -> Self {
        let git = Git::new(shell.launcher.clone(), shell.confinement.clone());
        Self { git: Arc::new(git), folder, turn: Arc::default() }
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

    /// A new worktree. If one that has gone left its branch behind, that is checked out again.
    async fn add(
        &self,
        label: &str,
        source: &Path,
        gone: Option<Arc<Worktree>>,
    ) -> io::Result<Worktree> {
        if let Some(gone) = gone.as_deref().filter(|gone| !gone.root.exists()) {
            let private = PrivateRepository::of(&self.git, gone);
            if !private.is_lent() || private.save_commits().await.is_ok() {
                private.remove().await?;
            }
        }
        let (git, prefix) = self.repository_of(source).await?;
        let head = git.run(&["rev-parse", "--verify", "HEAD"]).await;
        let head = head.map_err(|_| io::Error::other("the repository has no commit yet"))?;
        let common = git.run(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?;

        // Random, since another journal's session may have this id and have left work behind.
        let name = format!("{:06x}", fastrand::u32(..1 << 24));
        let root = self.folder()?.join(label).join(&name);
        std::fs::create_dir_all(&root)?;
        let git = git.writing(common.as_ref()).writing(&root);
        let add = ["worktree", "add", "--no-checkout", text(&root)?];
        let (branch, base) = match gone {
            Some(gone) if git.run(&["rev-parse", "--verify", &gone.branch]).await.is_ok() => {
                git.run(&[&add[..], &["--force", &gone.branch]].concat()).await?;
                (gone.branch.clone(), gone.base.clone())
            }
            _ => {
                let branch = format!("deputize/{label}-{name}");
                git.run(&[&add[..], &["-b", &branch, &head]].concat()).await?;
                (branch, head)
            }
        };
        let git = git.finding(&root).without_local_filters().await?;
        let git_dir = git.run(&["rev-parse", "--absolute-git-dir"]).await?;
        let worktree = Worktree::new(root.join(prefix).into(), branch, base, root, git_dir.into());
        if let Err(error) = git.run(&["reset", "--quiet", "--hard"]).await {
            self.remove(&worktree).await?;
            return Err(error);
        }
        std::fs::create_dir_all(&worktree.path)?;
        // A commit can have a link where the workspace has a folder.
        if worktree.path.canonicalize()? != *worktree.path {
            self.remove(&worktree).await?;
            return Err(io::Error::other("the workspace is a link in the last commit"));
        }
        Ok(worktree)
    }

    /// Git in the main repository, with the `HEAD` that `source` has, and where that is in its checkout.
    async fn repository_of(&self, source: &Path) -> io::Result<(Git, PathBuf)> {
        let ours = self.folder()?;
        let lent = source.starts_with(ours).then(|| PrivateRepository::lent_around(source));
        let Some(parent) = lent.flatten() else {
            let git = self.git.finding(source);
            let prefix = git.run(&["rev-parse", "--show-prefix"]).await?;
            return Ok((git, prefix.into()));
        };
        PrivateRepository::of(&self.git, &parent).save_commits().await?;
        let prefix = source.strip_prefix(&parent.root).map_err(io::Error::other)?;
        Ok((self.git.of(&parent.git_dir, &parent.root), prefix.into()))
    }

    /// Whether it is gone.
    async fn close(&self, worktree: &Worktree) -> io::Result<bool> {
        let private = PrivateRepository::of(&self.git, worktree);
        private.take_back().await?;
        if private.holds_work().await? || !self.is_clean(worktree).await? {
            return Ok(false);
        }
        self.remove(worktree).await.map(|()| true)
    }

    /// Clean means at its first commit, with no file changed, new or ignored.
    async fn is_clean(&self, worktree: &Worktree) -> io::Result<bool> {
        let Worktree { root, git_dir, branch, base, .. } = worktree;
        // LFS keeps a copy of each file that it compares.
        let git = self
            .git
            .of(git_dir, root)
            .writing(worktree.common_dir())
            .without_local_filters()
            .await?;
        let status = ["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--ignored"];
        // Git would obey a submodule's own settings if it looked inside.
        let options = ["--untracked-files=normal", "--ignore-submodules=dirty", "--no-show-stash"];
        if git.run(&[&status[..], &options].concat()).await?
            != format!("# branch.oid {base}\n# branch.head {branch}")
        {
            return Ok(false);
        }
        let folders = git.run(&["ls-tree", "-r", "-d", "-z", "--full-tree", base]).await?;
        let mut submodules =
            folders.split('\0').filter_map(|it| it.strip_prefix("160000 ")?.split_once('\t'));
        Ok(!submodules
            .any(|(_, path)| root.join(path).read_dir().is_ok_and(|mut it| it.next().is_some())))
    }

    async fn remove(&self, worktree: &Worktree) -> io::Result<()> {
        let (Worktree { root, git_dir, branch, base, .. }, common) =
            (worktree, worktree.common_dir());
        tokio::fs::remove_dir_all(root).await?;
        tokio::fs::remove_dir_all(git_dir).await?;
        PrivateRepository::of(&self.git, worktree).remove().await?;
        let ours = self.folder()?;
        if let Some(agents_folder) = root.parent().filter(|it| it.parent() == Some(&ours)) {
            let _ = tokio::fs::remove_dir(agents_folder).await; // It fails unless that is empty.
        }
        // Git deletes the branch only if it is still at `base`.
        let delete = ["update-ref", "-d", &format!("refs/heads/{branch}"), base];
        let _ = self.git.of(common, common).writing(common).run(&delete).await;
        Ok(())
    }

    fn folder(&self) -> io::Result<PathBuf> {
        let folder = match &self.folder {
            Some(folder) => folder.clone(),
            None => etcetera::choose_base_strategy()
                .map_err(io::Error::other)?
                .data_dir()
                .join("deputize/worktrees"),
        };
        std::fs::create_dir_all(&folder)?;
        folder.canonicalize()
    }
}

fn text(path: &Path) -> io::Result<&str> {
    path.to_str().ok_or_else(|| io::Error::other(format!("{} is not UTF-8", path.display())))
}
