//! The activity that hosts a session's actors for one job. It may be run any number of times, since
//! the journal says how far the job has come.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::actor::SessionHandle;
use futures::future::BoxFuture;
use serde_json::Value;
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::attempt::{ActivityAttempt, AttemptStatus, HEARTBEAT};
use super::job::{Hosted, Job, Launch, Prompt, Work};
use super::prompt_progress::PromptProgress;
use super::rest::{Stillness, after_the_job};
use crate::journal::JournalError;
use crate::runtime::session::{Folds, Remembered, SessionBuilder, SessionTemplate};
use crate::runtime::workflow::{Workflow, WorkflowBuilder, WorkflowError};
use crate::{Error, Runtime, Session, SessionId};

/// A fault such as a missing privilege or a full disk is reported after this many attempts.
const STORAGE_ATTEMPTS: u32 = 6;

/// Temporal keeps fifty causes in one payload.
const LONGEST_CAUSE: usize = 2_000;

/// Starts a durable workflow's code on an input, or attaches to it.
pub(super) type Code = Arc<
    dyn Fn(WorkflowBuilder, Arc<Value>) -> BoxFuture<'static, Result<Workflow<Value>, Error>>
        + Send
        + Sync,
>;

#[derive(Clone)]
pub(crate) struct SessionActivity {
    pub(super) runtime: Runtime,
    pub(super) template: SessionTemplate,
    pub(super) workflows: BTreeMap<String, Code>,
    /// Whether this worker has lost the journal, and so cannot wait to store what it has.
    pub(super) is_cut_off: watch::Sender<bool>,
    /// So that a session's next turn here reads only the events since this one began.
    pub(super) folds: Arc<Folds>,
    pub(super) prompts: Arc<Remembered<PromptProgress>>,
}

#[activities]
impl SessionActivity {
    /// An error has Temporal try another worker.
    #[activity(name = "deputize.host")]
    pub(crate) async fn host(
        self: Arc<Self>,
        context: ActivityContext,
        (session, job): (String, Job),
    ) -> Result<Hosted, ActivityError> {
        let refused =
            |cause: &str| Ok(Hosted::Ended(Some(cause.chars().take(LONGEST_CAUSE).collect())));
        let (attempt, Ok(id)) = (ActivityAttempt(context), session.parse::<SessionId>()) else {
            return refused("its id is not a session's");
        };
        let mut is_cut_off = self.is_cut_off.subscribe();
        let ended = tokio::select! {
            biased;
            ended = Box::pin(self.work(&attempt, PromptProgress::new(id.clone(), job.key.clone()), &job)) => ended,
            never = attempt.keep_alive() => match never {},
            _ = is_cut_off.wait_for(|&it| it) => {
                // If the journal comes back before another worker claims it, its last commit still lands.
                self.runtime.inner.live.get(&id).inspect(SessionHandle::suspend);
                Err(Error::Suspended)
            }
        };
        match ended {
            Ok(hosted) => Ok(hosted),
            Err(Error::NotRun { cause, .. }) => refused(&cause),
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
            Err(error) => refused(&error.to_string()),
        }
    }
}

