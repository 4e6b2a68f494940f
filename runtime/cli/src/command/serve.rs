//! `deputize serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use deputize::serve::Server;

use crate::exit::{Exit, Usage};
use crate::flags::LimitFlags;
use crate::journal::JournalFlag;
use crate::team::{self, TeamFlags};
use crate::{output, signal};

pub(super) const TOKEN_VARIABLE: &str = "DEPUTIZE_TOKEN";

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("transport").required(true))]
#[command(
    after_help = "If DEPUTIZE_TOKEN is set, every HTTP request must show it as a bearer token.

Examples:
  deputize serve --stdio --model anthropic:claude-sonnet-4-6 --agents agents
  deputize serve --listen 8700 --model anthropic:claude-sonnet-4-6 --collaborator Explore
  deputize serve --listen 8700 --api --model anthropic:claude-sonnet-4-6"
)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Serve {
    /// Serve MCP on standard input and output, until the input closes
    #[arg(long, group = "transport")]
    stdio: bool,
    /// Serve MCP at /mcp and A2A at /, on a port of loopback or an ADDRESS:PORT
    #[arg(long, group = "transport", value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Also serve the HTTP API at /v1, and its console at /console/
    #[arg(long, conflicts_with = "stdio")]
    api: bool,
    /// Also offer MCP 2026-07-28 over HTTP, where each call names its conversation
    #[arg(long, conflicts_with = "stdio")]
    stateless: bool,
    /// Allow an address other than loopback; this needs a token
    #[arg(long, requires = "listen")]
    public: bool,
    /// Accept this name in Host and Origin (repeatable)
    #[arg(long, value_name = "NAME", requires = "listen")]
    allow_host: Vec<String>,
    /// Serve only this definition, or main for the whole team (repeatable) [default: all]
    #[arg(long, value_name = "NAME")]
    collaborator: Vec<String>,
    /// Bound each MCP call, or those to one collaborator (repeatable) [default: 30m]
    #[arg(long, value_name = "[NAME=]TIME", value_parser = timeout)]
    timeout: Vec<(Option<String>, Duration)>,
    /// Bound the calls of each MCP connection [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_calls: Option<u32>,
    /// Bound the open MCP connections, and the open A2A contexts [default: 100]
    #[arg(long, value_name = "N")]
    max_sessions: Option<std::num::NonZeroUsize>,
    /// Bound the open TCP connections, of which three quarters may be the API's streams [default: 4096]
    #[arg(long, value_name = "N", conflicts_with = "stdio")]
    max_connections: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    journal: JournalFlag,
    #[command(flatten)]
    team: TeamFlags,
}

impl Serve {
    pub(super) async fn run(self) -> Result<Exit> {
        let (signal, token) = (signal::listen()?, std::env::var(TOKEN_VARIABLE).ok());
        if let Some(address) = self.listen.filter(|it| !it.ip().is_loopback() && !self.public) {
            Err(Usage(format!(
                "{address} is not loopback; to listen there, give --public and set {TOKEN_VARIABLE}"
            )))?;
        }
        if self.public && token.is_none() {
            Err(Usage(format!("--public needs a bearer token; set {TOKEN_VARIABLE}")))?;
        }
        let builder = self.team.builder()?;
        let runtime = team::build(self.journal.open().await?.keep(builder))?;

        let mut server = Server::new(&runtime).session(self.team.template(self.limits));
        server = self.collaborator.into_iter().fold(server, Server::collaborator);
        server = self.allow_host.into_iter().fold(server, Server::allow_host);
        server = self.max_calls.into_iter().fold(server, Server::max_calls);
        server = self.max_sessions.into_iter().map(usize::from).fold(server, Server::max_sessions);
        server = self
            .max_connections
            .into_iter()
            .map(usize::from)
            .fold(server, Server::max_connections)
            .stateless(self.stateless)
            .api(self.api);
        server = token.into_iter().fold(server, Server::token);
        for (name, time) in self.timeout {
            server = match name {
                Some(name) => server.timeout_of(name, time),
                None => server.timeout(time),
            };
        }
        let exit = if let Some(address) = self.listen {
            let server = if self.public { server.public() } else { server }.listen(address).await?;
            output::note(format_args!(
                "Serving MCP at {} and A2A at {}",
                server.mcp_url(),
                server.a2a_url()
            ));
            if self.api {
                output::note(format_args!(
                    "The API is at {} and its console at {}",
                    server.api_url(),
                    server.console_url()
                ));
            }
            Ok(signal.await)
        } else {
            tokio::select! {
                biased;
                exit = signal => Ok(exit),
                ended = server.connection(tokio::io::stdin(), tokio::io::stdout()) => ended.map(|()| Exit::Success),
            }
        };
        runtime.shutdown().await;
        Ok(exit?)
    }
}

pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "write a port, or an address such as 127.0.0.1:8700")
}

fn timeout(text: &str) -> Result<(Option<String>, Duration), &'static str> {
    let (name, time) =
        text.rsplit_once('=').map_or((None, text), |(name, time)| (Some(name.into()), time));
    let time = humantime::parse_duration(time).ok().filter(|time| !time.is_zero());
    Ok((name, time.ok_or("write a time such as 90s or 5m")?))
}
