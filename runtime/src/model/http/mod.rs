//! The HTTP providers, through rig's completion layer. No type of rig's leaves this module.

mod binding;
mod call;
mod error;
mod files;
mod joiner;
mod quirks;
mod schema;
mod transcript;
mod transport;
mod tuning;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use self::call::Call;
use self::files::RefusedFiles;
use self::quirks::{QUIRKS, has_any};
use self::tuning::Tuning;
use super::catalogue::Vendor;
use super::credential::FetchedKey;
use super::provider::Endpoint;
use super::{DeltaSink, Model, ModelError, ModelErrorKind, OptionFields, Protocol, Reply, Request};
use crate::support::access::Key;

pub(super) struct HttpModel {
    endpoint: Endpoint,
    /// The server's address without its API version.
    root: String,
    /// The same with it, for OpenAI's protocols.
    versioned_root: String,
    headers: HeaderMap,
    /// Made at the first call, since loading certificates is slow. Each runtime has its own.
    client: OnceLock<Result<reqwest::Client, String>>,
    /// Until the server has answered once, a failure to connect suggests a wrong address.
    has_answered: AtomicBool,
    fetched_key: FetchedKey,
    /// The options of each model that has been called, with what its refusals have taught.
    known: Mutex<BTreeMap<String, Arc<OptionFields>>>,
    warned: Mutex<BTreeSet<String>>,
    refused_files: RefusedFiles,
    /// Until it refuses one, a server that only borrows OpenAI's protocol gets each tool's schema whole.
    takes_any_root: AtomicBool,
}

