//! The `WebFetch` tool.

mod address;
mod html;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deputize_actors::prompt::tools;
use deputize_actors::protocol::Scope;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use self::address::Reach;
pub use self::address::is_public_address;
use super::{ToolContext, ToolError, ToolHandler};
use crate::Tool;
use crate::tool::hook::ToolUse;

const NAME: &str = "WebFetch";
const MAX_BYTES: usize = 2 << 20;
const MAX_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn tool(private_hosts: Vec<String>) -> Tool {
    let handler = Handler { reach: Reach(private_hosts.into()), client: OnceLock::new() };
    Tool::new(NAME, tools::WEB_FETCH, handler).read_only().with_traits(|it| it.scoped = true)
}

/// A pattern is `domain:example.com`, or `domain:*.example.com` for its subdomains.
pub(super) fn within_patterns(call: &ToolUse, scope: &Scope) -> bool {
    let url = call.arguments.get("url").and_then(|url| Url::parse(url.as_str()?).ok());
    url.is_some_and(|url| admits(scope, &url))
}

fn admits(scope: &Scope, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    scope.allows(|pattern| {
        let domain = pattern.strip_prefix("domain:").unwrap_or(pattern).trim().to_lowercase();
        domain.strip_prefix('*').map_or(host == domain, |suffix| host.ends_with(suffix))
    })
}

/// Claude Code's `prompt` is taken and ignored: the caller reads the page itself.
#[derive(Deserialize, JsonSchema)]
struct Arguments {
    url: String,
}

struct Handler {
    reach: Reach,
    /// Made at the first call, since loading certificates is slow.
    client: OnceLock<reqwest::Result<Client>>,
}

impl ToolHandler for Handler {
    type Arguments = Arguments;
    type Output = String;

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<String, ToolError> {
        let deadline = context.deadline().min(tokio::time::Instant::now() + TIMEOUT);
        let url = Url::parse(&arguments.url)
            .map_err(|error| format!("Not fetched: that is not a URL ({error})."))?;
        let fetched = tokio::time::timeout_at(deadline, async {
            text(self.follow(url, &context).await?).await
        })
        .await;
        Ok(fetched
            .unwrap_or_else(|_| Err("the server took too long".into()))
            .map_err(|cause| format!("Not fetched: {cause}."))?)
    }
}

impl Handler {
    fn client(&self) -> Result<&Client, String> {
        // A proxy would look names up itself, out of the rule's sight.
        let builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let builder = builder.dns_resolver(Arc::new(self.reach.clone())).user_agent("deputize");
        self.client.get_or_init(|| builder.build()).as_ref().map_err(root_cause)
    }

    /// Each redirect is judged as the first URL was.
    async fn follow(&self, mut url: Url, context: &ToolContext) -> Result<Response, String> {
        let profile = context.profile();
        for _ in 0..=MAX_REDIRECTS {
            self.reach.check(&url)?;
            let response =
                self.client()?.get(url.clone()).send().await.map_err(|error| root_cause(&error))?;
            let location =
                response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(next) = location.and_then(|it| url.join(it.to_str().ok()?).ok()) else {
                return Ok(response);
            };
            let allowed = [profile.scope(NAME), profile.ceiling(NAME)]
                .iter()
                .all(|it| it.is_some_and(|it| admits(it, &next)));
            if next.host() != url.host() && !allowed {
                return Err(format!("it redirects to another host. Ask for {next} if you want it"));
            }
            url = next;
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }
}

async fn text(mut response: Response) -> Result<String, String> {
    if !response.status().is_success() {
        return Err(format!("the server answered {}", response.status()));
    }
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|it| it.to_str().ok())
        .unwrap_or("text/plain")
        .to_lowercase();
    if !["text/", "json", "xml", "javascript"].iter().any(|word| kind.contains(word)) {
        return Err(format!("it is {kind}, which is not text"));
    }
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(|error| root_cause(&error))?
    {
        bytes.extend(chunk);
    }
    let note = if bytes.len() > MAX_BYTES { "[Only the first 2 MiB were read.]\n" } else { "" };
    bytes.truncate(MAX_BYTES);
    let charset = kind.split_once("charset=").and_then(|(_, label)| {
        encoding_rs::Encoding::for_label(label.trim_matches('"').as_bytes())
    });
    let mut text = charset.unwrap_or(encoding_rs::UTF_8).decode(&bytes).0.into_owned();
    if kind.contains("html") {
        text = html::to_text(text).await?;
    }
    Ok(format!("{note}{}", text.trim()))
}

fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |it| it.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
