//! Why a model call gave no reply.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Usage;

/// A failed model call. Its [kind](ModelErrorKind) decides what the runtime does next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// What sort of fault it was.
    pub kind: ModelErrorKind,
    /// The cause, in one line. It is stored, so it must hold no key.
    pub message: Arc<str>,
    /// How long the provider asked us to wait.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Duration>,
    /// Tokens that the provider reported for the call, though it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Box<Usage>>,
}

/// The sorts of model fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// An overload, a server error, a dropped connection or a cut stream. Retried.
    Unavailable,
    /// Too many requests. Retried, and every agent on the model waits out one cooldown.
    RateLimited,
    /// No content came for `stall_timeout`. Retried.
    Stalled,
    /// The provider has never answered, so its address may be wrong. Retried only twice.
    Unreachable,
    /// The transcript does not fit the model's window. It is compacted and sent again.
    ContextOverflow,
    /// The provider refused the request or the key. Not retried.
    Rejected,
    /// The account has no credit or allowance left, which no wait mends. A fallback takes over at once.
    AccountSpent,
    /// The provider is not set up, such as for want of a key. Not retried.
    NotConfigured,
}

impl ModelError {
    /// An error of the given kind.
    pub fn new(kind: ModelErrorKind, message: impl Into<Arc<str>>) -> Self {
        Self { kind, message: message.into(), retry_after: None, usage: None }
    }

    pub(crate) fn too_large() -> Self {
        let message =
            "the reply passed the limit of 16 MiB; set max_output_tokens to end it sooner";
        Self::new(ModelErrorKind::Rejected, message)
    }

    /// Sets the wait that the provider asked for.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Sets the tokens that the failed call used.
    #[must_use]
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage: Some(Box::new(usage)), ..self }
    }
}
