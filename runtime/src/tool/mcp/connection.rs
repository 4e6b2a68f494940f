//! Opening a connection, in whichever transport and revision the server speaks.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationCapability,
    FormElicitationCapability, Implementation, ProtocolVersion, SubscriptionFilter,
    UrlElicitationCapability,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, Peer, RequestContext, RoleClient,
    RunningService,
};
use rmcp::{ClientHandler, ErrorData};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::client::Client;
use super::elicitation::Callers;
use super::program::{GRACE, Program};
use super::wire::Guarded;
use super::{Cause, http, login, sse};
use crate::definition::mcp_server::Transport;

/// A server that changes its tools again and again is asked for them no more often than this.
const BETWEEN_LISTINGS: Duration = Duration::from_secs(1);
const BETWEEN_SUBSCRIPTIONS: Duration = Duration::from_secs(10);

pub(super) struct Connection {
    service: Service,
    program: Option<Program>,
    /// They follow the server's tools.
    _tasks: JoinSet<()>,
}

type Service = RunningService<RoleClient, Handler>;

impl Connection {
    pub(super) fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    pub(super) async fn close(self) {
        let _ = timeout(GRACE, self.service.cancel()).await;
        if let Some(program) = self.program {
            program.end().await;
        }
    }
}

pub(super) async fn open(client: &Arc<Client>) -> Result<Connection, Cause> {
    let (service, program) = match &client.server.transport {
        Transport::Stdio { program, arguments } => launch(client, program, arguments).await?,
        Transport::Http { url } => (dial(client, url).await?, None),
        Transport::Sse { url } => (dial_old(client, url).await?, None),
        Transport::Unusable { cause } => return Err(cause.as_str().into()),
    };
    // It may be another version of the server than the last.
    client.notices.mark_tools_stale();
    let mut tasks = JoinSet::new();
    tasks.spawn(follow_tools(Arc::downgrade(client)));
    tasks.spawn(subscribe(service.peer().clone()));
    Ok(Connection { service, program, _tasks: tasks })
}

/// The handshake comes first, since older programs ignore or die of any other first request. One that has
/// no handshake refuses it, and is started again without.
async fn launch(
    client: &Client,
    name: &str,
    arguments: &[String],
) -> Result<(Service, Option<Program>), Cause> {
    let mut lifecycle = ClientLifecycleMode::Initialize;
    let mut first_refusal = None;
    loop {
        let (program, channel) = Program::start(client, name, arguments)?;
        match (serve(client, channel, lifecycle).await, first_refusal) {
            (Ok(service), _) => return Ok((service, Some(program))),
            (Err(ClientInitializeError::JsonRpcError(refusal)), None) => {
                lifecycle = ClientLifecycleMode::Discover { preferred_versions: newest() };
                first_refusal = Some(refusal.message);
            }
            (Err(_), Some(refusal)) => return Err(format!("it refused: {refusal}").into()),
            (Err(error), None) => {
                let said = program.last_words().await;
                return Err(said.map_or(error.to_string(), |it| format!("it said {it:?}")).into());
            }
        }
    }
}

/// Tries the newest revision, the handshake, and the older transport, in that order.
async fn dial(client: &Client, url: &str) -> Result<Service, Cause> {
    let connector = http::Connector::new(&client.server, url, &client.notices).await?;
    let auto = ClientLifecycleMode::Auto { preferred_versions: newest(), legacy_version: None };
    let mut attempt = serve(client, connector.transport(), auto).await;
    if attempt.as_ref().is_err_and(|error| error.auth_challenge().is_none()) {
        attempt = serve(client, connector.transport(), ClientLifecycleMode::Initialize).await;
    }
    match attempt {
        Ok(service) => Ok(service),
        Err(ref error) if let Some(challenge) = error.auth_challenge() => {
            Err(login::advice(&client.name, challenge).into())
        }
        Err(error) => dial_old(client, url).await.map_err(|_| match error {
            ClientInitializeError::TransportError { error, .. } => error.error,
            other => other.into(),
        }),
    }
}

async fn dial_old(client: &Client, url: &str) -> Result<Service, Cause> {
    let channel =
        sse::open(client, http::Connector::new(&client.server, url, &client.notices).await?)
            .await?;
    Ok(serve(client, channel, ClientLifecycleMode::Initialize).await?)
}

/// The challenge with which a server refuses a stranger, if it does.
pub(super) async fn challenge_of(connector: &http::Connector) -> Option<String> {
    let auto = ClientLifecycleMode::Auto { preferred_versions: newest(), legacy_version: None };
    let handler = Handler { server: Arc::default(), callers: None };
    let refusal = handler.serve_with_lifecycle(connector.transport(), auto).await.err()?;
    refusal.auth_challenge().map(String::from)
}

fn newest() -> Vec<ProtocolVersion> {
    vec![ProtocolVersion::V_2026_07_28]
}

async fn serve(
    client: &Client,
    transport: impl rmcp::transport::Transport<RoleClient> + 'static,
    lifecycle: ClientLifecycleMode,
) -> Result<Service, ClientInitializeError> {
    let callers = client.surroundings.has_person.then(|| client.callers.clone());
    let handler = Handler { server: client.name.clone(), callers };
    let transport = Guarded::new(transport, client.notices.clone());
    Box::pin(handler.serve_with_lifecycle(transport, lifecycle)).await
}

/// It is boxed because it leads back to [`open`].
fn follow_tools(client: Weak<Client>) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        while let Some(notices) = client.upgrade().map(|it| it.notices.clone()) {
            notices.tools_changed().await;
            if let Some(client) = client.upgrade() {
                // In a task of its own, since this one ends with its connection, which that may replace.
                let _ = tokio::spawn(async move { client.prepared().await }).await;
            }
            sleep(BETWEEN_LISTINGS).await;
        }
    })
}

/// From revision 2026-07-28 a server says that its tools have changed only to those who ask.
async fn subscribe(peer: Peer<RoleClient>) {
    let offers_it = peer.peer_info().is_some_and(|it| {
        let changes = it.capabilities.tools.as_ref().and_then(|tools| tools.list_changed);
        !it.protocol_version.has_initialize() && changes == Some(true)
    });
    while offers_it && !peer.is_transport_closed() {
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = Some(true);
        if let Ok(mut subscription) = peer.listen(filter).await {
            // The transport has noted each already.
            while let Ok(Some(_)) = subscription.next().await {}
        }
        sleep(BETWEEN_SUBSCRIPTIONS).await;
    }
}

struct Handler {
    server: Arc<str>,
    /// `None` if no person can be reached.
    callers: Option<Arc<Callers>>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation = self.callers.as_ref().map(|_| {
            let mut modes = ElicitationCapability::default();
            modes.form = Some(FormElicitationCapability::default());
            modes.url = Some(UrlElicitationCapability::default());
            modes
        });
        ClientConfig::new(capabilities, Implementation::new("deputize", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let callers =
            self.callers.as_ref().ok_or(ErrorData::invalid_request("nobody can be asked", None))?;
        Ok(callers.elicit(&self.server, request).await)
    }
}
