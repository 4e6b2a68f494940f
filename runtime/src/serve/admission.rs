//! Who may reach a server: the hosts that it answers to, and its token.

use std::net::SocketAddr;

use axum::http::request::Parts;
use axum::http::{HeaderName, header};
use subtle::ConstantTimeEq;
use url::{Host, Url};

use crate::Error;
use crate::support::access::{Key, is_loopback};

#[derive(Clone, Debug, Default)]
pub(super) struct Admission {
    pub(super) token: Option<Key>,
    hosts: Vec<String>,
    pub(super) public: bool,
}

impl Admission {
    pub(super) fn set_token(&mut self, token: &str) {
        self.token = Some(Key(token.trim().into()));
    }

    pub(super) fn allow_host(&mut self, name: &str) {
        self.hosts.push(name.trim().to_lowercase());
    }

    /// Refuses to listen where strangers could come in. `has_authoriser` says that the host checks callers.
    pub(super) fn check_address(
        &self,
        address: SocketAddr,
        has_authoriser: bool,
    ) -> Result<(), Error> {
        let cause = match &self.token {
            Some(Key(token)) if token.is_empty() => "its token is empty".into(),
            _ if !self.public && !address.ip().is_loopback() => format!(
                "{address} is not loopback; to listen there, make the server public and give it a token"
            ),
            None if self.public && !has_authoriser => "a public server needs a token".into(),
            _ => return Ok(()),
        };
        Err(Error::Serve { cause })
    }

    /// Refuses a request that a page of another site made, or that came by a name rebound to this machine.
    pub(super) fn check_site(&self, request: &Parts) -> Result<(), &'static str> {
        // Only a name can be rebound to this machine, so a public server takes any bare address.
        if !host_of(request).is_some_and(|host| self.knows(&host, self.public)) {
            return Err("this Host is not among the server's allowed hosts");
        }
        match origin_of(request) {
            Some(origin) if !origin.as_ref().is_some_and(|it| self.knows(it, false)) => {
                Err(OTHER_ORIGIN)
            }
            _ => Ok(()),
        }
    }

    /// The same, but a page on another port of loopback is another site too, and the server's own page is not.
    pub(super) fn check_own_site(&self, request: &Parts) -> Result<(), &'static str> {
        let Some(host) = host_of(request).filter(|host| self.knows(host, self.public)) else {
            return self.check_site(request);
        };
        let is_own = |origin: &Url| origin.authority() == host.authority() || self.lists(origin);
        match origin_of(request) {
            Some(origin) if !origin.as_ref().is_some_and(is_own) => Err(OTHER_ORIGIN),
            _ => Ok(()),
        }
    }

    /// Whether the request has the token, or none is needed.
    pub(super) fn has_token(&self, request: &Parts) -> bool {
        let Some(Key(token)) = &self.token else { return true };
        text(request, &header::AUTHORIZATION).and_then(|value| value.split_once(' ')).is_some_and(
            |(scheme, shown)| {
                scheme.eq_ignore_ascii_case("bearer")
                    && bool::from(shown.trim().as_bytes().ct_eq(token.as_bytes()))
            },
        )
    }

    fn knows(&self, url: &Url, any_address: bool) -> bool {
        self.lists(url)
            || is_loopback(url)
            || any_address && matches!(url.host(), Some(Host::Ipv4(_) | Host::Ipv6(_)))
    }

    fn lists(&self, url: &Url) -> bool {
        self.hosts.iter().any(|it| Some(it.as_str()) == url.host_str())
    }
}

const OTHER_ORIGIN: &str = "this Origin is not among the server's allowed hosts";

fn text<'a>(request: &'a Parts, name: &HeaderName) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// HTTP/2 has it in the request's target.
fn host_of(request: &Parts) -> Option<Url> {
    let host = text(request, &header::HOST).or_else(|| Some(request.uri.authority()?.as_str()))?;
    Url::parse(&format!("http://{host}")).ok()
}

/// The inner `None` is one that is no URL, such as `null`.
#[expect(clippy::option_option, reason = "absent and unreadable differ")]
fn origin_of(request: &Parts) -> Option<Option<Url>> {
    text(request, &header::ORIGIN).map(|origin| Url::parse(origin).ok())
}
