//! JSON-RPC to one agent. Its callers speak 1.0, and it translates for an agent of 0.3.

use std::future::ready;

use a2a::{JsonRpcError, StreamResponse};
use a2a_pb::protojson_conv::{self, ProtoJsonPayload};
use futures::{Stream, StreamExt};
use reqwest::header::ACCEPT;
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use sse_stream::SseStream;
use url::Url;

use crate::support::access::Key;
use crate::support::{old_a2a, trace};

/// For one answer, and for all of one stream.
const MAX_BYTES: usize = 32 << 20;

pub(super) struct Link {
    pub(super) http: reqwest::Client,
    pub(super) endpoint: Url,
    pub(super) token: Option<Key>,
    pub(super) tenant: Option<String>,
    pub(super) is_old: bool,
    pub(super) streams: bool,
    pub(super) takes_repeats: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("cannot be reached")]
    NotSent,
    #[error("answered {0}")]
    Status(StatusCode),
    #[error("gave no whole answer")]
    Lost,
    #[error("gave an answer that cannot be read: {0}")]
    Unreadable(String),
    #[error("refused: {}", .0.message)]
    Refused(JsonRpcError),
}

#[derive(Deserialize)]
struct Answer {
    result: Option<Value>,
    error: Option<JsonRpcError>,
}

impl Link {
    pub(super) async fn call<T: ProtoJsonPayload>(
        &self,
        method: &str,
        request: &impl ProtoJsonPayload,
    ) -> Result<T, Fault> {
        let response = self.post(method, request, "application/json").await?;
        let (status, body) = (response.status(), read_body(response).await?);
        match self.read(&body, method == a2a::methods::SEND_MESSAGE) {
            Err(Fault::Refused(_)) if matches!(status.as_u16(), 401 | 403 | 429 | 502..=504) => {
                Err(Fault::Status(status))
            }
            Err(Fault::Unreadable(_)) if !status.is_success() => Err(Fault::Status(status)),
            read => read,
        }
    }

    /// It ends at the first fault of any kind.
    pub(super) async fn subscribe(
        &self,
        request: &a2a::SubscribeToTaskRequest,
    ) -> Result<impl Stream<Item = StreamResponse>, Fault> {
        let response =
            self.post(a2a::methods::SUBSCRIBE_TO_TASK, request, "text/event-stream").await?;
        let mut room = MAX_BYTES;
        let bounded = response.bytes_stream().take_while(move |chunk| {
            room = room.saturating_sub(chunk.as_deref().map_or(0, <[u8]>::len));
            ready(room > 0)
        });
        let events = SseStream::from_bytes_stream(bounded).scan((), |(), event| ready(event.ok()));
        let data = events.filter_map(|event| ready(event.data));
        Ok(data.scan((), |(), data| ready(self.read(data.as_bytes(), true).ok())))
    }

    async fn post(
        &self,
        method: &str,
        request: &impl ProtoJsonPayload,
        accept: &str,
    ) -> Result<Response, Fault> {
        let params =
            protojson_conv::to_value(request).map_err(|it| Fault::Unreadable(it.to_string()))?;
        let old_name = old_a2a::METHODS.iter().find(|(new, _)| self.is_old && *new == method);
        let (version, method, params) = match old_name {
            Some(&(_, old)) => ("0.3", old, old_a2a::downgrade(&params, None)),
            None => (a2a::VERSION, method, params),
        };
        let mut request =
            self.http.post(self.endpoint.clone()).header(a2a::SVC_PARAM_VERSION, version);
        request = self.token.iter().fold(request, |it, Key(token)| it.bearer_auth(token));
        request =
            trace::outgoing().into_iter().fold(request, |it, (name, value)| it.header(name, value));
        let body = json!({ "jsonrpc": "2.0", "id": "1", "method": method, "params": params });
        let sent = request.header(ACCEPT, accept).json(&body).send().await;
        sent.map_err(|error| if error.is_connect() { Fault::NotSent } else { Fault::Lost })
    }

    /// `is_one_of_kinds` is whether the result says what it is, as against being a task.
    fn read<T: ProtoJsonPayload>(&self, body: &[u8], is_one_of_kinds: bool) -> Result<T, Fault> {
        let unreadable = |cause: &dyn std::fmt::Display| Fault::Unreadable(cause.to_string());
        let result = match serde_json::from_slice(body).map_err(|it| unreadable(&it))? {
            Answer { error: Some(error), .. } => return Err(Fault::Refused(error)),
            Answer { result, .. } => result.ok_or_else(|| unreadable(&"it has no result"))?,
        };
        let result = match (self.is_old, is_one_of_kinds) {
            (false, _) => result,
            (true, true) => old_a2a::upgrade_response(&result),
            (true, false) => old_a2a::upgrade(&result),
        };
        protojson_conv::from_value(result).map_err(|it| unreadable(&it))
    }
}

pub(super) async fn read_body(mut response: Response) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|_| Fault::Lost)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Err(Fault::Unreadable("it is past the limit of 32 MiB".into()));
        }
    }
    Ok(body)
}
