//! Who makes a request, and which sessions they may reach.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::request::Parts;

use super::error::ApiError;
use super::{Api, Labels};

/// Who makes a request, as an [authoriser](Api::authoriser) says.
///
/// ```
/// // Reaches only Acme's sessions, and approves nothing.
/// let caller = deputize::serve::Caller::new("acme-bot").label("tenant", "acme").decides(false);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Caller {
    pub(super) name: Arc<str>,
    pub(super) labels: Labels,
    pub(super) decides: bool,
}

impl Caller {
    /// A caller who can reach every session. Their decisions are recorded under this name.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self { name: name.as_ref().into(), labels: Labels::new(), decides: true }
    }

    /// Limits them to the sessions that have this label, which those that they start are given. To them no
    /// other session exists. They can read the registry, which all callers share, and not change it.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Says whether they may decide what waits for a person. By default they may.
    pub fn decides(self, decides: bool) -> Self {
        Self { decides, ..self }
    }

    pub(super) fn reaches(&self, labels: &Labels) -> bool {
        self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    pub(super) async fn of(request: &Parts, api: &Api) -> Result<Self, ApiError> {
        let refuse = |why| ApiError::new(StatusCode::UNAUTHORIZED, why);
        api.admission.check_own_site(request).map_err(ApiError::forbidden)?;
        if !api.admission.has_token(request) {
            return Err(refuse("the bearer token is missing or wrong"));
        }
        match &api.authoriser {
            Some(authorise) => authorise(request.clone())
                .await
                .ok_or_else(|| refuse("the caller is not authorised")),
            None if api.admission.token.is_some() => Ok(Self::new("the token's holder")),
            // An agent's own command may be able to reach loopback.
            None => Ok(Self::new("anyone on this machine").decides(false)),
        }
    }
}
