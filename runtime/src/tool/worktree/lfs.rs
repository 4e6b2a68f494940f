//! Bringing the large files of an agent's commits into the main repository.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

/// Copies each object that `to` lacks and whose name is its digest. Both are git directories.
pub(super) fn copy_objects(from: &Path, to: &Path) -> io::Result<()> {
    let objects = WalkDir::new(from.join("lfs/objects")).min_depth(3).max_depth(3);
    for object in objects.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let name = object.file_name().to_str().unwrap_or_default();
        let Some((first, second)) = name.get(..2).zip(name.get(2..4)) else { continue };
        let folder = to.join("lfs/objects").join(first).join(second);
        if name.contains('.') || folder.join(name).exists() {
            continue;
        }
        // An agent in the main checkout could have made one of these a link to anywhere.
        if folder.ancestors().take(4).any(Path::is_symlink) {
            return Err(io::Error::other("the repository's folder for LFS objects is a link"));
        }
        fs::create_dir_all(&folder)?;
        let mut draft = tempfile::Builder::new().make_in(&folder, |path| File::create_new(path))?;
        io::copy(&mut File::open(object.path())?, &mut draft)?;
        let mut digest = Sha256::new();
        io::copy(&mut draft.reopen()?, &mut digest)?;
        if format!("{:x}", digest.finalize()) == name {
            draft.persist(folder.join(name))?;
        }
    }
    Ok(())
}
