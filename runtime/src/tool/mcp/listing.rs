//! What a server offers, as tools, and the requests behind each.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitResult, ElicitationAction, ErrorCode,
    InputRequest, InputRequiredResult, InputResponses, JsonObject, ReadResourceRequestParams,
    ReadResourceResponse, RequestMetaObject,
};
use rmcp::service::{Peer, RoleClient};
use serde_json::{Value, json};

use super::client::Client;
use super::wire::Notices;
use super::{content, elicitation};
use crate::Tool;
use crate::definition::mcp_server::{plain, prefix};
use crate::support::trace;
use crate::tool::{ToolContext, ToolError, ToolSpec};

/// The longest name that every provider takes.
const MAX_NAME: usize = 64;
/// How often a server may send one request back for more input.
const MAX_ROUNDS: usize = 10;
const BETWEEN_EMPTY_ROUNDS: Duration = Duration::from_millis(100);

pub(super) struct Listing {
    pub(super) revision: String,
    instructions: Option<Arc<str>>,
    tools: Vec<rmcp::model::Tool>,
    has_resources: bool,
}

/// What one of a server's tools does.
#[derive(Clone)]
pub(super) enum Action {
    Call(String),
    ListResources,
    ReadResource,
}

impl Listing {
    pub(super) async fn of(
        peer: &Peer<RoleClient>,
        notices: &Notices,
    ) -> Result<Self, ServiceError> {
        let server = peer.peer_info().ok_or(ServiceError::UnexpectedResponse)?;
        // Some have tools and do not say so.
        let mut tools = match peer.list_all_tools().await {
            Err(ServiceError::McpError(_)) if server.capabilities.tools.is_none() => Vec::new(),
            listed => listed?,
        };
        tools.retain(|tool| !notices.needs_tasks(&tool.name));
        // Which of two alike names is numbered must not depend on the order of the list.
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self {
            revision: server.protocol_version.to_string(),
            instructions: server
                .instructions
                .as_deref()
                .filter(|it| !it.trim().is_empty())
                .map(Arc::from),
            tools,
            has_resources: server.capabilities.resources.is_some(),
        })
    }

    pub(super) fn tools(&self, client: &Arc<Client>) -> Vec<Tool> {
        let own = self.tools.iter().map(|it| (spec_of(it), Action::Call(it.name.to_string())));
        let for_resources = resource_tools().into_iter().filter(|_| self.has_resources);
        let mut taken = BTreeSet::new();
        let tool = |(mut spec, action): (ToolSpec, Action)| {
            let full = prefix(&client.name) + &plain(&spec.name);
            let numbered =
                (2..).take(taken.len()).map(|number| format!("{full:.0$}_{number}", MAX_NAME - 8));
            let mut names = std::iter::once(format!("{full:.MAX_NAME$}")).chain(numbered);
            spec.name = names.find(|name| taken.insert(name.clone()))?.into();
            let traits = &mut spec.traits;
            (traits.server, traits.private) = (Some(client.name.clone()), client.private);
            (traits.full_name, traits.instructions) =
                (Some(full.into()), self.instructions.clone());
            let client = client.clone();
            Some(Tool::raw(Arc::new(spec), move |context, arguments| {
                Box::pin(client.for_caller(&context).call(action.clone(), arguments, context))
            }))
        };
        own.chain(for_resources).filter_map(tool).collect()
    }
}

fn spec_of(tool: &rmcp::model::Tool) -> ToolSpec {
    let mut schema = (*tool.input_schema).clone();
    schema.entry("type").or_insert_with(|| json!("object"));
    schema.entry("properties").or_insert_with(|| json!({}));
    let description = tool.description.as_deref().unwrap_or_default();
    let mut spec = ToolSpec::new((*tool.name).into(), description.into(), Value::Object(schema));
    let hints = tool.annotations.clone().unwrap_or_default();
    spec.read_only = hints.read_only_hint == Some(true);
    spec.idempotent = spec.read_only || hints.idempotent_hint == Some(true);
    spec
}

