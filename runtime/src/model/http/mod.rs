//! The HTTP providers, through rig's completion layer. No type of rig's leaves this module.

mod error;
mod transcript;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use rig_core::DynModel;
use rig_core::catalog::Catalog;
use rig_core::operation::Completion;
use rig_core::providers::anthropic::AnthropicConfig;
use rig_core::providers::gemini::GeminiConfig;
use rig_core::providers::ollama::OllamaConfig;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::streaming::{Item, StreamEvent};
use rig_reqwest::ReqwestClient;
use url::Url;

use super::provider::Endpoint;
use super::{DeltaKind, DeltaSink, Model, ModelError, ModelErrorKind, Protocol, Reply, Request};
use crate::support::access::Key;

/// Anthropic requires a limit. This is for models that rig has no figure for.
const ANTHROPIC_MAX_TOKENS: u64 = 8192;

pub(super) struct HttpModel {
    endpoint: Endpoint,
    /// The server's address without its API version.
    root: String,
    /// Made at the first call, since loading certificates is slow. Each runtime has its own.
    client: OnceLock<Result<ReqwestClient, String>>,
    /// Until the server has answered once, a failure to connect suggests a wrong address.
    has_answered: AtomicBool,
}

impl HttpModel {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        let url = endpoint.base_url.as_ref().map_or(default_url(endpoint.protocol), Url::as_str);
        let url = url.trim_end_matches('/');
        let root =
            url.strip_suffix("/v1").or_else(|| url.strip_suffix("/v1beta")).unwrap_or(url).into();
        Self { endpoint, root, client: OnceLock::new(), has_answered: AtomicBool::new(false) }
    }

    fn key(&self) -> &str {
        self.endpoint.key.as_ref().map_or("", |Key(key)| key)
    }

    fn client(&self) -> Result<ReqwestClient, ModelError> {
        let build = || {
            let url = Url::parse(&self.root).map_err(|error| error.to_string())?;
            crate::support::http::client_for(&url)
                .map(ReqwestClient::from)
                .map_err(|error| error::innermost(&error))
        };
        self.client.get_or_init(build).clone().map_err(|cause| {
            ModelError::new(
                ModelErrorKind::NotConfigured,
                format!("no HTTP client could be made: {cause}"),
            )
        })
    }

    fn wire(&self, model: &str) -> Result<DynModel<Completion>, ModelError> {
        let (http, key, root) = (self.client()?, self.key(), self.root.as_str());
        let openai = |http| OpenAIConfig::new(key).with_base_url(versioned(root)).connect(http);
        Ok(match self.endpoint.protocol {
            Protocol::Anthropic => {
                let mut model =
                    AnthropicConfig::new(key).with_base_url(root).connect(http).completion(model);
                let max_tokens = model.wire.default_max_tokens.unwrap_or(ANTHROPIC_MAX_TOKENS);
                model.wire = model.wire.with_default_max_tokens(max_tokens).with_prompt_caching();
                model.erase()
            }
            Protocol::OpenAi => openai(http).responses(model).erase(),
            Protocol::OpenAiChat => openai(http).chat(model).erase(),
            Protocol::Gemini => {
                GeminiConfig::new(key).with_base_url(root).connect(http).completion(model).erase()
            }
            Protocol::Ollama => OllamaConfig::new()
                .with_base_url(root)
                .with_api_key(key)
                .connect(http)
                .completion(model)
                .erase(),
        })
    }
}

impl Model for HttpModel {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        let wire = self.wire(request.model().name())?;
        let outgoing = transcript::request(request, self.endpoint.protocol);
        let mut stream = wire.stream(outgoing).map_err(|error| self.classify(&error))?;
        while let Some(item) = stream.next().await {
            match item {
                Ok(Item::Event(StreamEvent::Text { text, .. })) => deltas.text(&text),
                Ok(Item::Event(StreamEvent::Reasoning { text, .. })) => {
                    deltas.push(DeltaKind::Reasoning, &text);
                }
                Ok(Item::Event(StreamEvent::Arguments { json, .. })) => {
                    deltas.push(DeltaKind::Arguments, &json);
                }
                Ok(_) => {}
                Err(error) => {
                    return Err(transcript::with_usage(self.classify(&error), &stream.partial()));
                }
            }
            self.has_answered.store(true, Ordering::Relaxed);
        }
        let response = stream.finish().await.map_err(|error| self.classify(&error))?;
        transcript::reply(&response).map_err(|cause| {
            let error = ModelError::new(ModelErrorKind::Rejected, self.one_line(&cause));
            transcript::with_usage(error, &response)
        })
    }
}

/// The window of one of a maker's own models, from the catalogue that ships with rig.
pub(super) fn context_window(protocol: Protocol, model: &str) -> Option<u64> {
    let maker = match protocol {
        Protocol::OpenAiChat => Protocol::OpenAi,
        Protocol::Ollama => return None, // It depends on how the server was started.
        other => other,
    };
    Catalog::builtin().resolve(&format!("{}/{model}", maker.name()))?.context_window.map(u64::from)
}

fn default_url(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Anthropic => "https://api.anthropic.com",
        Protocol::OpenAi | Protocol::OpenAiChat => "https://api.openai.com",
        Protocol::Gemini => "https://generativelanguage.googleapis.com",
        Protocol::Ollama => "http://127.0.0.1:11434",
    }
}

/// Adds `/v1`, unless the path has a version of its own, as in `/api/paas/v4` or `/v1beta/openai`.
fn versioned(root: &str) -> String {
    let is_version = |part: &str| {
        part.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    };
    if root.split('/').skip(3).any(is_version) { root.into() } else { format!("{root}/v1") }
}
