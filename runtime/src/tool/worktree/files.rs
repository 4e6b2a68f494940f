//! Putting files into a checkout, each all at once.

use std::path::Path;
use std::{fs, io};

use crate::tool::builtin::change::replace;

/// Copies a file or a link. A file that it replaces keeps its permissions, but for whether it can be run.
pub(super) fn put(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{PermissionsExt, symlink};
        if from.is_symlink() {
            let (folder, target) =
                (to.parent().ok_or(io::ErrorKind::InvalidInput)?, from.read_link()?);
            fs::create_dir_all(folder)?;
            let draft = tempfile::Builder::new()
                .prefix(".deputize-")
                .make_in(folder, |path| symlink(&target, path))?;
            return Ok(draft.persist(to)?);
        }
        let (old, new) = (
            to.symlink_metadata().ok().filter(fs::Metadata::is_file),
            from.metadata()?.permissions().mode(),
        );
        let mode = match old.map(|it| it.permissions().mode()) {
            Some(old) if new & 0o100 == 0 => old & !0o111,
            Some(old) => old | (old & 0o444) >> 2,
            None => new,
        };
        replace(to, &fs::read(from)?)?;
        fs::set_permissions(to, fs::Permissions::from_mode(mode))
    }
    #[cfg(not(unix))]
    replace(to, &fs::read(from)?)
}

/// Deletes a file, and the folders under `top` that this leaves empty.
pub(super) fn delete(top: &Path, path: &str) -> io::Result<()> {
    let file = top.join(path);
    fs::remove_file(&file)?;
    let _ =
        file.ancestors().skip(1).take_while(|folder| *folder != top).try_for_each(fs::remove_dir);
    Ok(())
}
