//! A fresh workspace for each trial.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::Error;

/// A temporary copy of a folder, or with none an empty one.
pub(super) async fn fresh(original: Option<PathBuf>) -> Result<TempDir, Error> {
    let path = original.clone().unwrap_or_else(std::env::temp_dir);
    let made = tokio::task::spawn_blocking(move || {
        let copy = TempDir::with_prefix("deputize-trial-")?;
        original.map_or(Ok(()), |original| copy_all(&original, copy.path())).map(|()| copy)
    });
    let made = made.await.unwrap_or_else(|error| Err(error.into()));
    made.map_err(|error| Error::Workspace {
        path,
        cause: format!("it could not be copied: {error}"),
    })
}

fn copy_all(from: &Path, to: &Path) -> io::Result<()> {
    // The copy is inside the original if that holds the temporary folder.
    for entry in WalkDir::new(from.canonicalize()?)
        .min_depth(1)
        .into_iter()
        .filter_entry(|it| it.path() != to)
    {
        let entry = entry?;
        let parts = entry.path().components();
        let target =
            to.join(parts.clone().skip(parts.count() - entry.depth()).collect::<PathBuf>());
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir(target)?,
            #[cfg(unix)]
            kind if kind.is_symlink() => {
                std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?;
            }
            // Not a pipe, which would block.
            _ if entry.path().is_file() => drop(fs::copy(entry.path(), target)?),
            _ => {}
        }
    }
    Ok(())
}
