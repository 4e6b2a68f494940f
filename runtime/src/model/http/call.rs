//! One attempt at a model call: its requests, and the reading of their streams.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;

use futures::StreamExt;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderValue};
use rig_core::DynModel;
use rig_core::completion::{CompletionRequest, CompletionResponse};
use rig_core::operation::Completion;
use rig_core::providers::anthropic::AnthropicConfig;
use rig_core::providers::gemini::GeminiConfig;
use rig_core::providers::ollama::OllamaConfig;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::streaming::{Item, StreamEvent};
use serde_json::{Map, Value};

use super::binding::Binding;
use super::error::Failure;
use super::quirks::QUIRKS;
use super::transport::Transport;
use super::tuning::Tuning;
use super::watch::StreamWatch;
use super::{HttpModel, transcript};
use crate::Usage;
use crate::model::{
    DeltaKind, DeltaSink, ModelError, ModelErrorKind as Kind, OptionFields, Protocol, Reply,
    Request,
};
use crate::support::access::Key;

/// How often Gemini is asked to go on with one reply.
const MAX_CONTINUATIONS: usize = 16;

pub(super) struct Call<'a> {
    pub(super) server: &'a HttpModel,
    pub(super) request: &'a Request,
    pub(super) deltas: &'a DeltaSink,
    pub(super) model: &'a str,
    pub(super) options: Arc<OptionFields>,
    pub(super) tuning: Tuning,
    pub(super) key: Option<Key>,
    /// The hashes of the attachments to leave out.
    pub(super) refused_files: BTreeSet<String>,
    /// Whether the server is given the reply's schema, which the prompt has in any case.
    pub(super) sends_schema: bool,
    /// Whether tools' schemas go as they are, though some have at the root what many providers refuse.
    pub(super) keeps_roots: bool,
}

