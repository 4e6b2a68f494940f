//! The actor of one run, command or worktree chore. It owns the calls in flight, so that stopping it, or its panic,
//! ends them all. It holds nothing that the session could not give it again.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::handle::Shared;
use super::panic_text;
use super::session::Input;
use super::spans::CallSpan;
use super::tool_job::ToolJob;
use crate::port::{Background, DeltaSink};
use crate::protocol::{
    AgentId, CommandId, Failure, ModelError, ModelErrorKind, Reply, Request, SessionId, Status,
};
use crate::state::{Attempt, Chore, ChoreDone};

#[derive(Clone)]
pub(super) struct AgentActor {
    pub(super) session: ActorRef<Input>,
    pub(super) shared: Arc<Shared>,
}

pub(super) enum Job {
    Model(ModelJob),
    Tool(Box<ToolJob>),
    Command(CommandId, Background),
    Chore(SessionId, AgentId, Chore),
    /// A model call panicked. The panic goes on in the actor, for the supervisor to see.
    Panic(Box<dyn Any + Send>),
}

pub(super) struct ModelJob {
    pub(super) attempt: Attempt,
    pub(super) request: Request,
    pub(super) patience: Duration,
    pub(super) stall_timeout: Duration,
    pub(super) span: CallSpan,
}

impl Actor for AgentActor {
    type Msg = Job;
    /// Dropping the set aborts its tasks, which covers a panic and a kill.
    type State = JoinSet<()>;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Job>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        Ok(JoinSet::new())
    }

    async fn handle(
        &self,
        myself: ActorRef<Job>,
        job: Job,
        calls: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        while calls.try_join_next().is_some() {}
        match job {
            Job::Model(job) => calls.spawn(self.clone().run_model(job, myself)),
            Job::Tool(job) => calls.spawn(self.clone().run_tool(job)),
            Job::Command(id, command) => calls.spawn(self.clone().run_command(id, command)),
            Job::Chore(session, home, chore) => {
                calls.spawn(self.clone().run_chore(session, home, chore))
            }
            Job::Panic(panic) => std::panic::resume_unwind(panic),
        };
        Ok(())
    }

    /// The supervisor hears of the stop only after this, when every call has been dropped.
    async fn post_stop(
        &self,
        _: ActorRef<Job>,
        calls: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        calls.shutdown().await;
        Ok(())
    }
}

// Sending fails only when the receiver has stopped, and then nobody needs the report.
impl AgentActor {
    async fn run_model(self, job: ModelJob, myself: ActorRef<Job>) {
        let (attempt, span) = (job.attempt, job.span.span.clone());
        let called = AssertUnwindSafe(self.call_model(&job)).catch_unwind().instrument(span).await;
        if let Ok(Some(result)) = &called {
            job.span.replied(result);
        }
        // The request shares the thread, which would be copied if it grew while this still lived.
        drop(job);
        match called {
            Ok(Some(result)) => drop(self.session.cast(Input::ModelReturned(attempt, result))),
            Ok(None) => {}
            Err(panic) => drop(myself.cast(Job::Panic(panic))),
        }
    }

    async fn call_model(&self, job: &ModelJob) -> Option<Result<Reply, ModelError>> {
        let provider = job.request.model().provider();
        let Some(gateway) = self.shared.ports.providers.get(provider) else {
            let message = format!("this runtime has no provider named {provider:?}; add it");
            return Some(Err(ModelError::new(ModelErrorKind::NotConfigured, message)));
        };
        let pass = match gateway.admit(&job.request, job.patience).await {
            Ok(pass) => pass,
            Err(error) => return Some(Err(error)),
        };
        if self.shared.has_ended() {
            return None;
        }
        let mut deltas = DeltaSink::new(job.attempt.agent, self.shared.deltas.clone());
        if job.request.origin().is_remote() {
            let (session, attempt) = (self.session.clone(), job.attempt);
            deltas.on_attach(move |task| drop(session.cast(Input::Attached(attempt, task))));
        }
        Some(gateway.call(pass, &job.request, &deltas, job.stall_timeout).await)
    }

    async fn run_tool(self, job: Box<ToolJob>) {
        if !self.shared.has_ended() {
            let _ = self.session.cast(Input::ToolReturned(job.attempt, job.index, job.run().await));
        }
    }

    async fn run_command(self, id: CommandId, command: Background) {
        if self.shared.has_ended() {
            return;
        }
        let (status, output) =
            AssertUnwindSafe(command.work).catch_unwind().await.unwrap_or_else(|panic| {
                (Status::failed(Failure::Panic, panic_text(&*panic)), String::new())
            });
        let _ = self.session.cast(Input::CommandReturned(id, status, output));
    }

    async fn run_chore(self, session: SessionId, home: AgentId, chore: Chore) {
        let done = match (chore, &self.shared.ports.worktrees) {
            (Chore::Open(source, known), Some(port)) => {
                ChoreDone::Opened(port.open(session, home, source, known).await)
            }
            (Chore::Open(..), None) => {
                ChoreDone::Opened(Err("deputize was built without its `commands` feature".into()))
            }
            (Chore::Close(worktree), Some(port)) => {
                ChoreDone::Closed { kept: !port.remove_if_clean(worktree).await }
            }
            (Chore::Close(_), None) => ChoreDone::Closed { kept: true },
        };
        let _ = self.session.cast(Input::ChoreDone(home, done));
    }
}
