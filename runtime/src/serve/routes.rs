//! The routes of MCP and A2A, behind their guard.

use std::sync::Arc;
use std::time::Duration;

use axum::{Router, middleware};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};

use super::contexts::Contexts;
use super::guard::{self, MAX_BODY_BYTES, MCP_PATH, RequestGuard};
use super::state::ServerState;
use super::{a2a, mcp};

/// How long an MCP connection may be silent, on top of its longest call, before it is dropped.
const IDLE: Duration = Duration::from_hours(1);

pub(super) fn of_protocols(server: &Arc<ServerState>) -> Router {
    let mut connections = LocalSessionManager::default();
    let longest = server.collaborators.iter().map(|it| it.timeout).max().unwrap_or_default();
    connections.session_config.keep_alive = Some(longest.saturating_add(IDLE));
    let (connections, shared) = (Arc::new(connections), server.clone());
    let named = Arc::new(Contexts::new(server.clone(), "mcp"));
    // The guard checks hosts, for both protocols alike.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(MAX_BODY_BYTES)
        .with_cancellation_token(server.closed.child_token());
    let mcp = StreamableHttpService::new(
        move || Ok(mcp::Connection::over_http(shared.clone(), named.clone())),
        connections.clone(),
        config,
    );

    let guard = Arc::new(RequestGuard {
        server: server.clone(),
        connections,
        door: tokio::sync::Mutex::default(),
    });
    a2a::routes(server.clone())
        .route_service(MCP_PATH, mcp)
        .layer(middleware::from_fn_with_state(guard, guard::check))
}
