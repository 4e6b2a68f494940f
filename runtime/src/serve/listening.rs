//! The HTTP listener that every server shares.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::guard::MCP_PATH;
use crate::Error;

pub(super) const MAX_CONNECTIONS: usize = 4_096;
/// A connection that sends no whole head of a request for this long is closed, so that it frees its place.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// The wait after a failure to accept, such as for want of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A [`Server`](super::Server) or an [`Api`](super::Api) on a port. Dropping it closes the port at once, and
/// suspends the sessions of MCP and A2A. Those of the API go on until their runtime ends.
#[derive(Debug)]
#[must_use = "the port is closed when this is dropped"]
pub struct Listening {
    port: Port,
    _close: DropGuard,
}

/// A listener that can be closed from outside the task that accepts on it.
#[derive(Clone, Debug)]
pub(super) struct Port {
    address: SocketAddr,
    listener: Arc<Mutex<Option<TcpListener>>>,
}

impl Listening {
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

    /// The URL that the routes of the HTTP API are under, if that is served.
    pub fn api_url(&self) -> String {
        format!("http://{}/v1", self.address())
    }

    /// The URL of its console. With `#token=TOKEN` after it, the page does not ask for the token.
    pub fn console_url(&self) -> String {
        format!("http://{}/console/", self.address())
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.port.listener.lock().take();
    }
}

impl Port {
    pub(super) async fn bind(address: SocketAddr) -> Result<Self, Error> {
        let refuse = |error| Error::Serve { cause: format!("{address}: {error}") };
        let listener = TcpListener::bind(address).await.map_err(refuse)?;
        let address = listener.local_addr().map_err(refuse)?;
        Ok(Self { address, listener: Arc::new(Mutex::new(Some(listener))) })
    }

    /// Serves until `closed`. Connections past `max_connections` wait to be accepted.
    pub(super) fn serve(
        self,
        routes: Router,
        max_connections: usize,
        closed: CancellationToken,
    ) -> Listening {
        let places = Arc::new(Semaphore::new(max_connections.clamp(1, Semaphore::MAX_PERMITS)));
        let (port, until) = (self.clone(), closed.clone());
        tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
            while let Ok(place) = places.clone().acquire_owned().await {
                let serving = serve_connection(port.accept().await, routes.clone(), until.clone());
                tokio::spawn(async move {
                    serving.await;
                    drop(place);
                });
            }
        }));
        Listening { port: self, _close: closed.drop_guard() }
    }

    async fn accept(&self) -> TcpStream {
        loop {
            let next = std::future::poll_fn(|context| {
                self.listener.lock().as_ref().map_or(Poll::Pending, |it| it.poll_accept(context))
            });
            if let Ok((stream, _)) = next.await {
                // Progress comes in small pieces, which must not wait for each other.
                let _ = stream.set_nodelay(true);
                return stream;
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }
}

/// A connection's failure concerns only its client.
async fn serve_connection(stream: TcpStream, routes: Router, closed: CancellationToken) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let mut connection =
        pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    if closed.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
