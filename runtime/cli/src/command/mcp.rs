//! `deputize mcp`.

use std::io::{self, IsTerminal};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use axum::http::Uri;
use deputize::Runtime;
use deputize::mcp::{Login, McpStatus};
use deputize::recipe::{Lookup, Recipe};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::exit::Exit;
use crate::{output, signal, team, trust};

const SECRET_VARIABLE: &str = "MCP_CLIENT_SECRET";
const LONGEST_LOGIN: Duration = Duration::from_mins(10);

#[derive(Debug, clap::Args)]
pub(crate) struct Mcp {
    #[command(subcommand)]
    action: Action,
    /// The workspace, whose .mcp.json is used if you have trusted it
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    workspace: PathBuf,
    /// Also use the servers of this .mcp.json (repeatable)
    #[arg(long = "mcp-config", value_name = "FILE", global = true)]
    configs: Vec<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Start each server, and show its state and its tools; the exit status is 1 if any is down
    List {
        /// Print them as one JSON list
        #[arg(long)]
        json: bool,
    },
    /// Log in to a hosted server with OAuth, in your browser
    Login(LoginFlags),
    /// Forget the login to a server
    Logout {
        /// Its name in .mcp.json
        server: String,
    },
}

#[derive(Debug, clap::Args)]
struct LoginFlags {
    /// Its name in .mcp.json
    server: String,
    /// Also ask for this scope (repeatable)
    #[arg(long)]
    scope: Vec<String>,
    #[arg(
        long,
        value_name = "ID",
        help = "A client that you have registered; any secret is read from MCP_CLIENT_SECRET"
    )]
    client_id: Option<String>,
    /// The port of loopback that the browser comes back to [default: any that is free]
    #[arg(long, value_name = "PORT")]
    callback_port: Option<u16>,
}

impl Mcp {
    pub(super) async fn run(self) -> Result<Exit> {
        let (signal, mut recipe) = (signal::listen()?, Recipe::new(self.workspace));
        (recipe.lookup, recipe.permissions.mcp_config) = (Lookup::ProjectAndUser, self.configs);
        trust::apply_or_mention(&mut recipe);
        let runtime = team::build(recipe.builder()?)?;
        let exit = tokio::select! {
            biased;
            exit = signal => Ok(exit),
            exit = self.action.run(&runtime) => exit,
        };
        runtime.shutdown().await;
        exit
    }
}

impl Action {
    async fn run(self, runtime: &Runtime) -> Result<Exit> {
        match self {
            Self::List { json } => return list(&runtime.mcp_servers().await, json),
            Self::Login(flags) => flags.log_in(runtime).await?,
            Self::Logout { server } if runtime.mcp_logout(&server)? => {
                output::note(format_args!("Logged out of {server}."));
            }
            Self::Logout { server } => {
                output::note(format_args!("There was no login to {server}."));
            }
        }
        Ok(Exit::Success)
    }
}

fn list(servers: &[McpStatus], json: bool) -> Result<Exit> {
    if json {
        output::json(&servers)?;
    } else if servers.is_empty() {
        output::note(
            "There are no MCP servers. Give --mcp-config, or trust this project's .mcp.json.",
        );
    }
    for McpStatus { name, revision, tools, error, .. } in servers.iter().filter(|_| !json) {
        let up = || {
            format!(
                "up, with {} (MCP {})",
                output::count(tools.len(), "tool"),
                revision.as_deref().unwrap_or("?")
            )
        };
        output::line(format_args!(
            "{name}: {}",
            error.as_ref().map_or_else(up, |error| format!("down: {}", output::one_line(error)))
        ))?;
        tools.iter().try_for_each(|tool| output::line(format_args!("  {tool}")))?;
    }
    Ok(if servers.iter().any(|it| it.error.is_some()) { Exit::Failure } else { Exit::Success })
}

/// An address that the browser was sent back to, and where to say how that went.
type Return = (String, Option<oneshot::Sender<&'static str>>);

impl LoginFlags {
    async fn log_in(self, runtime: &Runtime) -> Result<()> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, self.callback_port.unwrap_or(0))).await?;
        let origin = format!("http://{}", listener.local_addr()?);
        let mut request = runtime.mcp_login(&self.server, format!("{origin}/callback"));
        request = self.scope.into_iter().fold(request, deputize::mcp::LoginRequest::scope);
        if let Some(id) = self.client_id {
            request = request.client(id, std::env::var(SECRET_VARIABLE).ok());
        }
        let login = request.await?;
        output::note(
            "Open this address to log in. If the browser is on another machine, paste here the address that it ends at.",
        );
        output::line(login.url())?;

        let (returns, returned) = mpsc::channel(1);
        if io::stdin().is_terminal() {
            let pasted = returns.clone();
            std::thread::spawn(move || {
                io::stdin()
                    .lines()
                    .map_while(Result::ok)
                    .try_for_each(|line| pasted.blocking_send((line, None)))
            });
        }
        let callback = axum::routing::get(async move |uri: Uri| {
            let (tell, told) = oneshot::channel();
            let _ = returns.send((format!("{origin}{uri}"), Some(tell))).await;
            told.await.unwrap_or("The login is over.")
        });
        let (stop, stopped) = oneshot::channel::<()>();
        let page = axum::serve(listener, axum::Router::new().route("/callback", callback));
        let page =
            tokio::spawn(page.with_graceful_shutdown(async { drop(stopped.await) }).into_future());
        let finished = tokio::time::timeout(LONGEST_LOGIN, finish(&login, returned)).await;
        drop(stop);
        // So that the browser has its page.
        let _ = tokio::time::timeout(Duration::from_secs(1), page).await;
        finished.unwrap_or_else(|_| bail!("nobody logged in within ten minutes"))?;
        output::note(format_args!("Logged in to {}.", self.server));
        Ok(())
    }
}

/// Any page can send the browser to loopback, so an address counts only if it has this login's `state`.
async fn finish(login: &Login, mut returned: mpsc::Receiver<Return>) -> Result<()> {
    let state = |address: &str| {
        let address = url::Url::parse(address.trim()).ok()?;
        address.query_pairs().find(|(key, _)| key == "state").map(|(_, value)| value.into_owned())
    };
    while let Some((address, browser)) = returned.recv().await {
        if state(&address) != state(login.url()) {
            output::warning("that address is not of this login");
            continue;
        }
        let finished = login.finish(&address).await;
        let page = if finished.is_ok() {
            "You are logged in, and can close this page."
        } else {
            "The login failed. The terminal says why."
        };
        let _ = browser.map(|it| it.send(page));
        return Ok(finished?);
    }
    bail!("the browser could not be listened for")
}
