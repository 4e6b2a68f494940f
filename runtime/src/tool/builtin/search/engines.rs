//! The search services that are built in.

use std::sync::OnceLock;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, HeaderValue};
use serde::Deserialize;
use url::Url;

use super::{SearchEngine, SearchHit, ToolError};
use crate::support::access::{Key, KeySource, checked_url};
use crate::support::http::client_for;

const MAX_BYTES: usize = 4 << 20;

/// A search service that is reached over HTTP.
///
/// ```
/// # use deputize::{Runtime, tool::SearchApi};
/// let builder = Runtime::builder().web_search(SearchApi::searxng("http://127.0.0.1:8888")).allow("WebSearch");
/// ```
#[derive(Debug)]
#[must_use]
pub struct SearchApi {
    service: Service,
    base_url: String,
    /// Only Brave takes one.
    key: Option<KeySource>,
    /// Made at the first call, since loading certificates is slow.
    client: OnceLock<reqwest::Result<reqwest::Client>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Service {
    Searxng,
    Brave,
}

/// The first has its results at the top, and the second under `web`, which it leaves out if there are none.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Found {
    results: Vec<SearchHit>,
    web: Option<Box<Found>>,
}

impl SearchApi {
    /// A `SearXNG` server, which must have `json` among its `search.formats`.
    pub fn searxng(base_url: impl Into<String>) -> Self {
        Self {
            service: Service::Searxng,
            base_url: base_url.into(),
            key: None,
            client: OnceLock::new(),
        }
    }

    /// Brave's Search API, with the key in `BRAVE_API_KEY`.
    pub fn brave() -> Self {
        Self { service: Service::Brave, ..Self::searxng("https://api.search.brave.com") }
            .api_key_env("BRAVE_API_KEY")
    }

    /// Sends requests to another server, such as a gateway.
    pub fn base_url(self, base_url: impl Into<String>) -> Self {
        Self { base_url: base_url.into(), ..self }
    }

    /// Reads Brave's key from another variable.
    pub fn api_key_env(self, variable: impl Into<String>) -> Self {
        Self { key: Some(KeySource::Variable(variable.into())), ..self }
    }

    /// Gives Brave's key itself.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(KeySource::Given(Key(key.into()))), ..self }
    }

    pub(crate) fn checked_url(&self) -> Result<Url, String> {
        checked_url(&self.base_url)
    }

    fn request(&self, query: &str) -> Result<reqwest::RequestBuilder, ToolError> {
        let mut url = self.checked_url()?;
        let (path, options) = match self.service {
            Service::Brave => {
                ("res/v1/web/search", &[("count", "20"), ("text_decorations", "false")][..])
            }
            Service::Searxng => ("search", &[("format", "json")][..]),
        };
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        // SearXNG takes `!` and `:` before a word as commands, and one of those redirects to another site.
        let words = query.split_whitespace().map(|word| word.trim_start_matches(['!', ':', '<']));
        url.query_pairs_mut()
            .append_pair("q", &words.collect::<Vec<_>>().join(" "))
            .extend_pairs(options);
        let request = self
            .client
            .get_or_init(|| client_for(&url))
            .as_ref()?
            .get(url)
            .header(ACCEPT, "application/json");
        let Some(source) = self.key.as_ref().filter(|_| self.service == Service::Brave) else {
            return Ok(request);
        };
        let Key(key) = source
            .read()
            .ok_or_else(|| format!("the host must set {}", source.variable().unwrap_or("a key")))?;
        let mut key = HeaderValue::from_str(&key)?;
        key.set_sensitive(true);
        Ok(request.header("X-Subscription-Token", key))
    }
}

impl SearchEngine for SearchApi {
    async fn search(&self, query: &str) -> Result<Vec<SearchHit>, ToolError> {
        let mut response =
            self.request(query)?.send().await.map_err(|_| "the engine could not be reached")?;
        match response.status() {
            StatusCode::FORBIDDEN if self.service == Service::Searxng => {
                return Err("SearXNG refused; the host must add json to its search.formats".into());
            }
            status if !status.is_success() => {
                return Err(format!("the engine answered {status}").into());
            }
            _ => {}
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            bytes.extend(chunk);
            if bytes.len() > MAX_BYTES {
                return Err("the engine's answer is past 4 MiB".into());
            }
        }
        let found: Found =
            serde_json::from_slice(&bytes).map_err(|_| "the engine's answer is not its JSON")?;
        Ok(found.web.map_or(found.results, |web| web.results))
    }

    fn key_variable(&self) -> Option<&str> {
        self.key.as_ref()?.variable()
    }
}
