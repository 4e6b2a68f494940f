//! One server over the life of a runtime: connected when it is needed, and again when it has died.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};

use deputize_actors::port::ToolOutput;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::service::{Peer, RoleClient};
use tokio::time::{Instant, timeout, timeout_at};

use super::connection::{self, Connection};
use super::elicitation::Callers;
use super::listing::{Action, Listing};
use super::wire::Notices;
use super::{Cause, Servers, login};
use crate::definition::mcp_server::{McpServer, Transport};
use crate::support::process::Launcher;
use crate::tool::worktree::{Resident, Residents};
use crate::tool::{ToolContext, ToolError};

/// What a client needs of its runtime.
#[derive(Clone)]
pub(super) struct Surroundings {
    pub(super) launcher: Launcher,
    pub(super) folder: Arc<Path>,
    /// Holds its copies in worktrees. A copy has none of its own.
    pub(super) residents: Residents,
    pub(super) has_person: bool,
    /// Who is told when its tools change. A copy tells nobody.
    pub(super) servers: Weak<Servers>,
}

pub(super) struct Client {
    pub(super) name: Arc<str>,
    pub(super) server: McpServer,
    /// Whether only the definitions that declare it may use it.
    pub(super) private: bool,
    pub(super) surroundings: Surroundings,
    pub(super) notices: Arc<Notices>,
    pub(super) callers: Arc<Callers>,
    link: Mutex<Link>,
    /// What it last listed, or why it never has.
    listing: Mutex<Result<Arc<Listing>, String>>,
    /// Held while it starts or lists, so that agents who need that at once have it done once.
    preparing: tokio::sync::Mutex<()>,
}

enum Link {
    Down,
    Up(Box<Connection>),
    Closed,
}

impl Resident for Client {
    fn leave(&self) -> BoxFuture<'static, ()> {
        Box::pin(self.close())
    }
}

impl Client {
    pub(super) fn new(
        name: Arc<str>,
        server: McpServer,
        private: bool,
        surroundings: Surroundings,
    ) -> Self {
        let listing = Mutex::new(Err(format!("the MCP server {name:?} has not started")));
        let (notices, callers, preparing) = Default::default();
        let link = Mutex::new(Link::Down);
        Self { name, server, private, surroundings, notices, callers, link, listing, preparing }
    }

    pub(super) fn listing(&self) -> Result<Arc<Listing>, String> {
        self.listing.lock().clone()
    }

    /// Connects and lists for the first time.
    pub(super) async fn start(self: &Arc<Self>) {
        if let Err(cause) = self.prepared().await {
            *self.listing.lock() = Err(cause);
        }
    }

    /// Ends the server for good. A program is killed when the future ends or is dropped.
    pub(super) fn close(&self) -> impl Future<Output = ()> + use<> {
        let link = std::mem::replace(&mut *self.link.lock(), Link::Closed);
        async {
            if let Link::Up(connection) = link {
                connection.close().await;
            }
        }
    }

    /// An isolated agent gets a program of its own, which works in its worktree.
    pub(super) fn for_caller(self: &Arc<Self>, context: &ToolContext) -> Arc<Self> {
        let is_local = matches!(self.server.transport, Transport::Stdio { .. });
        let own = &self.surroundings;
        let copy = context.worktree().filter(|_| is_local).and_then(|worktree| {
            own.residents.get(&worktree.root, &self.name, || {
                let server =
                    self.server.moved(&own.folder, context.main_workspace(), &worktree.path);
                let surroundings = Surroundings {
                    folder: worktree.path.clone(),
                    residents: Residents::default(),
                    servers: Weak::new(),
                    ..own.clone()
                };
                Self::new(self.name.clone(), server, self.private, surroundings)
            })
        });
        copy.unwrap_or_else(|| self.clone())
    }

    pub(super) async fn call(
        self: Arc<Self>,
        action: Action,
        arguments: Arc<str>,
        context: ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let (arguments, peer) = (serde_json::from_str(&arguments)?, self.prepared().await?);
        let own_limit =
            self.server.call_timeout.and_then(|limit| Instant::now().checked_add(limit));
        let deadline = own_limit.map_or(context.deadline(), |it| it.min(context.deadline()));
        let caller = self.callers.enter(&context);
        let answered = timeout_at(deadline, action.run(&self, &peer, arguments, &context)).await;
        drop(caller);
        let output = answered
            .map_err(|_| self.blame("did not answer in time", &"the call's outcome is unknown"))?
            .map_err(|error| self.blame("failed", &*self.explain(error)))?;
        // So that the model's next request has the tools that this call brought.
        if self.notices.tools_are_stale() && !peer.is_transport_closed() {
            let _ = timeout_at(deadline, self.prepared()).await;
        }
        output.map(ToolOutput::Text)
    }

    /// A live connection, whose tools are known.
    pub(super) async fn prepared(self: &Arc<Self>) -> Result<Peer<RoleClient>, String> {
        if let Transport::Unusable { cause } = &self.server.transport {
            return Err(cause.clone());
        }
        let limit = self.server.startup_timeout;
        timeout(limit, Box::pin(self.prepare()))
            .await
            .unwrap_or_else(|_| Err(format!("it did not answer in {limit:?}").into()))
            .map_err(|cause| self.blame("failed to start", &cause))
    }

    async fn prepare(self: &Arc<Self>) -> Result<Peer<RoleClient>, Cause> {
        let _preparing = self.preparing.lock().await;
        let peer = self.peer().await?;
        let has_listed = self.listing().is_ok();
        if self.notices.take_stale_tools() || !has_listed {
            match Listing::of(&peer, &self.notices).await {
                Ok(listing) => *self.listing.lock() = Ok(Arc::new(listing)),
                // The tools that it had may still work.
                Err(_) if has_listed => return Ok(peer),
                Err(error) => return Err(self.explain(error)),
            }
            if let Some(servers) = self.surroundings.servers.upgrade().filter(|_| has_listed) {
                servers.publish();
            }
        }
        Ok(peer)
    }

    async fn peer(self: &Arc<Self>) -> Result<Peer<RoleClient>, Cause> {
        match &*self.link.lock() {
            Link::Up(it) if !it.peer().is_transport_closed() => return Ok(it.peer().clone()),
            Link::Closed => return Err("the runtime has shut down".into()),
            Link::Up(_) | Link::Down => {}
        }
        let connection = connection::open(self).await?;
        let (peer, mut link) = (connection.peer().clone(), self.link.lock());
        if !matches!(*link, Link::Closed) {
            *link = Link::Up(Box::new(connection));
        }
        Ok(peer)
    }

    fn explain(&self, error: ServiceError) -> Cause {
        match error {
            _ if let Some(challenge) = error.auth_challenge() => {
                login::advice(&self.name, challenge).into()
            }
            ServiceError::McpError(error) => error.message.into_owned().into(),
            ServiceError::TransportSend(error) => error.error,
            ServiceError::TransportClosed => {
                "it ended, or sent what cannot be read, so the call's outcome is unknown".into()
            }
            other => other.into(),
        }
    }

    fn blame(&self, what: &str, cause: &dyn fmt::Display) -> String {
        let mut cause = cause.to_string();
        // It may hold a key. An error has it as it was parsed.
        if let Some(url) = self.server.url() {
            let parsed = url::Url::parse(url).map_or_else(|_| url.into(), String::from);
            cause = cause.replace(&parsed, "its URL").replace(url, "its URL");
        }
        format!("the MCP server {:?} {what}: {cause:.500}", self.name)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.name).finish()
    }
}
