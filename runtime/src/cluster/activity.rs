//! The activity that hosts a session's actors for one job. It may be run any number of times, since
//! the journal says how far the job has come.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use super::attempt::{ActivityAttempt, AttemptStatus, HEARTBEAT};
use super::job::{Job, Launch, Prompt, Work};
use super::prompt_progress::PromptProgress;
use crate::journal::JournalError;
use crate::runtime::session::{SessionBuilder, SessionTemplate};
use crate::runtime::workflow::{Workflow, WorkflowBuilder, WorkflowError};
use crate::{Error, Runtime, Session};

/// A fault such as a missing privilege or a full disk is reported after this many attempts.
const STORAGE_ATTEMPTS: u32 = 6;

/// Starts a durable workflow's code on an input, or attaches to it.
pub(super) type Code = Box<
    dyn Fn(WorkflowBuilder, Arc<Value>) -> BoxFuture<'static, Result<Workflow<Value>, Error>>
        + Send
        + Sync,
>;

pub(crate) struct SessionActivity {
    pub(super) runtime: Runtime,
    pub(super) template: SessionTemplate,
    pub(super) workflows: BTreeMap<String, Code>,
}

#[activities]
impl SessionActivity {
    /// It gives the cause if the job can never run. An error has Temporal try another worker.
    #[activity(name = "deputize.host")]
    pub(crate) async fn host(
        self: Arc<Self>,
        context: ActivityContext,
        (session, job): (String, Job),
    ) -> Result<Option<String>, ActivityError> {
        let (attempt, Ok(id)) = (ActivityAttempt(context), session.parse()) else {
            return Ok(Some("its id is not a session's".into()));
        };

        let ended = tokio::select! {
            biased;
            ended = Box::pin(self.work(&attempt, PromptProgress::new(id, job.key.clone()), &job)) => ended,
            never = attempt.keep_alive() => match never {},
        };
        match ended {
            Ok(()) => Ok(None),
            Err(Error::NotRun { cause, .. }) => Ok(Some(cause)),
            Err(error) if is_passing(&error, attempt.0.info().attempt) => {
                if attempt.0.is_cancelled() && attempt.status().await == AttemptStatus::Cancelled {
                    return Err(ActivityError::cancelled());
                }
                tracing::info!(target: "deputize::cluster", "the session \"{session}\" is handed over: {error}");
                let retry_delay = attempt.0.is_cancelled().then_some(Duration::from_millis(1));
                Err(ApplicationFailure::builder(error)
                    .maybe_next_retry_delay(retry_delay)
                    .build()
                    .into())
            }
            Err(error) => Ok(Some(error.to_string())),
        }
    }
}

impl SessionActivity {
    async fn work(
        &self,
        attempt: &ActivityAttempt,
        progress: PromptProgress,
        job: &Job,
    ) -> Result<(), Error> {
        let mut session = self.template.session(&self.runtime).id(progress.session.as_str());
        session.lease = attempt.lease();
        match &job.work {
            Work::Turn(prompt) => {
                self.take_turn(attempt, session, progress, (prompt, job.cancelled)).await
            }
            Work::Workflow(launch) => {
                self.run_workflow(attempt, session, progress, (launch, job.cancelled)).await
            }
        }
    }

    async fn take_turn(
        &self,
        attempt: &ActivityAttempt,
        builder: SessionBuilder,
        mut progress: PromptProgress,
        (prompt, cancelled): (&Prompt, bool),
    ) -> Result<(), Error> {
        let journal = &**self.runtime.journal()?;
        progress.advance(journal).await?;
        match progress {
            PromptProgress { turn: Some(_), .. } => return Ok(()),
            PromptProgress { signals: Some(_), .. } => {
                return Err(not_run(progress, "it is a workflow, and takes no prompt"));
            }
            PromptProgress { is_sent: false, .. } if cancelled => {
                return Err(not_run(progress, "it was cancelled before it began"));
            }
            _ => {}
        }
        let session = open(builder, &progress, prompt).await?;
        // An earlier attempt may have written more before it was fenced.
        progress.advance(journal).await?;
        let turn = async {
            if !progress.is_sent {
                session.finished().await?;
                session.send("main", prompt.text.as_str()).summary(&progress.key).await?;
            }
            session.finished().await.map(drop)
        };
        let is_cancelled = async {
            if !cancelled {
                attempt.0.cancelled().await;
            }
        };
        let ended = tokio::select! { biased; ended = turn => ended, () = is_cancelled => interrupt(&session, attempt, cancelled).await, };
        session.suspend().await;
        ended
    }

