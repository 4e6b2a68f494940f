//! The A2A server. A context is a session, and a task is one request of its conversation.

mod card;
mod handler;
mod list;
mod message;
mod old;
mod task;

use std::sync::Arc;

use a2a::A2AError;
use a2a_server::WELL_KNOWN_AGENT_CARD_PATH;
use axum::routing::{get, post};
use axum::{Router, middleware};

use super::contexts::OpenError;
use super::state::ServerState;
use crate::Error;

pub(super) fn routes(server: Arc<ServerState>) -> Router {
    let handler = Arc::new(handler::Handler::new(server.clone()));
    let current = a2a_server::jsonrpc::jsonrpc_router(handler.clone())
        .route_layer(middleware::from_fn_with_state(handler.clone(), old::unless_current));
    Router::new()
        .route(WELL_KNOWN_AGENT_CARD_PATH, get(card::serve))
        .route(&format!("/agents/{{name}}{WELL_KNOWN_AGENT_CARD_PATH}"), get(card::serve))
        .with_state(server)
        .route("/agents/{name}", post(old::for_collaborator).with_state(handler))
        .merge(current)
}

/// A session's fault is ours, and a refusal is the client's.
fn protocol_error(error: impl Into<OpenError>) -> A2AError {
    match error.into() {
        OpenError::Session(Error::Refused(refusal)) => {
            A2AError::invalid_params(refusal.to_string())
        }
        error => A2AError::internal(format!("{error}; try again later")),
    }
}
