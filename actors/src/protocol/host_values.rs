//! What the host gives a session for its own tools and hooks. None of it is stored, or shown to a model.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// At most one value of each type.
#[derive(Clone, Default)]
pub struct HostValues(Option<Arc<[Arc<dyn Any + Send + Sync>]>>);

impl HostValues {
    /// These and one more, which replaces any of its type.
    #[must_use]
    pub fn with<T: Any + Send + Sync>(&self, value: T) -> Self {
        let others = self.all().iter().filter(|it| !it.is::<T>()).cloned();
        Self(Some(others.chain([Arc::new(value) as _]).collect()))
    }

    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        self.all().iter().find_map(|it| it.downcast_ref())
    }

    fn all(&self) -> &[Arc<dyn Any + Send + Sync>] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl fmt::Debug for HostValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostValues").finish_non_exhaustive()
    }
}
