//! The right to take a session over, where something outside the runtime hands that out.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::Error;

/// By default it always holds.
#[derive(Clone, Default)]
pub(crate) struct Lease(pub(crate) Option<Arc<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>>);

impl Lease {
    /// Asks, now, whether it still holds.
    pub(crate) async fn confirm(&self) -> Result<(), Error> {
        match &self.0 {
            Some(holds) if !holds().await => Err(Error::Suspended),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").finish_non_exhaustive()
    }
}
