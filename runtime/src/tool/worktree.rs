//! Git worktrees for isolated agents.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::port::Worktrees;
use etcetera::BaseStrategy;
use futures::future::BoxFuture;
use tokio::process::Command;

use crate::support::process::{Group, Launcher, Sandbox};
use crate::{AgentId, SessionId};
use deputize_actors::protocol::Worktree;

/// Long enough to check out a very large repository.
const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub(crate) struct Git {
    launcher: Launcher,
    /// `None` is the user's data directory.
    folder: Option<PathBuf>,
    /// Git's own bookkeeping of worktrees fails when two are added at once.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Worktrees for Git {
    fn open(
        &self,
        session: SessionId,
        agent: AgentId,
        source: Arc<Path>,
        known: Option<Arc<Worktree>>,
    ) -> BoxFuture<'static, Result<Worktree, String>> {
        let git = self.clone();
        Box::pin(async move {
            let opened = match known {
                Some(known) if known.path.is_dir() => return Ok((*known).clone()),
                known => {
                    git.patiently(git.add(&format!("{session}-{}", agent.index()), &source, known))
                        .await
                }
            };
            opened.map_err(|error| error.to_string())
        })
    }

    fn remove_if_clean(&self, worktree: Arc<Worktree>) -> BoxFuture<'static, bool> {
        let git = self.clone();
        Box::pin(async move { git.patiently(git.remove(&worktree)).await.unwrap_or(false) })
    }
}

impl Git {
    pub(crate) fn new(launcher: Launcher, folder: Option<PathBuf>) -> Self {
        Self { launcher, folder, turn: Arc::default() }
    }

    async fn patiently<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let _turn = self.turn.lock().await;
        tokio::time::timeout(PATIENCE, work).await?
    }

    /// A new worktree. If one that has gone left its branch behind, that is checked out again.
    async fn add(
        &self,
        label: &str,
        source: &Path,
        gone: Option<Arc<Worktree>>,
    ) -> io::Result<Worktree> {
        let prefix = self.run(source, &["rev-parse", "--show-prefix"]).await?;
        let head = self.run(source, &["rev-parse", "--verify", "HEAD"]).await;
        let head = head.map_err(|_| io::Error::other("the repository has no commit yet"))?;
        // Random, since another journal's session may have this id and have left work behind.
        let name = format!("{}-{:06x}", label.replace([':', '.'], "-"), fastrand::u32(..1 << 24));
        let root = self.folder()?.join(&name);
        let target = root
            .to_str()
            .ok_or_else(|| io::Error::other("the folder for worktrees is not UTF-8"))?;

        let (branch, base) = match gone {
            Some(gone)
                if self.run(source, &["rev-parse", "--verify", &gone.branch]).await.is_ok() =>
            {
                self.run(source, &["worktree", "add", "--force", target, &gone.branch]).await?;
                (gone.branch.clone(), gone.base.clone())
            }
            _ => {
                let branch = format!("deputize/{name}");
                self.run(source, &["worktree", "add", "-b", &branch, target, &head]).await?;
                (branch, head)
            }
        };
        let git_dir = self.run(&root, &["rev-parse", "--absolute-git-dir"]).await?;
        std::fs::create_dir_all(root.join(&prefix))?;
        Ok(Worktree::new(
            root.join(prefix).canonicalize()?.into(),
            branch,
            base,
            root,
            git_dir.into(),
        ))
    }

    /// Clean means at its first commit, with no file changed, new or ignored.
    async fn remove(&self, worktree: &Worktree) -> io::Result<bool> {
        let Worktree { root, git_dir, branch, base, .. } = worktree;
        let status = || {
            let mut git = self.command(
                root,
                &["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--ignored"],
            );
            git.args(["--untracked-files=normal", "--ignore-submodules=none", "--no-show-stash"])
                .env("GIT_DIR", git_dir)
                .env("GIT_WORK_TREE", root);
            git
        };
        // A command may have planted settings there that make git run programs.
        let status = match Group::spawn_in(&Sandbox::new(), status()) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Group::spawn(status())?,
            confined => confined?,
        };
        if status.output().await? != format!("# branch.oid {base}\n# branch.head {branch}\n") {
            return Ok(false);
        }
        // Git does not look into the folder of a submodule that has not been checked out.
        let folders = self
            .run(worktree.common_dir(), &["ls-tree", "-r", "-d", "-z", "--full-tree", base])
            .await?;
        let mut submodules =
            folders.split('\0').filter_map(|it| it.strip_prefix("160000 ")?.split_once('\t'));
        if submodules
            .any(|(_, path)| root.join(path).read_dir().is_ok_and(|mut it| it.next().is_some()))
        {
            return Ok(false);
        }
        tokio::fs::remove_dir_all(root).await?;
        tokio::fs::remove_dir_all(git_dir).await?;
        // Git deletes the branch only if it is still at `base`.
        let _ = self
            .run(
                worktree.common_dir(),
                &["update-ref", "-d", &format!("refs/heads/{branch}"), base],
            )
            .await;
        Ok(true)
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

    async fn run(&self, folder: &Path, arguments: &[&str]) -> io::Result<String> {
        let git = Group::spawn(self.command(folder, arguments));
        let git =
            git.map_err(|error| io::Error::other(format!("git could not be run: {error}")))?;
        Ok(git.output().await?.trim_end_matches('\n').into())
    }

    fn command(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut git = self.launcher.command("git");
        git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).args(arguments);
        // A git hook that runs Deputize passes these on, and they would name the main checkout.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
            git.env_remove(variable);
        }
        git.current_dir(folder);
        git
    }
}
