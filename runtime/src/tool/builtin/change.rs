//! Changing a file so that nobody's work is lost: all at once, and one writer at a time.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use parking_lot::{Mutex, MutexGuard};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Held from reading a file to replacing it. Runtimes share a file system, so they share this.
pub(in crate::tool) fn lock() -> MutexGuard<'static, ()> {
    static WRITER: Mutex<()> = Mutex::new(());
    WRITER.lock()
}

/// All of a file that is small enough to change.
pub(super) fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than the limit of 16 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES * 2).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A reader, or a crash, finds the old file or the new one. It keeps its permissions, and its owner
/// and group as far as this user may give them.
pub(in crate::tool) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    // Made as any new file is, so that the umask applies.
    let mut draft = tempfile::Builder::new()
        .prefix(".deputize-")
        .make_in(folder, |path| File::create_new(path))?;
    if let Ok(old) = path.metadata() {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let give = |owner| fchown(draft.as_file(), owner, Some(old.gid()));
            let _ = give(Some(old.uid())).or_else(|_| give(None));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}
