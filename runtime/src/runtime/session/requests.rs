//! The host's prompts, spawns and messages, which take options and are then awaited.

use std::sync::Arc;

use deputize_actors::actor::Asked;
use futures::future::BoxFuture;

use super::{Events, Receipt, TypedAsk, TypedRequest, Updates, unexpected};
use crate::command::{HostCommand, HostReply, Outgoing, Prompt, Spawn};
use crate::model::Effort;
use crate::{AgentId, Attachment, Error, Outcome, RunId, Session, Status, Tool, Turn};

/// Prompts the coordinator when it is awaited, and gives the turn.
#[derive(Debug)]
#[must_use = "nothing is asked until this is awaited"]
pub struct AskRequest {
    session: Session,
    prompt: Prompt,
    tools: Vec<Tool>,
    key: Option<Arc<str>>,
}

impl AskRequest {
    pub(super) fn new(session: Session, prompt: Arc<str>) -> Self {
        Self { session, prompt: Prompt::new(prompt), tools: Vec::new(), key: None }
    }

    /// Makes it safe to repeat: with a [key](super::CommandRequest::key) that has been used, this asks
    /// nothing and gives the turn of the first prompt.
    pub fn key(self, key: impl Into<Arc<str>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Adds a tool for this turn only, for the coordinator and for the delegates whose lists allow
    /// it. It is dropped when the turn ends, and a resumed session has it only if it is
    /// [given again](super::ResumeBuilder::turn_tool).
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds an image or a PDF to the prompt.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.prompt.attachments.push(attachment);
        self
    }

    /// Holds the turn's answer to a JSON schema, so that [`Turn::text`] is that JSON and nothing else. An answer
    /// that does not fit is sent back up to `max_repairs` times, and then fails the coordinator's run.
    pub fn schema(mut self, schema: serde_json::Value) -> Self {
        self.prompt.schema = Some(Arc::new(schema));
        self
    }

    /// The same for the schema of a type. It gives the answer as a `T`, rather than the turn.
    pub fn typed<T: serde::de::DeserializeOwned + schemars::JsonSchema>(self) -> TypedAsk<T> {
        TypedAsk::new(self)
    }

    /// As [`events`](Self::events), with the pieces of replies in their places between them.
    pub async fn stream(self) -> Result<Updates, Error> {
        // First, or the first call's pieces could be missed.
        let deltas = self.session.handle().deltas();
        Ok(Updates::new(self.events().await?, Some(deltas)))
    }

    /// Asks, and gives the turn's events as they happen rather than the turn at its end. The last is
    /// `turn.finished` or `turn.paused`. The stream keeps the session live, so a request handler can simply return it.
    pub async fn events(self) -> Result<Events, Error> {
        let session = self.session.clone();
        let first_seq = self.begin().await?.first_seq;
        Ok(session.events().from_seq(first_seq).until_quiet(session))
    }

    async fn begin(self) -> Result<Asked, Error> {
        let session = &self.session.inner;
        let asked =
            session.handle.ask(self.prompt, self.key, session.permissions.turn_tools(self.tools)?);
        Ok(asked.await.map_err(Error::ended)??)
    }

    async fn ask(self) -> Result<Turn, Error> {
        let session = self.session.clone();
        let turn =
            self.begin().await?.turn.await.map_err(|_| Error::ended(session.handle().cause()))?;
        let turn = turn.map(Arc::unwrap_or_clone).ok_or(Error::Suspended)?;
        match turn.coordinator() {
            _ if turn.is_paused() => Err(Error::Paused(Box::new(turn))),
            Some(outcome) if outcome.status == Status::Completed => Ok(turn),
            _ => Err(Error::Incomplete(Box::new(turn))),
        }
    }
}

impl IntoFuture for AskRequest {
    type Output = Result<Turn, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.ask())
    }
}

/// Spawns a delegate when it is awaited.
#[derive(Debug)]
#[must_use = "nothing is spawned until this is awaited"]
pub struct SpawnRequest {
    session: Session,
    pub(super) spawn: Spawn,
    key: Option<Arc<str>>,
}