impl SessionActivity {
    async fn work(
        &self,
        attempt: &ActivityAttempt,
        progress: PromptProgress,
        job: &Job,
    ) -> Result<Hosted, Error> {
        let mut session = self.template.session(&self.runtime).id(progress.session.as_str());
        (session.lease, session.folds) = (attempt.lease(), Some(self.folds.clone()));
        match &job.work {
            Work::Turn(prompt) => {
                self.take_turn(attempt, session, progress, (prompt, job.cancelled)).await
            }
            Work::Wake => {
                let session = session.resume(&progress.session).await?;
                host(&session, attempt, job.cancelled, finished(&session)).await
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
    ) -> Result<Hosted, Error> {
        let journal = &**self.runtime.journal()?;
        progress.skip_known(&self.prompts, journal).await;
        progress.advance(journal).await?;
        match progress {
            PromptProgress { turn: Some(_), .. } => {
                return self.runtime.view(&progress.session).await?.look(after_the_job).await;
            }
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
        let (is_sent, key) = (progress.is_sent, progress.key.clone());
        progress.leave_for_the_next(&self.prompts);
        let turn = async {
            if !is_sent {
                // An earlier turn is waited out here, since only a job whose prompt is stored may rest.
                session.finished().await?;
                session.send("main", prompt.text.as_str()).summary(&key).await?;
            }
            finished(&session).await
        };
        host(&session, attempt, cancelled, turn).await
    }

    async fn run_workflow(
        &self,
        attempt: &ActivityAttempt,
        session: SessionBuilder,
        mut progress: PromptProgress,
        (launch, cancelled): (&Launch, bool),
    ) -> Result<Hosted, Error> {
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
            let mut stillness = Stillness::default();
            loop {
                let inbox = attempt.inbox(delivered).await;
                if let Some(signal) = inbox.signal {
                    // If the workflow has ended, its result says how.
                    let _ = workflow.signal(&signal.name, signal.value).await;
                    delivered += 1;
                } else if cancelled || inbox.cancelled {
                    let _ = workflow.cancel().await;
                    return None;
                } else if let Some(session) = workflow.caught_up_session()
                    && let Some(rested) = stillness.rest(&session, delivered).await.transpose()
                {
                    return rested.ok();
                } else {
                    sleep(HEARTBEAT).await;
                }
            }
        };
        let ends = async {
            // The relay suspends a workflow that rests, and must be left to say so.
            if matches!(workflow.result().await, Err(Error::Suspended)) {
                sleep(HEARTBEAT).await;
            }
        };
        let rested = tokio::select! {
            biased;
            rested = relay => rested,
            () = ends => None,
            () = attempt.0.cancelled() => None,
        };
        if attempt.0.is_cancelled() {
            self.let_go(&progress).await;
        }
        // Once the code has been dropped, a later attempt here starts it afresh.
        let ended = workflow.result().await;
        match ended {
            // These are faults of the code, which the journal does not hold as the workflow's end.
            Err(Error::Workflow(
                fault @ (WorkflowError::DuplicateKey { .. }
                | WorkflowError::Misfit { .. }
                | WorkflowError::Panicked { .. }),
            )) => Err(fault.into()),
            Ok(_) | Err(Error::Workflow(_)) => Ok(Hosted::Ended(None)),
            Err(error) => rested.ok_or(error),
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

/// Waits until the session is quiet, or has been put to rest.
async fn finished(session: &Session) -> Result<Hosted, Error> {
    let mut stillness = Stillness::default();
    while timeout(HEARTBEAT, session.finished()).await.ok().transpose()?.is_none() {
        if let Some(resting) = stillness.rest(session, 0).await? {
            return Ok(resting);
        }
    }
    session.view().look(after_the_job).await
}

/// Keeps the session until `turn` ends or Temporal calls the attempt off, and then suspends it.
async fn host(
    session: &Session,
    attempt: &ActivityAttempt,
    cancelled: bool,
    turn: impl Future<Output = Result<Hosted, Error>>,
) -> Result<Hosted, Error> {
    let is_cancelled = async {
        if !cancelled {
            attempt.0.cancelled().await;
        }
    };
    let ended = tokio::select! {
        biased;
        ended = turn => ended,
        () = is_cancelled => interrupt(session, attempt, cancelled).await,
    };
    session.suspend().await;
    ended
}

/// Ends the turn if the host cancelled it. An attempt that must stop for another reason leaves it open.
async fn interrupt(
    session: &Session,
    attempt: &ActivityAttempt,
    cancelled: bool,
) -> Result<Hosted, Error> {
    if !cancelled && attempt.status().await != AttemptStatus::Cancelled {
        return Err(Error::Suspended);
    }
    session.interrupt_all().await?;
    session.finished().await.map(|_| Hosted::Ended(None))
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
