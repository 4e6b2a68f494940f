//! Keeping git from taking a hidden file for one that was deleted or changed.
//!
//! Git leaves alone a file that its index marks `skip-worktree`. So while a command runs, a helper
//! marks the tracked files that are hidden from it. The helper takes its marks off when its input
//! closes, which the kernel sees to however this process ends. It has the command's own sandbox,
//! since git obeys settings that an agent may have made.
//!
//! A command that cannot write to the index is shown a marked copy instead.

use std::io;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::time::timeout;

use super::{Confinement, Group, Launcher};

const SCRIPT: &str = include_str!("index_marks.sh");
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_PATH_BYTES: u64 = 4_096;

/// Dropping it takes the marks off.
pub(super) struct IndexMarks {
    helper: Group,
    /// Where the copy is, if there is one.
    copies: TempDir,
}

impl IndexMarks {
    /// For a command that starts in `folder`. There are none if nothing in its repository is hidden.
    pub(super) async fn set(
        launcher: &Launcher,
        confinement: &mut Confinement,
        folder: &Path,
    ) -> io::Result<Option<Self>> {
        let top = folder.ancestors().find(|it| it.join(".git").exists());
        let Some(top) = top else { return Ok(None) };
        let mut hidden = confinement.clone().resolved().hidden;
        hidden.retain(|path| path.starts_with(top));
        if hidden.is_empty() || !launcher.can_hide(confinement) {
            return Ok(None);
        }
        let Some(bash) = launcher.find("bash", confinement) else { return Ok(None) };
        let copies = tempfile::Builder::new().prefix("deputize-").tempdir()?;
        let copy = copies.path().join("index");
        let mut command = launcher.command(bash);
        command.args(["-c", SCRIPT]).arg(&copy).args(hidden).current_dir(top);
        command.env("PATH", launcher.safe_path(confinement)?);
        let own = Confinement { is_helper: true, ..confinement.clone().writing([copies.path()]) };
        let mut marks = Self { helper: launcher.spawn_in(own, command)?, copies };

        drop(marks.helper.child.stderr().take());
        let said = marks.helper.child.stdout().take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (mut said, mut line) = (BufReader::new(said.take(MAX_PATH_BYTES)), String::new());
        timeout(PATIENCE, said.read_line(&mut line)).await??;
        if let Some(index) = line.strip_suffix('\n').filter(|it| *it != "shared") {
            timeout(PATIENCE, marks.helper.wait()).await??;
            // A link would show the command any file at all.
            if !copy.is_symlink() && launcher.is_safe(marks.copies.path(), confinement) {
                confinement.stand_in = Some((copy, index.into()));
            }
        }
        Ok(Some(marks))
    }

    /// Takes the marks off, and waits until that is done.
    pub(super) async fn clear(mut self) {
        drop(self.helper.child.stdin().take());
        let _ = timeout(PATIENCE, self.helper.wait()).await;
        self.helper.kill();
    }
}

impl Drop for IndexMarks {
    fn drop(&mut self) {
        self.helper.spare();
    }
}
