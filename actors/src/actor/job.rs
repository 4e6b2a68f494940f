//! The actor of one run, one command in the background or one worktree. It owns the calls in flight,
//! so that stopping it, or its panic, ends them all. It holds nothing that the session could not give
//! it again.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::attend_job::AttendJob;
use super::handle::Shared;
use super::model_job::ModelJob;
use super::panic_text;
use super::session::Input;
use super::tool_job::ToolJob;
use crate::machine::{WorkResult, WorktreeJob, WorktreeResult};
use crate::port::{Background, Left, ToolOutput, WorktreeOwner};
use crate::protocol::{CommandId, Failure, Status};

#[derive(Clone)]
pub(super) struct JobActor {
    pub(super) session: ActorRef<Input>,
    pub(super) shared: Arc<Shared>,
}

pub(super) enum Job {
    Model(Box<ModelJob>),
    Tool(Box<ToolJob>),
    Screen(Box<ToolJob>),
    Attend(Box<AttendJob>),
    Command(CommandId, Background),
    Worktree(Box<WorktreeOwner>, WorktreeJob),
    /// A model call panicked. The panic goes on in the actor, for the supervisor to see.
    Panic(Box<dyn Any + Send>),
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
    pub(super) fn report(&self, result: WorkResult) {
        // This fails only when the session has stopped, and then nobody needs the result.
        let _ = self.session.cast(Input::Result(result));
    }

    async fn run_model(self, mut job: Box<ModelJob>, myself: ActorRef<Job>) {
        let span = job.span.span.clone();
        let called = AssertUnwindSafe(job.run(&self)).catch_unwind().instrument(span).await;
        // The request shares the thread, which would be copied if it grew while this still lived.
        drop(job);
        match called {
            Ok(Some(result)) => self.report(result),
            Ok(None) => {}
            Err(panic) => drop(myself.cast(Job::Panic(panic))),
        }
    }

    async fn run_tool(self, job: Box<ToolJob>) {
        if self.shared.has_ended() {
            return;
        }
        let (tag, index) = (job.tag, job.index);
        let (output, attached) = job.run().await;
        match output {
            Ok(ToolOutput::Text(text)) => {
                self.report(WorkResult::Tool(tag, index, Ok(text), attached));
            }
            Err(text) => self.report(WorkResult::Tool(tag, index, Err(text), attached)),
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
                "this runtime has no file tools, or was built without the `commands` feature"
                    .into(),
            )),
            (WorktreeJob::Close(worktree), Some(port)) => {
                WorktreeResult::Closed(port.close(owner, worktree).await)
            }
            (WorktreeJob::Close(_), None) => WorktreeResult::Closed(Left::Kept(None)),
        };
        self.report(WorkResult::Worktree(agent, done));
    }
}
