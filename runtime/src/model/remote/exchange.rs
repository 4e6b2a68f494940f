//! One model call of a remote delegate: send its new mail, or find the task that already has it, and
//! wait for the answer.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use a2a::{Part, PartContent, Role, SendMessageResponse, Task, TaskState, TaskStatus};
use deputize_actors::port::Remotes;
use deputize_actors::protocol::{RemoteProgress, RemoteTask};
use futures::FutureExt;
use futures::future::{BoxFuture, FusedFuture};
use serde_json::json;

use super::client::Client;
use crate::model::{
    DeltaSink, Message, Model, ModelError, ModelErrorKind, ModelName, Reply, Request,
};

/// A task with no stream is polled.
const FIRST_POLL: Duration = Duration::from_millis(25);
const LONGEST_POLL: Duration = Duration::from_secs(2);
/// A stream can miss an update, or die in silence, so its task is looked at now and then.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const LONGEST_LOOK: Duration = Duration::from_secs(30);
const RECALL_TIMEOUT: Duration = Duration::from_secs(5);

/// By the remote's name.
pub(super) struct Clients(pub(super) BTreeMap<String, Arc<Client>>);

impl Model for Clients {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        let name = request.model().name();
        let client = self.0.get(name).ok_or_else(|| {
            ModelError::new(
                ModelErrorKind::NotConfigured,
                format!("this runtime has no remote named {name:?}; add it"),
            )
        })?;
        Exchange { client, request, deltas }.run().await.map_err(|mut error| {
            // It has answered before, if only to an earlier process, so its address is right.
            if error.kind == ModelErrorKind::Unreachable && request.remote_progress().is_some() {
                error.kind = ModelErrorKind::Unavailable;
            }
            error
        })
    }
}

impl Remotes for Clients {
    fn cancel(
        &self,
        remote: &ModelName,
        task: Arc<RemoteTask>,
    ) -> BoxFuture<'static, Result<(), String>> {
        let client = self.0.get(remote.name()).cloned();
        Box::pin(async move {
            let Some((client, id)) = client.zip(task.task.as_ref()) else { return Ok(()) };
            let cancelled = tokio::time::timeout(RECALL_TIMEOUT, client.cancel(id)).await;
            let cancelled = cancelled
                .unwrap_or_else(|_| Err(client.fault(ModelErrorKind::Stalled, "is not answering")));
            cancelled.map_err(|error| format!("the task {id} may still be running: {error}"))
        })
    }
}

struct Exchange<'a> {
    client: &'a Client,
    request: &'a Request,
    deltas: &'a DeltaSink,
}

