//! Logging in to a server with OAuth.

use std::fmt;

use futures::future::BoxFuture;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationRequest, AuthorizationSession, WWWAuthenticateParams,
};

use super::http::Connector;
use super::logins::LoginFile;
use super::{Cause, connection};
use crate::Error;
use crate::definition::mcp_server::{McpServer, Transport};
use crate::support::access::Key;

const CLIENT_NAME: &str = "Deputize";

/// Begins a login when it is awaited.
///
/// ```no_run
/// # async fn log_in(runtime: deputize::Runtime, came_back_to: &str) -> Result<(), deputize::Error> {
/// let login = runtime.mcp_login("tracker", "http://127.0.0.1:8123/callback").await?;
/// println!("Open {}", login.url());
/// login.finish(came_back_to).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "nothing happens until this is awaited"]
pub struct LoginRequest {
    server: Result<(String, McpServer), Error>,
    redirect: String,
    scopes: Vec<String>,
    client: Option<(String, Option<Key>)>,
}

impl LoginRequest {
    pub(crate) fn new(server: Result<(String, McpServer), Error>, redirect: String) -> Self {
        Self { server, redirect, scopes: Vec::new(), client: None }
    }

    /// Asks for this scope, beside those that the server names and those that an earlier login had.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// Logs in as a client that was registered beforehand, for a server that registers none on request.
    pub fn client(self, id: impl Into<String>, secret: Option<String>) -> Self {
        Self { client: Some((id.into(), secret.map(Key))), ..self }
    }

    /// Forgets the login to a server, and says whether there was one.
    pub(crate) fn log_out((name, server): (String, McpServer)) -> Result<bool, Error> {
        let remove = || Ok(LoginFile::of(&as_stranger(&server)?.url)?.remove()?);
        remove().map_err(|cause| failed(name, &cause))
    }

    async fn begin(self, server: &McpServer) -> Result<AuthorizationSession, Cause> {
        let connector = as_stranger(server)?;
        let (mut file, challenge) =
            (LoginFile::of(&connector.url)?, connection::challenge_of(&connector).await);
        let mut manager = AuthorizationManager::new(connector.url).await?;
        let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await?;
        if challenge.is_none() && !found.source.is_discovered() {
            return Err("it cannot be reached, or asks for no login".into());
        }
        manager.set_metadata(found.metadata);

        let mut scopes = manager.select_initial_scopes(&[]).await;
        let asked = self.scopes.iter().flat_map(|it| it.split([' ', ','])).map(String::from);
        for scope in asked.chain(file.granted_scopes()) {
            if !scope.is_empty() && !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        let (id, secret) = if let Some((id, secret)) = self.client {
            (id, secret.map(|Key(secret)| secret))
        } else {
            let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
            let client = manager.register_client(CLIENT_NAME, &self.redirect, &scopes).await;
            let client = client
                .map_err(|error| format!("{error}; give the id of a client that it knows"))?;
            (client.client_id, client.client_secret)
        };
        file.client_secret.clone_from(&secret);
        manager.set_credential_store(file);
        let mut request = AuthorizationRequest::new(self.redirect)
            .with_scopes(scopes)
            .with_preregistered_client(id);
        request.client_secret = secret;
        AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error.into())
    }
}

impl IntoFuture for LoginRequest {
    type Output = Result<Login, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (server, described) = self.server.clone()?;
            match self.begin(&described).await {
                Ok(session) => Ok(Login { server, session: Box::new(session) }),
                Err(cause) => Err(failed(server, &cause)),
            }
        })
    }
}

/// A login that waits for a person.
#[must_use = "nothing is kept until it is finished"]
pub struct Login {
    server: String,
    session: Box<AuthorizationSession>,
}

impl Login {
    /// The address for the person to open.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Takes the address that the browser was sent back to, and keeps the tokens in the user's data folder.
    /// Runtimes use them from when they next connect.
    pub async fn finish(&self, came_back_to: &str) -> Result<(), Error> {
        let finished = Box::pin(self.session.handle_callback_url(came_back_to.trim())).await;
        finished.map(drop).map_err(|error| failed(self.server.clone(), &error.into()))
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("server", &self.server).finish_non_exhaustive()
    }
}

/// What to do about a server's refusal, from its `WWW-Authenticate`.
pub(super) fn advice(server: &str, challenge: &str) -> String {
    let asked =
        "http://localhost".parse().ok().map(|base| WWWAuthenticateParams::parse(challenge, &base));
    // A person may paste the advice into a shell.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " :/._-".contains(c);
    let lacking =
        asked.filter(WWWAuthenticateParams::is_insufficient_scope).and_then(|it| it.scope);
    match lacking.filter(|scope| scope.chars().all(is_plain)) {
        Some(scope) => format!(
            "its login lacks a scope; a person must run `deputize mcp login {server} --scope '{scope}'`"
        ),
        None => format!(
            "it refused the credentials, or wants some; a person must run `deputize mcp login {server}`"
        ),
    }
}

fn as_stranger(server: &McpServer) -> Result<Connector, Cause> {
    match &server.transport {
        Transport::Http { url } | Transport::Sse { url } => Connector::as_stranger(server, url),
        Transport::Stdio { .. } => {
            Err("it is a program, which takes its secrets from its env".into())
        }
        Transport::Unusable { cause } => Err(cause.as_str().into()),
    }
}

fn failed(server: String, cause: &Cause) -> Error {
    Error::Login { server, cause: cause.to_string() }
}
