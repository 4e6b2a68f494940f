//! Calling off a remote's work. All else that a remote does, it does as a model.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::protocol::{ModelName, RemoteTask};

/// The programs that run delegates elsewhere.
pub trait Remotes: Send + Sync {
    /// Asks a remote to cancel a task. It gives up within seconds, and says why.
    fn cancel(
        &self,
        remote: &ModelName,
        task: Arc<RemoteTask>,
    ) -> BoxFuture<'static, Result<(), String>>;
}

impl fmt::Debug for dyn Remotes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Remotes")
    }
}
