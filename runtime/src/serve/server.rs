//! Describing a server.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::state::ServerState;
use super::{Listening, mcp};
use crate::runtime::session::{SessionBuilder, SessionTemplate};
use crate::support::access::Key;
use crate::{Error, Runtime};

/// Serves a runtime's agents to other programs, as collaborators.
///
/// ```
/// # use deputize::{Runtime, serve::Server};
/// # async fn serve(runtime: Runtime) -> Result<(), deputize::Error> {
/// let server = Server::new(&runtime).collaborator("Explore").listen(([127, 0, 0, 1], 0)).await?;
/// println!("MCP at {}, A2A at {}", server.mcp_url(), server.a2a_url());
/// drop(server); // closes the port, and suspends its sessions
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a server does nothing until it is told where to serve"]
pub struct Server {
    pub(super) runtime: Runtime,
    pub(super) template: SessionTemplate,
    pub(super) collaborators: Vec<String>,
    pub(super) timeout: Duration,
    pub(super) timeouts: BTreeMap<String, Duration>,
    pub(super) max_calls: u32,
    pub(super) max_sessions: usize,
    pub(super) token: Option<Key>,
    pub(super) hosts: Vec<String>,
    pub(super) public: bool,
}

impl Server {
    /// A server of the coordinator, as `main`, and of every definition that it can spawn.
    pub fn new(runtime: &Runtime) -> Self {
        Self {
            runtime: runtime.clone(),
            template: SessionTemplate::default(),
            collaborators: Vec::new(),
            timeout: Duration::from_mins(30),
            timeouts: BTreeMap::new(),
            max_calls: 1_000,
            max_sessions: 100,
            token: None,
            hosts: Vec::new(),
            public: false,
        }
    }

    /// Serves this definition, or `main`. Once any is named, no other is served.
    pub fn collaborator(mut self, name: impl Into<String>) -> Self {
        self.collaborators.push(name.into());
        self
    }

    /// Sets up each session that it starts: its workspace, coordinator, limits and labels.
    pub fn session(
        self,
        describe: impl Fn(SessionBuilder) -> SessionBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { template: SessionTemplate::new(describe), ..self }
    }

    /// Bounds each MCP call. The default is 30 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Bounds each MCP call to one collaborator.
    pub fn timeout_of(mut self, collaborator: impl Into<String>, timeout: Duration) -> Self {
        self.timeouts.insert(collaborator.into(), timeout);
        self
    }

    /// Bounds the calls of each MCP connection. The default is 1,000.
    pub fn max_calls(self, max_calls: u32) -> Self {
        Self { max_calls, ..self }
    }

    /// Bounds the open MCP connections, and apart from them the open A2A contexts. The default is 100.
    pub fn max_sessions(self, max_sessions: usize) -> Self {
        Self { max_sessions, ..self }
    }

    /// Has every HTTP request show this bearer token.
    pub fn token(self, token: impl AsRef<str>) -> Self {
        Self { token: Some(Key(token.as_ref().trim().into())), ..self }
    }

    /// Accepts this name in `Host` and `Origin`, beside those of loopback.
    pub fn allow_host(mut self, name: impl AsRef<str>) -> Self {
        self.hosts.push(name.as_ref().trim().to_lowercase());
        self
    }

    /// Lets it listen on an address other than loopback, for which it needs a [token](Self::token).
    pub fn public(self) -> Self {
        Self { public: true, ..self }
    }

    /// Serves one MCP connection, such as standard input and output, until its input ends.
    pub async fn connection(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<(), Error> {
        mcp::serve_connection(ServerState::new(self).await?, input, output).await
    }

    /// Serves MCP at `/mcp` and A2A at `/`, until the handle is dropped. Port 0 takes any free port.
    pub async fn listen(self, address: impl Into<SocketAddr>) -> Result<Listening, Error> {
        let address = address.into();
        let cause = match &self.token {
            Some(Key(token)) if token.is_empty() => "its token is empty".into(),
            _ if !self.public && !address.ip().is_loopback() => format!(
                "{address} is not loopback; to listen there, make the server public and give it a token"
            ),
            None if self.public => "a public server needs a token".into(),
            _ => return Listening::start(ServerState::new(self).await?, address).await,
        };
        Err(Error::Serve { cause })
    }
}
