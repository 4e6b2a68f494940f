//! Agent cards. Each collaborator has one, whose interface names it as the tenant.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::serve::contexts::digest;
use crate::serve::state::{Collaborator, ServerState};
use crate::support::old_a2a::TAKES_REPEATS;

const INPUT_TYPES: [&str; 7] = [
    "text/plain",
    "application/json",
    "application/pdf",
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
];

pub(super) async fn serve(
    State(server): State<Arc<ServerState>>,
    name: Option<Path<String>>,
    headers: HeaderMap,
) -> Result<Response, (StatusCode, String)> {
    let tenant = name.map(|Path(name)| name);
    let collaborator =
        server.addressed(tenant.as_deref()).map_err(|cause| (StatusCode::NOT_FOUND, cause))?;
    // The guard has vouched for the host, and it is the name by which this client can reach us.
    let given = |name: &str| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let scheme = if given("x-forwarded-proto") == "https" { "https" } else { "http" };
    let root = format!("{scheme}://{}/", given("host"));
    let mut old_url =
        url::Url::parse(&root).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    if let Some((mut path, name)) = old_url.path_segments_mut().ok().zip(tenant.as_ref()) {
        path.pop_if_empty().extend(["agents", name]);
    }

    let is_guarded = server.settings.admission.token.is_some();
    let mut card = current(collaborator, [&root, old_url.as_str()], tenant, is_guarded);
    // A client that names no version is of 0.3, says the specification.
    if !given(a2a::SVC_PARAM_VERSION).trim().starts_with('1') {
        add_old_fields(&mut card, old_url.as_str(), is_guarded);
    }
    let card = card.to_string();
    let tag = format!("\"{}\"", digest(&[&card]));
    let status = if given("if-none-match").contains(&tag) {
        StatusCode::NOT_MODIFIED
    } else {
        StatusCode::OK
    };
    let caching = [
        (header::CONTENT_TYPE, "application/json".into()),
        (header::CACHE_CONTROL, "private, max-age=300".into()),
        (header::VARY, a2a::SVC_PARAM_VERSION.into()),
        (header::LAST_MODIFIED, httpdate::fmt_http_date(server.started_at)),
        (header::ETAG, tag),
    ];
    Ok((status, caching, if status == StatusCode::OK { card } else { String::new() })
        .into_response())
}

fn current(
    collaborator: &Collaborator,
    [url, old_url]: [&str; 2],
    tenant: Option<String>,
    is_guarded: bool,
) -> Value {
    let Collaborator { name, description, .. } = collaborator;
    let interface = |url, version| json!({ "url": url, "protocolBinding": "JSONRPC", "protocolVersion": version });
    let mut newest = interface(url, a2a::VERSION);
    if let Some(tenant) = tenant {
        extend(&mut newest, json!({ "tenant": tenant }));
    }
    let repeats = json!({ "uri": TAKES_REPEATS, "description": "A message that is sent again under its id starts nothing" });
    let mut card = json!({
        "name": name,
        "description": description,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [newest, interface(old_url, "0.3")],
        "capabilities": { "streaming": true, "extensions": [repeats] },
        "defaultInputModes": INPUT_TYPES,
        "defaultOutputModes": ["text/plain"],
        "skills": [{ "id": name, "name": name, "description": description, "tags": [name] }],
    });
    if is_guarded {
        extend(
            &mut card,
            json!({
                "securitySchemes": { "bearer": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } },
                "securityRequirements": [{ "schemes": { "bearer": { "list": [] } } }],
            }),
        );
    }
    card
}

fn add_old_fields(card: &mut Value, url: &str, is_guarded: bool) {
    extend(
        card,
        json!({ "url": url, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0" }),
    );
    if let Some(scheme) = card.pointer_mut("/securitySchemes/bearer").filter(|_| is_guarded) {
        extend(scheme, json!({ "type": "http", "scheme": "Bearer" }));
        extend(card, json!({ "security": [{ "bearer": [] }] }));
    }
}

fn extend(object: &mut Value, more: Value) {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
}
