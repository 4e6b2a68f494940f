//! From our transcripts to rig's requests, and from its responses to our replies.

use deputize_actors::prompt::calls::{AFTER_RESULTS, NO_OUTPUT};
use rig_core::completion::options::OnUnsupported;
use rig_core::completion::{CompletionRequest, CompletionResponse};
use rig_core::message::{
    self as rig, AssistantContent, AssistantMessage, CallId, StopReason, ToolFunction, ToolName,
    ToolResultContent, UserContent,
};
use serde_json::{Map, Value, json};

use super::binding::Binding;
use super::call::Call;
use super::schema;
use crate::Usage;
use crate::model::{Message, Protocol, Reply, ToolCall, ToolResult};

pub(super) fn request(
    call: &Call<'_>,
    protocol: Protocol,
    binding: &mut Binding,
) -> CompletionRequest {
    let Call { request, tuning, .. } = call;
    let mut outgoing = CompletionRequest::from(history(call, binding))
        .tools(request.tools().filter_map(|it| schema::tool(it, call.keeps_roots)).collect())
        .max_tokens(tuning.max_tokens)
        .temperature(tuning.temperature);
    outgoing.options.reasoning = tuning.reasoning;
    outgoing.options.top_p = tuning.top_p;
    outgoing.options.on_unsupported = Some(OnUnsupported::Ignore);
    outgoing.output_schema =
        call.sends_schema.then(|| schema::of_reply(request, protocol)).flatten();
    if protocol == Protocol::OpenAi {
        // The journal is the record, and a resume must not depend on what the provider kept.
        outgoing = outgoing.additional_params(json!({ "store": false }));
    }
    outgoing
}

fn history(call: &Call<'_>, binding: &mut Binding) -> Vec<rig::Message> {
    let Call { request, tuning, .. } = call;
    let mut history = Vec::with_capacity(request.messages().len() + 1);
    if !request.system().is_empty() {
        history.push(rig::Message::system(request.system()));
    }
    let mut follows_results = false;
    for message in request.messages() {
        let whole = binding.pass(message, |file| call.sends(file));
        let mut documents = Vec::new();
        let next = match (message, history.last_mut()) {
            (Message::User(text), _) => {
                if follows_results && tuning.turn_after_tool_results {
                    history.push(rig::Message::assistant(AFTER_RESULTS));
                }
                rig::Message::user(&**text)
            }
            (Message::Attachments(files), Some(rig::Message::User { content })) => {
                content.extend(files.iter().flat_map(|file| call.parts_of(file)));
                continue;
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
                let answers = answers.map(|(asked, it)| result(call, asked, it, &mut documents));
                rig::Message::tool_results(answers.collect())
            }
            _ => continue,
        };
        follows_results = matches!(message, Message::ToolResults(_)) && documents.is_empty();
        history.push(next);
        if !documents.is_empty() {
            history.extend(
                tuning.turn_after_tool_results.then(|| rig::Message::assistant(AFTER_RESULTS)),
            );
            history.push(rig::Message::User { content: documents });
        }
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

/// A result cannot hold a PDF, which is added to the `documents` that follow it. rig moves images
/// likewise where the protocol demands that.
fn result(
    call: &Call<'_>,
    asked: &rig::ToolCall,
    result: &ToolResult,
    documents: &mut Vec<UserContent>,
) -> rig::ToolResult {
    let mut text =
        if result.content.trim().is_empty() { NO_OUTPUT } else { &result.content }.to_owned();
    let mut images = Vec::new();
    for file in &result.attachments {
        if call.sends(file) && !file.media_type().is_image() {
            documents.extend(call.parts_of(file));
            continue;
        }
        for part in call.parts_of(file) {
            match part {
                UserContent::Text(note) => text.extend(["\n", &note.text]),
                UserContent::Image(image) => images.push(ToolResultContent::Image(image)),
                _ => {}
            }
        }
    }
    let content = [ToolResultContent::text(text)].into_iter().chain(images).collect();
    if result.is_error { asked.error_result(content) } else { asked.result(content) }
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
