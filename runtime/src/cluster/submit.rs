//! Submitting work, and waiting for what it comes to.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::protocol::check_text;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{WorkflowGetResultOptions, WorkflowQueryOptions, WorkflowStartOptions};

use super::Cluster;
use super::backlog::Backlog;
use super::client::root_cause;
use super::job::{Job, Launch, Prompt, Work};
use super::placement::Placement;
use super::prompt_progress::PromptProgress;
use crate::journal::JournalError;
use crate::runtime::workflow::{WorkflowStatus, output_of};
use crate::{Error, Limits, SessionId, Status, Turn};

/// How often a turn is looked for in the journal, while later ones keep its session's queue going.
const POLL: Duration = Duration::from_millis(500);

/// How often Temporal is asked whether a job was refused, since schedules can keep a queue open for ever.
const REFUSAL_POLL: Duration = Duration::from_secs(5);

/// Queues a prompt when it is awaited.
#[derive(Debug)]
#[must_use = "nothing is submitted until this is awaited"]
pub struct SubmitRequest {
    cluster: Cluster,
    session: String,
    id: Option<String>,
    prompt: Prompt,
}

impl SubmitRequest {
    pub(super) fn new(cluster: Cluster, session: String, text: String) -> Self {
        Self { cluster, session, id: None, prompt: Prompt { text, ..Prompt::default() } }
    }

    /// Names the submission. Of a session's submissions with one id, only the first runs. By default
    /// the prompt is its own id, so one that is to be asked twice needs this.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Makes a definition the coordinator, if this starts the session.
    pub fn coordinator(mut self, name: impl Into<String>) -> Self {
        self.prompt.coordinator = Some(name.into());
        self
    }

    /// Sets one of the session's limits from this turn on, as [`Limits::set`] does.
    pub fn set(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.prompt.limits.push((name.into(), value.to_string()));
        self
    }

    async fn submit(self) -> Result<SubmittedTurn, Error> {
        let Self { cluster, session, id, prompt } = self;
        check_text("the prompt", &prompt.text)?;
        prompt.limits.iter().try_for_each(|(name, value)| Limits::default().set(name, value))?;

        let key = format!(
            "submission {:032x}",
            xxhash_rust::xxh3::xxh3_128(id.as_ref().unwrap_or(&prompt.text).as_bytes())
        );
        let ticket = Ticket::new(cluster, session.parse()?, key).await?;
        if ticket.progress.turn.is_none() {
            ticket.queue(Work::Turn(prompt)).await?;
        }
        Ok(SubmittedTurn(ticket))
    }
}

impl IntoFuture for SubmitRequest {
    type Output = Result<SubmittedTurn, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.submit())
    }
}

/// A prompt that has been queued. Dropping this does not stop it.
#[derive(Clone, Debug)]
pub struct SubmittedTurn(Ticket);

impl SubmittedTurn {
    /// Waits for its turn to end, through any outage of a worker or of Temporal. As with
    /// [`Session::ask`](crate::Session::ask), one whose coordinator did not complete is [`Error::Incomplete`].
    pub async fn turn(&self) -> Result<Turn, Error> {
        let (mut progress, journal) =
            (self.0.progress.clone(), &**self.0.cluster.runtime.journal()?);
        let (mut drained, mut why_not) = (Box::pin(self.0.drained()), None);
        loop {
            progress.advance(journal).await?;
            match (progress.turn.take(), why_not) {
                (Some(turn), _)
                    if turn.coordinator().is_some_and(|it| it.status == Status::Completed) =>
                {
                    return Ok(turn);
                }
                (Some(turn), _) => return Err(Error::Incomplete(Box::new(turn))),
                (None, Some(error)) => return Err(error),
                (None, None) => why_not = tokio::time::timeout(POLL, &mut drained).await.ok(),
            }
        }
    }
}

/// A durable workflow that has been queued, and gives an `O`. Dropping this does not stop it.
#[derive(Debug)]
pub struct SubmittedWorkflow<O> {
    ticket: Ticket,
    output: PhantomData<fn() -> O>,
}

