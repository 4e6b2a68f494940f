//! What is known of a worktree apart from any journal.
//!
//! The record is written before anything else is made, and removed after all else is gone. So whatever a
//! crash leaves can be found, and finished.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use deputize_actors::port::WorktreeOwner;
use deputize_actors::protocol::Worktree;
use serde::{Deserialize, Serialize};

use super::submodules::Submodule;
use crate::tool::ToolContext;
use crate::tool::builtin::change::replace;
use crate::{AgentId, SessionId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) session: SessionId,
    pub(crate) agent: AgentId,
    pub(crate) label: String,
    /// The workspace that it is a copy of.
    source: PathBuf,
    /// The session's, which takes the work if that was a worktree too and is gone.
    pub(super) main_workspace: PathBuf,
    pub(crate) worktree: Worktree,
    pub(crate) stage: Stage,
    /// The ignored files that it was given, which are no work unless they change.
    pub(super) included: BTreeMap<String, Stamp>,
    pub(super) submodules: Vec<Submodule>,
    /// The files in which the last merge met a conflict. With any, it needs its parent's latest work.
    pub(super) behind_in: Vec<String>,
    /// The files that it was given in conflict, each as it then was.
    pub(super) marked: BTreeMap<String, Option<Stamp>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// No agent has been in it.
    Making,
    InUse,
    Idle,
    /// It is being moved to this commit, which has all its work.
    Updating(String),
    /// Its work has been merged or given up.
    Removing,
}

/// Enough to tell that a file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(u64, SystemTime);

impl Stamp {
    /// `None` if there is no such file.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok().filter(|it| !it.is_dir())?;
        Some(Self(metadata.len(), metadata.modified().ok()?))
    }
}

impl Record {
    pub(super) fn new(owner: &WorktreeOwner, worktree: Worktree, stage: Stage) -> Self {
        Self {
            stage,
            main_workspace: owner.workspace.to_path_buf(),
            ..Self::of(&owner.session, owner.agent, &owner.label, &owner.source, worktree)
        }
    }

    fn of(
        session: &SessionId,
        agent: AgentId,
        label: &str,
        source: &Path,
        worktree: Worktree,
    ) -> Self {
        Self {
            session: session.clone(),
            agent,
            label: label.into(),
            source: source.into(),
            main_workspace: source.into(),
            worktree,
            stage: Stage::Idle,
            included: BTreeMap::new(),
            submodules: Vec::new(),
            behind_in: Vec::new(),
            marked: BTreeMap::new(),
        }
    }

    /// For a worktree of release 0.1.0 that a tool call names. It is put down to the caller.
    pub(super) fn adopted(context: &ToolContext, worktree: &Worktree) -> Self {
        Self::of(
            context.session(),
            context.agent(),
            context.origin().label(),
            context.workspace(),
            worktree.clone(),
        )
    }

    /// `None` if there is none, as for a worktree of release 0.1.0.
    pub(super) fn read(root: &Path) -> io::Result<Option<Self>> {
        match fs::read(file(root)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(serde_json::from_slice::<Self>(&bytes?)?)
                .filter(|it| it.worktree.root == root)),
        }
    }

    /// Every record under the folder that worktrees are made in.
    pub(super) fn all_in(folder: &Path) -> Vec<Self> {
        let files = walkdir::WalkDir::new(folder).min_depth(2).max_depth(2).sort_by_file_name();
        let files = files
            .into_iter()
            .flatten()
            .filter(|it| it.path().extension().is_some_and(|it| it == "json"));
        files.filter_map(|file| Self::read(&file.path().with_extension("")).ok()?).collect()
    }

    /// Where a person's merge goes.
    pub(crate) fn home(&self) -> &Path {
        if self.source.is_dir() { &self.source } else { &self.main_workspace }
    }

    pub(super) fn save_as(&mut self, stage: Stage) -> io::Result<()> {
        self.stage = stage;
        replace(&file(&self.worktree.root), &serde_json::to_vec(self)?)
    }

    pub(super) fn delete(&self) -> io::Result<()> {
        fs::remove_file(file(&self.worktree.root))
    }
}

fn file(root: &Path) -> PathBuf {
    root.with_added_extension("json")
}
