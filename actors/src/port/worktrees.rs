//! Making and removing worktrees.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::protocol::{AgentId, SessionId, Worktree};

/// Either call may be made again after a crash, whether or not the first took effect.
pub trait Worktrees: Send + Sync {
    /// The agent's worktree as it was left, or else a new one from the `HEAD` of `source`.
    fn open(
        &self,
        session: SessionId,
        agent: AgentId,
        source: Arc<Path>,
        known: Option<Arc<Worktree>>,
    ) -> BoxFuture<'static, Result<Worktree, String>>;

    /// Puts the worktree's commits on its branch. Then removes it if it is proven to hold no work,
    /// and says whether it is gone.
    fn remove_if_clean(&self, worktree: Arc<Worktree>) -> BoxFuture<'static, bool>;
}

impl fmt::Debug for dyn Worktrees {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Worktrees")
    }
}
