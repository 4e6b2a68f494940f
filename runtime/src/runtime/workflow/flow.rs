//! What a workflow's code is given.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::protocol::WorkflowCommand;
use deputize_actors::state::SessionState;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::sleep_until;

use super::ask::Contexts;
use super::attempts::{Attempts, Done, Options};
use super::{Ask, Lifecycle, Step, StepInfo, StepKind, WorkflowError, decode, encode};
use crate::command::{HostCommand, HostReply};
use crate::{Refusal, Session, SessionId};

/// A workflow's way to take steps. Clones are cheap.
///
/// Each step has a key, which no other step of the workflow may have. Its result is in the journal
/// before the code goes on, and a resumed workflow gets that result without taking the step again.
///
/// ```
/// # use deputize::workflow::{Flow, WorkflowError};
/// async fn review(flow: Flow, commit: String) -> Result<String, WorkflowError> {
///     let notes = flow.ask("read", "Explore", format!("Read {commit}")).await?;
///     flow.ask("judge", "Plan", format!("What is left to do?\n{notes}")).retries(1).await
/// }
/// ```
#[derive(Clone)]
pub struct Flow(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) session: Session,
    pub(super) contexts: Arc<Contexts>,
    pub(super) progress: Mutex<Progress>,
    /// Set once the workflow is cancelled or has timed out.
    pub(super) stop: watch::Sender<Option<WorkflowError>>,
    /// How many shielded steps are in progress.
    pub(super) shielded: watch::Sender<usize>,
    pub(super) signalled: Notify,
    pub(super) state_set: Notify,
    /// Each attempt that has a time limit holds a clone.
    pub(super) timed_attempts: Arc<()>,
}

impl Shared {
    /// The first reason is kept.
    pub(super) fn tell_to_stop(&self, reason: WorkflowError) {
        self.stop.send_modify(|stop| *stop = stop.take().or(Some(reason)));
    }
}

#[derive(Default)]
pub(super) struct Progress {
    /// What earlier runs of the code recorded, until this one comes to each.
    pub(super) recorded: BTreeMap<Arc<str>, StepInfo>,
    used: BTreeSet<Arc<str>>,
    /// A state that is not yet in the journal.
    state: Option<Arc<Value>>,
    /// Held by the request that each agent is handling.
    pub(super) agent_locks: BTreeMap<Arc<str>, Arc<tokio::sync::Mutex<()>>>,
}

impl Flow {
    pub(super) fn new(session: Session, contexts: Arc<Contexts>, so_far: &Lifecycle) -> Self {
        let recorded = so_far.steps.iter().map(|step| (step.key.clone(), step.clone())).collect();
        Self(Arc::new(Shared {
            session,
            contexts,
            progress: Mutex::new(Progress { recorded, ..Progress::default() }),
            stop: watch::Sender::new(so_far.cause.clone()),
            shielded: watch::Sender::new(0),
            signalled: Notify::new(),
            state_set: Notify::new(),
            timed_attempts: Arc::default(),
        }))
    }

    /// The workflow's id, which is also its session's.
    pub fn id(&self) -> &SessionId {
        self.0.session.id()
    }

    /// Asks an agent of this definition, and gives its reply.
    pub fn ask(
        &self,
        key: impl Into<String>,
        agent: impl Into<String>,
        request: impl Into<String>,
    ) -> Ask<String> {
        Ask::new(self.clone(), Options::new(key.into()), agent.into(), request.into())
    }

