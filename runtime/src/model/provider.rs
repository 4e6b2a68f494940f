//! Describing a provider: how to reach it, and how much it may be sent.

use std::num::NonZeroU64;
use std::sync::Arc;

use deputize_actors::actor::Rates;
use deputize_actors::port::DynModel;
use url::Url;

use super::Model;
use crate::support::access::{Key, KeySource, checked_url};

/// An HTTP API for models. Each has a built-in provider of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// `anthropic`: the Messages API.
    Anthropic,
    /// `openai`: the Responses API.
    OpenAi,
    /// `openai-chat`: Chat Completions, which most compatible servers speak.
    OpenAiChat,
    /// `gemini`: the Gemini API.
    Gemini,
    /// `ollama`: an Ollama server, by default the local one.
    Ollama,
}

impl Protocol {
    pub(crate) const ALL: [Self; 5] =
        [Self::Anthropic, Self::OpenAi, Self::OpenAiChat, Self::Gemini, Self::Ollama];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::OpenAiChat => "openai-chat",
            Self::Gemini => "gemini",
            Self::Ollama => "ollama",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|protocol| protocol.name().eq_ignore_ascii_case(name.trim()))
    }

    fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::Anthropic => Some("ANTHROPIC_API_KEY"),
            Self::OpenAi | Self::OpenAiChat => Some("OPENAI_API_KEY"),
            Self::Gemini => Some("GEMINI_API_KEY"),
            Self::Ollama => None,
        }
    }
}

/// Where models come from. All sessions of a runtime share its rate limits and its cooldown.
///
/// ```
/// # use deputize::{Runtime, model::{Protocol, Provider}};
/// let local = Provider::http(Protocol::OpenAiChat).base_url("http://127.0.0.1:8080");
/// let builder = Runtime::builder().provider("local", local).model("local:qwen3");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Provider {
    backend: Backend,
    base_url: Option<String>,
    key: Option<KeySource>,
    /// Why its URL and key variable must not be used.
    distrusted: Option<String>,
    pub(super) rates: Rates,
}

#[derive(Clone, Debug)]
enum Backend {
    Http(Protocol),
    Own(Arc<dyn DynModel>),
}

/// A provider's HTTP settings, checked.
#[derive(Debug)]
#[cfg_attr(not(feature = "providers"), expect(dead_code, reason = "only the HTTP client reads it"))]
pub(super) struct Endpoint {
    pub(super) protocol: Protocol,
    pub(super) base_url: Option<Url>,
    pub(super) key: Option<Key>,
    /// Where the key comes from, or would, for error messages.
    pub(super) key_variable: Option<String>,
}

impl Provider {
    /// A server that speaks this protocol: by default its maker's, with the key from the maker's
    /// usual environment variable.
    pub fn http(protocol: Protocol) -> Self {
        Self::new(Backend::Http(protocol))
    }

    /// Your own [`Model`], which gets the requests for every model of this provider.
    pub fn custom(model: impl Model) -> Self {
        Self::erased(Arc::new(model))
    }

    /// Sets the server, with or without its `/v1`. A key is then optional.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Names the environment variable that holds the key.
    pub fn api_key_env(self, variable: impl Into<String>) -> Self {
        Self { key: Some(KeySource::Variable(variable.into())), ..self }
    }

    /// Gives the key itself.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(KeySource::Given(Key(key.into()))), ..self }
    }

    /// Holds requests back so that no sixty seconds have more than this many. Zero is no limit.
    pub fn requests_per_minute(mut self, requests: u64) -> Self {
        self.rates.requests = NonZeroU64::new(requests);
        self
    }

    /// Holds requests back once the last sixty seconds have used this many tokens. Zero is no limit.
    pub fn tokens_per_minute(mut self, tokens: u64) -> Self {
        self.rates.tokens = NonZeroU64::new(tokens);
        self
    }

    pub(crate) fn erased(model: Arc<dyn DynModel>) -> Self {
        Self::new(Backend::Own(model))
    }

    fn new(backend: Backend) -> Self {
        Self { backend, base_url: None, key: None, distrusted: None, rates: Rates::default() }
    }

    /// Whether it sends requests and keys just where the built-in provider of this name would.
    pub(crate) fn is_built_in(&self, name: &str) -> bool {
        self.protocol().is_some_and(|it| Protocol::named(name) == Some(it))
            && self.base_url.is_none()
            && self.key.is_none()
    }

    pub(crate) fn distrusted(self, why: String) -> Self {
        Self { distrusted: Some(why), base_url: None, key: None, ..self }
    }

    /// The host has said where requests go, so nothing that was distrusted is left.
    pub(super) fn redirected(self, url: String) -> Self {
        Self { distrusted: None, ..self.base_url(url) }
    }

    /// The environment variables that may hold a key of its.
    pub(super) fn key_variables(&self) -> impl Iterator<Item = &str> {
        let named = self.key.as_ref().and_then(KeySource::variable);
        named.into_iter().chain(self.protocol().and_then(Protocol::key_variable))
    }

    pub(super) fn protocol(&self) -> Option<Protocol> {
        match self.backend {
            Backend::Http(protocol) => Some(protocol),
            Backend::Own(_) => None,
        }
    }

    /// The base URL, or what is wrong with it.
    pub(crate) fn checked_url(&self) -> Result<Option<Url>, String> {
        self.base_url.as_deref().map(checked_url).transpose()
    }

    /// The model that serves the provider called `name`, or why there can be none.
    pub(super) fn connect(&self, name: &str) -> Result<Arc<dyn DynModel>, String> {
        let protocol = match (&self.distrusted, &self.backend) {
            (Some(why), _) => return Err(why.clone()),
            (None, Backend::Own(model)) => return Ok(model.clone()),
            (None, Backend::Http(protocol)) => *protocol,
        };
        let base_url = self.checked_url()?;
        // A maker's key goes to a third party's server only if the host says so.
        let usual = protocol
            .key_variable()
            .filter(|_| base_url.is_none() || Protocol::named(name).is_some());
        let source =
            self.key.clone().or(usual.map(|variable| KeySource::Variable(variable.into())));
        let key = source.as_ref().and_then(KeySource::read);
        let key_variable = source.as_ref().and_then(KeySource::variable);
        if let (None, None, Some(variable)) = (&key, &base_url, key_variable) {
            return Err(format!(
                "{variable} is not set; set it, or give a base URL for a server that needs no key"
            ));
        }
        serve(Endpoint { protocol, base_url, key, key_variable: key_variable.map(String::from) })
    }
}

#[cfg(feature = "providers")]
#[expect(clippy::unnecessary_wraps, reason = "it fails without the feature")]
fn serve(endpoint: Endpoint) -> Result<Arc<dyn DynModel>, String> {
    Ok(Arc::new(super::http::HttpModel::new(endpoint)))
}

#[cfg(not(feature = "providers"))]
fn serve(_: Endpoint) -> Result<Arc<dyn DynModel>, String> {
    Err("deputize was built without its `providers` feature; turn it on".into())
}
