//! One way to set up a team.

use std::fmt;
use std::sync::Arc;

use super::Check;
use crate::RuntimeBuilder;

pub(super) type Configure = Arc<dyn Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync>;

/// A team, its models and its limits.
#[derive(Clone)]
#[must_use]
pub struct Configuration {
    pub(super) name: String,
    pub(super) checks: Vec<Check>,
    /// How a file wrote it, so that a changed one is not taken for the same.
    pub(super) source: String,
    configure: Configure,
    solo: bool,
}

impl Configuration {
    /// `configure` describes the runtime. Its workspace and its journal are the suite's.
    pub fn new(
        name: impl Into<String>,
        configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static,
    ) -> Self {
        let (name, configure) = (name.into(), Arc::new(configure));
        Self { name, checks: Vec::new(), source: String::new(), configure, solo: false }
    }

    /// Makes it a single agent that cannot delegate, as a baseline: its coordinator if it names one,
    /// and otherwise `general-purpose`.
    pub fn solo(self) -> Self {
        Self { solo: true, ..self }
    }

    /// Adds a check to its trials alone, such as that a delegate ran.
    pub fn check(mut self, check: Check) -> Self {
        self.checks.push(check);
        self
    }

    pub(super) fn apply(&self, builder: RuntimeBuilder) -> RuntimeBuilder {
        let mut builder = (self.configure)(builder);
        if self.solo {
            builder.limits.max_depth = 0;
            builder.coordinator.name.get_or_insert_with(|| "general-purpose".into());
        }
        builder
    }
}

impl fmt::Debug for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Configuration").field("name", &self.name).finish_non_exhaustive()
    }
}
