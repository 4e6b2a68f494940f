//! How a server that the host has named is reached: its URL, and the secret that it takes.

use std::fmt;

use url::Url;

/// A key or a token, which never shows in debug output.
#[derive(Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Key(pub(crate) String);

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(…)")
    }
}

#[derive(Clone, Debug)]
pub(crate) enum KeySource {
    Variable(String),
    Given(Key),
}

impl KeySource {
    pub(crate) fn variable(&self) -> Option<&str> {
        match self {
            Self::Variable(variable) => Some(variable),
            Self::Given(_) => None,
        }
    }

    /// `None` if it is unset or blank.
    pub(crate) fn read(&self) -> Option<Key> {
        let text = match self {
            Self::Variable(variable) => std::env::var(variable).ok()?,
            Self::Given(Key(key)) => key.clone(),
        };
        Some(Key(text.trim().into())).filter(|Key(key)| !key.is_empty())
    }
}

/// An HTTP URL that is safe to print, or what is wrong with the text.
pub(crate) fn checked_url(text: &str) -> Result<Url, String> {
    // Not echoed, since those are the parts that hold secrets.
    if text.contains('?')
        || text.contains('@')
            && !Url::parse(text.trim())
                .is_ok_and(|url| url.has_host() && !url.authority().contains('@'))
    {
        return Err(
            "its base URL must have no user, password or query; put the key in a variable".into()
        );
    }
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("its base URL {text:?} is not a URL such as http://127.0.0.1:8080"))
}

#[cfg(any(
    feature = "a2a",
    feature = "mcp",
    feature = "providers",
    feature = "serve",
    feature = "web"
))]
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}
