//! The actor of one run, one command in the background or one worktree. It owns the calls in flight,
//! so that stopping it, or its panic, ends them all. It holds nothing that the session could not give
//! it again.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::attend_job::AttendJob;
use super::handle::Shared;
use super::panic_text;
use super::session::Input;
use super::spans::CallSpan;
use super::tool_job::ToolJob;
use crate::machine::{CallTag, Outage, WorkResult, WorktreeJob, WorktreeResult};
use crate::port::{Background, DeltaSink, Left, ToolOutput, WorktreeOwner};
use crate::protocol::{CommandId, Failure, ModelError, ModelErrorKind, Reply, Request, Status};

#[derive(Clone)]
pub(super) struct JobActor {
    pub(super) session: ActorRef<Input>,
    pub(super) shared: Arc<Shared>,
}

pub(super) enum Job {
    Model(ModelJob),
    Tool(Box<ToolJob>),
    Screen(Box<ToolJob>),
    Attend(Box<AttendJob>),
    Command(CommandId, Background),
    Worktree(Box<WorktreeOwner>, WorktreeJob),
    /// A model call panicked. The panic goes on in the actor, for the supervisor to see.
    Panic(Box<dyn Any + Send>),
}

pub(super) struct ModelJob {
    pub(super) tag: CallTag,
    pub(super) request: Request,
    pub(super) patience: Duration,
    pub(super) stall_timeout: Duration,
    pub(super) span: CallSpan,
}

impl Actor for JobActor {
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
            Job::Screen(job) => calls.spawn(self.clone().screen_tool(job)),
            Job::Attend(job) => {
                let actor = self.clone();
                calls.spawn(async move { job.run(|result| actor.report(result)).await })
            }
            Job::Command(id, command) => calls.spawn(self.clone().run_command(id, command)),
            Job::Worktree(owner, job) => calls.spawn(self.clone().run_worktree_job(*owner, job)),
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

impl JobActor {
    fn report(&self, result: WorkResult) {
        // This fails only when the session has stopped, and then nobody needs the result.
        let _ = self.session.cast(Input::Result(result));
    }

    async fn run_model(self, job: ModelJob, myself: ActorRef<Job>) {
        let (tag, span) = (job.tag, job.span.span.clone());
        let called = AssertUnwindSafe(self.call_model(&job)).catch_unwind().instrument(span).await;
        if let Ok(Some((result, _))) = &called {
            job.span.replied(result);
        }
        // The request shares the thread, which would be copied if it grew while this still lived.
        drop(job);
        match called {
            Ok(Some((result, outage))) => self.report(WorkResult::Model(tag, result, outage)),
            Ok(None) => {}
            Err(panic) => drop(myself.cast(Job::Panic(panic))),
        }
    }

    async fn call_model(&self, job: &ModelJob) -> Option<(Result<Reply, ModelError>, Outage)> {
        let provider = job.request.model().provider();
        let Some(gateway) = self.shared.ports.providers.get(provider) else {
            let message = format!("this runtime has no provider named {provider:?}; add it");
            return Some((
                Err(ModelError::new(ModelErrorKind::NotConfigured, message)),
                Outage::default(),
            ));
        };
        let on_hold = |is_held| self.report(WorkResult::ModelHeld(job.tag, is_held));
        let admission = match gateway.admit(&job.request, job.patience, on_hold).await {
            Ok(admission) => admission,
            Err(error) => return Some((Err(error), gateway.outage(job.request.model()))),
        };
        if self.shared.has_ended() {
            return None;
        }
        let mut deltas = DeltaSink::new(job.tag.agent, self.shared.deltas.clone());
        if job.request.origin().is_remote() {
            let (actor, tag) = (self.clone(), job.tag);
            deltas.on_attach(move |task| actor.report(WorkResult::RemoteAttached(tag, task)));
        }
        let result = gateway.call(admission, &job.request, &deltas, job.stall_timeout).await;
        for warning in deltas.take_warnings() {
            self.report(WorkResult::ModelWarning(job.tag.agent, warning));
        }
        let outage =
            if result.is_ok() { Outage::default() } else { gateway.outage(job.request.model()) };
        Some((result, outage))
    }

    async fn run_tool(self, job: Box<ToolJob>) {
        if self.shared.has_ended() {
            return;
        }
        let (tag, index) = (job.tag, job.index);
        match job.run().await {
            Ok(ToolOutput::Text(text)) => self.report(WorkResult::Tool(tag, index, Ok(text))),
            Err(text) => self.report(WorkResult::Tool(tag, index, Err(text))),
            Ok(ToolOutput::Background(work)) => {
                let _ = self.session.cast(Input::Detach(tag, index, work));
            }
        }
    }

    async fn screen_tool(self, job: Box<ToolJob>) {
        let (tag, index) = (job.tag, job.index);
        self.report(WorkResult::Screened(tag, index, job.screen().await));
    }

    async fn run_command(self, id: CommandId, command: Background) {
        if self.shared.has_ended() {
            return;
        }
        let (status, output) =
            AssertUnwindSafe(command.work).catch_unwind().await.unwrap_or_else(|panic| {
                (Status::failed(Failure::Panic, panic_text(&*panic)), String::new())
            });
        self.report(WorkResult::Command(id, status, output));
    }

    async fn run_worktree_job(self, owner: WorktreeOwner, job: WorktreeJob) {
        let agent = owner.agent;
        let done = match (job, &self.shared.ports.worktrees) {
            (WorktreeJob::Open(known), Some(port)) => {
                WorktreeResult::Opened(port.open(owner, known).await.map(Arc::new))
            }
            (WorktreeJob::Open(_), None) => WorktreeResult::Opened(Err(
                "deputize was built without its `commands` feature".into(),
            )),
            (WorktreeJob::Close(worktree), Some(port)) => {
                WorktreeResult::Closed(port.close(owner, worktree).await)
            }
            (WorktreeJob::Close(_), None) => WorktreeResult::Closed(Left::Kept(None)),
        };
        self.report(WorkResult::Worktree(agent, done));
    }
}