impl HttpModel {
    pub(super) fn new(endpoint: Endpoint) -> Result<Self, String> {
        let url = endpoint.base_url.as_ref().map_or(default_url(endpoint.protocol), Url::as_str);
        let url = url.trim_end_matches('/');
        let root = url.strip_suffix("/v1").or_else(|| url.strip_suffix("/v1beta")).unwrap_or(url);
        let mut headers = HeaderMap::new();
        for (name, Key(value)) in &endpoint.headers {
            let parsed = HeaderName::try_from(name.trim())
                .ok()
                .zip(HeaderValue::try_from(value.trim()).ok());
            let (name, mut value) = parsed.ok_or_else(|| {
                format!("its header {name:?} has a character that no header can hold")
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let (root, versioned_root) = (root.into(), versioned(url, root));
        let (client, has_answered, fetched_key, known, warned, refused_files) = Default::default();
        let is_borrowed = endpoint.protocol == Protocol::OpenAiChat
            && !url.starts_with(default_url(Protocol::OpenAiChat));
        Ok(Self {
            takes_any_root: is_borrowed.into(),
            endpoint,
            root,
            versioned_root,
            headers,
            client,
            has_answered,
            fetched_key,
            known,
            warned,
            refused_files,
        })
    }

    fn client(&self) -> Result<reqwest::Client, ModelError> {
        let build = || {
            if !self.endpoint.variables_used.is_empty() {
                let (protocol, variables) =
                    (self.endpoint.protocol.name(), self.endpoint.variables_used.join(", "));
                tracing::info!(target: "deputize::model", "{protocol} is at {}, using {variables}", self.root);
            }
            let url = Url::parse(&self.root).map_err(|error| error.to_string())?;
            crate::support::http::client_for(&url).map_err(|error| error::innermost(&error))
        };
        self.client.get_or_init(build).clone().map_err(|cause| {
            ModelError::new(
                ModelErrorKind::NotConfigured,
                format!("no HTTP client could be made: {cause}"),
            )
        })
    }

    /// The host's options win over the catalogue, and that over `quirks.toml`.
    fn options(&self, model: &str) -> Arc<OptionFields> {
        let Endpoint { protocol, base_url, options, .. } = &self.endpoint;
        let look_up = || {
            let published =
                Vendor::of(*protocol, base_url.as_ref()).and_then(|it| it.published(model));
            Arc::new(
                options
                    .of(model)
                    .or(published.unwrap_or_default())
                    .or(QUIRKS.of_model(*protocol, model)),
            )
        };
        self.known.lock().entry(model.into()).or_insert_with(look_up).clone()
    }

    async fn key(&self, refused: Option<&Key>) -> Result<Option<Key>, ModelError> {
        let Some(fetcher) = &self.endpoint.fetcher else { return Ok(self.endpoint.key.clone()) };
        self.fetched_key.get(fetcher, refused).await.map(Some).map_err(|cause| {
            ModelError::new(
                ModelErrorKind::Unreachable,
                format!("no key could be had for {}: {cause}", self.root),
            )
        })
    }

    /// Takes the first lesson of a refusal that would change the request, and says whether there was one.
    fn learn(&self, call: &mut Call<'_>, said: &str) -> bool {
        let taught = QUIRKS.lessons_in(said).find_map(|lesson| {
            let options = lesson.apply((*call.options).clone());
            let tuning = Tuning::new(call.request, self.endpoint.protocol, &options);
            (tuning != call.tuning).then_some((lesson, options, tuning))
        });
        let Some((lesson, options, tuning)) = taught else { return false };
        if let Some(known) = self.known.lock().get_mut(call.model) {
            *known = Arc::new(lesson.apply((**known).clone()));
        }
        (call.options, call.tuning) = (Arc::new(options), tuning);
        true
    }

    fn warn_once(&self, call: &Call<'_>) {
        for left_out in call.tuning.left_out(call.request, &call.options) {
            let warning = format!("{} {left_out}", call.model);
            if self.warned.lock().insert(warning.clone()) {
                call.deltas.warn(warning);
            }
        }
    }
}

impl Model for HttpModel {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        let model = self.endpoint.only_model.as_deref().unwrap_or(request.model().name());
        let options = self.options(model);
        let tuning = Tuning::new(request, self.endpoint.protocol, &options);
        let mut call = Call {
            server: self,
            request,
            deltas,
            model,
            options,
            tuning,
            key: self.key(None).await?,
            refused_files: self.refused_files.of(request.session()),
            sends_schema: schema::of_reply(request, self.endpoint.protocol).is_some(),
            keeps_roots: self.takes_any_root.load(Ordering::Relaxed)
                && request.tools().any(schema::has_a_doubtful_root),
        };
        let tried_roots = call.keeps_roots;
        let (mut file_refusal, mut guesses) = (None, None);
        let mut may_renew_key = self.endpoint.fetcher.is_some();
        loop {
            self.warn_once(&call);
            let failure = match call.run().await {
                Ok(reply) => {
                    if tried_roots && !call.keeps_roots {
                        self.takes_any_root.store(false, Ordering::Relaxed);
                    }
                    call.warn_of_unseen_files(file_refusal.as_deref());
                    if file_refusal.is_some() {
                        self.refused_files.remember(request.session(), &call.refused_files);
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let says = |words| {
                failure.error.kind == ModelErrorKind::Rejected && has_any(&failure.said, words)
            };
            match failure.status {
                Some(401) if std::mem::take(&mut may_renew_key) => {
                    call.key = self.key(call.key.as_ref()).await?;
                }
                // llama.cpp gives 500 for what a chat template refuses, and OpenRouter 404 for images.
                Some(400 | 404 | 422 | 500) if self.learn(&mut call, &failure.said) => {}
                Some(400 | 422)
                    if says(&QUIRKS.errors.bad_reply_schema)
                        && std::mem::take(&mut call.sends_schema) => {}
                Some(400 | 422) if says(&QUIRKS.errors.bad_attachment) => {
                    let guesses =
                        guesses.get_or_insert_with(|| call.guesses_at_refused_files().into_iter());
                    let Some(guess) = guesses.next() else { return Err(failure.error) };
                    call.refused_files = guess;
                    file_refusal = Some(failure.error.message);
                }
                Some(400 | 422)
                    if failure.error.kind == ModelErrorKind::Rejected
                        && std::mem::take(&mut call.keeps_roots) => {}
                _ => return Err(failure.error),
            }
        }
    }
}

fn default_url(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Anthropic => "https://api.anthropic.com",
        Protocol::OpenAi | Protocol::OpenAiChat => "https://api.openai.com",
        Protocol::Gemini => "https://generativelanguage.googleapis.com",
        Protocol::Ollama => "http://127.0.0.1:11434",
    }
}

/// Ends the path with `/v1`, unless it was given without and has a version of its own, as in
/// `/api/paas/v4` or `/v1beta/openai`.
fn versioned(url: &str, root: &str) -> String {
    let is_version = |part: &str| {
        part.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    };
    if url == root && root.split('/').skip(3).any(is_version) {
        root.into()
    } else {
        format!("{root}/v1")
    }
}
