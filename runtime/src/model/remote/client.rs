//! Calls to one A2A agent, with its faults sorted into those that are retried and those that are not.

use std::future::ready;
use std::pin::pin;

use a2a::{
    CancelTaskRequest, GetTaskRequest, Message, SendMessageConfiguration, SendMessageRequest,
    SendMessageResponse, StreamResponse, SubscribeToTaskRequest, Task, TaskStatus, error_code,
    methods,
};
use futures::StreamExt;
use reqwest::StatusCode;
use tokio::sync::OnceCell;
use url::Url;

use super::Remote;
use super::card::Card;
use super::link::{Fault, Link, read_body};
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
        link.call(methods::SEND_MESSAGE, &request).await.map_err(|fault| match fault {
            Fault::Lost
            | Fault::Status(
                StatusCode::INTERNAL_SERVER_ERROR
                | StatusCode::BAD_GATEWAY
                | StatusCode::GATEWAY_TIMEOUT,
            ) if !link.takes_repeats => {
                let what =
                    format_args!("{fault}, and may have taken the task, so that is not sent again");
                self.fault(ModelErrorKind::Rejected, what)
            }
            // Any other error may be the agent's own, and sending again would run it again.
            Fault::Refused(error) if !error.message.ends_with("try again later") => {
                self.fault(ModelErrorKind::Rejected, Fault::Refused(error))
            }
            fault => self.sorted(&fault),
        })
    }

    /// `None` if the agent does not know the task.
    pub(super) async fn get(
        &self,
        task: &str,
        with_history: bool,
    ) -> Result<Option<Task>, ModelError> {
        let link = self.link().await?;
        let history_length = (!with_history).then_some(0);
        let request =
            GetTaskRequest { id: task.into(), history_length, tenant: link.tenant.clone() };
        match self.promptly(link.call(methods::GET_TASK, &request)).await? {
            Err(Fault::Refused(error)) if error.code == error_code::TASK_NOT_FOUND => Ok(None),
            task => task.map(Some).map_err(|fault| self.sorted(&fault)),
        }
    }

    /// A task that has ended needs no cancelling, so that is no error.
    pub(super) async fn cancel(&self, task: &str) -> Result<(), ModelError> {
        let link = self.link().await?;
        let request =
            CancelTaskRequest { id: task.into(), metadata: None, tenant: link.tenant.clone() };
        match self.promptly(link.call::<Task>(methods::CANCEL_TASK, &request)).await? {
            Err(Fault::Refused(error))
                if [error_code::TASK_NOT_FOUND, error_code::TASK_NOT_CANCELABLE]
                    .contains(&error.code) =>
            {
                Ok(())
            }
            cancelled => cancelled.map(drop).map_err(|fault| self.sorted(&fault)),
        }
    }

    /// Follows a task's stream until it shows a status that is `wanted`, or ends. With no stream, that is at once.
    pub(super) async fn follow(&self, task: &str, wanted: impl Fn(&TaskStatus) -> bool) {
        let Some(link) = self.link.get().filter(|it| it.streams) else { return };
        let request = SubscribeToTaskRequest { id: task.into(), tenant: link.tenant.clone() };
        let Ok(updates) = link.subscribe(&request).await else { return };
        let shows_it = |update: StreamResponse| {
            ready(match &update {
                StreamResponse::Task(task) => wanted(&task.status),
                StreamResponse::StatusUpdate(update) => wanted(&update.status),
                _ => false,
            })
        };
        pin!(updates).any(shows_it).await;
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

    /// For a request that is safe to make again.
    fn sorted(&self, fault: &Fault) -> ModelError {
        use ModelErrorKind::{Rejected, Unavailable};
        match fault {
            Fault::Status(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                let advice =
                    if self.token.is_some() { "check its token" } else { "give it a token" };
                self.fault(Rejected, format_args!("{fault}; {advice}"))
            }
            Fault::Status(status)
                if status.is_server_error() || matches!(status.as_u16(), 408 | 429) =>
            {
                self.fault(Unavailable, fault)
            }
            Fault::Refused(error) if error.code == error_code::INTERNAL_ERROR => {
                self.fault(Unavailable, format_args!("is not answering: {}", error.message))
            }
            Fault::NotSent | Fault::Lost => self.fault(Unavailable, fault),
            Fault::Status(_) | Fault::Refused(_) | Fault::Unreadable(_) => {
                self.fault(Rejected, fault)
            }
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
        use ModelErrorKind::{NotConfigured, Rejected, Unreachable};
        let http = crate::support::http::client_for(&self.url)
            .map_err(|error| self.fault(NotConfigured, error))?;
        let read = |source: &KeySource| {
            let unset =
                || format!("needs a token, and {} is not set", source.variable().unwrap_or("it"));
            source.read().ok_or_else(|| self.fault(NotConfigured, unset()))
        };
        let token = self.token.as_ref().map(read).transpose()?;
        let get = async |name: &str| {
            let url = format!("{}/.well-known/{name}", self.url.as_str().trim_end_matches('/'));
            let request = http.get(url).header(a2a::SVC_PARAM_VERSION, a2a::VERSION);
            let request = token.iter().fold(request, |it, Key(token)| it.bearer_auth(token));
            request.send().await.map_err(|_| self.fault(Unreachable, Fault::NotSent))
        };
        let mut response = get("agent-card.json").await?;
        if response.status() == StatusCode::NOT_FOUND {
            // Where it was before 0.3, and some have left it.
            response = get("agent.json").await?;
        }
        if !response.status().is_success() {
            let mut error = self.sorted(&Fault::Status(response.status()));
            error.message = format!("{} (when asked for its agent card)", error.message).into();
            return Err(error);
        }
        let card = read_body(response).await.map_err(|fault| self.sorted(&fault))?;
        let card: Card = serde_json::from_slice(&card)
            .map_err(|_| self.fault(Rejected, "has no readable agent card"))?;
        let interface = card
            .interface()
            .ok_or_else(|| self.fault(Rejected, "does not offer A2A 1.0 or 0.3 over JSON-RPC"))?;
        let named = self.url.join(&interface.url);
        let named = named.map_err(|error| {
            self.fault(Rejected, format_args!("has a bad URL in its card: {error}"))
        })?;
        // Only the path is taken, so that a card cannot send tasks and the token to another host.
        let mut endpoint = self.url.clone();
        endpoint.set_path(named.path());
        let (is_old, streams, takes_repeats) =
            (interface.is_old(), card.streams(), card.takes_repeats());
        Ok(Link { http, endpoint, token, tenant: interface.tenant, is_old, streams, takes_repeats })
    }
}
