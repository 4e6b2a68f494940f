//! The table of routes. Each row makes both a handler and its part of the description.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use axum::routing::{MethodFilter, any, get, on};
use axum::{Json, Router, middleware};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::call::Call;
use super::error::ApiError;
use super::host::Host;
use super::openapi::{About, Description};
use super::reply::Answer;
use super::{agents, commands, console, events, registry, sessions};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);

struct Table {
    router: Router<Arc<Host>>,
    description: Description,
}

#[rustfmt::skip]
fn table() -> Table {
    use Method as M;
    Table { router: Router::new(), description: Description::new() }
        .row(M::GET, "/v1/server", ("getServer", "Says what this server and this caller can do"), about_server)
        .row(M::POST, "/v1/sessions", ("createSession", "Starts a session"), sessions::create)
        .row(M::GET, "/v1/sessions", ("listSessions", "Lists sessions, the newest first"), sessions::list)
        .row(M::GET, "/v1/sessions/{id}", ("getSession", "Shows a session"), sessions::show)
        .row(M::DELETE, "/v1/sessions/{id}", ("deleteSession", "Removes a session for good"), sessions::delete)
        .row(M::POST, "/v1/sessions/{id}/messages", ("sendMessage", "Messages the coordinator or a delegate"), commands::send)
        .row(M::GET, "/v1/sessions/{id}/events", ("streamEvents", "Streams a session's events"), events::stream)
        .row(M::GET, "/v1/sessions/{id}/agents", ("listAgents", "Lists a session's agents, `main` first"), agents::agents)
        .row(M::POST, "/v1/sessions/{id}/agents", ("spawnAgent", "Starts a delegate without asking the coordinator"), commands::spawn)
        .row(M::GET, "/v1/sessions/{id}/agents/{agent}", ("getAgent", "Shows an agent"), agents::agent)
        .row(M::GET, "/v1/sessions/{id}/agents/{agent}/runs", ("listRuns", "Lists an agent's runs"), agents::runs)
        .row(M::GET, "/v1/sessions/{id}/agents/{agent}/items", ("listItems", "Lists the items of an agent's thread"), agents::items)
        .row(M::POST, "/v1/sessions/{id}/agents/{agent}/interrupt", ("interruptAgent", "Stops an agent's run; a message resumes it"), commands::interrupt)
        .row(M::POST, "/v1/sessions/{id}/agents/{agent}/stop", ("stopAgent", "Stops a delegate for good"), commands::stop)
        .row(M::POST, "/v1/sessions/{id}/agents/{agent}/close", ("closeAgent", "Stops a delegate and its descendants, and frees their names"), commands::close)
        .row(M::POST, "/v1/sessions/{id}/interrupt", ("interruptTurn", "Interrupts every agent, which ends the turn"), commands::interrupt_all)
        .row(M::POST, "/v1/sessions/{id}/retry", ("retryTurn", "Goes on with what a budget or an outage cut short"), commands::retry)
        .row(M::POST, "/v1/sessions/{id}/branch", ("branchSession", "Makes a new session from this one's past"), sessions::branch)
        .row(M::GET, "/v1/sessions/{id}/turns", ("listTurns", "Lists the turns that have finished"), agents::turns)
        .row(M::GET, "/v1/sessions/{id}/tasks", ("listTasks", "Lists the tasks of a team's board"), agents::tasks)
        .row(M::GET, "/v1/sessions/{id}/approvals", ("listApprovals", "Lists the calls and questions that wait for a person"), agents::approvals)
        .row(M::POST, "/v1/sessions/{id}/approvals/{number}", ("decideApproval", "Decides a call, or answers a question"), commands::decide)
        .row(M::GET, "/v1/sessions/{id}/attachments/{sha256}", ("getAttachment", "Gives one of a session's images or PDFs"), agents::attachment)
        .row(M::POST, "/v1/agents", ("publishDefinition", "Publishes a definition's next version, and pins its roster"), registry::publish)
        .row(M::GET, "/v1/agents", ("listDefinitions", "Lists the latest version of each definition"), registry::list)
        .row(M::GET, "/v1/agents/{name}", ("getDefinition", "Shows a version of a definition"), registry::show)
        .row(M::GET, "/v1/agents/{name}/versions", ("listVersions", "Lists every version of a definition"), registry::versions)
        .row(M::POST, "/v1/agents/{name}/archive", ("archiveDefinition", "Archives a definition; rosters that pin it go on working"), registry::archive)
}

