//! A request of a conversation, as A2A shows it.

use std::sync::Arc;
use std::time::SystemTime;

use a2a::{
    A2AError, Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent,
    TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use super::protocol_error;
use crate::SessionId;
use crate::serve::contexts::{Context, Contexts, Purpose};
use crate::serve::requests::{RequestEnd, RequestState, Said};

/// A task at one moment.
#[derive(Clone, Debug)]
pub(super) struct Snapshot {
    /// `SESSION:NUMBER`.
    id: String,
    context_id: String,
    state: RequestState,
}

/// A task, with the open context that it is part of.
pub(super) struct OpenTask {
    pub(super) context: Arc<Context>,
    pub(super) state: RequestState,
}

/// How many of a task's last messages a client wants.
pub(super) fn history_length(asked: Option<i32>) -> Result<usize, A2AError> {
    asked
        .map_or(Ok(usize::MAX), usize::try_from)
        .map_err(|_| A2AError::invalid_params("historyLength cannot be negative"))
}

impl OpenTask {
    pub(super) async fn find(
        contexts: &Contexts,
        id: &str,
        purpose: Purpose,
    ) -> Result<Self, A2AError> {
        let unknown = || A2AError::task_not_found(&format!("{id:.80}"));
        let parts =
            id.rsplit_once(':').and_then(|(session, number)| Some((session, number.parse().ok()?)));
        let (session, number) = parts.ok_or_else(unknown)?;
        let context = contexts
            .of_session(session, purpose)
            .await
            .map_err(protocol_error)?
            .ok_or_else(unknown)?;
        let state = context.conversation.read(|it| it.get(number)).await.map_err(protocol_error)?;
        Ok(Self { state: state.ok_or_else(unknown)?, context })
    }

    pub(super) fn has_ended(&self) -> bool {
        !matches!(self.state.request.answer, None | Some(RequestEnd::Asks { .. }))
    }

    pub(super) fn now(&self) -> Snapshot {
        Snapshot::new(self.context.conversation.session.id(), &self.context.id, self.state.clone())
    }

    /// The task once it has ended or needs input.
    pub(super) async fn settled(mut self) -> Result<Snapshot, A2AError> {
        (self.state, _) =
            self.context.conversation.settled(self.state.number).await.map_err(protocol_error)?;
        Ok(self.now())
    }

    /// The task as it stands, then each step, then its answer and its last status.
    pub(super) fn updates(
        self,
        history: usize,
    ) -> BoxStream<'static, Result<StreamResponse, A2AError>> {
        let now = self.now();
        let first = stream::iter([Ok(StreamResponse::Task(now.task(history)))]);
        if self.state.request.answer.is_some() {
            return first.boxed();
        }
        let steps = self.context.conversation.progress(&self.state).map(move |line| {
            let message = Some(now.message(a2a::new_message_id(), Role::Agent, &line));
            Ok(now.update(TaskStatus {
                state: TaskState::Working,
                message,
                timestamp: Some(SystemTime::now().into()),
            }))
        });
        let last = stream::once(self.settled()).flat_map(|settled| {
            stream::iter(
                settled.map_or_else(|error| vec![Err(error)], |it| it.ending().map(Ok).collect()),
            )
        });
        first.chain(steps).chain(last).boxed()
    }
}

impl Snapshot {
    pub(super) fn new(session: &SessionId, context_id: &str, state: RequestState) -> Self {
        Self { id: format!("{session}:{}", state.number), context_id: context_id.into(), state }
    }

    pub(super) fn task(&self, history_length: usize) -> Task {
        let request = &self.state.request;
        let (state, said, answer) = match &request.answer {
            None => (TaskState::Working, None, None),
            Some(RequestEnd::Done(text)) => (TaskState::Completed, None, Some(text)),
            Some(RequestEnd::Asks { text, .. }) => (TaskState::InputRequired, Some(text), None),
            Some(RequestEnd::Stopped(text)) => (TaskState::Canceled, Some(text), None),
            Some(RequestEnd::Failed(text)) => (TaskState::Failed, Some(text), None),
        };
        // A question is the last of the history already.
        let place = request.history.len() + usize::from(state != TaskState::InputRequired);
        let message = said.map(|text| self.message(self.message_id(place), Role::Agent, text));
        let artifact = |text: &Arc<str>| Artifact {
            artifact_id: "answer".into(),
            name: None,
            description: None,
            parts: vec![Part::text(&**text)],
            metadata: None,
            extensions: None,
        };
        let history =
            (1..).zip(&request.history).skip(request.history.len().saturating_sub(history_length));
        Task {
            id: self.id.clone(),
            context_id: self.context_id.clone(),
            status: TaskStatus {
                state,
                message,
                timestamp: Some(SystemTime::from(request.changed_at).into()),
            },
            artifacts: answer.map(|text| vec![artifact(text)]),
            history: Some(history.map(|(place, said)| self.past_message(place, said)).collect()),
            metadata: None,
        }
    }

    fn ending(&self) -> impl Iterator<Item = StreamResponse> {
        let Task { id, context_id, status, artifacts, .. } = self.task(0);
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

    fn message_id(&self, place: usize) -> String {
        format!("{}:{place}", self.id)
    }

    fn past_message(&self, place: usize, said: &Said) -> Message {
        let own_id =
            said.key.as_ref().and_then(|key| key.split_once('#')).map(|(_, id)| id.to_owned());
        let role = if said.is_clients { Role::User } else { Role::Agent };
        self.message(own_id.unwrap_or_else(|| self.message_id(place)), role, &said.text)
    }

    fn message(&self, message_id: String, role: Role, text: &str) -> Message {
        let (task_id, context_id) = (Some(self.id.clone()), Some(self.context_id.clone()));
        Message { message_id, task_id, context_id, ..Message::new(role, vec![Part::text(text)]) }
    }

    fn update(&self, status: TaskStatus) -> StreamResponse {
        let (task_id, context_id) = (self.id.clone(), self.context_id.clone());
        StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
            task_id,
            context_id,
            status,
            metadata: None,
        })
    }
}