impl<O: DeserializeOwned> SubmittedWorkflow<O> {
    pub(super) async fn submit(
        cluster: Cluster,
        id: SessionId,
        name: &str,
        input: Arc<Value>,
    ) -> Result<Self, Error> {
        let ticket = Ticket::new(cluster, id, format!("workflow {name}")).await?;
        let earlier_signals = ticket.progress.signals.unwrap_or(0);
        ticket.queue(Work::Workflow(Launch { name: name.into(), input, earlier_signals })).await?;
        Ok(Self { ticket, output: PhantomData })
    }

    /// Waits for it to end. If it failed, that is an [`Error::Workflow`].
    pub async fn result(&self) -> Result<O, Error> {
        let why_not = Box::pin(self.ticket.drained()).await;
        let lifecycle = match self.ticket.cluster.runtime.view(&self.ticket.progress.session).await
        {
            Err(Error::Journal(JournalError::UnknownSession(_))) => None,
            view => view?.workflow().await?,
        };
        let is_ours = |name: &str| self.ticket.progress.key == format!("workflow {name}");
        let ended = lifecycle.filter(|it| {
            is_ours(&it.name)
                && matches!(it.status, WorkflowStatus::Completed | WorkflowStatus::Failed)
        });
        output_of(ended.ok_or(why_not)?)
    }
}

/// A job, from its submitter's side.
#[derive(Clone, Debug)]
struct Ticket {
    cluster: Cluster,
    progress: PromptProgress,
}

impl Ticket {
    async fn new(cluster: Cluster, session: SessionId, key: String) -> Result<Self, Error> {
        let mut progress = PromptProgress::new(session, key);
        progress.advance(&**cluster.runtime.journal()?).await?;
        Ok(Self { cluster, progress })
    }

    async fn queue(&self, work: Work) -> Result<(), Error> {
        let Cluster { client, temporal, .. } = &self.cluster;
        let job = Job {
            key: self.progress.key.clone(),
            work,
            heartbeat_timeout: temporal.heartbeat_timeout,
            cancelled: false,
        };
        self.cluster.check_room(&self.progress.session, "the submission", &job).await?;
        let options =
            WorkflowStartOptions::new(&temporal.queue, self.progress.session.as_str()).build();
        let queued = Box::pin(client.signal_with_start_workflow(
            Placement::run,
            Backlog::default(),
            Placement::submit,
            job,
            options,
        ))
        .await;
        queued.map(drop).map_err(|error| {
            self.cluster.fault(format_args!("did not take the submission: {}", root_cause(&error)))
        })
    }

    /// Waits until the job is refused or the session's queue is empty, and gives the error to report if
    /// the journal then shows that the job has not been done.
    async fn drained(&self) -> Error {
        let PromptProgress { session, key, .. } = &self.progress;
        let placement = self.cluster.client.get_workflow_handle::<Placement>(session.as_str());
        let ended = async {
            loop {
                match placement.get_result(WorkflowGetResultOptions::default()).await {
                    Err(WorkflowGetResultError::Rpc(_)) => tokio::time::sleep(POLL).await,
                    Err(error) => return format!("Temporal gave up on it: {error}"),
                    Ok(not_run) => {
                        let elsewhere = "this journal does not have it; check that the workers use the same one";
                        return not_run
                            .into_iter()
                            .find(|it| it.key == *key)
                            .map_or(elsewhere.into(), |it| it.cause);
                    }
                }
            }
        };
        let refused = async {
            loop {
                tokio::time::sleep(REFUSAL_POLL).await;
                let asked = placement.query(
                    Placement::refusal,
                    key.clone(),
                    WorkflowQueryOptions::default(),
                );
                if let Ok(Some(cause)) = asked.await {
                    return cause;
                }
            }
        };
        let cause = tokio::select! { biased; cause = ended => cause, cause = refused => cause };
        Error::NotRun { session: session.clone(), cause }
    }
}
