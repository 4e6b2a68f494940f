//! From our transcripts to rig's requests, and from its responses to our replies.

use rig_core::completion::options::{self, OnUnsupported};
use rig_core::completion::{CompletionRequest, CompletionResponse, ToolDefinition};
use rig_core::message::{
    self as rig, AssistantContent, AssistantMessage, CallId, StopReason, ToolFunction, ToolName,
    ToolResultContent,
};
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::json;

use crate::Usage;
use crate::model::{Effort, Message, ModelError, Protocol, Reply, Request, ToolCall, ToolResult};

/// Marks `Reply::native` as rig's assistant message in this version's JSON. Any other is ignored,
/// and the reply is sent from its neutral parts.
const NATIVE: &str = "rig-0.44:";

pub(super) fn request(request: &Request, protocol: Protocol) -> CompletionRequest {
    let mut history = Vec::with_capacity(request.messages().len() + 1);
    if !request.system().is_empty() {
        history.push(rig::Message::system(request.system()));
    }
    for message in request.messages() {
        let next = match message {
            Message::User(text) => Some(rig::Message::user(&**text)),
            // Providers refuse an empty turn.
            Message::Assistant(reply) if reply.calls.is_empty() && reply.text.trim().is_empty() => {
                None
            }
            Message::Assistant(reply) => Some(assistant(reply).into()),
            Message::ToolResults(results) => match history.last() {
                Some(rig::Message::Assistant(asked)) => {
                    let answers = asked.tool_calls().zip(results.iter());
                    Some(rig::Message::tool_results(
                        answers.map(|(call, it)| result(call, it)).collect(),
                    ))
                }
                _ => None,
            },
            _ => None,
        };
        history.extend(next);
    }

    let tools = request.tools().filter_map(|tool| {
        Some(ToolDefinition::new(
            ToolName::new(&*tool.name).ok()?,
            &tool.description,
            tool.parameters.clone(),
        ))
    });
    let mut outgoing = CompletionRequest::from(history)
        .tools(tools.collect())
        .max_tokens(request.max_output_tokens());
    if let Some(effort) = request.effort() {
        outgoing = outgoing.reasoning(level(effort)).on_unsupported(OnUnsupported::Ignore);
    }
    outgoing.output_schema = native_schema(request, protocol);
    if protocol == Protocol::OpenAi {
        // The journal is the record, and a resume must not depend on what the provider kept.
        outgoing = outgoing.additional_params(json!({ "store": false }));
    }
    outgoing
}

/// The reply's schema, if the provider can hold the model to it.
fn native_schema(request: &Request, protocol: Protocol) -> Option<schemars::Schema> {
    let schema =
        request.reply_schema().filter(|it| it.get("type").is_some_and(|kind| kind == "object"))?;
    // On the other APIs a schema keeps the model from its tools.
    let leaves_tools =
        matches!(protocol, Protocol::OpenAi | Protocol::Anthropic) || request.tools().len() == 0;
    // Strict modes have no maps, free values or recursion.
    let text = schema.to_string();
    let is_closed = !["\"additionalProperties\":{", ":true", "\"$ref\"", "\"prefixItems\""]
        .iter()
        .any(|form| text.contains(form));
    let mut schema: schemars::Schema =
        schema.clone().try_into().ok().filter(|_| leaves_tools && is_closed)?;
    if protocol == Protocol::Anthropic {
        RecursiveTransform(drop_bounds).transform(&mut schema);
    }
    Some(schema)
}

/// Anthropic refuses a schema that has these. They are still in the prompt, and checked on the reply.
fn drop_bounds(schema: &mut schemars::Schema) {
    const BOUNDS: [&str; 10] = [
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "uniqueItems",
    ];
    for bound in BOUNDS {
        schema.remove(bound);
    }
}

fn level(effort: Effort) -> options::Effort {
    match effort {
        Effort::Low => options::Effort::Low,
        Effort::High => options::Effort::High,
        Effort::XHigh => options::Effort::XHigh,
        Effort::Max => options::Effort::Max,
        _ => options::Effort::Medium,
    }
}

/// The reply as it came if we have that, since signed reasoning must go back untouched.
fn assistant(reply: &Reply) -> AssistantMessage {
    let stored = reply.native.as_deref().and_then(|native| native.strip_prefix(NATIVE));
    let whole = stored.and_then(|json| serde_json::from_str::<AssistantMessage>(json).ok());
    whole.filter(|it| it.tool_calls().count() == reply.calls.len()).unwrap_or_else(|| {
        let text = (!reply.text.trim().is_empty()).then(|| AssistantContent::text(&*reply.text));
        let calls = reply.calls.iter().filter_map(|call| {
            let name = ToolName::new(&*call.name).or_else(|_| ToolName::new("unnamed")).ok()?;
            let function = ToolFunction::parse(name, &call.arguments);
            Some(AssistantContent::ToolCall(rig::ToolCall::new(
                CallId::from_wire(&*call.id),
                function,
            )))
        });
        AssistantMessage::new(text.into_iter().chain(calls).collect())
    })
}

fn result(call: &rig::ToolCall, result: &ToolResult) -> rig::ToolResult {
    let text = if result.content.trim().is_empty() {
        deputize_actors::prompt::calls::NO_OUTPUT
    } else {
        &result.content
    };
    let content = vec![ToolResultContent::text(text)];
    if result.is_error { call.error_result(content) } else { call.result(content) }
}

/// The reply, or why the provider withheld it.
pub(super) fn reply(response: &CompletionResponse) -> Result<Reply, String> {
    let mut reply = Reply::text(response.text()).usage(usage(response));
    match response.stop() {
        StopReason::Error(cause) | StopReason::Aborted(cause) => {
            return Err(format!("the provider gave no answer: {cause}"));
        }
        stop => reply.cut = stop == StopReason::Length,
    }
    for call in response.tool_calls() {
        // rig repairs cut-off JSON into a plausible object, which must never be run.
        let function = &call.function;
        let arguments = function
            .invalid_arguments
            .clone()
            .unwrap_or_else(|| function.arguments_value().to_string());
        reply.calls.push(ToolCall::new(call.id.wire(), function.name.as_str(), arguments));
    }
    let whole = serde_json::to_string(&response.continued(response.choice.clone()));
    reply.native = whole.ok().map(|json| format!("{NATIVE}{json}").into());
    Ok(reply)
}

/// Keeps the accounts right for a call that failed after it had used tokens.
pub(super) fn with_usage(error: ModelError, response: &CompletionResponse) -> ModelError {
    if response.usage.is_reported() { error.usage(usage(response)) } else { error }
}

fn usage(response: &CompletionResponse) -> Usage {
    let usage = &response.usage;
    Usage::new(usage.input_tokens.unwrap_or(0), usage.output_tokens.unwrap_or(0)).cached(
        usage.cached_input_tokens.unwrap_or(0),
        usage.cache_creation_input_tokens.unwrap_or(0),
    )
}
