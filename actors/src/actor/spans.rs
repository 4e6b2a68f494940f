//! Spans, by OpenTelemetry's conventions for generative AI. With no subscriber they cost a branch.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::field::{Empty, display};
use tracing::{Level, Span, info_span};

use crate::port::{CallFacts, ToolOutput};
use crate::protocol::{
    AgentId, Attachment, Event, EventKind, Message, ModelError, Party, Reply, Request, ToolCall,
    ToolSpec, Usage,
};
use crate::state::SessionState;

const TARGET: &str = "deputize";

/// The `invoke_agent` span of each live run.
#[derive(Default)]
pub(super) struct RunSpans {
    open: HashMap<AgentId, Span>,
    /// The `seq` of the last event that was followed.
    followed: u64,
}

impl RunSpans {
    /// Spans for the runs that are live in a session which has just been taken up.
    pub(super) fn resumed(state: &SessionState, host: &Span) -> Self {
        let mut spans = Self { followed: state.seq(), ..Self::default() };
        if tracing::span_enabled!(target: TARGET, Level::INFO) {
            for (agent, started_by) in state.live_runs() {
                spans.begin(state, agent, started_by, host);
            }
        }
        spans
    }

    /// Opens and closes spans as runs begin and end. `host` is where the host's runs belong.
    pub(super) fn follow(&mut self, events: &[Event], state: &SessionState, host: &Span) {
        let followed = std::mem::replace(&mut self.followed, state.seq());
        if self.open.is_empty() && !tracing::span_enabled!(target: TARGET, Level::INFO) {
            return;
        }
        for event in events.iter().skip(events.partition_point(|event| event.seq <= followed)) {
            match (&event.kind, event.agent) {
                (&EventKind::RunQueued { started_by, .. }, Some(agent)) => {
                    self.begin(state, agent, started_by, host);
                }
                (EventKind::RunFinished { outcome, .. }, Some(agent)) => {
                    let span = self.open.remove(&agent).unwrap_or_else(Span::none);
                    record_usage(&span, outcome.usage);
                    span.record("deputize.outcome", outcome.status.name());
                    if outcome.status.is_abnormal() {
                        record_error(&span, outcome.status.name());
                    }
                }
                _ => {}
            }
        }
    }

    pub(super) fn of(&self, agent: AgentId) -> Option<&Span> {
        self.open.get(&agent)
    }

    fn begin(&mut self, state: &SessionState, agent: AgentId, started_by: Party, host: &Span) {
        let parent = started_by.agent().and_then(|starter| self.of(starter)).unwrap_or(host);
        let origin = state.origin(agent);
        let span = info_span!(
            target: TARGET,
            parent: parent,
            "invoke_agent",
            otel.name = format!("invoke_agent {}", origin.definition),
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.provider.name = origin.model.as_ref().map(|model| provider_name(model.provider())),
            gen_ai.request.model = origin.model.as_ref().map(|model| model.name().to_owned()),
            gen_ai.conversation.id = state.id().as_str(),
            gen_ai.agent.id = %agent,
            gen_ai.agent.name = &*origin.definition,
            gen_ai.agent.description = &*state.agents[agent].profile.definition.description,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            deputize.outcome = Empty,
        );
        self.open.insert(agent, span);
    }
}

/// The span of one model call or tool call.
pub(super) struct CallSpan {
    pub(super) span: Span,
    /// Whether it takes the text that goes in and comes out.
    content: bool,
}

impl CallSpan {
    pub(super) fn none() -> Self {
        Self { span: Span::none(), content: false }
    }

    pub(super) fn chat(run: &Span, request: &Request, content: bool) -> Self {
        let model = request.model();
        let messages = || request.messages().iter().map(as_json).collect::<Value>().to_string();
        let span = info_span!(
            target: TARGET,
            parent: run,
            "chat",
            otel.name = format!("chat {}", model.name()),
            otel.kind = "client",
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = provider_name(model.provider()),
            gen_ai.request.model = model.name(),
            gen_ai.request.max_tokens = Empty,
            gen_ai.request.stream = Empty,
            gen_ai.request.temperature = Empty,
            gen_ai.request.top_p = Empty,
            gen_ai.output.type = request.reply_schema.as_ref().map(|_| "json"),
            server.address = Empty,
            server.port = Empty,
            gen_ai.response.id = Empty,
            gen_ai.response.model = Empty,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.response.time_to_first_chunk = Empty,
            gen_ai.conversation.id = request.session().as_str(),
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            gen_ai.system_instructions = content.then(|| json!([text_part(request.system())]).to_string()),
            gen_ai.input.messages = content.then(messages),
            gen_ai.output.messages = Empty,
        );
        Self { span, content }
    }

