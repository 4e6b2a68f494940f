//! Describing a provider: how to reach it, and how much it may be sent.

use std::num::NonZeroU64;
use std::sync::Arc;

use deputize_actors::actor::Rates;
use deputize_actors::port::DynModel;
use futures::FutureExt;
use url::Url;

use super::catalogue::Vendor;
use super::credential::KeyFetcher;
use super::options::ProviderOptions;
use super::{DeltaSink, Model, ModelError, ModelOptions, Reply, Request};
use crate::Error;
use crate::support::access::{Key, KeySource, checked_url};
use crate::support::variables;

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

/// Where models come from. All sessions of a runtime share its rate limits and cooldowns.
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
    pub(super) base_url: Option<String>,
    pub(super) key: Option<KeySource>,
    pub(super) fetcher: Option<KeyFetcher>,
    /// Their values may name variables.
    headers: Vec<(String, Key)>,
    /// Those that the SDKs' variables gave.
    pub(super) literal_headers: Vec<(String, Key)>,
    /// The SDKs' variables that set it up, to tell the user of.
    pub(super) variables_used: Vec<String>,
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
    pub(super) fetcher: Option<KeyFetcher>,
    /// The later wins.
    pub(super) headers: Vec<(String, Key)>,
    pub(super) variables_used: Vec<String>,
    pub(super) options: ProviderOptions,
    /// The model to call, whatever a request names.
    pub(super) only_model: Option<String>,
}

/// One model of a [`Provider`], to wrap in a [`Model`] of your own.
#[derive(Clone, Debug)]
pub struct ProviderModel(Arc<dyn DynModel>);

