//! What every HTTP request must pass before a protocol sees it.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;
use url::{Host, Url};

use super::state::ServerState;
use crate::support::access::Key;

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
    guard.check_headers(request.headers())?;
    let (head, body) = request.into_parts();
    let too_large =
        || Refused(StatusCode::PAYLOAD_TOO_LARGE, "the request is past the limit of 4 MiB");
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let body = body
        .map_err(|_| Refused(StatusCode::REQUEST_TIMEOUT, "the body took too long"))?
        .map_err(|_| too_large())?;

    let connects = head.method == Method::POST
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
    let mut response = next.run(Request::from_parts(head, Body::from(body))).await;
    // The connection has been closed by now, and Python's client takes a 202 for a failure.
    if disconnects && response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    Ok(response)
}

impl RequestGuard {
    fn check_headers(&self, headers: &HeaderMap) -> Result<(), Refused> {
        let text =
            |name: HeaderName| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let settings = &self.server.settings;
        if self.server.closed.is_cancelled() {
            return Err(Refused(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server has closed; try again later",
            ));
        }
        // Only a name can be rebound to this machine, so a public server takes any bare address.
        if !text(header::HOST)
            .is_some_and(|host| self.knows(&format!("http://{host}"), settings.public))
        {
            return Err(Refused(
                StatusCode::FORBIDDEN,
                "this Host is not among the server's allowed hosts",
            ));
        }
        if text(header::ORIGIN).is_some_and(|origin| !self.knows(origin, false)) {
            return Err(Refused(
                StatusCode::FORBIDDEN,
                "this Origin is not among the server's allowed hosts",
            ));
        }
        let Some(Key(token)) = &settings.token else { return Ok(()) };
        match text(header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, shown))
                if scheme.eq_ignore_ascii_case("bearer")
                    && bool::from(shown.trim().as_bytes().ct_eq(token.as_bytes())) =>
            {
                Ok(())
            }
            _ => Err(Refused(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong")),
        }
    }

    fn knows(&self, url: &str, any_address: bool) -> bool {
        Url::parse(url).is_ok_and(|url| {
            let is_listed =
                self.server.settings.hosts.iter().any(|it| Some(it.as_str()) == url.host_str());
            is_listed
                || crate::support::access::is_loopback(&url)
                || any_address && matches!(url.host(), Some(Host::Ipv4(_) | Host::Ipv6(_)))
        })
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
