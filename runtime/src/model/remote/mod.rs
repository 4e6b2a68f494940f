//! Delegates that other programs run, over A2A.

#[cfg(feature = "a2a")]
mod card;
#[cfg(feature = "a2a")]
mod client;
#[cfg(feature = "a2a")]
mod exchange;
#[cfg(feature = "a2a")]
mod link;

use std::collections::BTreeMap;
use std::sync::Arc;

use deputize_actors::port::{DynModel, Remotes};

use crate::Error;
use crate::support::access::{Key, KeySource, checked_url};

/// An A2A agent that delegates can be sent to. Give it to [`RuntimeBuilder::remote`](crate::RuntimeBuilder::remote).
///
/// ```
/// # use deputize::{Definition, Remote, Runtime};
/// let builder = Runtime::builder()
///     .remote("legal", Remote::new("https://legal.example.com").token_env("LEGAL_TOKEN"))
///     .agent(Definition::new("lawyer", "Reviews contracts").remote("legal"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Remote {
    url: String,
    token: Option<KeySource>,
}

impl Remote {
    /// The agent whose card is at `.well-known/agent-card.json` under this URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), token: None }
    }

    /// Gives its bearer token.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(KeySource::Given(Key(token.into()))), ..self }
    }

    /// Names the environment variable that holds its bearer token.
    pub fn token_env(self, variable: impl Into<String>) -> Self {
        Self { token: Some(KeySource::Variable(variable.into())), ..self }
    }

    pub(crate) fn token_variable(&self) -> Option<&str> {
        self.token.as_ref()?.variable()
    }

    pub(crate) fn checked_url(&self, name: &str) -> Result<url::Url, Error> {
        let refuse = |cause| Error::Remote { remote: name.into(), cause };
        if name.is_empty() {
            return Err(refuse("it needs a name".into()));
        }
        checked_url(&self.url).map_err(refuse)
    }
}

/// A runtime's remotes, as the kernel uses them.
pub(crate) type RemotePorts = (Arc<dyn DynModel>, Arc<dyn Remotes>);

/// `None` if there are none. It sends nothing.
#[cfg(feature = "a2a")]
pub(crate) fn connect(remotes: &BTreeMap<String, Remote>) -> Result<Option<RemotePorts>, Error> {
    let client = |(name, remote): (&String, &Remote)| {
        Ok((name.clone(), Arc::new(client::Client::new(name, remote)?)))
    };
    let clients =
        Arc::new(exchange::Clients(remotes.iter().map(client).collect::<Result<_, Error>>()?));
    Ok((!remotes.is_empty()).then(|| (clients.clone() as _, clients as _)))
}

#[cfg(not(feature = "a2a"))]
pub(crate) fn connect(remotes: &BTreeMap<String, Remote>) -> Result<Option<RemotePorts>, Error> {
    let cause = "deputize was built without its `a2a` feature; turn it on".into();
    remotes
        .keys()
        .next()
        .map_or(Ok(None), |name| Err(Error::Remote { remote: name.clone(), cause }))
}
