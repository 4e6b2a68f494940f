//! What every request must pass before MCP or A2A sees it.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use rmcp::model::ProtocolVersion;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use serde_json::json;
use tokio::sync::Mutex;
use tracing::{Instrument, Span};

use super::state::ServerState;
use crate::support::trace;

/// Room for a message of 1 MiB after JSON has escaped it.
pub(super) const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const MCP_PATH: &str = "/mcp";

pub(super) struct RequestGuard {
    pub(super) server: Arc<ServerState>,
    pub(super) connections: Arc<LocalSessionManager>,
    /// Held while a connection is counted and opened, so that a burst cannot pass the bound.
    pub(super) door: Mutex<()>,
}

#[derive(serde::Deserialize)]
struct Call {
    method: String,
}

/// It is sent as a JSON-RPC error, which both protocols' clients can read.
pub(super) struct Refused(StatusCode, &'static str);

pub(super) async fn check(
    State(guard): State<Arc<RequestGuard>>,
    request: Request,
    next: Next,
) -> Result<Response, Refused> {
    let (head, body) = request.into_parts();
    guard.check_head(&head)?;
    let too_large =
        || Refused(StatusCode::PAYLOAD_TOO_LARGE, "the request is past the limit of 4 MiB");
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let body = body
        .map_err(|_| Refused(StatusCode::REQUEST_TIMEOUT, "the body took too long"))?
        .map_err(|_| too_large())?;

    let revision = head.headers.get("mcp-protocol-version").and_then(|it| it.to_str().ok());
    let is_stateless = guard.server.settings.stateless
        && revision >= Some(ProtocolVersion::NO_INITIALIZE.as_str());
    let connects = head.method == Method::POST
        && !is_stateless
        && head.uri.path() == MCP_PATH
        && head.headers.get("mcp-session-id").is_none_or(|id| id.to_str().is_err());
    // A call outside any connection would be outside its bounds too.
    if connects
        && serde_json::from_slice(&body)
            .is_ok_and(|Call { method }| !["initialize", "server/discover"].contains(&&*method))
    {
        return Err(Refused(
            StatusCode::BAD_REQUEST,
            "initialize first, and send the Mcp-Session-Id",
        ));
    }
    let _door = if connects { Some(guard.door.lock().await) } else { None };
    if connects
        && guard.connections.sessions.read().await.len() >= guard.server.settings.max_sessions
    {
        return Err(Refused(
            StatusCode::SERVICE_UNAVAILABLE,
            "the server has max_sessions open; try again later",
        ));
    }
    let disconnects = head.method == Method::DELETE;
    // An MCP call is carried out in another task, and makes its own span.
    let span = if head.uri.path() == MCP_PATH { Span::none() } else { span_of(&head) };
    let mut response = next.run(Request::from_parts(head, Body::from(body))).instrument(span).await;
    // The connection has been closed by now, and Python's client takes a 202 for a failure.
    if disconnects && response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    Ok(response)
}

/// It continues the caller's trace, if the request has one.
pub(super) fn span_of(head: &Parts) -> Span {
    trace::incoming(head.method.as_str(), |name| head.headers.get(name)?.to_str().ok())
}

impl RequestGuard {
    fn check_head(&self, head: &Parts) -> Result<(), Refused> {
        let admission = &self.server.settings.admission;
        if self.server.closed.is_cancelled() {
            return Err(Refused(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server has closed; try again later",
            ));
        }
        admission.check_site(head).map_err(|why| Refused(StatusCode::FORBIDDEN, why))?;
        if admission.has_token(head) {
            Ok(())
        } else {
            Err(Refused(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"))
        }
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let Self(status, message) = self;
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let code = if status.is_server_error() {
            a2a::error_code::INTERNAL_ERROR
        } else {
            a2a::error_code::INVALID_REQUEST
        };
        let error =
            json!({ "jsonrpc": "2.0", "id": null, "error": { "code": code, "message": message } });
        (status, challenge, axum::Json(error)).into_response()
    }
}