impl SpawnRequest {
    pub(super) fn new(session: Session, definition: String, task: String) -> Self {
        Self { session, spawn: Spawn::new(definition, task), key: None }
    }

    /// Makes it safe to repeat: with a [key](super::CommandRequest::key) that has been used, this
    /// spawns nothing and gives the first run.
    pub fn key(self, key: impl Into<Arc<str>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Gives it a name to be messaged by. No other open agent may have it.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.spawn.name = Some(name.into());
        self
    }

    /// Says in a few words what it is for.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.spawn.description = Some(description.into());
        self
    }

    /// Gives it a model, as `PROVIDER:NAME` or an alias, in place of its definition's.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.spawn.model = Some(model.into());
        self
    }

    /// Adds an image or a PDF to its task.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.spawn.attachments.push(attachment);
        self
    }

    /// Gives it a place of its own to work in.
    pub fn isolation(mut self, isolation: crate::definition::Isolation) -> Self {
        self.spawn.isolation = Some(isolation);
        self
    }

    /// Waits for its reply as a `T`, rather than giving a [`Run`].
    pub fn typed<T: serde::de::DeserializeOwned + schemars::JsonSchema>(self) -> TypedRequest<T> {
        TypedRequest::new(self)
    }

    /// Sets how hard it thinks.
    pub fn effort(mut self, effort: Effort) -> Self {
        self.spawn.effort = Some(effort);
        self
    }
}

impl IntoFuture for SpawnRequest {
    type Output = Result<Run, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { session, spawn, key } = self;
        Box::pin(async move {
            match session.submit(HostCommand::Spawn(spawn), key).await? {
                HostReply::Spawned { agent, run, .. } => Ok(Run::new(session, agent, run)),
                other => Err(unexpected(&other)),
            }
        })
    }
}

/// Sends a message when it is awaited.
#[derive(Debug)]
#[must_use = "nothing is sent until this is awaited"]
pub struct SendRequest {
    session: Session,
    message: Outgoing,
    key: Option<Arc<str>>,
}

impl SendRequest {
    pub(super) fn new(session: Session, to: String, body: Arc<str>) -> Self {
        Self { session, message: Outgoing::new(to, body), key: None }
    }

    /// Makes it safe to repeat: with a [key](super::CommandRequest::key) that has been used, this sends
    /// nothing and gives the first receipt.
    pub fn key(self, key: impl Into<Arc<str>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Says in a few words what it is about.
    pub fn summary(mut self, summary: impl Into<String>) -> Self {
        self.message.summary = Some(summary.into());
        self
    }

    /// Adds an image or a PDF to it.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        self.message.attachments.push(attachment);
        self
    }

    /// With `false`, a run that the message starts is the session's rather than the host's.
    pub fn notify(mut self, notify: bool) -> Self {
        self.message.notify = notify;
        self
    }
}

impl IntoFuture for SendRequest {
    type Output = Result<Receipt, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { session, message, key } = self;
        Box::pin(async move {
            match session.submit(HostCommand::Send(message), key).await? {
                HostReply::Sent(receipt) => Ok(receipt),
                other => Err(unexpected(&other)),
            }
        })
    }
}

/// One run of one agent. Dropping it does not stop the run.
#[derive(Clone, Debug)]
pub struct Run {
    pub(super) session: Session,
    agent: AgentId,
    id: RunId,
}

impl Run {
    pub(crate) fn new(session: Session, agent: AgentId, id: RunId) -> Self {
        Self { session, agent, id }
    }

    /// The agent.
    pub fn agent(&self) -> AgentId {
        self.agent
    }

    /// Its id.
    pub fn id(&self) -> RunId {
        self.id
    }

    /// Waits for the run to end. A run that failed has an outcome too, so look at its status.
    pub async fn outcome(&self) -> Result<Outcome, Error> {
        let outcome = self.session.inner.handle.outcome(self.id).await;
        outcome.map(Arc::unwrap_or_clone).map_err(Error::ended)
    }
}