impl Exchange<'_> {
    async fn run(&self) -> Result<Reply, ModelError> {
        let earlier = match self.request.remote_progress().and_then(|it| it.remote.task.as_ref()) {
            Some(id) => self.client.get(id, false).await?,
            None => None,
        };
        let progress = self.request.remote_progress();
        let Some(mut message) = self.unsent(progress) else {
            return self.wait(earlier.ok_or_else(|| self.forgotten())?, None).await;
        };
        let mut answered = None;
        match earlier {
            Some(task) if task.status.state == TaskState::InputRequired => {
                (message.task_id, answered) = (Some(task.id), Some(task.status));
            }
            // Its run was cut short here, and the remote could not be told.
            Some(task) if !task.status.state.is_terminal() && !self.is_retry_of(&task) => {
                self.client.cancel(&task.id).await?;
            }
            // It has forgotten the conversation, so it is told all of it again.
            None if progress.is_some_and(|it| it.remote.task.is_some()) => {
                message = self.unsent(None).unwrap_or(message);
            }
            _ => {}
        }
        match self.client.send(message).await? {
            SendMessageResponse::Task(task) => self.wait(task, answered).await,
            SendMessageResponse::Message(message) => {
                self.deltas.attach(RemoteTask::new(None, message.context_id.as_deref()));
                Ok(Reply::text(text_of(&message.parts)))
            }
        }
    }

    /// Whether the task may be at work on this very mail, sent by an attempt that was never recorded.
    fn is_retry_of(&self, task: &Task) -> bool {
        let asked = self.request.last_results().iter().any(|result| &*result.name == "AskParent");
        asked && task.status.state != TaskState::AuthRequired
    }

    /// The mail that the remote has not been sent, under an id that is the same at every attempt.
    fn unsent(&self, progress: Option<&RemoteProgress>) -> Option<a2a::Message> {
        let unsent = self.request.messages().iter().skip(progress.map_or(0, |it| it.sent));
        let mail = unsent.clone().filter_map(|message| match message {
            Message::User(text) => Some(&**text),
            _ => None,
        });
        let files = unsent.flat_map(Message::attachments).filter_map(|file| {
            let part = Part::raw(file.bytes()?.to_vec());
            Some(part.with_media_type(file.media_type().to_string()).with_filename(file.name()))
        });
        let prompt =
            Some(self.request.system().trim()).filter(|it| progress.is_none() && !it.is_empty());
        let texts: Vec<&str> = prompt.into_iter().chain(mail).collect();
        let mut message = a2a::Message::new(
            Role::User,
            [Part::text(texts.join("\n\n"))].into_iter().chain(files).collect(),
        );
        message.message_id = self.request.key();
        message.context_id = progress.and_then(|it| it.remote.context.as_deref()).map(String::from);
        (!texts.is_empty()).then_some(message)
    }

    /// `answered` is the status whose question was just answered, which may show for a moment more.
    async fn wait(
        &self,
        mut task: Task,
        answered: Option<TaskStatus>,
    ) -> Result<Reply, ModelError> {
        self.deltas.attach(RemoteTask::new(Some(&task.id), Some(&task.context_id)));
        let is_news =
            |status: &TaskStatus| has_settled(status) && answered.as_ref() != Some(status);
        let id = task.id.clone();
        let (mut stream, mut pause) = (pin!(self.client.follow(&id, is_news).fuse()), FIRST_LOOK);
        while !is_news(&task.status) {
            let is_alive = answered.as_ref() != Some(&task.status);
            tokio::select! {
                biased;
                () = &mut stream, if !stream.is_terminated() => pause = FIRST_POLL,
                () = self.sit_out(pause, is_alive) => {
                    pause = if stream.is_terminated() { (pause * 5 / 4).min(LONGEST_POLL) } else { (pause * 4).min(LONGEST_LOOK) };
                }
            }
            task = self.client.get(&id, false).await?.ok_or_else(|| self.forgotten())?;
        }
        if task.status.state == TaskState::Completed && answer_of(&task).is_empty() {
            task = self.client.get(&id, true).await?.unwrap_or(task);
        }
        self.ending(&task)
    }

    /// Waits, and meanwhile keeps the stall timer off a task that `is_alive`.
    async fn sit_out(&self, mut pause: Duration, is_alive: bool) {
        while !pause.is_zero() {
            if is_alive {
                self.deltas.alive();
            }
            tokio::time::sleep(pause.min(FIRST_LOOK)).await;
            pause = pause.saturating_sub(FIRST_LOOK);
        }
    }

    fn ending(&self, task: &Task) -> Result<Reply, ModelError> {
        let said = answer_of(task);
        let failed = |how: &str| {
            let what = format!("{how}: {said}");
            Err(self.client.fault(ModelErrorKind::Rejected, what.trim_end_matches([':', ' '])))
        };
        match task.status.state {
            TaskState::Completed => Ok(Reply::text(said)),
            TaskState::InputRequired => {
                let question =
                    if said.trim().is_empty() { "The remote needs more to go on." } else { &said };
                let may_ask = self.request.tools().any(|tool| &*tool.name == "AskParent");
                Ok(if may_ask {
                    Reply::call("AskParent", json!({ "question": question }))
                } else {
                    Reply::text(question)
                })
            }
            TaskState::Canceled => failed("cancelled the task"),
            TaskState::Rejected => failed("refused the task"),
            TaskState::AuthRequired => failed("needs further authorisation"),
            _ => failed("failed"),
        }
    }

    fn forgotten(&self) -> ModelError {
        self.client
            .fault(ModelErrorKind::Rejected, "no longer knows the task; it may have been restarted")
    }
}

fn has_settled(status: &TaskStatus) -> bool {
    !matches!(status.state, TaskState::Submitted | TaskState::Working | TaskState::Unspecified)
}

/// Its artifacts and then its last word, or with neither, the last thing that the agent said on the way.
fn answer_of(task: &Task) -> String {
    let artifacts = task.artifacts.iter().flatten().map(|it| text_of(&it.parts));
    let mut texts: Vec<String> =
        artifacts.chain(task.status.message.iter().map(|it| text_of(&it.parts))).collect();
    texts.retain(|text| !text.trim().is_empty());
    texts.dedup();
    let said_last = task.history.iter().flatten().rfind(|it| it.role == Role::Agent);
    match said_last {
        Some(message) if texts.is_empty() => text_of(&message.parts),
        _ => texts.join("\n\n"),
    }
}

/// Parts are joined as they are, since an agent that streams splits its text anywhere.
fn text_of(parts: &[Part]) -> String {
    let text = |part: &Part| match &part.content {
        PartContent::Text(text) => text.clone(),
        PartContent::Data(data) => format!("{data}\n"),
        PartContent::Url(url) => format!("[A file at {url}]\n"),
        PartContent::Raw(bytes) if let Ok(text) = str::from_utf8(bytes) => {
            format!("[The file {}]\n{text}\n", part.filename.as_deref().unwrap_or("has no name"))
        }
        PartContent::Raw(bytes) => {
            format!("[A file of {} bytes, which is not passed on]\n", bytes.len())
        }
    };
    parts.iter().map(text).collect()
}
