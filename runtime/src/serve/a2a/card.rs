//! Agent cards. Each collaborator has one, whose interface names it as the tenant.

use std::collections::HashMap;
use std::sync::Arc;

use a2a::{
    AgentCapabilities, AgentCard, AgentInterface, AgentSkill, HttpAuthSecurityScheme,
    SecurityScheme,
};
use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};

use crate::serve::state::ServerState;

pub(super) async fn serve(
    State(server): State<Arc<ServerState>>,
    name: Option<Path<String>>,
    headers: HeaderMap,
) -> Result<Json<AgentCard>, (StatusCode, String)> {
    let tenant = name.map(|Path(name)| name);
    let collaborator =
        server.addressed(tenant.as_deref()).map_err(|cause| (StatusCode::NOT_FOUND, cause))?;
    // The guard has vouched for the host, and it is the name by which this client can reach us.
    let header = |name: &str| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let scheme = if header("x-forwarded-proto") == "https" { "https" } else { "http" };
    let mut interface = AgentInterface::new(
        format!("{scheme}://{}/", header("host")),
        a2a::TRANSPORT_PROTOCOL_JSONRPC,
    );
    interface.tenant = tenant;

    let (name, description) = (collaborator.name.to_string(), collaborator.description.clone());
    let skill = AgentSkill {
        id: name.clone(),
        name: name.clone(),
        description: description.clone(),
        tags: vec![name.clone()],
        examples: None,
        input_modes: None,
        output_modes: None,
        security_requirements: None,
    };
    let bearer = SecurityScheme::HttpAuth(HttpAuthSecurityScheme {
        scheme: "Bearer".into(),
        description: None,
        bearer_format: None,
    });
    let is_guarded = server.settings.admission.token.is_some();
    Ok(Json(AgentCard {
        name,
        description,
        version: env!("CARGO_PKG_VERSION").into(),
        supported_interfaces: vec![interface],
        capabilities: AgentCapabilities { streaming: Some(true), ..AgentCapabilities::default() },
        default_input_modes: vec!["text/plain".into(), "application/json".into()],
        default_output_modes: vec!["text/plain".into()],
        skills: vec![skill],
        provider: None,
        documentation_url: None,
        icon_url: None,
        security_schemes: is_guarded.then(|| HashMap::from([("bearer".into(), bearer)])),
        security_requirements: is_guarded
            .then(|| vec![HashMap::from([("bearer".into(), Vec::new())])]),
        signatures: None,
    }))
}