fn resource_tools() -> [(ToolSpec, Action); 2] {
    let spec = |name: &str, description: &str, parameters| {
        let mut spec = ToolSpec::new(name.into(), description.into(), parameters);
        (spec.read_only, spec.idempotent) = (true, true);
        spec
    };
    let nothing = json!({ "type": "object", "properties": {} });
    let uri = json!({ "type": "object", "properties": { "uri": { "type": "string" } }, "required": ["uri"] });
    [
        (
            spec("list_resources", "Lists this server's resources, with their URIs.", nothing),
            Action::ListResources,
        ),
        (spec("read_resource", "Reads one of this server's resources.", uri), Action::ReadResource),
    ]
}

impl Action {
    /// The outer error is the server's fault, and the inner one is what the tool has to say.
    pub(super) async fn run(
        self,
        client: &Client,
        peer: &Peer<RoleClient>,
        arguments: JsonObject,
        context: &ToolContext,
    ) -> Result<Result<String, ToolError>, ServiceError> {
        let (mut responses, mut state) = (None, None);
        for _ in 0..MAX_ROUNDS {
            let wanted = match &self {
                Self::ListResources => return list_resources(peer).await.map(Ok),
                Self::Call(tool) => {
                    let mut request = CallToolRequestParams::new(tool.clone());
                    (request.arguments, request.meta) = (Some(arguments.clone()), trace_context());
                    (request.input_responses, request.request_state) = (responses, state);
                    match peer.call_tool_once(request).await? {
                        CallToolResponse::Complete(result) => {
                            return Ok(content::of_result(result, context));
                        }
                        CallToolResponse::InputRequired(wanted) => wanted,
                        _ => return Err(ServiceError::UnexpectedResponse),
                    }
                }
                Self::ReadResource => {
                    let Some(uri) = arguments.get("uri").and_then(Value::as_str) else {
                        return Ok(Err("Give the resource's uri, as text.".into()));
                    };
                    let mut request = ReadResourceRequestParams::new(uri);
                    (request.input_responses, request.request_state) = (responses, state);
                    request.meta = trace_context();
                    match peer.read_resource_once(request).await? {
                        ReadResourceResponse::Complete(read) => {
                            return Ok(Ok(content::of_resources(read.contents, context)));
                        }
                        ReadResourceResponse::InputRequired(wanted) => wanted,
                        _ => return Err(ServiceError::UnexpectedResponse),
                    }
                }
            };
            let InputRequiredResult { input_requests, request_state, .. } = wanted;
            let mut given = InputResponses::new();
            for (key, request) in input_requests.unwrap_or_default() {
                match request {
                    InputRequest::Elicitation(it) => {
                        let answer = if client.surroundings.has_person {
                            elicitation::ask(&client.name, it.params, context).await
                        } else {
                            ElicitResult::new(ElicitationAction::Cancel)
                        };
                        given.insert(key, json!(answer));
                    }
                    _ => {
                        return Ok(Err("The server needs input that nobody here can give.".into()));
                    }
                }
            }
            if given.is_empty() {
                tokio::time::sleep(BETWEEN_EMPTY_ROUNDS).await;
            }
            (responses, state) = (Some(given).filter(|it| !it.is_empty()), request_state);
        }
        Err(ServiceError::InputRequiredRoundsExceeded { max_rounds: MAX_ROUNDS })
    }
}

async fn list_resources(peer: &Peer<RoleClient>) -> Result<String, ServiceError> {
    let resources = peer.list_all_resources().await?;
    let templates = match peer.list_all_resource_templates().await {
        Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
            Vec::new()
        }
        listed => listed?,
    };
    Ok(content::of_list(&resources, &templates))
}

fn trace_context() -> Option<RequestMetaObject> {
    let fields: JsonObject =
        trace::outgoing().into_iter().map(|(key, value)| (key, value.into())).collect();
    serde_json::from_value(Some(fields).filter(|it| !it.is_empty())?.into()).ok()
}
