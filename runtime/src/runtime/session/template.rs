//! How the host wants the sessions that others start through it.

use std::fmt;
use std::sync::Arc;

use super::SessionBuilder;
use crate::Runtime;

#[derive(Clone)]
pub(crate) struct SessionTemplate(Arc<dyn Fn(SessionBuilder) -> SessionBuilder + Send + Sync>);

impl SessionTemplate {
    pub(crate) fn new(
        describe: impl Fn(SessionBuilder) -> SessionBuilder + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(describe))
    }

    pub(crate) fn session(&self, runtime: &Runtime) -> SessionBuilder {
        self.describe(runtime.session())
    }

    pub(crate) fn describe(&self, session: SessionBuilder) -> SessionBuilder {
        self.0(session)
    }
}

impl Default for SessionTemplate {
    fn default() -> Self {
        Self::new(|session| session)
    }
}

impl fmt::Debug for SessionTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionTemplate").finish_non_exhaustive()
    }
}
