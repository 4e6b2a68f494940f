//! A request of a conversation, as A2A shows it.

use std::sync::Arc;

use a2a::{
    A2AError, Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent,
    TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use super::contexts::{Context, Contexts, Purpose};
use super::protocol_error;
use crate::serve::conversation::{RequestEnd, RequestState};

/// A task at one moment. Its id is `SESSION:NUMBER`.
#[derive(Clone, Debug)]
pub(super) struct Snapshot {
    pub(super) context: Arc<Context>,
    pub(super) state: RequestState,
}

impl Snapshot {
    pub(super) async fn find(
        contexts: &Contexts,
        id: &str,
        purpose: Purpose,
    ) -> Result<Self, A2AError> {
        let unknown = || A2AError::task_not_found(&id.chars().take(80).collect::<String>());
        let (session, number) = id
            .rsplit_once(':')
            .and_then(|(session, number)| Some((session, number.parse().ok()?)))
            .ok_or_else(unknown)?;
        let context = contexts.of_session(session, purpose).await?.ok_or_else(unknown)?;
        let state = context
            .conversation
            .request_state(number)
            .await
            .map_err(protocol_error)?
            .ok_or_else(unknown)?;
        Ok(Self { context, state })
    }

    pub(super) fn has_ended(&self) -> bool {
        !matches!(self.state.answer, None | Some(RequestEnd::Asks { .. }))
    }

    /// The task once it has ended or needs input.
    pub(super) async fn settled(mut self) -> Result<Self, A2AError> {
        self.state.answer = Some(
            self.context.conversation.answer(self.state.number).await.map_err(protocol_error)?,
        );
        Ok(self)
    }

    pub(super) fn task(&self) -> Task {
        let (status, artifact) = match &self.state.answer {
            None => (self.status(TaskState::Working, None), None),
            Some(RequestEnd::Done(text)) => (self.status(TaskState::Completed, None), Some(text)),
            Some(RequestEnd::Asks { text, .. }) => {
                (self.status(TaskState::InputRequired, Some(text)), None)
            }
            Some(RequestEnd::Stopped(text)) => (self.status(TaskState::Canceled, Some(text)), None),
            Some(RequestEnd::Failed(text)) => (self.status(TaskState::Failed, Some(text)), None),
        };
        let artifacts = artifact.map(|text| {
            vec![Artifact {
                artifact_id: "answer".into(),
                name: None,
                description: None,
                parts: vec![Part::text(&**text)],
                metadata: None,
                extensions: None,
            }]
        });
        Task {
            id: self.id(),
            context_id: self.context.id.clone(),
            status,
            artifacts,
            history: None,
            metadata: None,
        }
    }

    /// The task as it stands, then each step, then its answer and its last status.
    pub(super) fn updates(self) -> BoxStream<'static, Result<StreamResponse, A2AError>> {
        let first = stream::iter([Ok(StreamResponse::Task(self.task()))]);
        if self.state.answer.is_some() {
            return first.boxed();
        }
        let working = self.clone();
        let steps =
            self.context.conversation.progress(&self.state).map(move |line| {
                Ok(working.update(working.status(TaskState::Working, Some(&line))))
            });
        let last = stream::once(self.settled()).flat_map(|settled| {
            stream::iter(
                settled.map_or_else(|error| vec![Err(error)], |it| it.ending().map(Ok).collect()),
            )
        });
        first.chain(steps).chain(last).boxed()
    }

    fn ending(&self) -> impl Iterator<Item = StreamResponse> {
        let Task { id, context_id, status, artifacts, .. } = self.task();
        let whole = move |artifact| {
            StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id: id.clone(),
                context_id: context_id.clone(),
                artifact,
                append: None,
                last_chunk: Some(true),
                metadata: None,
            })
        };
        artifacts.into_iter().flatten().map(whole).chain([self.update(status)])
    }

    fn id(&self) -> String {
        format!("{}:{}", self.context.conversation.session.id(), self.state.number)
    }

    fn status(&self, state: TaskState, text: Option<&String>) -> TaskStatus {
        let message = text.map(|text| {
            let mut message = Message::new(Role::Agent, vec![Part::text(text)]);
            (message.task_id, message.context_id) =
                (Some(self.id()), Some(self.context.id.clone()));
            message
        });
        TaskStatus { state, message, timestamp: None }
    }

    fn update(&self, status: TaskStatus) -> StreamResponse {
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id: self.id(),
            context_id: self.context.id.clone(),
            status,
            metadata: None,
        })
    }
}