    /// Runs code, and records its result. Code that a crash cuts short is run again, so make it safe
    /// to repeat.
    pub fn step<'a, T, E, F>(
        &self,
        key: impl Into<String>,
        code: impl FnMut() -> F + Send + 'a,
    ) -> Step<'a, T>
    where
        T: Serialize + DeserializeOwned + 'a,
        E: Display,
        F: Future<Output = Result<T, E>> + Send + 'a,
    {
        Step::new(self.clone(), Options::new(key.into()), code)
    }

    /// Waits until this long after the step first began, however often the workflow is resumed.
    pub async fn sleep(&self, key: impl Into<String>, time: Duration) -> Result<(), WorkflowError> {
        let mut attempts = Attempts::new(self, Options::new(key.into()), StepKind::Sleep)?;
        while let Some(attempt) = attempts.next().await {
            let waiting = async {
                self.until(&attempt.start(Some(time)).await).await;
                Ok(Done::default())
            };
            attempts.make(waiting).await;
        }
        attempts.result().map(drop)
    }

    /// Waits for the host's [signal](super::Workflow::signal) of this name, which may have come
    /// already. It is `None` if there is none `within` that time of the step's first beginning.
    pub async fn signal<T: DeserializeOwned>(
        &self,
        key: impl Into<String>,
        name: &str,
        within: impl Into<Option<Duration>>,
    ) -> Result<Option<T>, WorkflowError> {
        let (options, name, within) =
            (Options::new(key.into()), Arc::<str>::from(name), within.into());
        let key = options.key.clone();
        let mut attempts = Attempts::new(self, options, StepKind::Signal)?;
        while let Some(attempt) = attempts.next().await {
            let waiting = async {
                let step = attempt.start(within).await;
                loop {
                    let sent = self.0.signalled.notified();
                    let take =
                        WorkflowCommand::TakeSignal { step: key.clone(), name: name.clone() };
                    if let Ok(Some(StepInfo { output: Some(output), .. })) =
                        self.command(take).await
                    {
                        return Ok(Done { output, memory: None });
                    }
                    tokio::select! {
                        biased;
                        () = sent => {}
                        () = self.until(&step) => return Ok(Done { output: Arc::new(json!([])), memory: None }),
                    }
                }
            };
            attempts.make(waiting).await;
        }
        // The sender is at fault, not the code, so this is a failure that the code may handle.
        let misfit = |error: WorkflowError| WorkflowError::StepFailed {
            step: key.clone(),
            cause: format!("its signal does not fit ({error})").into(),
        };
        let mut taken: Vec<Value> = decode(&key, &*attempts.result()?)?;
        taken.pop().map(|value| decode(&key, &value).map_err(misfit)).transpose()
    }

    /// Says how far the workflow has come, for [`Lifecycle::state_as`].
    pub fn set_state(&self, state: &impl Serialize) -> Result<(), WorkflowError> {
        let state = encode(state).map_err(|cause| WorkflowError::Failed {
            cause: format!("the state cannot be stored: {cause}").into(),
        })?;
        // Stored when the code next waits, so that a resume does not go through old states again.
        self.0.progress.lock().state = Some(state);
        self.0.state_set.notify_one();
        Ok(())
    }

    /// Whether the journal tells all that the code waits for: it has come back to each step that was in
    /// progress, and no attempt is under a time limit, which only this process counts.
    #[cfg(feature = "temporal")]
    pub(super) fn is_caught_up(&self) -> bool {
        use super::StepStatus::{Retrying, Running};

        let is_pending = |step: &StepInfo| matches!(step.status, Running | Retrying);
        Arc::strong_count(&self.0.timed_attempts) == 1
            && !self.0.progress.lock().recorded.values().any(is_pending)
    }

    /// Takes a key, and gives what was recorded under it.
    pub(super) fn claim(&self, key: &Arc<str>) -> Result<Option<StepInfo>, WorkflowError> {
        let mut progress = self.0.progress.lock();
        if !progress.used.insert(key.clone()) {
            return Err(WorkflowError::DuplicateKey { step: key.clone() });
        }
        Ok(progress.recorded.remove(key))
    }

    /// Gives the session a command, and the step that it was about as that then stands. If the
    /// session has ended this never returns, and the driver drops the code, which so cannot take a
    /// shutdown for a failure.
    pub(super) async fn command(
        &self,
        command: WorkflowCommand,
    ) -> Result<Option<StepInfo>, Refusal> {
        self.store_state();
        match self.0.session.handle().command(HostCommand::Workflow(command), None).await {
            Ok(Ok(HostReply::Step { step })) => Ok(step.map(|step| *step)),
            Ok(reply) => reply.map(|_| None),
            Err(_) => std::future::pending().await,
        }
    }

    /// Gives the session a command without waiting. One that is being suspended ignores it.
    pub(super) fn command_unanswered(&self, command: WorkflowCommand) {
        self.0.session.handle().command_unanswered(HostCommand::Workflow(command));
    }

    /// Reads the session's state. Like a command, it never returns if the session has ended.
    pub(super) async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&SessionState) -> T + Send + 'static,
    ) -> T {
        match self.0.session.handle().query(query).await {
            Ok(value) => value,
            Err(_) => std::future::pending().await,
        }
    }

    /// Sends the state that the code has set, if that is not yet in the journal.
    pub(super) fn store_state(&self) {
        // Sent under the lock, so that an older state cannot overtake a newer.
        let mut progress = self.0.progress.lock();
        if let Some(state) = progress.state.take() {
            self.command_unanswered(WorkflowCommand::SetState { state });
        }
    }

    /// Waits for a step's time, or for ever if it has none.
    pub(super) async fn until(&self, step: &StepInfo) {
        match step.until {
            Some(at) => sleep_until(self.0.session.handle().instant(at)).await,
            None => std::future::pending().await,
        }
    }
}

impl fmt::Debug for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Flow").field(self.id()).finish()
    }
}
