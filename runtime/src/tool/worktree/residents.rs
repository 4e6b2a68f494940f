//! Programs that work in a worktree, and must end before it is judged or removed.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;

#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
pub(in crate::tool) trait Resident: Any + Send + Sync {
    /// Ends it. Dropping the future ends it at once.
    fn leave(&self) -> BoxFuture<'static, ()>;
}

type ByRootAndName = BTreeMap<(PathBuf, Arc<str>), Arc<dyn Resident>>;

#[derive(Clone, Default)]
pub(in crate::tool) struct Residents(Arc<Mutex<ByRootAndName>>);

impl Residents {
    /// The one of this name in a worktree, which is made if there is none.
    #[cfg(feature = "mcp")]
    pub(in crate::tool) fn get<T: Resident>(
        &self,
        root: &Path,
        name: &Arc<str>,
        make: impl FnOnce() -> T,
    ) -> Option<Arc<T>> {
        let held: Arc<dyn Any + Send + Sync> = self
            .0
            .lock()
            .entry((root.into(), name.clone()))
            .or_insert_with(|| Arc::new(make()))
            .clone();
        held.downcast().ok()
    }

    /// Ends those of the worktrees at or under a folder.
    pub(in crate::tool) fn evict(&self, folder: &Path) -> impl Future<Output = ()> + use<> {
        let mut all = self.0.lock();
        let leaving = join_all(
            all.extract_if(.., |(root, _), _| root.starts_with(folder)).map(|(_, it)| it.leave()),
        );
        async { drop(leaving.await) }
    }
}

impl fmt::Debug for Residents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Residents")
    }
}
