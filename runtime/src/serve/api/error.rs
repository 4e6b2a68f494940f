//! The one form of every error, and the status that fits each.

use std::fmt::Display;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::definition::RosterError;
use crate::journal::JournalError;
use crate::{Error, Refusal};

#[derive(Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    message: String,
}

/// Why a request failed.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(super) struct ErrorBody {
    error: Cause,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Cause {
    /// The status in words, such as `not_found`.
    #[serde(rename = "type")]
    kind: String,
    /// The cause, and what would mend it.
    message: String,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, message: impl Display) -> Self {
        // It can quote the request.
        Self { status, message: format!("{:.2000}", message.to_string()) }
    }

    pub(super) fn malformed(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(super) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(super) fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(super) fn unprocessable(message: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub(super) fn unavailable(why: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format_args!("{why}; try again later"))
    }
}

impl<E: Into<Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match &error {
            Error::Refused(refusal) => status_of(refusal),
            Error::Journal(JournalError::UnknownSession(_))
            | Error::Roster(
                RosterError::UnknownAgent { .. } | RosterError::UnknownVersion { .. },
            ) => StatusCode::NOT_FOUND,
            Error::Journal(JournalError::SessionExists(_))
            | Error::HostedElsewhere(_)
            | Error::LabelMismatch { .. }
            | Error::UnknownBudget(_)
            | Error::Branch { .. } => StatusCode::CONFLICT,
            Error::Suspended
            | Error::Journal(JournalError::Unreachable { .. } | JournalError::Fenced(_)) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Error::Attachment(_)
            | Error::Limit(_)
            | Error::Id(_)
            | Error::Roster(_)
            | Error::Definition { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal {
        Refusal::UnknownAgent { .. } | Refusal::UnknownDefinition { .. } => StatusCode::NOT_FOUND,
        Refusal::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::ModelNotAllowed { .. } => StatusCode::FORBIDDEN,
        Refusal::Empty { .. }
        | Refusal::InvalidName { .. }
        | Refusal::InvalidSchema { .. }
        | Refusal::TooDeep { .. }
        | Refusal::TooManyAttachments { .. } => StatusCode::UNPROCESSABLE_ENTITY,
        // The rest would be taken by a session in another state.
        _ => StatusCode::CONFLICT,
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Self { status, message } = self;
        let kind = match status {
            // The standard has renamed these, and the crate may follow.
            StatusCode::PAYLOAD_TOO_LARGE => "too_large".into(),
            StatusCode::UNPROCESSABLE_ENTITY => "unprocessable".into(),
            _ => status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_"),
        };
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let wait =
            (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
        (status, challenge, wait, Json(ErrorBody { error: Cause { kind, message } }))
            .into_response()
    }
}
