//! The HTTP listener that both protocols share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::middleware;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::DropGuard;

use super::guard::{self, MAX_BODY_BYTES, MCP_PATH, RequestGuard};
use super::state::ServerState;
use super::{a2a, mcp};
use crate::Error;

/// How long an MCP connection may be silent, on top of its longest call, before it is dropped.
const IDLE: Duration = Duration::from_hours(1);
/// The wait after a failure to accept, such as for want of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A [`Server`](super::Server) on a port. Dropping it closes the port at once, and suspends the
/// server's sessions.
#[derive(Debug)]
#[must_use = "the port is closed when this is dropped"]
pub struct Listening {
    port: Port,
    _close: DropGuard,
}

/// A listener that can be closed from outside the task that accepts on it.
#[derive(Clone, Debug)]
struct Port {
    address: SocketAddr,
    listener: Arc<Mutex<Option<TcpListener>>>,
}

impl Listening {
    pub(super) async fn start(
        server: Arc<ServerState>,
        address: SocketAddr,
    ) -> Result<Self, Error> {
        let refuse = |error| Error::Serve { cause: format!("{address}: {error}") };
        let listener = TcpListener::bind(address).await.map_err(refuse)?;
        let port = Port {
            address: listener.local_addr().map_err(refuse)?,
            listener: Arc::new(Mutex::new(Some(listener))),
        };

        let mut connections = LocalSessionManager::default();
        let longest = server.collaborators.iter().map(|it| it.timeout).max().unwrap_or_default();
        connections.session_config.keep_alive = Some(longest.saturating_add(IDLE));
        let (connections, shared) = (Arc::new(connections), server.clone());
        // The guard checks hosts, for both protocols alike.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(MAX_BODY_BYTES)
            .with_cancellation_token(server.closed.child_token());
        let mcp = StreamableHttpService::new(
            move || Ok(mcp::Connection::new(shared.clone())),
            connections.clone(),
            config,
        );

        let guard = Arc::new(RequestGuard {
            server: server.clone(),
            connections,
            door: tokio::sync::Mutex::default(),
        });
        let routes = a2a::routes(server.clone())
            .route_service(MCP_PATH, mcp)
            .layer(middleware::from_fn_with_state(guard, guard::check));
        tokio::spawn(
            axum::serve(port.clone(), routes)
                .with_graceful_shutdown(server.closed.clone().cancelled_owned())
                .into_future(),
        );
        Ok(Self { port, _close: server.closed.clone().drop_guard() })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// The URL for MCP hosts.
    pub fn mcp_url(&self) -> String {
        format!("http://{}{MCP_PATH}", self.address())
    }

    /// The URL for A2A clients, which reaches the first collaborator. Each is also at `/agents/NAME`
    /// under it.
    pub fn a2a_url(&self) -> String {
        format!("http://{}", self.address())
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.port.listener.lock().take();
    }
}

impl axum::serve::Listener for Port {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let next = std::future::poll_fn(|context| {
                self.listener.lock().as_ref().map_or(Poll::Pending, |it| it.poll_accept(context))
            });
            if let Ok((stream, peer)) = next.await {
                // Progress comes in small pieces, which must not wait for each other.
                let _ = stream.set_nodelay(true);
                return (stream, peer);
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        Ok(self.address)
    }
}
