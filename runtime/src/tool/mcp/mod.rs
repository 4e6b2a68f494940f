//! A runtime's MCP servers as a source of tools. No type of rmcp's leaves this module.

mod channel;
mod client;
mod connection;
mod content;
mod elicitation;
mod http;
mod listing;
mod login;
mod logins;
mod program;
mod sse;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use deputize_actors::port::Tools;
use deputize_actors::profile::Offer;
use futures::future::join_all;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::Instant;

use self::client::{Client, Surroundings};
pub use self::login::{Login, LoginRequest};
use super::worktree::Residents;
use super::{Permissions, Toolset};
use crate::Error;
use crate::definition::mcp_server::{self, McpServer, Transport};
use crate::support::process::Launcher;

/// A server that failed to start is left alone for this long.
const RETRY_AFTER: Duration = Duration::from_mins(1);

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// How one MCP server stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct McpStatus {
    /// Its name, as in `mcp__NAME`.
    pub name: String,
    /// The revision of the protocol that it speaks, if it has answered.
    pub revision: Option<String>,
    /// Its tools, by the names that agents call them by.
    pub tools: Vec<String>,
    /// Why it cannot be used, if it cannot.
    pub error: Option<String>,
}

#[derive(Debug)]
pub(super) struct Servers {
    clients: Vec<Arc<Client>>,
    bare: Arc<Toolset>,
    permissions: Arc<Permissions>,
    /// When the servers that were down were last tried.
    tried_at: tokio::sync::Mutex<Option<Instant>>,
    /// For new sessions.
    toolset: parking_lot::Mutex<Arc<Toolset>>,
    /// For those that are live.
    changes: watch::Sender<Arc<Tools>>,
}

impl Servers {
    /// Each server comes with whether it is only for the definitions that declare it.
    pub(super) fn new(
        servers: BTreeMap<String, (McpServer, bool)>,
        bare: Arc<Toolset>,
        permissions: Arc<Permissions>,
        (launcher, workspace, residents): (&Launcher, &Arc<Path>, &Residents),
    ) -> Arc<Self> {
        Arc::new_cyclic(|all: &Weak<Self>| {
            let surroundings = Surroundings {
                launcher: launcher.clone(),
                folder: workspace.clone(),
                residents: residents.clone(),
                has_person: bare.offer.marks.questions,
                servers: all.clone(),
            };
            let client = |(name, (server, private)): (String, _)| {
                Arc::new(Client::new(name.into(), server, private, surroundings.clone()))
            };
            Self {
                clients: servers.into_iter().map(client).collect(),
                toolset: bare.clone().into(),
                bare,
                permissions,
                tried_at: tokio::sync::Mutex::default(),
                changes: watch::Sender::default(),
            }
        })
    }

    /// The tools for a new session.
    pub(super) async fn toolset(&self) -> Arc<Toolset> {
        let mut tried_at = self.tried_at.lock().await;
        let down: Vec<_> = self.clients.iter().filter(|it| it.listing().is_err()).collect();
        if !down.is_empty() && tried_at.is_none_or(|at| at.elapsed() >= RETRY_AFTER) {
            join_all(down.into_iter().map(Client::start)).await;
            *tried_at = Some(Instant::now());
            self.publish();
        }
        self.toolset.lock().clone()
    }

    pub(super) async fn statuses(&self) -> Vec<McpStatus> {
        self.toolset().await;
        let status = |client: &Arc<Client>| {
            let listing = client.listing();
            let tools = listing.iter().flat_map(|it| it.tools(client));
            McpStatus {
                name: client.name.to_string(),
                tools: tools.map(|it| it.spec().name.to_string()).collect(),
                revision: listing.as_ref().ok().map(|it| it.revision.clone()),
                error: listing.err(),
            }
        };
        self.clients.iter().map(status).collect()
    }

    /// The name and the description of the server that a person means.
    pub(super) fn find(&self, name: &str) -> Result<(String, McpServer), Error> {
        let plain = mcp_server::plain(name);
        let client = self.clients.iter().find(|it| it.name.eq_ignore_ascii_case(&plain));
        client.map(|it| (it.name.to_string(), it.server.clone())).ok_or_else(|| {
            let names: Vec<&str> = self.clients.iter().map(|it| &*it.name).collect();
            let cause = match names.as_slice() {
                [] => "no server is set up".into(),
                names => format!("there is no such server; use one of: {}", names.join(", ")),
            };
            Error::Login { server: name.into(), cause }
        })
    }

    /// Ends every server. Dropping the future kills them at once.
    pub(super) fn close(&self) -> impl Future<Output = Vec<()>> + use<> {
        join_all(self.clients.iter().map(|client| client.close()))
    }

    /// Gives sessions the tools that the servers have last listed.
    fn publish(&self) {
        let mut toolset = self.toolset.lock();
        let (mut tools, mut outages, mut warnings) = (Tools::new(), Vec::new(), Vec::new());
        for client in &self.clients {
            match client.listing() {
                Ok(listing) => tools.extend(
                    (listing.tools(client).into_iter())
                        .map(|it| (it.spec().name.clone(), self.permissions.tool(it, None))),
                ),
                Err(cause) => {
                    // A bad entry is among the files' diagnostics already.
                    if !matches!(client.server.transport, Transport::Unusable { .. }) {
                        warnings.push(cause.clone());
                    }
                    outages.push((mcp_server::prefix(&client.name), cause));
                }
            }
        }
        let mut ports = (*self.bare.ports).clone();
        ports.tools.extend(tools.clone());
        self.changes.send_replace(Arc::new(tools));
        ports.tool_changes = Some(self.changes.subscribe());
        let offer = Offer { outages, ..self.bare.offer.clone() };
        *toolset = Toolset::new(ports, offer, warnings);
    }
}