impl Table {
    fn row<Query, Input, Output, F>(
        mut self,
        method: Method,
        path: &str,
        about: About,
        handle: fn(Call<Query, Input>) -> F,
    ) -> Self
    where
        Query: DeserializeOwned + JsonSchema + Send + 'static,
        Input: DeserializeOwned + JsonSchema + Send + 'static,
        Output: Answer + 'static,
        F: Future<Output = Result<Output, ApiError>> + Send + 'static,
    {
        self.description.add::<Query, Input, Output>(&method, path, about);
        let handler = move |State(host), request: Request| async move {
            handle(Call::read(host, request).await?).await
        };
        let method = MethodFilter::try_from(method).unwrap_or(MethodFilter::GET);
        Self { router: self.router.route(path, on(method, handler)), ..self }
    }
}

pub(super) fn all(host: Arc<Host>) -> Router {
    let Table { router, description } = table();
    let description = Arc::new(description.finish(host.needs_token()));
    let describe = move |State(host): State<Arc<Host>>, request: Request| async move {
        host.admit(&request.into_parts().0).await.map(|_| Json(description))
    };
    router
        .route("/v1/openapi.json", get(describe))
        .route("/healthz", get(health))
        .route(
            "/v1/{*rest}",
            any(async || {
                ApiError::not_found("there is no such route; /v1/openapi.json lists them")
            }),
        )
        .merge(console::routes())
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .route_layer(middleware::from_fn(async |request: Request, next: middleware::Next| {
            let (head, body) = request.into_parts();
            let span = crate::serve::guard::span_of(&head);
            tracing::Instrument::instrument(next.run(Request::from_parts(head, body)), span).await
        }))
        .route_layer(middleware::map_response(harden))
        .with_state(host)
}

/// What this server and this caller can do.
#[derive(Serialize, JsonSchema)]
struct Server {
    version: &'static str,
    /// The name that the caller's decisions are recorded under.
    caller: Arc<str>,
    /// Whether the server has a model, and so can start sessions.
    can_start: bool,
    /// Whether the caller may decide what waits for a person.
    can_decide: bool,
    /// The coordinators that the server has loaded, beside its usual one.
    coordinators: Vec<Arc<str>>,
}

fn about_server(call: Call) -> impl Future<Output = Result<Json<Server>, ApiError>> {
    let Call { host, caller, .. } = call;
    std::future::ready(Ok(Json(Server {
        version: env!("CARGO_PKG_VERSION"),
        caller: caller.name,
        can_start: host.has_model,
        can_decide: caller.decides,
        coordinators: host.runtime().inner.teams.coordinators().map(|it| it.name.clone()).collect(),
    })))
}

/// A load balancer has no token, and names the server by any address, so this tells it nothing else.
async fn health(State(host): State<Arc<Host>>) -> Result<Json<Value>, ApiError> {
    let answered =
        tokio::time::timeout(HEALTH_TIMEOUT, host.runtime().journal()?.sessions(0..1)).await;
    match answered {
        _ if host.closed.is_cancelled() => Err(ApiError::unavailable("the server has closed")),
        Ok(Ok(_)) => Ok(Json(json!({ "status": "ok" }))),
        _ => Err(ApiError::unavailable("the journal does not answer")),
    }
}

/// Whatever a model wrote is never run as a page, kept by a cache, or drawn into another site.
async fn harden(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