    async fn run_workflow(
        &self,
        attempt: &ActivityAttempt,
        session: SessionBuilder,
        mut progress: PromptProgress,
        (launch, cancelled): (&Launch, bool),
    ) -> Result<(), Error> {
        let Some(code) = self.workflows.get(&launch.name) else {
            return Err(not_run(
                progress,
                &format!("the worker has no workflow named {:?}", launch.name),
            ));
        };
        progress.advance(&**self.runtime.journal()?).await?;
        if progress.signals.is_none() && (cancelled || attempt.inbox(0).await.cancelled) {
            return Err(not_run(progress, "it was cancelled before it began"));
        }
        if self.runtime.inner.workflows.contains_key(&progress.session) {
            // An attempt that has not yet heard of its end. Two would each pass on every signal.
            self.let_go(&progress).await;
            return Err(Error::SessionLive(progress.session));
        }
        let builder =
            self.runtime.workflow(&launch.name).id(progress.session.as_str()).session(|_| session);
        let workflow = code(builder, launch.input.clone()).await?;
        progress.advance(&**self.runtime.journal()?).await?;
        let relay = async {
            let mut delivered =
                progress.signals.unwrap_or(0).saturating_sub(launch.earlier_signals);
            loop {
                let inbox = attempt.inbox(delivered).await;
                if let Some(signal) = inbox.signal {
                    // If the workflow has ended, its result says how.
                    let _ = workflow.signal(&signal.name, signal.value).await;
                    delivered += 1;
                } else if cancelled || inbox.cancelled {
                    let _ = workflow.cancel().await;
                    return workflow.result().await;
                } else {
                    tokio::time::sleep(HEARTBEAT).await;
                }
            }
        };
        let ended = tokio::select! {
                    biased;
                    ended = workflow.result() => ended,
                    ended = relay => ended,
        () = attempt.0.cancelled() => {
        self.let_go(&progress).await;
        // Once the code has been dropped, a later attempt here starts it afresh.
        workflow.result().await
        }
                };
        match ended {
            // These are faults of the code, which the journal does not hold as the workflow's end.
            Err(Error::Workflow(
                fault @ (WorkflowError::DuplicateKey { .. }
                | WorkflowError::Misfit { .. }
                | WorkflowError::Panicked { .. }),
            )) => Err(fault.into()),
            Ok(_) | Err(Error::Workflow(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Suspends the session if it is still live here, so that its next host finds all its events.
    async fn let_go(&self, progress: &PromptProgress) {
        if let Some(handle) = self.runtime.inner.live.get(&progress.session) {
            handle.suspend();
            handle.stopped().await;
        }
    }
}

/// Resumes the session, or else starts it.
async fn open(
    builder: SessionBuilder,
    progress: &PromptProgress,
    prompt: &Prompt,
) -> Result<Session, Error> {
    let limits = || prompt.limits.iter();
    match limits()
        .fold(builder.resume(&progress.session), |it, (name, value)| it.set(name, value))
        .await
    {
        Err(Error::Journal(JournalError::UnknownSession(_))) => {
            let builder = prompt.coordinator.iter().fold(builder, SessionBuilder::coordinator);
            limits().fold(builder, |it, (name, value)| it.set(name, value)).start().await
        }
        resumed => resumed,
    }
}

/// Ends the turn if the host cancelled it. An attempt that must stop for another reason leaves it open.
async fn interrupt(
    session: &Session,
    attempt: &ActivityAttempt,
    cancelled: bool,
) -> Result<(), Error> {
    if !cancelled && attempt.status().await != AttemptStatus::Cancelled {
        return Err(Error::Suspended);
    }
    session.interrupt_all().await?;
    session.finished().await.map(drop)
}

fn not_run(progress: PromptProgress, cause: &str) -> Error {
    Error::NotRun { session: progress.session, cause: cause.into() }
}

/// Whether another attempt could do better.
fn is_passing(error: &Error, attempt: u32) -> bool {
    use JournalError::{Fenced, OutOfSequence, SessionExists, Storage, Unreachable};
    matches!(
        error,
        Error::Suspended
            | Error::SessionLive(_)
            | Error::Journal(
                Fenced(_) | OutOfSequence { .. } | SessionExists(_) | Unreachable { .. }
            )
    ) || matches!(error, Error::Journal(Storage(_))) && attempt < STORAGE_ATTEMPTS
}
