//! The A2A methods.

use std::sync::Arc;

use a2a::{
    A2AError, AgentCard, CancelTaskRequest, DeleteTaskPushNotificationConfigRequest,
    GetExtendedAgentCardRequest, GetTaskPushNotificationConfigRequest, GetTaskRequest,
    ListTaskPushNotificationConfigsRequest, ListTaskPushNotificationConfigsResponse,
    ListTasksRequest, ListTasksResponse, Part, PartContent, SendMessageRequest,
    SendMessageResponse, StreamResponse, SubscribeToTaskRequest, Task, TaskPushNotificationConfig,
};
use a2a_server::{RequestHandler, ServiceParams};
use deputize_actors::protocol::check_text;
use futures::stream::BoxStream;

use super::contexts::{Contexts, Purpose, digest};
use super::protocol_error;
use super::task::Snapshot;
use crate::serve::state::ServerState;

const MAX_CONTEXT_ID_BYTES: usize = 256;

type Answered<T> = Result<T, A2AError>;

pub(super) struct Handler {
    server: Arc<ServerState>,
    contexts: Contexts,
}

impl Handler {
    pub(super) fn new(server: Arc<ServerState>) -> Self {
        Self { contexts: Contexts::new(server.clone()), server }
    }

    /// A message that is sent again, with the same id and text, finds its task and starts nothing.
    async fn accept(&self, request: SendMessageRequest) -> Answered<Snapshot> {
        let (message, given) =
            (request.message, |id: Option<String>| id.filter(|id| !id.is_empty()));
        if request.configuration.is_some_and(|it| it.task_push_notification_config.is_some()) {
            return Err(A2AError::push_notification_not_supported());
        }
        let text = text_of(&message.parts)?;
        if message.message_id.is_empty() {
            return Err(A2AError::invalid_params("the message has no messageId"));
        }
        let (key, context_id) = (digest(&[&message.message_id, &text]), given(message.context_id));
        if context_id.as_ref().is_some_and(|id| id.len() > MAX_CONTEXT_ID_BYTES) {
            return Err(A2AError::invalid_params("the contextId is past the limit of 256 bytes"));
        }
        let context = if let Some(task) = given(message.task_id) {
            let task = Snapshot::find(&self.contexts, &task, Purpose::Work).await?;
            if context_id.is_some_and(|id| id != task.context.id) {
                return Err(A2AError::invalid_params("the task belongs to another context"));
            }
            if task.has_ended() && !task.context.conversation.has_heard(&key).await {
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
                .open(&collaborator.name, context_id.unwrap_or_else(|| key.clone()))
                .await?
        };
        let state = context.conversation.say(text, key).await.map_err(protocol_error)?;
        Ok(Snapshot { context, state })
    }
}

/// Checked here, so that a message that will be refused begins no session.
fn text_of(parts: &[Part]) -> Answered<String> {
    let text = |part: &Part| match &part.content {
        PartContent::Text(text) => Ok(text.clone()),
        PartContent::Data(data) => Ok(data.to_string()),
        PartContent::Raw(_) | PartContent::Url(_) => Err(A2AError::content_type_not_supported()),
    };
    let text = parts.iter().map(text).collect::<Answered<Vec<_>>>()?.join("\n");
    check_text("the message", &text).map_err(|refusal| protocol_error(refusal.into()))?;
    Ok(text)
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
        let task = self.accept(request).await?;
        Ok(SendMessageResponse::Task(if waits { task.settled().await? } else { task }.task()))
    }

    async fn send_streaming_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Answered<BoxStream<'static, Answered<StreamResponse>>> {
        Ok(self.accept(request).await?.updates())
    }

    async fn get_task(&self, _: &ServiceParams, request: GetTaskRequest) -> Answered<Task> {
        Ok(Snapshot::find(&self.contexts, &request.id, Purpose::Read).await?.task())
    }

    async fn cancel_task(&self, _: &ServiceParams, request: CancelTaskRequest) -> Answered<Task> {
        let task = Snapshot::find(&self.contexts, &request.id, Purpose::Read).await?;
        if task.has_ended() {
            return Err(A2AError::task_not_cancelable(&request.id));
        }
        task.context.conversation.cancel(&task.state).await.map_err(protocol_error)?;
        Ok(task.settled().await?.task())
    }

    async fn subscribe_to_task(
        &self,
        _: &ServiceParams,
        request: SubscribeToTaskRequest,
    ) -> Answered<BoxStream<'static, Answered<StreamResponse>>> {
        match Snapshot::find(&self.contexts, &request.id, Purpose::Read).await? {
            task if task.has_ended() => {
                Err(A2AError::unsupported_operation("the task has ended; get it instead"))
            }
            task => Ok(task.updates()),
        }
    }

    async fn list_tasks(
        &self,
        _: &ServiceParams,
        _: ListTasksRequest,
    ) -> Answered<ListTasksResponse> {
        Err(A2AError::unsupported_operation(
            "tasks are not listed, since clients are not told apart",
        ))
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
