//! The connection to Temporal, and what is said to sessions through it.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use temporalio_client::errors::WorkflowInteractionError;
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions,
    WorkflowDescribeOptions, WorkflowSignalOptions,
};

use super::attempt::HEARTBEAT;
use super::job::Signal;
use super::payload::{
    self, MAX_HISTORY_BYTES, MAX_HISTORY_EVENTS, MAX_PAYLOAD_BYTES, MAX_VALUE_BYTES,
};
use super::placement::Placement;
use super::{SubmitRequest, SubmittedWorkflow, Worker};
use crate::support::access::{Key, checked_url};
use crate::{Error, Runtime, SessionId};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a Temporal server is, and how sessions are placed on it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Temporal {
    address: String,
    namespace: String,
    pub(super) queue: String,
    api_key: Option<Key>,
    root_certificate: Option<String>,
    client_certificate: Option<(String, Key)>,
    pub(super) heartbeat_timeout: Duration,
}

impl Temporal {
    /// The server at `HOST:PORT`, or with TLS at `https://HOST:PORT`.
    pub fn new(address: impl AsRef<str>) -> Self {
        let address = address.as_ref().trim();
        let address =
            if address.contains("://") { address.into() } else { format!("http://{address}") };
        Self {
            address,
            namespace: "default".into(),
            queue: "deputize".into(),
            api_key: None,
            root_certificate: None,
            client_certificate: None,
            heartbeat_timeout: Duration::from_secs(15),
        }
    }

    /// Sets the namespace. The default is `default`.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Sets the task queue, whose workers must all be set up alike. The default is `deputize`.
    pub fn queue(self, queue: impl Into<String>) -> Self {
        Self { queue: queue.into(), ..self }
    }

    /// Gives the server's API key.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(Key(key.into())), ..self }
    }

    /// Verifies the server against this authority's certificate, in PEM, and not the system's roots.
    pub fn root_certificate(self, pem: impl Into<String>) -> Self {
        Self { root_certificate: Some(pem.into()), ..self }
    }

    /// Shows this certificate to a server that asks for one. Both are in PEM.
    pub fn client_certificate(
        self,
        certificate: impl Into<String>,
        key: impl Into<String>,
    ) -> Self {
        Self { client_certificate: Some((certificate.into(), Key(key.into()))), ..self }
    }

    fn tls(&self) -> TlsOptions {
        let identity = self.client_certificate.clone().map(|(certificate, Key(key))| {
            ClientTlsOptions::builder()
                .client_cert(certificate.into_bytes())
                .client_private_key(key.into_bytes())
                .build()
        });
        let root = self.root_certificate.clone().map(String::into_bytes);
        TlsOptions::builder()
            .maybe_server_root_ca_cert(root)
            .maybe_client_tls_options(identity)
            .build()
    }

    /// Sets how long the worker of what is submitted from here may be silent before another takes
    /// over, and how long a worker here keeps its sessions when it cannot reach the journal. The default is 15 seconds, and it is kept between 3 seconds and a day.
    pub fn heartbeat_timeout(self, timeout: Duration) -> Self {
        Self { heartbeat_timeout: timeout.clamp(HEARTBEAT * 3, Duration::from_hours(24)), ..self }
    }
}

/// A runtime's way to the workers that share its journal. Clones share their connection.
#[derive(Clone)]
pub struct Cluster {
    pub(super) runtime: Runtime,
    pub(super) temporal: Temporal,
    pub(super) client: Client,
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cluster").field("temporal", &self.temporal).finish_non_exhaustive()
    }
}

