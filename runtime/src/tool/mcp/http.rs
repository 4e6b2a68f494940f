//! Requests to a server's URL: with its headers and any login, and past the faults of some servers.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use sse_stream::Sse;
use url::Url;

use super::wire::{MAX_MESSAGE_BYTES, Notices, Reading};
use super::{Cause, logins};
use crate::definition::mcp_server::McpServer;

type Headers = HashMap<HeaderName, HeaderValue>;
type Failure = StreamableHttpError<reqwest::Error>;
pub(super) type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) url: Url,
    pub(super) headers: Headers,
    pub(super) client: reqwest::Client,
    /// The same client with the person's tokens, which it renews.
    pub(super) logged_in: Option<AuthClient<reqwest::Client>>,
    notices: Arc<Notices>,
}

impl Connector {
    pub(super) fn as_stranger(server: &McpServer, url: &str) -> Result<Self, Cause> {
        let url: Url = url.parse().map_err(|error| format!("its URL cannot be read: {error}"))?;
        let mut headers = Headers::new();
        for (name, value) in &server.settings {
            headers.insert(name.parse()?, value.parse()?);
        }
        let client = crate::support::http::client_for(&url)?;
        Ok(Self { url, headers, client, logged_in: None, notices: Arc::default() })
    }

    /// A header that the host has set wins over a login.
    pub(super) async fn new(
        server: &McpServer,
        url: &str,
        notices: &Arc<Notices>,
    ) -> Result<Self, Cause> {
        let mut connector = Self { notices: notices.clone(), ..Self::as_stranger(server, url)? };
        if !connector.headers.contains_key(&reqwest::header::AUTHORIZATION) {
            let manager = logins::restore(&connector.url).await?;
            connector.logged_in = manager.map(|it| AuthClient::new(connector.client.clone(), it));
        }
        Ok(connector)
    }

    pub(super) fn transport(&self) -> StreamableHttpClientTransport<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str());
        config.custom_headers.clone_from(&self.headers);
        StreamableHttpClientTransport::with_client(self.clone(), config)
    }

    /// Puts an error in the place of an answer that cannot be parsed. `asked` is the stream's request.
    fn mended(&self, events: Events, asked: Option<RequestId>) -> Events {
        let notices = self.notices.clone();
        let mend = move |mut event: Sse| {
            let message = match event.data.as_deref().map(|data| notices.read(data)) {
                Some(Reading::Message(message)) if matches!(*message, JsonRpcMessage::Error(_)) => {
                    *message
                }
                Some(Reading::Garbled) if asked.is_some() => {
                    let error = ErrorData::parse_error(
                        "its answer cannot be read, though the call may have worked",
                        None,
                    );
                    ServerJsonRpcMessage::error(error, asked.clone())
                }
                _ => return event,
            };
            event.data = serde_json::to_string(&message).ok();
            event
        };
        events.map_ok(mend).boxed()
    }
}

impl StreamableHttpClient for Connector {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let mut limits = StreamableHttpResponseLimits::default();
        (limits.max_json_response_size, limits.max_sse_event_size) =
            (MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
        let asked =
            if let JsonRpcMessage::Request(it) = &message { Some(it.id.clone()) } else { None };
        let had_session = session.is_some();
        let response = match &self.logged_in {
            Some(it) => {
                Box::pin(it.post_message_with_response_limits(
                    uri, message, session, token, headers, limits,
                ))
                .await
            }
            None => {
                Box::pin(self.client.post_message_with_response_limits(
                    uri, message, session, token, headers, limits,
                ))
                .await
            }
        };
        match response? {
            StreamableHttpPostResponse::Sse(events, session) => {
                Ok(StreamableHttpPostResponse::Sse(self.mended(events, asked), session))
            }
            // Servers that follow the TypeScript SDK's examples say this with 400, where 404 is meant.
            StreamableHttpPostResponse::Json(JsonRpcMessage::Error(it), None)
                if had_session && it.error.message.to_lowercase().contains("no valid session") =>
            {
                Err(StreamableHttpError::SessionExpired)
            }
            // An error about the whole request names none, and would leave its call waiting.
            StreamableHttpPostResponse::Json(JsonRpcMessage::Error(it), session) => Ok(
                StreamableHttpPostResponse::Json(JsonRpcMessage::error(it.error, asked), session),
            ),
            other => Ok(other),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        match &self.logged_in {
            Some(it) => Box::pin(it.delete_session(uri, session, token, headers)).await,
            None => self.client.delete_session(uri, session, token, headers).await,
        }
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Failure> {
        let events = match &self.logged_in {
            Some(it) => Box::pin(it.get_stream(uri, session, last_event, token, headers)).await,
            None => self.client.get_stream(uri, session, last_event, token, headers).await,
        };
        Ok(self.mended(events?, None))
    }
}
