//! What one process may reach.

use std::path::{Path, PathBuf};

use super::{Sandbox, strict};

/// The host's [`Sandbox`], with the paths that matter to one process.
#[derive(Clone, Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Confinement {
    pub(crate) sandbox: Sandbox,
    /// Paths that stay as they are, even inside a writable folder. This takes a mount namespace.
    pub(crate) read_only: Vec<PathBuf>,
    /// Paths that cannot be read or written. This takes a mount namespace too.
    pub(crate) hidden: Vec<PathBuf>,
    /// Folders that it cannot work without, so that neither of those holds for them from above.
    pub(crate) needed: Vec<PathBuf>,
    /// A file, and the path at which it is shown in place of another.
    pub(crate) stand_in: Option<(PathBuf, PathBuf)>,
    /// Whether it is the runtime's own helper, which is given a pipe as its input.
    pub(crate) is_helper: bool,
}

impl Confinement {
    pub(crate) fn new(sandbox: Sandbox) -> Self {
        let hidden = if sandbox.strict { strict::credential_files() } else { Vec::new() };
        let (read_only, needed) = (Vec::new(), Vec::new());
        Self { sandbox, read_only, hidden, needed, stand_in: None, is_helper: false }
    }

    /// The same, with these folders writable too.
    pub(crate) fn writing(mut self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.sandbox.writable.extend(folders.into_iter().map(Into::into));
        self
    }

    pub(crate) fn may_write(&self, real: &Path) -> bool {
        self.sandbox.writable.iter().any(|folder| real.starts_with(folder))
    }

    /// The same with real paths, and with none that is missing or that another makes needless.
    pub(super) fn resolved(mut self) -> Self {
        let (read_only, hidden) = (real(&self.read_only), real(&self.hidden));
        self.needed = real(&self.needed);
        self.needed.retain(|folder| {
            read_only.iter().chain(&hidden).any(|it| folder != it && folder.starts_with(it))
        });
        self.sandbox.writable = self.outermost(real(&self.sandbox.writable));
        self.hidden = self.outermost(hidden);
        let mut read_only = self.outermost(read_only);
        read_only.retain(|path| {
            let holds_writable = self.sandbox.writable.iter().any(|it| it.starts_with(path));
            (self.may_write(path) || holds_writable)
                && !self.hidden.iter().any(|hidden| self.reaches(hidden, path))
        });
        Self { read_only, ..self }
    }

    pub(super) fn is_needed(&self, real: &Path) -> bool {
        self.needed.iter().any(|folder| real.starts_with(folder))
    }

    /// Whether what is said of `outer` holds for `inner`.
    fn reaches(&self, outer: &Path, inner: &Path) -> bool {
        inner.starts_with(outer) && self.is_needed(outer) == self.is_needed(inner)
    }

    fn outermost(&self, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
        paths.sort_by_cached_key(|path| (self.is_needed(path), path.clone()));
        paths.dedup_by(|inner, outer| self.reaches(outer, inner));
        paths
    }
}

fn real(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|it| it.canonicalize().ok()).collect()
}
