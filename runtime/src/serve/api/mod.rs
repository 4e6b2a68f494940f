//! The HTTP API: a thin door onto the kernel's commands and queries, and the console that uses it.

mod agents;
mod bounds;
mod call;
mod caller;
mod commands;
mod console;
mod error;
mod events;
mod host;
mod lists;
mod openapi;
mod registry;
mod reply;
mod routes;
mod sessions;
mod tally;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use axum::response::Redirect;
use axum::routing::get;
use deputize_actors::protocol::Catalog;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

pub use self::caller::Caller;
use self::host::Host;
use super::Listening;
use super::admission::Admission;
use super::listening::{MAX_CONNECTIONS, Port};
use crate::runtime::session::SessionBuilder;
use crate::{Error, Runtime};

type Labels = BTreeMap<String, String>;
type Template = dyn Fn(SessionBuilder, &Labels) -> SessionBuilder + Send + Sync;
type Authoriser = dyn Fn(Parts) -> BoxFuture<'static, Option<Caller>> + Send + Sync;

/// Serves the sessions of a runtime's journal over HTTP, with a console for people.
///
/// ```
/// # use deputize::{Runtime, serve::{Api, Caller}};
/// # async fn tenant_of(_: &str) -> Option<String> { None }
/// # async fn mount(runtime: Runtime) -> Result<(), deputize::Error> {
/// let api = Api::new(&runtime)
///     .authoriser(|request| async move {
///         let tenant = tenant_of(request.headers.get("x-api-key")?.to_str().ok()?).await?;
///         Some(Caller::new(&tenant).label("tenant", tenant))
///     })
///     .session(|session, labels| labels.get("tenant").into_iter().fold(session, |it, name| it.budget(name)))
///     .allow_host("desk.example.com");
/// let app = axum::Router::new().nest("/agents", api.router().await?);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use = "an API does nothing until it is mounted or told where to listen"]
pub struct Api {
    runtime: Runtime,
    name: String,
    template: Arc<Template>,
    authoriser: Option<Arc<Authoriser>>,
    pub(super) admission: Admission,
    pub(super) max_connections: usize,
}

impl Api {
    /// An API on a runtime, which must have a journal. One with no model can watch and steer, and starts nothing.
    pub fn new(runtime: &Runtime) -> Self {
        Self {
            runtime: runtime.clone(),
            name: "api".into(),
            template: Arc::new(|session, _| session),
            authoriser: None,
            admission: Admission::default(),
            max_connections: MAX_CONNECTIONS,
        }
    }

    /// Tells it from other servers of the same journal and workspace. It hosts only the sessions that a server
    /// of its name started there. The default is `api`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets up each session that it starts or takes up again, given that session's labels. A client can lower
    /// the limits that this sets, and never raise them. It chooses any label that its [`Caller`] does not fix.
    pub fn session(
        self,
        describe: impl Fn(SessionBuilder, &BTreeMap<String, String>) -> SessionBuilder
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { template: Arc::new(describe), ..self }
    }

    /// Has the host say who makes each request, from its head. `None` refuses it with 401.
    pub fn authoriser<F>(self, authorise: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Caller>> + Send + 'static,
    {
        Self { authoriser: Some(Arc::new(move |request| authorise(request).boxed())), ..self }
    }

    /// Has every request show this bearer token. With no authoriser, whoever has it can reach every session.
    pub fn token(mut self, token: impl AsRef<str>) -> Self {
        self.admission.set_token(token.as_ref());
        self
    }

    /// Accepts this name in `Host` and `Origin`. Without it, `Host` must be loopback's and `Origin` its own.
    pub fn allow_host(mut self, name: impl AsRef<str>) -> Self {
        self.admission.allow_host(name.as_ref());
        self
    }

    /// Lets it be reached at an address other than loopback, for which it needs a token or an authoriser.
    pub fn public(mut self) -> Self {
        self.admission.public = true;
        self
    }

    /// Bounds the connections of its own listener. Three quarters of this many may be streams or wait for a
    /// turn, mounted or not. The default is 4,096.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// Describes a session that the host starts itself, and that this API then treats as one of its own.
    #[doc(hidden)]
    pub async fn new_session(
        &self,
        labels: impl IntoIterator<Item = (String, String)>,
    ) -> Result<SessionBuilder, Error> {
        let labels: Labels = labels.into_iter().collect();
        let session = (self.template)(self.runtime.session(), &labels)
            .label(host::MARK, self.preview().await?.1);
        Ok(labels.into_iter().fold(session, |it, (key, value)| it.label(key, value)))
    }

    /// Its usual team, and the mark of its sessions.
    async fn preview(&self) -> Result<(Arc<Catalog>, String), Error> {
        let (team, workspace) =
            (self.template)(self.runtime.session(), &Labels::new()).preview().await?;
        Ok((team, format!("{} in {}", self.name, workspace.display())))
    }

    /// Gives its routes to mount, and takes up the turns that it left in progress. It needs a token or an
    /// authoriser, since it cannot know who can reach it.
    pub async fn router(self) -> Result<Router, Error> {
        if self.authoriser.is_none()
            && self.admission.token.as_ref().is_none_or(|it| it.0.is_empty())
        {
            return Err(Error::Serve {
                cause: "a mounted API needs an authoriser or a token".into(),
            });
        }
        Ok(routes::all(Host::start(self, CancellationToken::new()).await?))
    }

    /// Serves it on a port of its own, until the handle is dropped. Port 0 takes any free port.
    pub async fn listen(self, address: impl Into<SocketAddr>) -> Result<Listening, Error> {
        let (address, closed, most) =
            (address.into(), CancellationToken::new(), self.max_connections);
        self.admission.check_address(address, self.authoriser.is_some())?;
        let port = Port::bind(address).await?;
        Ok(port.serve(self.routes_of_listener(closed.clone()).await?, most, closed))
    }

    pub(super) async fn routes_of_listener(
        self,
        closed: CancellationToken,
    ) -> Result<Router, Error> {
        Ok(routes::all(Host::start(self, closed).await?)
            .route("/", get(Redirect::temporary("console/"))))
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").field("name", &self.name).finish_non_exhaustive()
    }
}
