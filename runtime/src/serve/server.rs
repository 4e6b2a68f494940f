//! Describing a server.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::admission::Admission;
use super::listening::{MAX_CONNECTIONS, Port};
use super::state::ServerState;
use super::{Api, Listening, mcp, routes};
use crate::runtime::session::{SessionBuilder, SessionTemplate};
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
    max_connections: usize,
    pub(super) admission: Admission,
    pub(super) stateless: bool,
    api: bool,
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
            max_connections: MAX_CONNECTIONS,
            admission: Admission::default(),
            stateless: false,
            api: false,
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

    /// Bounds the open TCP connections. More wait to be accepted. The default is 4,096.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// Also offers MCP's revision 2026-07-28 over HTTP. That has no connection, so a call goes on with a
    /// conversation only if it passes the `conversation` of an earlier result.
    pub fn stateless(self, stateless: bool) -> Self {
        Self { stateless, ..self }
    }

    /// Also serves [the HTTP API](Api) and its console, behind the same guards. It needs a journal.
    pub fn api(self, api: bool) -> Self {
        Self { api, ..self }
    }

    /// Has every HTTP request show this bearer token.
    pub fn token(mut self, token: impl AsRef<str>) -> Self {
        self.admission.set_token(token.as_ref());
        self
    }

    /// Accepts this name in `Host` and `Origin`, beside those of loopback.
    pub fn allow_host(mut self, name: impl AsRef<str>) -> Self {
        self.admission.allow_host(name.as_ref());
        self
    }

    /// Lets it listen on an address other than loopback, for which it needs a [token](Self::token).
    pub fn public(mut self) -> Self {
        self.admission.public = true;
        self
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
        self.admission.check_address(address, false)?;
        let server = ServerState::new(self).await?;
        let (settings, port) = (&server.settings, Port::bind(address).await?);
        let mut routes = routes::of_protocols(&server);
        if settings.api {
            let template = settings.template.clone();
            let mut api =
                Api::new(&settings.runtime).session(move |session, _| template.describe(session));
            (api.admission, api.max_connections) =
                (settings.admission.clone(), settings.max_connections);
            routes = routes.merge(api.routes_of_listener(server.closed.clone()).await?);
        }
        Ok(port.serve(routes, settings.max_connections, server.closed.clone()))
    }
}
