//! The worktrees that agents have left, for the host to see, merge or remove.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Merge, Worktree};
use crate::command::HostCommand;
use crate::tool::worktree::{GitWorktrees, Record, Stage};
use crate::{AgentId, Error, Runtime, SessionId};

/// A worktree on this machine. It outlives its session, and none need be live to use it.
///
/// ```
/// # async fn bring_home(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
/// for kept in runtime.worktrees().await?.into_iter().filter(|it| !it.in_use) {
///     println!("{}\n{:?}", kept.diff().await?, kept.merge().await?);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeptWorktree {
    /// The session that made it.
    pub session: SessionId,
    /// The isolated agent.
    pub agent: AgentId,
    /// That agent's name, or else its description.
    pub label: String,
    /// The workspace that it is a copy of, and that a merge changes.
    pub workspace: PathBuf,
    /// Whether an agent is at work in it, or was when its process ended.
    pub in_use: bool,
    /// Where it is, and what it holds.
    #[serde(flatten)]
    pub worktree: Worktree,
    #[serde(skip)]
    runtime: Runtime,
    #[serde(skip)]
    forced: bool,
}

impl Runtime {
    /// The worktrees in [this runtime's folder for them](crate::RuntimeBuilder::worktrees), of any session.
    pub async fn worktrees(&self) -> Result<Vec<KeptWorktree>, Error> {
        let (worktrees, mut kept) = (&self.inner.toolbox.worktrees, Vec::new());
        for record in worktrees.records().map_err(|error| fault(Path::new("worktrees"), &error))? {
            let changes = worktrees.changes_of(&record).await;
            let workspace = record.home().into();
            let Record { session, agent, label, mut worktree, stage, .. } = record;
            worktree.changes = changes.map(Into::into);
            let in_use = matches!(stage, Stage::Making | Stage::InUse);
            kept.push(KeptWorktree {
                session,
                agent,
                label,
                workspace,
                in_use,
                worktree,
                runtime: self.clone(),
                forced: false,
            });
        }
        Ok(kept)
    }
}

impl KeptWorktree {
    /// Lets it be merged or removed though it is in use. This is for one whose process has ended for good.
    #[must_use]
    pub fn force(self) -> Self {
        Self { forced: true, ..self }
    }

    /// All its work, committed or not, as a patch.
    pub async fn diff(&self) -> Result<String, Error> {
        self.git()
            .diff_kept(&self.worktree.root)
            .await
            .map_err(|error| fault(&self.worktree.root, &error))
    }

    /// Brings its work into its workspace as uncommitted changes, and removes it. A conflict changes nothing.
    pub async fn merge(&self) -> Result<Merge, Error> {
        match Box::pin(self.git().merge_kept(&self.worktree.root, self.forced)).await {
            Ok(conflict @ Merge::Conflict { .. }) => Ok(conflict),
            merged => self.told(merged).await,
        }
    }

    /// Removes it and its branches, with all their work.
    pub async fn discard(&self) -> Result<(), Error> {
        self.told(self.git().discard_kept(&self.worktree.root, self.forced).await).await
    }

    /// Removes it if it holds no work, and says whether it did.
    pub async fn prune(&self) -> Result<bool, Error> {
        match self.git().prune_kept(&self.worktree.root, self.forced).await {
            Ok(false) => Ok(false),
            pruned => self.told(pruned).await,
        }
    }

    fn git(&self) -> &GitWorktrees {
        &self.runtime.inner.toolbox.worktrees
    }

    /// Tells its session that it is gone. That may be in another journal or deleted, and one that is not told
    /// finds out when it next needs the worktree.
    async fn told<T>(&self, result: io::Result<T>) -> Result<T, Error> {
        let done = result.map_err(|error| fault(&self.worktree.root, &error))?;
        let _ = self
            .runtime
            .post(&self.session, HostCommand::forget_worktree(self.agent.to_string()))
            .await;
        Ok(done)
    }
}

fn fault(path: &Path, error: &io::Error) -> Error {
    Error::Worktree { path: path.into(), cause: error.to_string() }
}
