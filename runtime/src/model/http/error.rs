//! Sorting a provider's errors by what should happen next, and saying them in one line.

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use rig_core::{ProviderError, ProviderResponseError};

use serde_json::Value;

use super::HttpModel;
use crate::model::{ModelError, ModelErrorKind as Kind};

const MAX_MESSAGE_CHARS: usize = 400;

/// How Anthropic, OpenAI, Gemini, llama.cpp, vLLM and Ollama say that a prompt is too long.
const OVERFLOW: [&str; 9] = [
    "prompt is too long",
    "exceed context limit",
    "request_too_large",
    "context_length_exceeded",
    "maximum context length",
    "context window",
    "exceeds the maximum number of tokens",
    "exceed_context_size",
    "exceeds the context length",
];
/// Errors inside a stream have no status, only a type.
const RATE_LIMITED: [&str; 2] = ["rate_limit", "resource_exhausted"];
const UNAVAILABLE: [&str; 6] =
    ["overloaded", "server_error", "api_error", "unavailable", "timeout", "internal"];

impl HttpModel {
    pub(super) fn classify(&self, error: &ProviderError) -> ModelError {
        if let Some(response) = error.provider_response() {
            self.has_answered.store(true, Ordering::Relaxed);
            return self.refused(response);
        }
        let (root, cause) = (&self.root, innermost(error));
        let (kind, message) = match error {
            ProviderError::Http(_)
                if never_connected(error) && !self.has_answered.load(Ordering::Relaxed) =>
            {
                (
                    Kind::Unreachable,
                    format!(
                        "cannot reach {root}: {cause}; check the base URL, and that the server is running"
                    ),
                )
            }
            ProviderError::Truncated => {
                (Kind::Unavailable, format!("the reply from {root} was empty, or broke off"))
            }
            _ if error.is_retryable() => {
                (Kind::Unavailable, format!("the reply from {root} broke off: {cause}"))
            }
            ProviderError::Http(_) | ProviderError::Json(_) => {
                let protocol = self.endpoint.protocol.name();
                (
                    Kind::Rejected,
                    format!(
                        "{root} did not answer as {protocol} does: {cause}; check the base URL"
                    ),
                )
            }
            _ => (kind_by_words(&error.to_string()), format!("the call to {root} failed: {error}")),
        };
        ModelError::new(kind, self.one_line(&message))
    }

    fn refused(&self, response: &ProviderResponseError) -> ModelError {
        let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
        let field = |paths: &[&str]| paths.iter().find_map(|path| body.pointer(path)?.as_str());
        let said = field(&["/error/message", "/response/error/message", "/error", "/message"]);
        let said = self.one_line(said.unwrap_or(&response.body));
        let in_body = || body.pointer("/error/code")?.as_u64()?.try_into().ok();
        let status =
            response.status.filter(|it| !it.is_success()).map(|it| it.as_u16()).or_else(in_body);

        let kind = match (status, kind_by_words(&response.body)) {
            // OpenAI's 429 for an empty account, which no wait mends.
            _ if response.body.contains("insufficient_quota") => Kind::Rejected,
            (Some(429), _) => Kind::RateLimited,
            (Some(413), _) | (_, Kind::ContextOverflow) => Kind::ContextOverflow,
            (Some(408 | 500..), _) => Kind::Unavailable,
            (Some(_), _) => Kind::Rejected,
            (None, _) if response.is_retryable() => Kind::Unavailable,
            (None, kind) => kind,
        };
        let mend = match (status, &self.endpoint.key_variable) {
            (Some(401 | 403), Some(variable)) => format!("; check {variable}"),
            (Some(401 | 403), None) => "; check the provider's key".into(),
            (Some(300..=399 | 404 | 405), _) => "; check the base URL and the model's name".into(),
            _ => String::new(),
        };
        let status = status.map_or("an error".into(), |status| status.to_string());
        let mut error =
            ModelError::new(kind, format!("{} answered {status}: {said}{mend}", self.root));
        error.retry_after = retry_after(response, &body);
        error
    }

    /// Servers echo keys, and Gemini's is in its URLs.
    pub(super) fn one_line(&self, text: &str) -> String {
        let text =
            if self.key().is_empty() { text.into() } else { text.replace(self.key(), "[key]") };
        let words =
            text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty());
        words
            .flat_map(|word| " ".chars().chain(word.chars()))
            .skip(1)
            .take(MAX_MESSAGE_CHARS)
            .collect()
    }
}

fn kind_by_words(text: &str) -> Kind {
    let text = text.to_lowercase();
    let kinds: [(&[&str], Kind); 3] = [
        (&OVERFLOW, Kind::ContextOverflow),
        (&RATE_LIMITED, Kind::RateLimited),
        (&UNAVAILABLE, Kind::Unavailable),
    ];
    let found = kinds.into_iter().find(|(words, _)| words.iter().any(|word| text.contains(word)));
    found.map_or(Kind::Rejected, |(_, kind)| kind)
}

/// From `Retry-After` in seconds or as a date, OpenAI's `retry-after-ms`, or Gemini's `RetryInfo`.
fn retry_after(response: &ProviderResponseError, body: &Value) -> Option<Duration> {
    let header = |name| response.headers.as_ref()?.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
    let date = |text| {
        Some(
            httpdate::parse_http_date(text)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    };
    let details = body.pointer("/error/details").and_then(Value::as_array).into_iter().flatten();
    let mut details =
        details.filter_map(|it| seconds(it.get("retryDelay")?.as_str()?.strip_suffix('s')?));
    header("retry-after-ms")
        .and_then(|millis| Some(seconds(millis)? / 1000))
        .or_else(|| header("retry-after").and_then(|text| seconds(text).or_else(|| date(text))))
        .or_else(|| details.next())
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The root cause, which is the part that says something.
pub(super) fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    causes(transport(error).unwrap_or(error)).last().unwrap_or(error).to_string()
}

/// rig does not give its transport's error as a source.
fn transport<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a (dyn std::error::Error + 'static)> {
    match error.downcast_ref()? {
        ProviderError::Http(http) => Some(&**http),
        _ => None,
    }
}

fn never_connected(error: &ProviderError) -> bool {
    let is_connect = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().is_some_and(reqwest::Error::is_connect)
    };
    transport(error).is_some_and(|error| causes(error).any(is_connect))
}