impl Model for ProviderModel {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        self.0.reply(request, deltas).await
    }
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
        Self { key: Some(KeySource::Variable(variable.into())), fetcher: None, ..self }
    }

    /// Gives the key itself.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(KeySource::Given(Key(key.into()))), fetcher: None, ..self }
    }

    /// Gets a short-lived key from a callback. A key is kept for five minutes, or until it is refused.
    pub fn api_key_from<E: std::fmt::Display, F>(
        self,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
    {
        let fetch = move || fetch().map(|key| key.map_err(|error| error.to_string())).boxed();
        Self { key: None, fetcher: Some(KeyFetcher::Callback(Arc::new(fetch))), ..self }
    }

    /// The same from what a shell command prints. It runs in the home folder, outside the sandbox.
    pub fn api_key_command(self, command: impl Into<String>) -> Self {
        Self { key: None, fetcher: Some(KeyFetcher::Command(command.into())), ..self }
    }

    /// Sends a header with every request. Its value may name a variable, as `${TEAM}`, and is kept as
    /// secret as a key.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), Key(value.into())));
        self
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

    /// Makes one of its models a [`Model`], to log, route or change the calls that go to it. Rates,
    /// prices and fallbacks are then set on the model that wraps it.
    ///
    /// ```
    /// # use deputize::model::*;
    /// struct Logged(ProviderModel);
    ///
    /// impl Model for Logged {
    ///     async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
    ///         eprintln!("a call from {}", request.agent());
    ///         self.0.reply(request, deltas).await
    ///     }
    /// }
    ///
    /// let qwen = Provider::http(Protocol::Ollama).into_model("qwen3", ModelOptions::new())?;
    /// let builder = deputize::Runtime::builder().model(Logged(qwen));
    /// # Ok::<(), deputize::Error>(())
    /// ```
    pub fn into_model(
        self,
        name: impl Into<String>,
        options: ModelOptions,
    ) -> Result<ProviderModel, Error> {
        let model = name.into();
        options
            .0
            .check()
            .map_err(|cause| Error::Model { model: model.clone(), cause: cause.into() })?;
        let options = ProviderOptions([(model.clone(), options.0)].into());
        let connected = self.connect("", options, Some(model.clone()));
        connected.map(ProviderModel).map_err(|cause| Error::Model { model, cause })
    }

    pub(crate) fn erased(model: Arc<dyn DynModel>) -> Self {
        Self::new(Backend::Own(model))
    }

    fn new(backend: Backend) -> Self {
        let (headers, literal_headers, variables_used, rates) = Default::default();
        Self {
            backend,
            base_url: None,
            key: None,
            fetcher: None,
            headers,
            literal_headers,
            variables_used,
            distrusted: None,
            rates,
        }
    }

    /// Whether it sends just what the built-in provider of this name would, and to the same place.
    pub(crate) fn is_built_in(&self, name: &str) -> bool {
        self.protocol().is_some_and(|it| Protocol::named(name) == Some(it))
            && self.base_url.is_none()
            && self.key.is_none()
            && self.fetcher.is_none()
            && self.headers.is_empty()
    }

    pub(crate) fn distrusted(self, why: String) -> Self {
        Self { distrusted: Some(why), rates: self.rates, ..Self::new(self.backend) }
    }

    /// The host has said where requests go, so nothing that was distrusted is left.
    pub(super) fn redirect(&mut self, url: String) {
        (self.distrusted, self.base_url) = (None, Some(url));
    }

    /// The environment variables that may hold a secret of its.
    pub(super) fn key_variables(&self) -> impl Iterator<Item = &str> {
        let named = self.key.as_ref().and_then(KeySource::variable);
        let of_headers = self.headers.iter().flat_map(|(_, Key(value))| variables::named_in(value));
        named.into_iter().chain(self.protocol().and_then(Protocol::key_variable)).chain(of_headers)
    }

    pub(super) fn vendor(&self) -> Option<Vendor> {
        Vendor::of(self.protocol()?, self.checked_url().ok()?.as_ref())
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
    pub(super) fn connect(
        &self,
        name: &str,
        options: ProviderOptions,
        only_model: Option<String>,
    ) -> Result<Arc<dyn DynModel>, String> {
        let protocol = match (&self.distrusted, &self.backend) {
            (Some(why), _) => return Err(why.clone()),
            (None, Backend::Own(model)) => return Ok(model.clone()),
            (None, Backend::Http(protocol)) => *protocol,
        };
        let base_url = self.checked_url().map_err(|cause| match self.variables_used.first() {
            Some(variable) => format!("{cause} (it comes from {variable})"),
            None => cause,
        })?;
        let expanded = self.headers.iter().map(|(name, Key(value))| {
            let value = variables::expand(value)
                .map_err(|cause| format!("its header {name:?}: {cause}"))?;
            Ok((name.clone(), Key(value)))
        });
        let headers = self.literal_headers.iter().cloned().map(Ok).chain(expanded);
        let headers: Vec<(String, Key)> = headers.collect::<Result<_, String>>()?;
        // A maker's key goes to a third party's server only if the host says so.
        let usual = protocol.key_variable().filter(|_| {
            self.fetcher.is_none() && (base_url.is_none() || Protocol::named(name).is_some())
        });
        let source =
            self.key.clone().or(usual.map(|variable| KeySource::Variable(variable.into())));
        let key = source.as_ref().and_then(KeySource::read);
        let key_variable = source.as_ref().and_then(KeySource::variable);
        let has_token = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        if let (None, None, Some(variable), false) = (&key, &base_url, key_variable, has_token) {
            return Err(format!(
                "{variable} is not set; set it, or give a base URL for a server that needs no key"
            ));
        }
        serve(Endpoint {
            protocol,
            base_url,
            key,
            key_variable: key_variable.map(String::from),
            fetcher: self.fetcher.clone(),
            headers,
            variables_used: self.variables_used.clone(),
            options,
            only_model,
        })
    }
}

#[cfg(feature = "providers")]
fn serve(endpoint: Endpoint) -> Result<Arc<dyn DynModel>, String> {
    Ok(Arc::new(super::http::HttpModel::new(endpoint)?))
}

#[cfg(not(feature = "providers"))]
fn serve(_: Endpoint) -> Result<Arc<dyn DynModel>, String> {
    Err("deputize was built without its `providers` feature; turn it on".into())
}
