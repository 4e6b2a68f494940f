//! From our transcripts to rig's requests, and from its responses to our replies.

use deputize_actors::prompt::calls::{AFTER_RESULTS, NO_OUTPUT};
use rig_core::completion::options::OnUnsupported;
use rig_core::completion::{CompletionRequest, CompletionResponse};
use rig_core::message::{
    self as rig, AssistantContent, AssistantMessage, CallId, StopReason, ToolFunction, ToolName,
    ToolResultContent,
};
use serde_json::{Map, Value, json};

use super::binding::Binding;
use super::schema;
use super::tuning::Tuning;
use crate::Usage;
use crate::model::{Message, Protocol, Reply, Request, ToolCall, ToolResult};

pub(super) fn request(
    request: &Request,
    protocol: Protocol,
    tuning: &Tuning,
    binding: &mut Binding,
) -> CompletionRequest {
    let mut outgoing = CompletionRequest::from(history(request, tuning, binding))
        .tools(request.tools().filter_map(schema::tool).collect())
        .max_tokens(tuning.max_tokens)
        .temperature(tuning.temperature);
    outgoing.options.reasoning = tuning.reasoning;
    outgoing.options.top_p = tuning.top_p;
    outgoing.options.on_unsupported = Some(OnUnsupported::Ignore);
    outgoing.output_schema = schema::of_reply(request, protocol);
    if protocol == Protocol::OpenAi {
        // The journal is the record, and a resume must not depend on what the provider kept.
        outgoing = outgoing.additional_params(json!({ "store": false }));
    }
    outgoing
}

fn history(request: &Request, tuning: &Tuning, binding: &mut Binding) -> Vec<rig::Message> {
    let mut history = Vec::with_capacity(request.messages().len() + 1);
    if !request.system().is_empty() {
        history.push(rig::Message::system(request.system()));
    }
    let mut follows_results = false;
    for message in request.messages() {
        let whole = binding.pass(message);
        let next = match (message, history.last()) {
            (Message::User(text), _) => {
                if follows_results && tuning.turn_after_tool_results {
                    history.push(rig::Message::assistant(AFTER_RESULTS));
                }
                rig::Message::user(&**text)
            }
            // Providers refuse an empty turn.
            (Message::Assistant(reply), _)
                if reply.calls.is_empty() && reply.text.trim().is_empty() =>
            {
                continue;
            }
            (Message::Assistant(reply), _) => whole.unwrap_or_else(|| neutral(reply)).into(),
            (Message::ToolResults(results), Some(rig::Message::Assistant(asked))) => {
                let answers = asked.tool_calls().zip(results.iter());
                rig::Message::tool_results(answers.map(|(call, it)| result(call, it)).collect())
            }
            _ => continue,
        };
        follows_results = matches!(message, Message::ToolResults(_));
        history.push(next);
    }
    history
}

/// A reply's text and calls, which any model can take.
fn neutral(reply: &Reply) -> AssistantMessage {
    let text = (!reply.text.trim().is_empty()).then(|| AssistantContent::text(&*reply.text));
    let calls = reply.calls.iter().filter_map(|call| {
        let name = ToolName::new(&*call.name).or_else(|_| ToolName::new("unnamed")).ok()?;
        // Servers refuse arguments that are no object, and the call's result says what was wrong.
        let arguments: Map<String, Value> =
            serde_json::from_str(&call.arguments).unwrap_or_default();
        let function = ToolFunction::new(name, arguments.into());
        Some(AssistantContent::ToolCall(rig::ToolCall::new(CallId::from_wire(&*call.id), function)))
    });
    AssistantMessage::new(text.into_iter().chain(calls).collect())
}

fn result(call: &rig::ToolCall, result: &ToolResult) -> rig::ToolResult {
    let text = if result.content.trim().is_empty() { NO_OUTPUT } else { &result.content };
    let content = vec![ToolResultContent::text(text)];
    if result.is_error { call.error_result(content) } else { call.result(content) }
}

/// The reply, or why the provider withheld it.
pub(super) fn reply(response: &CompletionResponse, binding: &Binding) -> Result<Reply, String> {
    let mut reply = Reply::text(response.text());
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
    reply.native = binding.seal(&response.continued(response.choice.clone()));
    Ok(reply)
}

pub(super) fn usage(response: &CompletionResponse) -> Usage {
    let usage = &response.usage;
    Usage::new(usage.input_tokens.unwrap_or(0), usage.output_tokens.unwrap_or(0)).cached(
        usage.cached_input_tokens.unwrap_or(0),
        usage.cache_creation_input_tokens.unwrap_or(0),
    )
}
