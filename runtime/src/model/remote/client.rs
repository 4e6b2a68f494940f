//! Calls to one A2A agent, with its faults sorted into those that are retried and those that are not.

use std::collections::HashMap;

use a2a::{
    A2AError, AgentInterface, CancelTaskRequest, GetTaskRequest, Message, SendMessageConfiguration,
    SendMessageRequest, SendMessageResponse, Task, error_code,
};
use a2a_client::Transport;
use a2a_client::jsonrpc::JsonRpcTransport;
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;

use super::Remote;
use crate::Error;
use crate::model::{ModelError, ModelErrorKind};
use crate::support::access::{Key, KeySource};

const ANSWER_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

pub(super) struct Client {
    name: String,
    url: Url,
    token: Option<KeySource>,
    link: OnceCell<Link>,
}

/// What the agent's card says of how to call it.
struct Link {
    transport: JsonRpcTransport,
    headers: HashMap<String, Vec<String>>,
    tenant: Option<String>,
}

/// Only the part that is needed, so that no other can make a card unreadable.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Card {
    #[serde(default)]
    supported_interfaces: Vec<AgentInterface>,
}

impl Client {
    pub(super) fn new(name: &str, remote: &Remote) -> Result<Self, Error> {
        let (url, token) = (remote.checked_url(name)?, remote.token.clone());
        Ok(Self { name: name.into(), url, token, link: OnceCell::new() })
    }

    pub(super) async fn send(&self, message: Message) -> Result<SendMessageResponse, ModelError> {
        let link = self.link().await?;
        let configuration = Some(SendMessageConfiguration {
            accepted_output_modes: None,
            task_push_notification_config: None,
            history_length: Some(0),
            // The task's id must be in the journal before the wait begins.
            return_immediately: Some(true),
        });
        let request = SendMessageRequest {
            message,
            configuration,
            metadata: None,
            tenant: link.tenant.clone(),
        };
        link.transport.send_message(&link.headers, &request).await.map_err(|error| {
            // Any other error may be the agent's own, and sending again would run it again.
            let was_not_heard = ["HTTP request failed", "failed to parse JSON-RPC response"]
                .iter()
                .any(|it| error.message.starts_with(it));
            self.sorted(&error, was_not_heard || error.message.ends_with("try again later"))
        })
    }

    /// `None` if the agent does not know the task.
    pub(super) async fn get(&self, task: &str) -> Result<Option<Task>, ModelError> {
        let link = self.link().await?;
        let request = GetTaskRequest {
            id: task.into(),
            history_length: Some(0),
            tenant: link.tenant.clone(),
        };
        match self.promptly(link.transport.get_task(&link.headers, &request)).await? {
            Err(error) if error.code == error_code::TASK_NOT_FOUND => Ok(None),
            task => task.map(Some).map_err(|error| self.sorted(&error, true)),
        }
    }

    /// A task that has ended needs no cancelling, so that is no error.
    pub(super) async fn cancel(&self, task: &str) -> Result<(), ModelError> {
        let link = self.link().await?;
        let request =
            CancelTaskRequest { id: task.into(), metadata: None, tenant: link.tenant.clone() };
        match self.promptly(link.transport.cancel_task(&link.headers, &request)).await? {
            Err(error)
                if ![error_code::TASK_NOT_FOUND, error_code::TASK_NOT_CANCELABLE]
                    .contains(&error.code) =>
            {
                Err(self.sorted(&error, true))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn fault(&self, kind: ModelErrorKind, what: impl std::fmt::Display) -> ModelError {
        let mut what = what.to_string();
        if let Some(Key(token)) = self.token.as_ref().and_then(KeySource::read) {
            what = what.replace(&token, "…");
        }
        let what: String =
            what.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(500).collect();
        ModelError::new(kind, format!("the remote {:?} at {} {what}", self.name, self.url))
    }

    /// The client reports a fault of the connection as an internal error.
    fn sorted(&self, error: &A2AError, may_repeat: bool) -> ModelError {
        if may_repeat && error.code == error_code::INTERNAL_ERROR {
            self.fault(
                ModelErrorKind::Unavailable,
                format_args!("is not answering: {}", error.message),
            )
        } else {
            self.fault(ModelErrorKind::Rejected, format_args!("refused: {}", error.message))
        }
    }

    async fn link(&self) -> Result<&Link, ModelError> {
        self.promptly(self.link.get_or_try_init(|| self.read_card())).await?
    }

    /// For all but a send, which an agent may hold open while it works.
    async fn promptly<T>(&self, call: impl Future<Output = T>) -> Result<T, ModelError> {
        tokio::time::timeout(ANSWER_TIMEOUT, call)
            .await
            .map_err(|_| self.fault(ModelErrorKind::Unavailable, "is not answering"))
    }

    async fn read_card(&self) -> Result<Link, ModelError> {
        use ModelErrorKind::{NotConfigured, Rejected, Unavailable, Unreachable};
        let http = crate::support::http::client_for(&self.url)
            .map_err(|error| self.fault(NotConfigured, error))?;
        let mut headers =
            HashMap::from([(a2a::SVC_PARAM_VERSION.to_owned(), vec![a2a::VERSION.to_owned()])]);
        let mut request = http.get(format!(
            "{}/.well-known/agent-card.json",
            self.url.as_str().trim_end_matches('/')
        ));
        if let Some(source) = &self.token {
            let unset =
                || format!("needs a token, and {} is not set", source.variable().unwrap_or("it"));
            let Key(token) = source.read().ok_or_else(|| self.fault(NotConfigured, unset()))?;
            headers.insert("authorization".into(), vec![format!("Bearer {token}")]);
            request = request.bearer_auth(token);
        }
        let response =
            request.send().await.map_err(|_| self.fault(Unreachable, "cannot be reached"))?;
        let status = response.status();
        if !status.is_success() {
            let kind =
                if status.is_server_error() || status == 429 { Unavailable } else { Rejected };
            return Err(
                self.fault(kind, format_args!("answered {status} when asked for its agent card"))
            );
        }
        let card: Card = response
            .json()
            .await
            .map_err(|_| self.fault(Rejected, "has no readable agent card"))?;
        let speaks = |it: &AgentInterface| {
            it.protocol_binding.eq_ignore_ascii_case(a2a::TRANSPORT_PROTOCOL_JSONRPC)
                && it.protocol_version.starts_with('1')
        };
        let interface = card.supported_interfaces.into_iter().find(speaks);
        let interface = interface
            .ok_or_else(|| self.fault(Rejected, "does not offer A2A 1.0 over JSON-RPC"))?;
        // Only the path is taken, so that a card cannot send tasks and the token to another host.
        let mut endpoint = self.url.clone();
        endpoint.set_path(
            self.url
                .join(&interface.url)
                .map_err(|error| {
                    self.fault(Rejected, format_args!("has a bad URL in its card: {error}"))
                })?
                .path(),
        );
        Ok(Link {
            transport: JsonRpcTransport::new(http, endpoint.into()),
            headers,
            tenant: interface.tenant,
        })
    }
}