impl Call<'_> {
    pub(super) async fn run(&self) -> Result<Reply, Failure> {
        let protocol = self.server.endpoint.protocol;
        let mut extra_body = self.options.extra_body.clone().unwrap_or_default();
        let (mut earlier_parts, mut usage) = (Vec::new(), None);
        self.deltas.facts(|facts| {
            if let Ok(url) = url::Url::parse(&self.server.root) {
                (facts.server_address, facts.server_port) =
                    (url.host_str().map(String::from), url.port_or_known_default());
            }
            (facts.stream, facts.max_tokens) = (true, self.tuning.max_tokens);
            (facts.temperature, facts.top_p) = (self.tuning.temperature, self.tuning.top_p);
        });
        for _ in 0..=MAX_CONTINUATIONS {
            let mut binding = Binding::new(self.request, protocol, self.model);
            let outgoing = transcript::request(self, protocol, &mut binding);
            let (mut response, watch) = self.exchange(outgoing, extra_body.clone(), usage).await?;
            let used = *usage.insert(add(usage, transcript::usage(&response)));
            self.deltas.used(used);
            self.deltas.facts(|facts| {
                facts.response_id.clone_from(&response.origin.response_id);
                facts.response_model.clone_from(&response.origin.response_model);
                facts.reasoning_tokens = response.usage.reasoning_tokens;
            });
            response.choice.splice(..0, earlier_parts);

            let fail =
                |kind, cause: &str| Failure::from(ModelError::new(kind, self.one_line(cause)));
            match (watch.stop_reason.as_str(), watch.continuation) {
                ("CONTINUATION", Some(token)) => {
                    extra_body.insert("continuationToken".into(), token);
                    earlier_parts = response.choice;
                }
                ("model_context_window_exceeded", _) => {
                    return Err(fail(Kind::ContextOverflow, "the reply filled the model's window"));
                }
                (reason, _) if QUIRKS.errors.accidents.iter().any(|it| it == reason) => {
                    return Err(fail(
                        Kind::Unavailable,
                        &format!("the model's reply was unusable: {reason}"),
                    ));
                }
                _ => {
                    let reply = transcript::reply(&response, &binding)
                        .map_err(|cause| fail(Kind::Rejected, &cause))?;
                    return Ok(reply.usage(used));
                }
            }
        }
        let message =
            format!("the reply was still unfinished after {MAX_CONTINUATIONS} continuations");
        Err(ModelError::new(Kind::Rejected, message).into())
    }

    /// One request and its response. `used` is what the earlier ones of this call took.
    async fn exchange(
        &self,
        outgoing: CompletionRequest,
        extra_body: Map<String, Value>,
        used: Option<Usage>,
    ) -> Result<(CompletionResponse, StreamWatch), Failure> {
        let watch = Arc::new(Mutex::new(StreamWatch::default()));
        let transport = Transport {
            client: self.server.client()?,
            headers: self.headers()?,
            extra_body,
            watch: watch.clone(),
        };
        let failed = |error| self.classify(&error, watch.lock().has_events);
        let mut stream = self.wire(transport).stream(outgoing).map_err(failed)?;
        let thinks_silently = self.options.thinks_silently.unwrap_or(self.tuning.reasons());
        loop {
            // The watch learns things while rig gives nothing, so it is asked after every poll.
            let next = std::future::poll_fn(|context| {
                watch.lock().joiner.is_watched = self.deltas.is_watched();
                let (next, mut watch) = (stream.poll_next_unpin(context), watch.lock());
                if std::mem::take(&mut watch.joiner.has_held_content) {
                    self.server.has_answered.store(true, Ordering::Relaxed);
                    self.deltas.alive();
                }
                if std::mem::take(&mut watch.is_alive) && (watch.is_thinking || thinks_silently) {
                    self.deltas.thinking();
                }
                if let Some(usage) = watch.usage {
                    self.deltas.used(add(used, usage));
                }
                watch.fault.take().map_or(next.map(Ok), |fault| Poll::Ready(Err(fault)))
            });
            match next.await?.transpose().map_err(failed)? {
                Some(Item::Event(StreamEvent::Text { text, .. })) => self.deltas.text(&text),
                Some(Item::Event(StreamEvent::Reasoning { text, .. })) => {
                    self.deltas.push(DeltaKind::Reasoning, &text);
                }
                Some(Item::Event(StreamEvent::Arguments { json, .. })) => {
                    self.deltas.push(DeltaKind::Arguments, &json);
                }
                Some(_) => {}
                None => break,
            }
            self.server.has_answered.store(true, Ordering::Relaxed);
        }
        let response = stream.finish().await.map_err(failed)?;
        Ok((response, std::mem::take(&mut watch.lock())))
    }

    /// The key, where the protocol's own SDK puts it, and then the host's headers.
    fn headers(&self) -> Result<HeaderMap, ModelError> {
        let endpoint = &self.server.endpoint;
        let mut headers = HeaderMap::new();
        if let Some(Key(key)) = &self.key {
            let bearer = ("authorization", format!("Bearer {key}"));
            let places = match endpoint.protocol {
                // A gateway takes a short-lived token in one place or the other.
                Protocol::Anthropic
                    if endpoint.fetcher.is_some() && endpoint.base_url.is_some() =>
                {
                    vec![("x-api-key", key.clone()), bearer]
                }
                Protocol::Anthropic => vec![("x-api-key", key.clone())],
                Protocol::Gemini => vec![("x-goog-api-key", key.clone())],
                Protocol::OpenAi | Protocol::OpenAiChat | Protocol::Ollama => vec![bearer],
            };
            for (name, value) in places {
                let refuse = |_| {
                    ModelError::new(
                        Kind::NotConfigured,
                        "the key has a character that no header can hold",
                    )
                };
                let mut value = HeaderValue::try_from(value).map_err(refuse)?;
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        headers.extend(self.server.headers.clone());
        Ok(headers)
    }

    fn wire(&self, transport: Transport) -> DynModel<Completion> {
        let (root, model) = (self.server.root.as_str(), self.model);
        let mut openai = OpenAIConfig::new("").with_base_url(&self.server.versioned_root);
        openai.dialect.quirks.done_without_finish_reason = true;
        match self.server.endpoint.protocol {
            Protocol::Anthropic => {
                let mut model = AnthropicConfig::new("")
                    .with_base_url(root)
                    .connect(transport)
                    .completion(model);
                // A transcript as plain text shares no prefix with any later request.
                model.wire.prompt_caching =
                    !self.request.is_compaction() || self.request.messages().len() > 1;
                model.erase()
            }
            Protocol::OpenAi => openai.connect(transport).responses(model).erase(),
            Protocol::OpenAiChat => openai.connect(transport).chat(model).erase(),
            Protocol::Gemini => GeminiConfig::new("")
                .with_base_url(root)
                .connect(transport)
                .completion(model)
                .erase(),
            Protocol::Ollama => {
                let mut model =
                    OllamaConfig::new().with_base_url(root).connect(transport).completion(model);
                model.wire.provider.dialect.quirks.done_without_finish_reason = true;
                model.erase()
            }
        }
    }
}

fn add(earlier: Option<Usage>, usage: Usage) -> Usage {
    earlier.map_or(usage, |earlier| earlier + usage)
}
