//! A fresh workspace for each trial.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::task::Files;
use crate::Error;

const PREFIX: &str = "deputize-trial-";

/// A temporary copy of a folder, or with none an empty one.
pub(super) async fn fresh(original: Option<PathBuf>) -> Result<TempDir, Error> {
    let path = original.clone().unwrap_or_else(std::env::temp_dir);
    let made = tokio::task::spawn_blocking(move || {
        let copy = TempDir::with_prefix(PREFIX)?;
        original.map_or(Ok(()), |original| copy_all(&original, copy.path())).map(|()| copy)
    });
    let made = made.await.unwrap_or_else(|error| Err(error.into()));
    made.map_err(|error| Error::Workspace {
        path,
        cause: format!("it could not be copied: {error}"),
    })
}

/// Removes a workspace that was kept for a resume. The path comes from a file, so it must look like one of ours.
pub(super) fn remove(folder: &Path) {
    if folder.file_name().and_then(|it| it.to_str()).is_some_and(|it| it.starts_with(PREFIX)) {
        let _ = fs::remove_dir_all(folder);
    }
}

/// Whether a path names a file inside whatever folder it is joined to.
pub(super) fn is_inside(path: &str) -> bool {
    let mut parts = Path::new(path).components();
    parts.clone().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
        && matches!(parts.next_back(), Some(Component::Normal(_)))
}

/// Writes files over whatever is in their way. An agent may have left a link there, which must not be followed.
pub(super) fn write(folder: &Path, files: &Files) -> Result<(), String> {
    let write = |name: &str, text: &str| {
        let (mut path, mut parts) = (folder.to_path_buf(), Path::new(name).components().peekable());
        while let Some(part) = parts.next() {
            path.push(part);
            match (path.symlink_metadata().map(|it| it.is_dir()), parts.peek()) {
                (Ok(true), Some(_)) => continue,
                (Ok(true), None) => fs::remove_dir_all(&path)?,
                (Ok(false), _) => fs::remove_file(&path)?,
                (Err(_), _) => {}
            }
            if parts.peek().is_some() {
                fs::create_dir(&path)?;
            }
        }
        io::Write::write_all(&mut fs::File::create_new(path)?, text.as_bytes())
    };
    files.iter().try_for_each(|(name, text)| {
        write(name, text).map_err(|error| format!("{name} could not be written: {error}"))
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
