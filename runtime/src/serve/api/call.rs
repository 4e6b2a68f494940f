//! One request, read and checked: who makes it, what it names, and its query and body as types.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use deputize_actors::protocol::read_json;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Caller;
use super::error::ApiError;
use super::host::{Host, Reached};
use crate::SessionId;
use crate::journal::JournalError;

/// Room for a PDF of 20 MiB as base64.
pub(super) const MAX_BODY_BYTES: usize = 32 << 20;
/// A larger body waits for its share of the memory that all bodies may take.
const SMALL_BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_mins(1);
pub(super) const MAX_KEY_BYTES: usize = 255;

/// A query or a body with no fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Nothing {}

pub(super) struct Call<Query = Nothing, Input = Nothing> {
    pub(super) host: Arc<Host>,
    pub(super) caller: Caller,
    pub(super) head: Parts,
    pub(super) query: Query,
    pub(super) body: Input,
    path: BTreeMap<String, String>,
    /// The digest of its `Idempotency-Key`, its path and its caller, so that no two of those share a key.
    pub(super) key: Option<String>,
}

impl<Query: DeserializeOwned, Input: DeserializeOwned> Call<Query, Input> {
    pub(super) async fn read(host: Arc<Host>, request: Request) -> Result<Self, ApiError> {
        let (mut head, body) = request.into_parts();
        let caller = host.admit(&head).await?;
        let path =
            RawPathParams::from_request_parts(&mut head, &()).await.map_err(ApiError::not_found)?;
        let path = path.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let query =
            serde_html_form::from_str(head.uri.query().unwrap_or_default()).map_err(|error| {
                ApiError::malformed(format_args!("the query does not fit: {error}"))
            })?;
        let is_post = head.method == Method::POST;
        let key = if is_post { key_of(&head, &caller)? } else { None };
        let body = if is_post { read_body(&host, &head, body).await? } else { parse(b"{}")? };
        Ok(Self { host, caller, head, query, body, path, key })
    }
}

impl<Query, Input> Call<Query, Input> {
    /// The part of the path that the route has this name for.
    pub(super) fn named(&self, name: &str) -> &str {
        self.path.get(name).map_or("", String::as_str)
    }

    /// The session in the path. One that the caller may not reach is as one that does not exist.
    pub(super) fn session(
        &self,
    ) -> impl Future<Output = Result<Reached, ApiError>> + use<Query, Input> {
        let (id, host, caller) =
            (self.named("id").parse::<SessionId>(), self.host.clone(), self.caller.clone());
        async move {
            let id = id.map_err(ApiError::not_found)?;
            let session = host.reach(id.clone()).await?;
            Ok(Some(session)
                .filter(|it| caller.reaches(&it.labels))
                .ok_or(JournalError::UnknownSession(id))?)
        }
    }

    /// The id for a session that this request makes. With a key, a repeat gives the same one, and so finds it.
    pub(super) fn new_id(&self) -> String {
        match &self.key {
            Some(key) => format!("{:.24}", digest([key, &self.host.mark, self.named("id")])),
            None => self.host.runtime().random_id(),
        }
    }
}

fn key_of(head: &Parts, caller: &Caller) -> Result<Option<String>, ApiError> {
    let Some(key) = head.headers.get("idempotency-key") else { return Ok(None) };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(ApiError::malformed(format_args!(
            "an Idempotency-Key has 1 to {MAX_KEY_BYTES} bytes"
        )));
    }
    let labels = caller.labels.iter().flat_map(|(key, value)| [key.as_bytes(), value.as_bytes()]);
    Ok(Some(format!(
        "http-{:.32}",
        digest(
            [key.as_bytes(), head.uri.path().as_bytes(), caller.name.as_bytes()]
                .into_iter()
                .chain(labels)
        )
    )))
}

fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let add = |hash: Sha256, part: &[u8]| {
        hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    };
    format!(
        "{:x}",
        parts.into_iter().fold(Sha256::new(), |hash, part| add(hash, part.as_ref())).finalize()
    )
}

async fn read_body<T: DeserializeOwned>(
    host: &Host,
    head: &Parts,
    body: Body,
) -> Result<T, ApiError> {
    let too_large =
        || ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "the request is past the limit of 32 MiB");
    let size = body.size_hint().upper().map_or(Ok(MAX_BODY_BYTES), usize::try_from).ok();
    let size = size.filter(|&it| it <= MAX_BODY_BYTES).ok_or_else(too_large)?;
    let reading = async {
        let share =
            if size > SMALL_BODY_BYTES { u32::try_from(size).unwrap_or(u32::MAX) } else { 0 };
        (
            host.body_bytes.acquire_many(share).await,
            axum::body::to_bytes(body, MAX_BODY_BYTES).await,
        )
    };
    let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took too long");
    let (_share, bytes) = tokio::time::timeout(BODY_TIMEOUT, reading).await.map_err(too_slow)?;
    let bytes: Bytes = bytes.map_err(|_| too_large())?;
    if bytes.is_empty() {
        return parse(b"{}");
    }
    // A form on another site cannot send this type.
    let kind =
        head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
    if !kind.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json")) {
        return Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the body with Content-Type: application/json",
        ));
    }
    parse(&bytes)
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    let refuse = |cause: &dyn std::fmt::Display| {
        ApiError::malformed(format_args!("the body does not fit: {cause}"))
    };
    let text = std::str::from_utf8(bytes).map_err(|it| refuse(&it))?.trim_start_matches('\u{feff}');
    // serde would read a list as a struct's fields in order.
    if !text.trim_start().starts_with('{') {
        return Err(refuse(&"it must be a JSON object"));
    }
    let mut body = read_json(text).map_err(|cause| refuse(&cause))?;
    make_integers(&mut body);
    read_json(&body.to_string()).map_err(|cause| refuse(&cause))
}

/// To JSON Schema `3.0` is an integer, and some languages write every number so.
fn make_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().and_then(|it| it.to_string().parse::<u64>().ok()) {
                *number = whole.into();
            }
        }
        _ => {}
    }
}
