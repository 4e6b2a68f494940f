//! What a person does with a worktree that was kept. No session need be live for it.

use std::io;
use std::path::Path;

use deputize_actors::protocol::WorktreeChanges;

use super::GitWorktrees;
use super::merge::Merge;
use super::record::{Record, Stage};

impl GitWorktrees {
    pub(crate) fn records(&self) -> io::Result<Vec<Record>> {
        Ok(Record::all_in(&self.folder()?))
    }

    pub(crate) async fn changes_of(&self, record: &Record) -> Option<WorktreeChanges> {
        self.patiently(self.changes(&record.worktree, |_| true)).await.ok()
    }

    pub(crate) async fn diff_kept(&self, root: &Path) -> io::Result<String> {
        self.patiently(async {
            let record = self.idle(root, false).await?;
            let work = self.work_of(&record).await?;
            self.patch(&record, &work, &work.paths()).await
        })
        .await
    }

    pub(crate) async fn merge_kept(&self, root: &Path, force: bool) -> io::Result<Merge> {
        let turn = self.turn.clone().lock_owned().await;
        let record = self.idle(root, force).await?;
        let (work, into) = (self.work_of(&record).await?, record.home().to_owned());
        self.merge(turn, record, work, &into).await
    }

    pub(crate) async fn discard_kept(&self, root: &Path, force: bool) -> io::Result<()> {
        self.patiently(async { self.discard(&mut unused(root, force)?).await }).await
    }

    /// Removes it if it holds no work, and says whether it did.
    pub(crate) async fn prune_kept(&self, root: &Path, force: bool) -> io::Result<bool> {
        self.patiently(async { Ok(!self.leave(&mut unused(root, force)?).await?) }).await
    }

    /// The record of a worktree that holds work, and that no agent is in.
    pub(super) async fn idle(&self, root: &Path, force: bool) -> io::Result<Record> {
        let mut record = unused(root, force)?;
        if record.stage == Stage::Idle || self.leave(&mut record).await? {
            Ok(record)
        } else {
            Err(gone())
        }
    }
}

fn unused(root: &Path, force: bool) -> io::Result<Record> {
    let record = Record::read(root)?.ok_or_else(gone)?;
    if matches!(record.stage, Stage::Making | Stage::InUse) && !force {
        return Err(io::Error::other("its agent is at work in it, or was when its process ended"));
    }
    Ok(record)
}

fn gone() -> io::Error {
    io::Error::new(
        io::ErrorKind::NotFound,
        "it is gone: it was merged or discarded, or held no work",
    )
}
