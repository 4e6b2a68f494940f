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
}

impl Confinement {
    pub(crate) fn new(sandbox: Sandbox) -> Self {
        let hidden = if sandbox.strict { strict::credential_files() } else { Vec::new() };
        Self { sandbox, read_only: Vec::new(), hidden }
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
        let mut read_only = outermost(&self.read_only);
        self.hidden = outermost(&self.hidden);
        self.sandbox.writable = outermost(&self.sandbox.writable);
        read_only.retain(|path| {
            let holds_writable = self.sandbox.writable.iter().any(|it| it.starts_with(path));
            (self.may_write(path) || holds_writable)
                && !self.hidden.iter().any(|hidden| path.starts_with(hidden))
        });
        Self { read_only, ..self }
    }
}

fn outermost(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut real: Vec<PathBuf> = paths.iter().filter_map(|it| it.canonicalize().ok()).collect();
    real.sort();
    real.dedup_by(|inner, outer| inner.starts_with(outer));
    real
}
