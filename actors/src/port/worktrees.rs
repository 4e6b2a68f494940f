//! Making and removing worktrees.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::profile::Profile;
use crate::protocol::{AgentId, SessionId, Timestamp, Worktree, WorktreeChanges};

/// Whose worktree it is.
#[derive(Clone, Debug)]
pub struct WorktreeOwner {
    /// The session.
    pub session: SessionId,
    /// When that began, and its seed. They tell it from another journal's session of the same id.
    pub birth: (Timestamp, u32),
    /// The isolated agent.
    pub agent: AgentId,
    /// Its name, or else its description.
    pub label: Arc<str>,
    /// The session's workspace.
    pub workspace: Arc<Path>,
    /// Its parent's workspace, which the worktree is a copy of.
    pub source: Arc<Path>,
    /// It is given no file that this may not read.
    pub profile: Arc<Profile>,
    /// Its parent is told of no file that this may not read.
    pub parents_profile: Arc<Profile>,
}

/// What became of a worktree that was left.
#[derive(Debug)]
pub enum Left {
    /// It held no work, or was merged or discarded.
    Gone,
    /// It holds this work, unless that could not be found out.
    Kept(Option<WorktreeChanges>),
}

/// Either call may be made again after a crash, whether or not the first took effect.
pub trait Worktrees: Send + Sync {
    /// The agent's worktree as it was left, or else a new one.
    fn open(
        &self,
        owner: WorktreeOwner,
        known: Option<Arc<Worktree>>,
    ) -> BoxFuture<'static, Result<Worktree, String>>;

    /// Puts the worktree's commits on its branch, and removes it if it is proven to hold no work.
    fn close(&self, owner: WorktreeOwner, worktree: Arc<Worktree>) -> BoxFuture<'static, Left>;
}

impl fmt::Debug for dyn Worktrees {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Worktrees")
    }
}
