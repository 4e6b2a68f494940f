//! The A2A server. A context is a session, and a task is one request of its conversation.

mod card;
mod contexts;
mod handler;
mod task;

use std::sync::Arc;

use a2a_server::WELL_KNOWN_AGENT_CARD_PATH;
use axum::Router;
use axum::routing::get;

use super::state::ServerState;

pub(super) fn routes(server: Arc<ServerState>) -> Router {
    let handler = Arc::new(handler::Handler::new(server.clone()));
    Router::new()
        .route(WELL_KNOWN_AGENT_CARD_PATH, get(card::serve))
        .route(&format!("/agents/{{name}}{WELL_KNOWN_AGENT_CARD_PATH}"), get(card::serve))
        .with_state(server)
        .merge(a2a_server::jsonrpc::jsonrpc_router(handler))
}

/// A session's fault is ours, and a refusal is the client's.
fn protocol_error(error: crate::Error) -> a2a::A2AError {
    match error {
        crate::Error::Refused(refusal) => a2a::A2AError::invalid_params(refusal.to_string()),
        error => a2a::A2AError::internal(format!("{error}; try again later")),
    }
}