    pub(super) fn tool(
        run: &Span,
        call: &ToolCall,
        spec: Option<&ToolSpec>,
        content: bool,
    ) -> Self {
        let span = info_span!(
            target: TARGET,
            parent: run,
            "execute_tool",
            otel.name = format!("execute_tool {}", call.name),
            otel.status_code = Empty,
            error.type = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = &*call.name,
            gen_ai.tool.type = "function",
            gen_ai.tool.description = spec.map(|it| &*it.description),
            gen_ai.tool.call.id = &*call.id,
            gen_ai.tool.call.arguments = content.then_some(&*call.arguments),
            gen_ai.tool.call.result = Empty,
        );
        Self { span, content }
    }

    pub(super) fn note(&self, facts: &CallFacts, began: Instant) {
        let first_chunk =
            facts.first_chunk_at.filter(|_| facts.stream).map(|at| (at - began).as_secs_f64());
        self.span
            .record("server.address", facts.server_address.as_deref())
            .record("server.port", facts.server_port.map(i64::from))
            .record("gen_ai.request.stream", facts.stream.then_some(true))
            .record("gen_ai.request.max_tokens", facts.max_tokens.map(signed))
            .record("gen_ai.request.temperature", facts.temperature)
            .record("gen_ai.request.top_p", facts.top_p)
            .record("gen_ai.response.id", facts.response_id.as_deref())
            .record("gen_ai.response.model", facts.response_model.as_deref())
            .record("gen_ai.response.time_to_first_chunk", first_chunk)
            .record("gen_ai.usage.reasoning.output_tokens", facts.reasoning_tokens.map(signed));
    }

    pub(super) fn replied(&self, result: &Result<Reply, ModelError>) {
        match result {
            _ if self.span.is_none() => {}
            Ok(reply) => {
                record_usage(&self.span, reply.usage);
                let reason = match (reply.cut, reply.calls.is_empty()) {
                    (true, _) => "length",
                    (false, true) => "stop",
                    (false, false) => "tool_call",
                };
                // `tracing` has no lists, so an exporter must make one of it.
                self.span.record("gen_ai.response.finish_reasons", reason);
                if self.content {
                    let message = json!({ "role": "assistant", "parts": parts(reply), "finish_reason": reason });
                    self.span.record("gen_ai.output.messages", display(json!([message])));
                }
            }
            Err(error) => record_error(&self.span, &error_type(error)),
        }
    }

    pub(super) fn returned(&self, output: &Result<ToolOutput, String>) {
        match output {
            Ok(ToolOutput::Text(text)) if self.content => {
                self.span.record("gen_ai.tool.call.result", text);
            }
            Ok(_) => {}
            Err(_) => record_error(&self.span, "tool_error"),
        }
    }
}

pub(super) fn error_type(error: &ModelError) -> String {
    json!(error.kind).as_str().unwrap_or("_OTHER").into()
}

/// The conventions' own names, for the providers that they know.
pub(super) fn provider_name(provider: &str) -> &str {
    match provider {
        "openai-chat" => "openai",
        "gemini" => "gcp.gemini",
        other => other,
    }
}

/// OpenTelemetry has no unsigned numbers, and would take one as text.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn record_usage(span: &Span, usage: Usage) {
    span.record("gen_ai.usage.input_tokens", signed(usage.input_tokens))
        .record("gen_ai.usage.output_tokens", signed(usage.output_tokens))
        .record("gen_ai.usage.cache_read.input_tokens", signed(usage.cache_read_tokens))
        .record("gen_ai.usage.cache_write.input_tokens", signed(usage.cache_write_tokens))
        // The conventions' earlier name for it, which dashboards may still use.
        .record("gen_ai.usage.cache_creation.input_tokens", signed(usage.cache_write_tokens));
}

/// Only the sort of error, since its message can quote a prompt.
fn record_error(span: &Span, sort: &str) {
    span.record("error.type", sort).record("otel.status_code", "error");
}

fn text_part(text: &str) -> Value {
    json!({ "type": "text", "content": text })
}

fn parts(reply: &Reply) -> Value {
    let call = |it: &ToolCall| json!({ "type": "tool_call", "id": it.id, "name": it.name, "arguments": it.arguments });
    let text = (!reply.text.is_empty()).then(|| text_part(&reply.text));
    text.into_iter().chain(reply.calls.iter().map(call)).collect()
}

fn as_json(message: &Message) -> Value {
    match message {
        Message::User(text) => json!({ "role": "user", "parts": [text_part(text)] }),
        Message::Attachments(files) => {
            let part = |it: &Attachment| json!({ "type": "file", "mime_type": it.media_type(), "file_id": it.sha256() });
            json!({ "role": "user", "parts": files.iter().map(part).collect::<Value>() })
        }
        Message::Assistant(reply) => json!({ "role": "assistant", "parts": parts(reply) }),
        Message::ToolResults(results) => {
            let parts = results.iter().map(
                |it| json!({ "type": "tool_call_response", "id": it.id, "response": it.content }),
            );
            json!({ "role": "tool", "parts": parts.collect::<Value>() })
        }
    }
}
