//! What a reply's stream says that rig does not pass on: usage before the end, silent thinking, and
//! why it stopped. The watch also keeps from rig whatever would take it unbounded time or memory.

use std::collections::BTreeMap;

use serde_json::Value;

use super::joiner::Joiner;
use crate::Usage;
use crate::model::{ModelError, ModelErrorKind as Kind};

/// Twice the largest reply, since a closing event repeats all of it.
pub(super) const MAX_LINE_BYTES: usize = 32 << 20;
/// A token travels in up to fifty times its own bytes.
const MAX_STREAM_BYTES: usize = 128 << 20;
/// rig tries to repair broken arguments at each bracket and comma, with a copy each time. This
/// bounds those times their length.
const MAX_REPAIR_WORK: usize = 1 << 26;
/// Only a line with one of these is parsed here.
const OF_INTEREST: [&str; 8] = [
    "\"usage",
    "content_block_st",
    "output_item.",
    "finishReason",
    "stop_reason",
    "continuationToken",
    "arguments",
    "partial_json",
];

#[derive(Default)]
pub(super) struct StreamWatch {
    bytes: usize,
    /// Whether a line has come since this was last taken.
    pub(super) is_alive: bool,
    pub(super) is_thinking: bool,
    pub(super) usage: Option<Usage>,
    /// In the provider's own word, for Anthropic and Gemini.
    pub(super) stop_reason: String,
    pub(super) continuation: Option<Value>,
    /// Whether any line was an event of some protocol's.
    pub(super) has_events: bool,
    pub(super) fault: Option<ModelError>,
    pub(super) joiner: Joiner,
    arguments: BTreeMap<u64, String>,
    /// The call whose arguments have grown since they were checked.
    unchecked: Option<u64>,
}

impl StreamWatch {
    /// Whether the line may go on to rig.
    pub(super) fn see(&mut self, line: &[u8]) -> bool {
        self.spend(line.len());
        let data = line.strip_prefix(b"data:").and_then(|it| str::from_utf8(it).ok());
        match data.filter(|_| self.fault.is_none()) {
            Some(data) if OF_INTEREST.iter().any(|word| data.contains(word)) => {
                self.read(&serde_json::from_str(data).unwrap_or_default());
            }
            Some(_) => self.check_arguments(),
            None => {}
        }
        self.has_events |= data.is_some_and(|it| it.trim_start().starts_with('{'));
        self.fault.is_none()
    }

    pub(super) fn see_end(&mut self) -> bool {
        self.check_arguments();
        self.fault.is_none()
    }

    fn spend(&mut self, bytes: usize) {
        self.bytes += bytes;
        if bytes > MAX_LINE_BYTES || self.bytes > MAX_STREAM_BYTES {
            let message = "the reply's stream passed the limit of 128 MiB, or 32 MiB in one line";
            self.fault = Some(ModelError::new(Kind::Rejected, message));
        }
    }

    fn read(&mut self, event: &Value) {
        let text = |path| event.pointer(path).and_then(Value::as_str);
        match text("/type") {
            Some("content_block_start" | "response.output_item.added") => {
                let kind = text("/content_block/type").or(text("/item/type"));
                self.is_thinking =
                    matches!(kind, Some("thinking" | "redacted_thinking" | "reasoning"));
            }
            Some("content_block_stop" | "response.output_item.done") => self.is_thinking = false,
            _ => {}
        }
        if let Some(reason) = text("/delta/stop_reason").or(text("/candidates/0/finishReason")) {
            reason.clone_into(&mut self.stop_reason);
        }
        self.continuation =
            event.pointer("/candidates/0/continuationToken").cloned().or(self.continuation.take());
        self.usage = usage_in(event, self.usage.unwrap_or_default()).or(self.usage);

        let pieces = argument_pieces(event);
        let goes_on = !pieces.is_empty() && text("/choices/0/finish_reason").is_none();
        for (call, piece) in pieces {
            if self.unchecked != Some(call) {
                self.check_arguments();
            }
            self.arguments.entry(call).or_default().push_str(piece);
            self.unchecked = Some(call);
        }
        if !goes_on {
            self.check_arguments();
        }
        let items = list(event.pointer("/response/output")).chain(event.get("item")).chain([event]);
        let calls = list(event.pointer("/choices/0/message/tool_calls"))
            .filter_map(|it| it.get("function"));
        for whole in items.chain(calls).filter_map(|it| it.get("arguments")?.as_str()) {
            self.check(whole);
        }
    }

    fn check_arguments(&mut self) {
        if let Some((call, text)) =
            self.unchecked.take().and_then(|call| self.arguments.remove_entry(&call))
        {
            // Calls that take turns would be read again and again.
            self.spend(text.len());
            self.check(&text);
            self.arguments.insert(call, text);
        }
    }

    fn check(&mut self, arguments: &str) {
        let work = memchr::memchr3_iter(b',', b'[', b'{', arguments.as_bytes())
            .count()
            .saturating_mul(arguments.len());
        // Arguments that were only cut short are repaired at the first try.
        if work > MAX_REPAIR_WORK
            && serde_json::from_str::<Value>(arguments).is_err_and(|it| !it.is_eof())
        {
            self.fault = Some(ModelError::new(
                Kind::Unavailable,
                "the model wrote a long tool call that is not JSON",
            ));
        }
    }
}

fn list(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    value.and_then(Value::as_array).into_iter().flatten()
}

/// Each with the index of its call.
fn argument_pieces(event: &Value) -> Vec<(u64, &str)> {
    fn piece<'a>(holder: &'a Value, index: &str, text: &str) -> Option<(u64, &'a str)> {
        Some((
            holder.get(index).and_then(Value::as_u64).unwrap_or(0),
            holder.pointer(text)?.as_str()?,
        ))
    }
    let chat = list(event.pointer("/choices/0/delta/tool_calls"))
        .filter_map(|it| piece(it, "index", "/function/arguments"));
    let is_responses =
        event.get("type").is_some_and(|it| it == "response.function_call_arguments.delta");
    let responses = piece(event, "output_index", "/delta").filter(|_| is_responses);
    chat.chain(responses).chain(piece(event, "index", "/delta/partial_json")).collect()
}

/// Every protocol reports running totals, and some only the part that has changed.
fn usage_in(event: &Value, so_far: Usage) -> Option<Usage> {
    let places = ["/usage", "/message/usage", "/response/usage", "/usageMetadata"];
    let usage = places.iter().find_map(|path| event.pointer(path).filter(|it| it.is_object()))?;
    let sum = |paths: &[&str]| {
        paths.iter().filter_map(|path| usage.pointer(path)?.as_u64()).fold(0, u64::saturating_add)
    };
    // Anthropic alone leaves cached tokens out of its input.
    let input = sum(&[
        "/input_tokens",
        "/cache_read_input_tokens",
        "/cache_creation_input_tokens",
        "/prompt_tokens",
        "/promptTokenCount",
    ]);
    let output = sum(&[
        "/output_tokens",
        "/completion_tokens",
        "/candidatesTokenCount",
        "/thoughtsTokenCount",
    ]);
    let read = sum(&[
        "/cache_read_input_tokens",
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/cachedContentTokenCount",
    ]);
    let written = sum(&["/cache_creation_input_tokens"]);
    let usage = Usage::new(input.max(so_far.input_tokens), output.max(so_far.output_tokens));
    Some(usage.cached(read.max(so_far.cache_read_tokens), written.max(so_far.cache_write_tokens)))
}
