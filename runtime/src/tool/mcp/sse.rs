//! The transport of revision 2024-11-05: one stream of events from the server, whose first names the URL
//! that messages are posted to.

use std::future::ready;
use std::io;
use std::time::Duration;

use futures::StreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use rmcp::transport::streamable_http_client::StreamableHttpClient;
use tokio::time::timeout;
use url::Url;

use super::channel::Channel;
use super::client::Client;
use super::http::Connector;
use super::{Cause, login};

/// Such a server names that URL at once, and a stream of another kind never does.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn open(client: &Client, connector: Connector) -> Result<Channel, Cause> {
    let events = connector.get_stream(
        connector.url.as_str().into(),
        None,
        None,
        None,
        connector.headers.clone(),
    );
    let events = events.await.map_err(|error| match error.auth_challenge() {
        Some(challenge) => login::advice(&client.name, challenge),
        None => error.to_string(),
    })?;
    let mut events =
        events.scan((), |(), event| ready(event.ok())).filter(|it| ready(it.data.is_some()));
    let first = timeout(ENDPOINT_TIMEOUT, events.next()).await.ok().flatten();
    let named = first.filter(|it| it.event.as_deref() == Some("endpoint")).and_then(|it| it.data);
    let endpoint = connector.url.join(named.ok_or("it named no URL to post to")?.trim())?;
    if endpoint.origin() != connector.url.origin() {
        return Err("it named a URL of another origin to post to".into());
    }
    let texts = events.filter_map(|event| ready(event.data));
    Ok(Channel::new(texts, client.notices.clone(), move |text| {
        post(connector.clone(), endpoint.clone(), text)
    }))
}

async fn post(connector: Connector, endpoint: Url, text: String) -> io::Result<()> {
    let headers: HeaderMap = connector.headers.into_iter().collect();
    let mut request =
        connector.client.post(endpoint).headers(headers).header(CONTENT_TYPE, "application/json");
    if let Some(logged_in) = connector.logged_in {
        request =
            request.bearer_auth(logged_in.get_access_token().await.map_err(io::Error::other)?);
    }
    let response = request.body(text).send().await.and_then(reqwest::Response::error_for_status);
    response.map(drop).map_err(|error| io::Error::other(error.without_url()))
}