impl Cluster {
    /// Connects to Temporal. The runtime needs the journal that the whole cluster shares, and if it is
    /// only to submit, nothing else.
    pub async fn connect(runtime: &Runtime, temporal: Temporal) -> Result<Self, Error> {
        runtime.journal()?;
        let url = checked_url(&temporal.address)
            .map_err(|cause| Error::setting("Temporal's address", cause))?;
        let has_certificates =
            temporal.root_certificate.is_some() || temporal.client_certificate.is_some();
        if has_certificates && url.scheme() != "https" {
            return Err(Error::setting(
                "Temporal's address",
                "with a certificate it must begin with https://",
            ));
        }
        let refuse = |cause: String| Error::Temporal {
            address: url.authority().into(),
            cause: format!("cannot be reached: {cause}"),
        };
        let options = ConnectionOptions::new(url.clone())
            .identity(format!("deputize-{}", std::process::id()))
            .maybe_tls_options((url.scheme() == "https").then(|| temporal.tls()))
            .maybe_api_key(temporal.api_key.clone().map(|Key(key)| key));
        let connection =
            tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(Connection::connect(options.build())))
                .await;
        let connection = connection
            .map_err(|_| refuse("it gave no answer for 10s".into()))?
            .map_err(|error| refuse(root_cause(&error)))?;
        let client = Client::new(connection, ClientOptions::new(&temporal.namespace).build())
            .map_err(|error| refuse(root_cause(&error)))?;
        Ok(Self { runtime: runtime.clone(), temporal, client })
    }

    /// Begins to describe a worker in this process.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// Queues a prompt for a session, which is started if it does not exist. Its turns run one at a
    /// time, in order. When this returns, the prompt will run even if this process ends.
    pub fn submit(&self, session: impl Into<String>, prompt: impl Into<String>) -> SubmitRequest {
        SubmitRequest::new(self.clone(), session.into(), prompt.into())
    }

    /// Has a worker run the durable workflow that it [knows by this name](Worker::workflow). If the id
    /// exists, this attaches to that workflow instead.
    pub async fn submit_workflow<O: DeserializeOwned>(
        &self,
        name: &str,
        id: impl AsRef<str>,
        input: impl Serialize,
    ) -> Result<SubmittedWorkflow<O>, Error> {
        let id: SessionId = id.as_ref().parse()?;
        let input = json_value(&id, "its input", &input)?;
        SubmittedWorkflow::submit(self.clone(), id, name, input).await
    }

    /// Gives a value to the step of a submitted workflow that [waits](crate::workflow::Flow::signal)
    /// for this name, now or later.
    pub async fn signal(
        &self,
        workflow: impl AsRef<str>,
        name: &str,
        value: impl Serialize,
    ) -> Result<(), Error> {
        let id: SessionId = workflow.as_ref().parse()?;
        let signal = Signal { name: name.into(), value: json_value(&id, "the signal", &value)? };
        self.check_room(&id, "the signal", &signal).await?;
        let placement = self.client.get_workflow_handle::<Placement>(id.as_str());
        if self.reached(
            placement.signal(Placement::signal, signal, WorkflowSignalOptions::default()).await,
        )? {
            return Ok(());
        }
        Err(Error::WorkflowRefused {
            workflow: id.to_string(),
            cause: "it is not running, and takes no signals".into(),
        })
    }

    /// Interrupts a session's turn and drops those that are queued, or cancels a workflow. Its schedules
    /// no longer wake it, until its next turn. This does not wait, and says whether anything was at work.
    pub async fn cancel(&self, session: impl AsRef<str>) -> Result<bool, Error> {
        let placement = self
            .client
            .get_workflow_handle::<Placement>(session.as_ref().parse::<SessionId>()?.as_str());
        self.reached(
            placement.signal(Placement::cancel, (), WorkflowSignalOptions::default()).await,
        )
    }

    /// Refuses what Temporal would take now and choke on later.
    pub(super) async fn check_room(
        &self,
        session: &SessionId,
        what: &str,
        payload: &(impl Serialize + Sync),
    ) -> Result<(), Error> {
        let refuse = |cause: String| Err(Error::NotRun { session: session.clone(), cause });
        if payload::bytes(payload) > MAX_PAYLOAD_BYTES {
            return refuse(format!(
                "{what} is past Temporal's limit of 2 MiB once it is escaped as JSON"
            ));
        }
        let placement = self.client.get_workflow_handle::<Placement>(session.as_str());
        let described = match placement.describe(WorkflowDescribeOptions::default()).await {
            Ok(described) => described.into_raw().workflow_execution_info.unwrap_or_default(),
            Err(WorkflowInteractionError::NotFound(_)) => return Ok(()),
            Err(error) => {
                return Err(self.fault(format_args!("did not take {what}: {}", root_cause(&error))));
            }
        };
        let is_full = described.history_size_bytes > MAX_HISTORY_BYTES
            || described.history_length > MAX_HISTORY_EVENTS;
        if is_full && described.close_time.is_none() {
            return refuse(format!(
                "too much is queued for it; send {what} again when it has caught up"
            ));
        }
        Ok(())
    }

    pub(super) fn fault(&self, what: impl std::fmt::Display) -> Error {
        let address = self.temporal.address.split_once("://").map_or("", |(_, rest)| rest).into();
        Error::Temporal { address, cause: what.to_string() }
    }

    fn reached(&self, signalled: Result<(), WorkflowInteractionError>) -> Result<bool, Error> {
        match signalled {
            Ok(()) => Ok(true),
            Err(WorkflowInteractionError::NotFound(_)) => Ok(false),
            Err(error) => {
                Err(self.fault(format_args!("did not take the request: {}", root_cause(&error))))
            }
        }
    }
}

fn json_value(
    id: &SessionId,
    what: &str,
    value: &impl Serialize,
) -> Result<std::sync::Arc<serde_json::Value>, Error> {
    let fits = |value: std::sync::Arc<serde_json::Value>| {
        if payload::bytes(&value) <= MAX_VALUE_BYTES {
            Ok(value)
        } else {
            Err("it is past the limit of 1 MiB as JSON".to_owned())
        }
    };
    crate::runtime::workflow::encode(value).and_then(fits).map_err(|cause| Error::WorkflowRefused {
        workflow: id.to_string(),
        cause: format!("{what} cannot be stored: {cause}"),
    })
}

/// The outer errors of gRPC only repeat the innermost, in debug form.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |&it| it.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}
