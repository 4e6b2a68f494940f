//! The `WebSearch` tool, and the engines behind it.

mod engines;

use std::sync::Arc;
use std::time::Duration;

use deputize_actors::prompt::tools;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

pub use self::engines::SearchApi;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;

const MAX_HITS: usize = 10;
const MAX_QUERY_BYTES: usize = 2_000;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Something that searches the web. Give one to [`RuntimeBuilder::web_search`](crate::RuntimeBuilder::web_search).
///
/// ```
/// use deputize::tool::{SearchEngine, SearchHit, ToolError};
///
/// struct Wiki;
///
/// impl SearchEngine for Wiki {
///     async fn search(&self, query: &str) -> Result<Vec<SearchHit>, ToolError> {
///         Ok(vec![SearchHit::new(query, "https://wiki.example.com/refunds", "Within 30 days.")])
///     }
/// }
///
/// let builder = deputize::Runtime::builder().web_search(Wiki).allow("WebSearch");
/// ```
pub trait SearchEngine: Send + Sync + 'static {
    /// The best pages first. The query may have `site:` operators, and the runtime drops any page that is
    /// outside the domains asked for.
    fn search(&self, query: &str)
    -> impl Future<Output = Result<Vec<SearchHit>, ToolError>> + Send;

    /// The environment variable that holds its key, which is then kept from commands.
    fn key_variable(&self) -> Option<&str> {
        None
    }
}

/// A page that a search found.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct SearchHit {
    /// Its title.
    #[serde(default)]
    pub title: String,
    /// Its address.
    #[serde(default)]
    pub url: String,
    /// A few lines of it.
    #[serde(default, alias = "content", alias = "description")]
    pub snippet: Option<String>,
}

impl SearchHit {
    /// A page with a snippet.
    pub fn new(
        title: impl Into<String>,
        url: impl Into<String>,
        snippet: impl Into<String>,
    ) -> Self {
        Self { title: title.into(), url: url.into(), snippet: Some(snippet.into()) }
    }
}

pub(crate) fn tool(engine: impl SearchEngine) -> Tool {
    Tool::new(crate::tool::WEB_SEARCH, tools::WEB_SEARCH, Handler(Arc::new(engine))).read_only()
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
    allowed_domains: Option<Vec<String>>,
    blocked_domains: Option<Vec<String>>,
}

struct Handler<E>(Arc<E>);

impl<E: SearchEngine> ToolHandler for Handler<E> {
    type Arguments = Arguments;
    type Output = String;

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        let (allowed, blocked) = (
            domains(arguments.allowed_domains.as_deref())?,
            domains(arguments.blocked_domains.as_deref())?,
        );
        let sites: Vec<String> = allowed.iter().map(|domain| format!("site:{domain}")).collect();
        let query = format!("{} {}", arguments.query.trim(), sites.join(" OR "));
        if arguments.query.trim().is_empty() || query.len() > MAX_QUERY_BYTES {
            return Err(
                "Not searched: the query must have from 1 to 2,000 bytes, with its domains.".into(),
            );
        }
        let deadline = context.deadline().min(tokio::time::Instant::now() + TIMEOUT);
        let found = tokio::time::timeout_at(deadline, self.0.search(query.trim_end())).await;
        let hits = found.unwrap_or_else(|_| Err("the engine took too long".into()));
        let hits = hits.map_err(|error| format!("Not searched: {}.", error.into_text()))?;

        let is_wanted = |hit: &&SearchHit| {
            let is_in = |host: &str, domains: &[String]| {
                domains.iter().any(|it| host == it || host.ends_with(&format!(".{it}")))
            };
            host_of(&hit.url).is_some_and(|host| {
                (allowed.is_empty() || is_in(&host, &allowed)) && !is_in(&host, &blocked)
            })
        };
        let lines: Vec<String> = hits.iter().filter(is_wanted).take(MAX_HITS).map(entry).collect();
        Ok(if lines.is_empty() { "Nothing was found.".into() } else { lines.join("\n\n") })
    }
}

fn entry(hit: &SearchHit) -> String {
    let line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let snippet = hit.snippet.as_deref().unwrap_or_default();
    format!("{:.200}\n{:.2000}\n{:.500}", line(&hit.title), line(&hit.url), line(snippet))
        .trim()
        .into()
}

/// Models write a domain as a host, a URL or a wildcard.
fn domains(written: Option<&[String]>) -> Result<Vec<String>, String> {
    let domain = |text: &String| {
        let bare = text.trim().trim_start_matches(['*', '.']);
        let url = if bare.contains("://") { bare.into() } else { format!("https://{bare}") };
        host_of(&url)
            .ok_or_else(|| format!("Not searched: {text:?} is not a domain, such as example.com."))
    };
    written.into_iter().flatten().filter(|it| !it.trim().is_empty()).map(domain).collect()
}

fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.trim_end_matches('.').into())
}
