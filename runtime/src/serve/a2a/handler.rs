//! The A2A methods.

use std::sync::Arc;

use a2a::{
    A2AError, AgentCard, CancelTaskRequest, DeleteTaskPushNotificationConfigRequest,
    GetExtendedAgentCardRequest, GetTaskPushNotificationConfigRequest, GetTaskRequest,
    ListTaskPushNotificationConfigsRequest, ListTaskPushNotificationConfigsResponse,
    ListTasksRequest, ListTasksResponse, SendMessageRequest, SendMessageResponse, StreamResponse,
    SubscribeToTaskRequest, Task, TaskPushNotificationConfig,
};
use a2a_server::{RequestHandler, ServiceParams};
use futures::stream::BoxStream;

use super::message::Incoming;
use super::task::{OpenTask, history_length};
use super::{list, protocol_error};
use crate::serve::contexts::{Contexts, Purpose};
use crate::serve::state::ServerState;

const MAX_CONTEXT_ID_BYTES: usize = 256;

type Answered<T> = Result<T, A2AError>;

pub(super) struct Handler {
    server: Arc<ServerState>,
    contexts: Contexts,
}

impl Handler {
    pub(super) fn new(server: Arc<ServerState>) -> Self {
        Self { contexts: Contexts::new(server.clone(), "a2a"), server }
    }

    /// A message that is sent again, with the same id and text, finds its task and starts nothing.
    async fn accept(&self, request: SendMessageRequest) -> Answered<OpenTask> {
        let (message, given) =
            (request.message, |id: Option<String>| id.filter(|id| !id.is_empty()));
        if request.configuration.is_some_and(|it| it.task_push_notification_config.is_some()) {
            return Err(A2AError::push_notification_not_supported());
        }
        let Incoming { text, files, digest } = Incoming::of(&message)?;
        let (key, context_id) =
            (format!("{digest}#{}", message.message_id), given(message.context_id));
        if context_id.as_ref().is_some_and(|id| id.len() > MAX_CONTEXT_ID_BYTES) {
            return Err(A2AError::invalid_params("the contextId is past the limit of 256 bytes"));
        }
        let context = if let Some(task) = given(message.task_id) {
            let task = OpenTask::find(&self.contexts, &task, Purpose::Work).await?;
            if context_id.is_some_and(|id| id != task.context.id) {
                return Err(A2AError::invalid_params("the task belongs to another context"));
            }
            let is_repeat = task.context.conversation.read(|it| it.with_key(&key).is_some()).await;
            if task.has_ended() && !is_repeat.map_err(protocol_error)? {
                return Err(A2AError::unsupported_operation(
                    "the task has ended; send the message with only its contextId",
                ));
            }
            task.context
        } else {
            let collaborator = self
                .server
                .addressed(request.tenant.as_deref())
                .map_err(A2AError::invalid_params)?;
            self.contexts
                .open(&collaborator.name, context_id.unwrap_or(digest))
                .await
                .map_err(protocol_error)?
        };
        let state = context.conversation.say(text, files, key).await.map_err(protocol_error)?;
        Ok(OpenTask { context, state })
    }
}

fn history_of(request: &SendMessageRequest) -> Answered<usize> {
    history_length(request.configuration.as_ref().and_then(|it| it.history_length))
}

#[async_trait::async_trait]
impl RequestHandler for Handler {
    async fn send_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Answered<SendMessageResponse> {
        let waits =
            request.configuration.as_ref().and_then(|it| it.return_immediately) != Some(true);
        let (history, task) = (history_of(&request)?, self.accept(request).await?);
        Ok(SendMessageResponse::Task(
            if waits { task.settled().await? } else { task.now() }.task(history),
        ))
    }

    async fn send_streaming_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Answered<BoxStream<'static, Answered<StreamResponse>>> {
        let history = history_of(&request)?;
        Ok(self.accept(request).await?.updates(history))
    }

    async fn get_task(&self, _: &ServiceParams, request: GetTaskRequest) -> Answered<Task> {
        let history = history_length(request.history_length)?;
        Ok(OpenTask::find(&self.contexts, &request.id, Purpose::Read).await?.now().task(history))
    }

    async fn cancel_task(&self, _: &ServiceParams, request: CancelTaskRequest) -> Answered<Task> {
        let task = OpenTask::find(&self.contexts, &request.id, Purpose::Read).await?;
        if task.has_ended() {
            return Err(A2AError::task_not_cancelable(&request.id));
        }
        task.context.conversation.cancel(&task.state).await.map_err(protocol_error)?;
        Ok(task.settled().await?.task(usize::MAX))
    }

    async fn subscribe_to_task(
        &self,
        _: &ServiceParams,
        request: SubscribeToTaskRequest,
    ) -> Answered<BoxStream<'static, Answered<StreamResponse>>> {
        match OpenTask::find(&self.contexts, &request.id, Purpose::Read).await? {
            task if task.has_ended() => {
                Err(A2AError::unsupported_operation("the task has ended; get it instead"))
            }
            task => Ok(task.updates(usize::MAX)),
        }
    }

    async fn list_tasks(
        &self,
        _: &ServiceParams,
        request: ListTasksRequest,
    ) -> Answered<ListTasksResponse> {
        let collaborator =
            self.server.addressed(request.tenant.as_deref()).map_err(A2AError::invalid_params)?;
        list::tasks(&self.contexts, &collaborator.name, request).await
    }

    async fn create_push_config(
        &self,
        _: &ServiceParams,
        _: TaskPushNotificationConfig,
    ) -> Answered<TaskPushNotificationConfig> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_push_config(
        &self,
        _: &ServiceParams,
        _: GetTaskPushNotificationConfigRequest,
    ) -> Answered<TaskPushNotificationConfig> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn list_push_configs(
        &self,
        _: &ServiceParams,
        _: ListTaskPushNotificationConfigsRequest,
    ) -> Answered<ListTaskPushNotificationConfigsResponse> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn delete_push_config(
        &self,
        _: &ServiceParams,
        _: DeleteTaskPushNotificationConfigRequest,
    ) -> Answered<()> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_extended_agent_card(
        &self,
        _: &ServiceParams,
        _: GetExtendedAgentCardRequest,
    ) -> Answered<AgentCard> {
        Err(A2AError::unsupported_operation("there is no extended card"))
    }
}
