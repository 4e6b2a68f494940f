//! The environment variables that the makers' SDKs read, beside those for keys.

use std::collections::BTreeMap;

use super::{Protocol, Provider};
use crate::support::access::{Key, KeySource, checked_url};

/// Which of them a runtime honours.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables {
    pub(crate) reads_environment: bool,
    /// The URLs that a stored session began with, by variable. They win over the environment's.
    pub(crate) stored_urls: BTreeMap<String, String>,
}

impl Variables {
    /// Those that may hold a secret.
    pub(super) const SECRET: [&str; 3] =
        ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "GOOGLE_API_KEY"];

    /// The URLs of this environment that are safe to store.
    pub(crate) fn urls_now() -> impl Iterator<Item = (String, String)> {
        let set = Protocol::ALL
            .map(url_variable)
            .into_iter()
            .filter_map(|it| Some((it.to_owned(), read(it)?)));
        set.filter(|(_, url)| !url.contains(['?', '@']))
    }

    /// Fills in what the host left unsaid about a built-in provider.
    pub(super) fn apply(&self, protocol: Protocol, provider: &mut Provider) {
        let variable = url_variable(protocol);
        let from_environment = read(variable).filter(|_| self.reads_environment);
        if provider.base_url.is_none() {
            let stored = self.stored_urls.get(variable);
            provider.base_url =
                stored.or(from_environment.as_ref()).map(|text| as_url(protocol, text));
            if provider.base_url.is_some() {
                let is_now = stored.is_none_or(|stored| Some(stored) == from_environment.as_ref());
                let when = if is_now { "" } else { " as it was when the session began" };
                provider.variables_used.push(format!("{variable}{when}"));
            }
        }
        // A gateway's token and headers are for that gateway alone.
        let parsed = |url: &str| checked_url(url).ok();
        let is_elsewhere = |url: String| {
            parsed(&as_url(protocol, &url)) != provider.base_url.as_deref().and_then(parsed)
        };
        if self.reads_environment && !from_environment.is_some_and(is_elsewhere) {
            add_credentials(protocol, provider);
        }
    }
}

fn add_credentials(protocol: Protocol, provider: &mut Provider) {
    let has_own_key = provider.key.is_some() || provider.fetcher.is_some();
    let mut headers = Vec::new();
    let mut used = |variable: &'static str| {
        read(variable).inspect(|_| provider.variables_used.push(variable.into()))
    };
    match protocol {
        Protocol::Anthropic => {
            if !has_own_key {
                headers.extend(
                    used("ANTHROPIC_AUTH_TOKEN")
                        .map(|it| ("authorization".into(), format!("Bearer {it}"))),
                );
            }
            let lines = used("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default();
            let pairs = lines.lines().filter_map(|line| line.split_once(':'));
            headers.extend(pairs.map(|(name, value)| (name.trim().into(), value.trim().into())));
        }
        Protocol::OpenAi | Protocol::OpenAiChat => {
            headers.extend(used("OPENAI_ORG_ID").map(|it| ("openai-organization".into(), it)));
            headers.extend(used("OPENAI_PROJECT_ID").map(|it| ("openai-project".into(), it)));
        }
        Protocol::Gemini
            if !has_own_key
                && read("GEMINI_API_KEY").is_none()
                && used("GOOGLE_API_KEY").is_some() =>
        {
            provider.key = Some(KeySource::Variable("GOOGLE_API_KEY".into()));
        }
        Protocol::Gemini | Protocol::Ollama => {}
    }
    provider.literal_headers =
        headers.into_iter().map(|(name, value)| (name, Key(value))).collect();
}

fn url_variable(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Anthropic => "ANTHROPIC_BASE_URL",
        Protocol::OpenAi | Protocol::OpenAiChat => "OPENAI_BASE_URL",
        Protocol::Gemini => "GOOGLE_GEMINI_BASE_URL",
        Protocol::Ollama => "OLLAMA_HOST",
    }
}

/// `OLLAMA_HOST` may be a bare host, with or without a port.
fn as_url(protocol: Protocol, text: &str) -> String {
    if protocol != Protocol::Ollama || text.contains("://") {
        return text.into();
    }
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let host = if text.starts_with(':') { "127.0.0.1" } else { "" };
    format!("http://{host}{text}{}", if has_port { "" } else { ":11434" })
        .replace("//0.0.0.0", "//127.0.0.1")
}

fn read(variable: &str) -> Option<String> {
    KeySource::Variable(variable.into()).read().map(|Key(text)| text)
}
