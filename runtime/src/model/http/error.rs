//! Sorting a provider's errors by what should happen next, and saying them in one line.

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use rig_core::{ProviderError, ProviderResponseError};
use serde_json::Value;

use super::call::Call;
use super::quirks::{QUIRKS, has_any};
use crate::model::{ModelError, ModelErrorKind as Kind};
use crate::support::access::Key;

const MAX_MESSAGE_CHARS: usize = 400;
/// After one of these, a validator's message quotes the request.
const ECHOES: [&str; 3] = ["'input':", "\"input\":", "input_value="];

/// A failed attempt, with what the server said of it if it answered.
pub(super) struct Failure {
    pub(super) error: ModelError,
    pub(super) status: Option<u16>,
    /// The error's own codes and message, in lower case.
    pub(super) said: String,
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self { error, status: None, said: String::new() }
    }
}

/// An error's own fields. The rest of a body may repeat the prompt, and says nothing of the fault.
struct Fields {
    status: Option<u16>,
    codes: String,
    message: String,
}

impl Fields {
    fn of(response: &ProviderResponseError, body: &Value) -> Self {
        let places = ["/error", "/response/error", "/0/error", "/detail"];
        let error = places
            .iter()
            .find_map(|path| body.pointer(path).filter(|it| !it.is_null()))
            .unwrap_or(body);
        let text = |path: &&str| error.pointer(path)?.as_str();
        let codes = ["/type", "/code", "/status", "/details/error_code"]
            .iter()
            .filter_map(text)
            .filter(|&it| it != "error");
        // OpenRouter passes on the maker's own error as `raw`.
        let message: Vec<&str> =
            ["", "/message", "/0/msg", "/metadata/raw"].iter().filter_map(text).collect();
        let in_body =
            || error.get("code")?.as_u64()?.try_into().ok().filter(|it| (400..600).contains(it));
        Self {
            status: response
                .status
                .filter(|it| !it.is_success())
                .map(|it| it.as_u16())
                .or_else(in_body),
            codes: codes.collect::<Vec<_>>().join(" ").to_lowercase(),
            message: if message.is_empty() && response.status.is_some_and(|it| !it.is_success()) {
                response.body.clone()
            } else {
                message.join(": ")
            },
        }
    }

    fn said(&self) -> String {
        let own = ECHOES
            .iter()
            .fold(&*self.message, |text, echo| text.split(echo).next().unwrap_or(text));
        format!("{} {own:.MAX_MESSAGE_CHARS$}", self.codes).to_lowercase()
    }
}

impl Call<'_> {
    /// `has_events` says whether the stream had begun as its protocol's do.
    pub(super) fn classify(&self, error: &ProviderError, has_events: bool) -> Failure {
        if let Some(response) = error.provider_response() {
            self.server.has_answered.store(true, Ordering::Relaxed);
            return self.refused(response);
        }
        let (root, cause) = (&self.server.root, innermost(error));
        let (kind, message) = match error {
            ProviderError::Http(_)
                if never_connected(error) && !self.server.has_answered.load(Ordering::Relaxed) =>
            {
                let mend = "check the base URL, and that the server is running";
                (Kind::Unreachable, format!("cannot reach {root}: {cause}; {mend}"))
            }
            ProviderError::Truncated => {
                (Kind::Unavailable, format!("the reply from {root} was empty, or broke off"))
            }
            ProviderError::Json(_) | ProviderError::Response(_) if has_events => {
                (Kind::Unavailable, format!("the reply from {root} was garbled: {cause}"))
            }
            _ if error.is_retryable() => {
                (Kind::Unavailable, format!("the reply from {root} broke off: {cause}"))
            }
            ProviderError::Http(_) | ProviderError::Json(_) => {
                let protocol = self.server.endpoint.protocol.name();
                (
                    Kind::Rejected,
                    format!(
                        "{root} did not answer as {protocol} does: {cause}; check the base URL"
                    ),
                )
            }
            ProviderError::Provider(said) => {
                let said = said.to_lowercase();
                (self.kind(None, &said, &said), format!("the call to {root} failed: {error}"))
            }
            _ => (Kind::Rejected, format!("the call to {root} failed: {error}")),
        };
        ModelError::new(kind, self.one_line(&message)).into()
    }

    fn refused(&self, response: &ProviderResponseError) -> Failure {
        let body: Value = serde_json::from_str(&response.body).unwrap_or_default();
        let fields = Fields::of(response, &body);
        let (status, said) = (fields.status, fields.said());
        let codes = if fields.codes.is_empty() { &said } else { &fields.codes };
        let should_retry = response
            .headers
            .as_ref()
            .and_then(|it| it.get("x-should-retry")?.to_str().ok()?.parse().ok());
        let kind = match (self.kind(status, codes, &said), should_retry) {
            (Kind::RateLimited | Kind::Unavailable, Some(false)) => Kind::Rejected,
            (Kind::Rejected, Some(true)) => Kind::Unavailable,
            (Kind::Rejected, None) if status.is_none() && response.is_retryable() => {
                Kind::Unavailable
            }
            (kind, _) => kind,
        };
        let mend = match (status, &self.server.endpoint.key_variable) {
            _ if kind == Kind::AccountSpent => {
                "; add credit or raise the account's limit, or give the model a fallback".into()
            }
            (Some(401 | 403), Some(variable)) => format!("; check {variable}"),
            (Some(401 | 403), None) => "; check the provider's key".into(),
            (Some(300..=399 | 404 | 405), _) => "; check the base URL and the model's name".into(),
            _ => String::new(),
        };
        let answer = status.map_or("an error".into(), |status| status.to_string());
        let words =
            self.one_line(if fields.message.is_empty() { &fields.codes } else { &fields.message });
        let mut error =
            ModelError::new(kind, format!("{} answered {answer}: {words}{mend}", self.server.root));
        error.retry_after = retry_after(response, &body);
        Failure { error, status, said }
    }

    /// The statuses that are retried are those of the official SDKs.
    fn kind(&self, status: Option<u16>, codes: &str, said: &str) -> Kind {
        let words = &QUIRKS.errors;
        let is_rate = status.map_or_else(|| has_any(codes, &words.rate_limited), |it| it == 429);
        match status {
            Some(402) => Kind::AccountSpent,
            _ if has_any(said, &words.account_spent) => Kind::AccountSpent,
            _ if is_rate && has_any(said, &words.over_allowance) => Kind::ContextOverflow,
            _ if is_rate => Kind::RateLimited,
            Some(413) => Kind::ContextOverflow,
            _ if has_any(said, &words.window_full) || has_any(said, &self.options.window_full) => {
                Kind::ContextOverflow
            }
            Some(408 | 409 | 500..) => Kind::Unavailable,
            None if has_any(codes, &words.unavailable) => Kind::Unavailable,
            _ => Kind::Rejected,
        }
    }

    /// Servers echo keys and headers.
    pub(super) fn one_line(&self, text: &str) -> String {
        let headers = self.server.endpoint.headers.iter().map(|(_, value)| value);
        let secrets = self
            .key
            .iter()
            .chain(headers)
            .map(|Key(secret)| secret.strip_prefix("Bearer ").unwrap_or(secret));
        // A value as short as `1` would be found everywhere.
        let text = secrets
            .filter(|it| it.len() >= 4)
            .fold(text.to_owned(), |text, it| text.replace(it, "[key]"));
        let words =
            text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty());
        words
            .flat_map(|word| " ".chars().chain(word.chars()))
            .skip(1)
            .take(MAX_MESSAGE_CHARS)
            .collect()
    }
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
