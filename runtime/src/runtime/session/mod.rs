//! Sessions, and what is done with them.

mod branch;
mod builder;
mod command;
mod events;
mod find;
mod folds;
mod lease;
mod open;
mod opened;
mod post;
mod project;
mod requests;
mod resume;
#[cfg(any(feature = "serve", feature = "temporal"))]
mod template;
pub(crate) mod typed;
mod updates;
mod view;
mod wakes;
#[cfg(feature = "commands")]
mod worktrees;

use std::sync::{Arc, Weak};

pub use branch::{Branch, BranchBuilder};
pub use builder::SessionBuilder;
pub(crate) use builder::{Wanted, workspace};
pub use command::CommandRequest;
pub(crate) use command::unexpected;
use deputize_actors::actor::SessionHandle;
use deputize_actors::port::DynJournal;
#[doc(inline)]
pub use deputize_actors::protocol::{
    BoardTask, Delivery, Receipt, Schedule, ScheduleId, TaskChange, TaskId, TaskStatus, Timing,
    Worktree, WorktreeChanges,
};
#[doc(inline)]
pub use deputize_actors::state::{AgentInfo, Page, RunInfo};
pub use events::{DeltaStream, Events};
pub use find::FindRequest;
pub(crate) use folds::Folds;
#[cfg(feature = "temporal")]
pub(crate) use folds::Remembered;
pub(crate) use lease::Lease;
pub(crate) use opened::Opened;
pub use post::{PostRequest, Posted};
pub use requests::{AskRequest, Run, SendRequest, SpawnRequest};
pub use resume::ResumeBuilder;
#[cfg(any(feature = "serve", feature = "temporal"))]
pub(crate) use template::SessionTemplate;
pub use typed::{TypedAsk, TypedRequest};
pub use updates::{Update, Updates};
pub use view::View;
pub(crate) use view::positions;
pub(crate) use wakes::WakeCounter;
pub use wakes::Wakes;
#[cfg(feature = "commands")]
pub use worktrees::KeptWorktree;

use crate::command::{HostCommand, HostReply};
use crate::event::Setup;
use crate::hook::{ApprovalId, Decision};
use crate::runtime::{self, LiveSessions};
use crate::tool::Permissions;
#[cfg(feature = "commands")]
pub use crate::tool::worktree::Merge;
use crate::{Error, SessionId, Turn};

/// One coordinator, named `main`, its delegates, one workspace and one log of events.
///
/// Wherever a method takes an agent, give its name, its [`AgentId`](crate::AgentId) or `"main"`.
/// What a method returns is already in the journal. Dropping a method's future does not undo or stop
/// what it began. Clones are cheap, and dropping the last one [suspends](Self::suspend) the session.
///
/// ```
/// # async fn work(runtime: deputize::Runtime) -> Result<(), deputize::Error> {
/// let session = runtime.session().set("max_depth", 2).start().await?;
/// let turn = session.ask("Compare our three storage back ends").await?;
/// let outcome = session.spawn("Explore", "Who calls flush()?").await?.outcome().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Session {
    inner: Arc<Inner>,
}

/// Finds a session without keeping it live.
#[derive(Clone, Debug)]
pub(crate) struct WeakSession(Weak<Inner>);

impl WeakSession {
    pub(crate) fn upgrade(&self) -> Option<Session> {
        self.0.upgrade().map(|inner| Session { inner })
    }

    fn is(&self, session: &Session) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&session.inner)
    }
}

#[derive(Debug)]
struct Inner {
    id: SessionId,
    setup: Arc<Setup>,
    handle: SessionHandle,
    journal: Arc<dyn DynJournal>,
    live: Arc<LiveSessions>,
    permissions: Arc<Permissions>,
}

#[expect(clippy::needless_pass_by_value, reason = "so that a name and an id are passed alike")]
impl Session {
    fn new(
        id: SessionId,
        setup: Arc<Setup>,
        handle: SessionHandle,
        journal: Arc<dyn DynJournal>,
        runtime: &runtime::Inner,
    ) -> Self {
        let (live, permissions) = (runtime.live.clone(), runtime.toolbox.permissions.clone());
        runtime.hosting.iter().for_each(|hosting| hosting.enter(id.clone(), handle.clone()));
        let session =
            Self { inner: Arc::new(Inner { id, setup, handle, journal, live, permissions }) };
        runtime.live.enter(&session);
        session
    }

    /// Its id in the journal.
    pub fn id(&self) -> &SessionId {
        &self.inner.id
    }

    /// Gives the coordinator a prompt, and returns when the session is quiet: when every delegate
    /// has ended and every message has been read. On a busy session, it joins the turn in progress.
    ///
    /// A turn in which the coordinator did not complete is [`Error::Incomplete`]. Delegates that did
    /// not are in [`Turn::unfinished`]. One that only a person can move on is [`Error::Paused`].
    pub fn ask(&self, prompt: impl Into<Arc<str>>) -> AskRequest {
        AskRequest::new(self.clone(), prompt.into())
    }

    /// Waits until the session is quiet, and returns its last turn, however that ended. It is
    /// `None` if there has been none. A turn that [is paused](Turn::is_paused) is returned as it stands.
    pub async fn quiet(&self) -> Result<Option<Turn>, Error> {
        Ok(self.inner.handle.quiet().await.map_err(Error::ended)?.map(Arc::unwrap_or_clone))
    }

    /// The same as [`quiet`](Self::quiet), but it waits through pauses, for as long as people take.
    pub async fn finished(&self) -> Result<Option<Turn>, Error> {
        let mut committed = self.inner.handle.committed();
        loop {
            committed.mark_unchanged();
            match self.quiet().await? {
                // If the session has stopped, the next look says why.
                Some(turn) if turn.is_paused() => drop(committed.changed().await),
                ended => return Ok(ended),
            }
        }
    }

    /// Has an agent sent a prompt at set times, for as long as some process hosts the session. It is kept in
    /// the journal, and holds no turn open.
    ///
    /// ```
    /// # use deputize::session::Timing;
    /// # async fn watch(session: deputize::Session) -> Result<(), deputize::Error> {
    /// let daily = session.schedule("main", "Triage the new issues", Timing::Cron("0 9 * * MON-FRI".into())).await?;
    /// session.unschedule(daily.id).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn schedule(
        &self,
        agent: impl ToString,
        prompt: impl Into<Arc<str>>,
        timing: Timing,
    ) -> Result<Schedule, Error> {
        match self.command(HostCommand::schedule(agent.to_string(), prompt, timing)).await? {
            HostReply::Scheduled(schedule) => Ok(schedule),
            other => Err(unexpected(&other)),
        }
    }

    /// Deletes a schedule, whoever made it.
    pub async fn unschedule(&self, schedule: impl Into<ScheduleId>) -> Result<(), Error> {
        self.command(HostCommand::unschedule(schedule)).await.map(drop)
    }

    /// Decides a call or a question that waits for a person, and records who did.
    ///
    /// ```
    /// # use deputize::hook::Decision;
    /// # async fn review(session: deputize::Session) -> Result<(), deputize::Error> {
    /// for request in session.view().approvals().await? {
    ///     session.decide(request.id, Decision::deny("Not on a Friday"), "release manager").await?;
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn decide(
        &self,
        request: impl Into<ApprovalId>,
        decision: Decision,
        by: impl Into<Arc<str>>,
    ) -> Result<(), Error> {
        self.command(HostCommand::decide(request, decision, by)).await.map(drop)
    }

    /// Starts a delegate without asking the coordinator. The host owns the run, and gets its
    /// outcome from the [`Run`].
    pub fn spawn(&self, definition: impl Into<String>, task: impl Into<String>) -> SpawnRequest {
        SpawnRequest::new(self.clone(), definition.into(), task.into())
    }

    /// Messages an agent. A busy one reads it before its next model call, and an idle one starts
    /// a new run with its context intact.
    pub fn send(&self, to: impl ToString, message: impl Into<Arc<str>>) -> SendRequest {
        SendRequest::new(self.clone(), to.to_string(), message.into())
    }

    /// A handle to the run that a message reached, for its outcome.
    pub fn run(&self, receipt: Receipt) -> Run {
        Run::new(self.clone(), receipt.to, receipt.run)
    }

    /// Stops an agent's run and all that it owns or started. When this returns, their calls have
    /// been dropped and no more will start. A message resumes the agent. A command's id stops
    /// that command.
    pub async fn interrupt(&self, agent: impl ToString) -> Result<(), Error> {
        self.command(HostCommand::interrupt(agent.to_string())).await.map(drop)
    }

    /// Interrupts every agent, which ends the turn.
    pub async fn interrupt_all(&self) -> Result<(), Error> {
        self.command(HostCommand::interrupt_all()).await.map(drop)
    }

    /// [Interrupts](Self::interrupt) a delegate for good: it takes no more messages, so that no
    /// agent can undo this. The coordinator is only interrupted.
    pub async fn stop(&self, agent: impl ToString) -> Result<(), Error> {
        self.command(HostCommand::stop(agent.to_string())).await.map(drop)
    }

    /// Stops a delegate and its descendants, and frees their names and their places under
    /// `max_agents`. Their threads stay readable.
    pub async fn close(&self, agent: impl ToString) -> Result<(), Error> {
        self.command(HostCommand::close(agent.to_string())).await.map(drop)
    }

    /// Starts a turn in which each agent that a budget or an outage cut short in the last turn goes on
    /// from where its thread stood, in a new run. [`quiet`](Self::quiet) waits for that turn.
    /// Outcomes that were delivered stand, and the same owners get the new ones.
    pub async fn retry(&self) -> Result<(), Error> {
        self.command(HostCommand::retry()).await.map(drop)
    }

    /// Changes one limit from here on, as [`Limits::set`](crate::Limits::set) does. A lower cap stops
    /// no delegate: the next starts once fewer are running.
    pub async fn set(&self, name: &str, value: impl ToString) -> Result<(), Error> {
        self.command(HostCommand::set_limits([(name, value.to_string())])).await.map(drop)
    }

    /// Moves the coordinator, and every agent that is on its model, to another from their next call.
    /// The session also takes this runtime's prices, windows and fallbacks.
    pub async fn set_model(&self, model: impl Into<String>) -> Result<(), Error> {
        self.command(HostCommand::set_model(model)).await.map(drop)
    }

    /// Gives the session a command as data. Every other method that acts is one of these.
    ///
    /// ```
    /// # async fn obey(session: deputize::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// let command = serde_json::from_str(r#"{"type": "spawn", "task": "Who calls flush()?"}"#)?;
    /// let reply = session.command(command).key("request-17").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn command(&self, command: HostCommand) -> CommandRequest {
        CommandRequest::new(self.clone(), command)
    }

    /// Puts a task on a team's board.
    pub async fn create_task(
        &self,
        subject: impl Into<String>,
        details: TaskChange,
    ) -> Result<BoardTask, Error> {
        let mut change = details;
        change.subject = Some(subject.into());
        self.task_command(HostCommand::CreateTask(change)).await
    }

    /// Changes a task on a team's board.
    pub async fn update_task(&self, task: TaskId, change: TaskChange) -> Result<BoardTask, Error> {
        self.task_command(HostCommand::update_task(task, change)).await
    }

    /// Its agents, runs, threads and board. Each question gets the answer of that moment.
    pub fn view(&self) -> View {
        View::live(self.id().clone(), self.inner.handle.clone(), self.inner.journal.clone())
    }

    /// Its events, from the first unless [told otherwise](Events::from_seq). The stream ends when
    /// the session is suspended.
    pub fn events(&self) -> Events {
        self.view().events()
    }

    /// The pieces of replies as models write them, from now on. For a user interface, take
    /// [`AskRequest::stream`] or [`Events::with_deltas`].
    pub fn deltas(&self) -> DeltaStream {
        DeltaStream::new(&self.inner.handle)
    }

    /// Aborts the calls in flight and puts the session aside, once all its events are stored.
    /// No outcome is recorded, so [`Runtime::resume`](crate::Runtime::resume) goes on from here.
    pub async fn suspend(&self) {
        self.inner.handle.suspend();
        self.inner.handle.stopped().await;
    }

    pub(crate) fn handle(&self) -> &SessionHandle {
        &self.inner.handle
    }

    pub(crate) fn setup(&self) -> &Setup {
        &self.inner.setup
    }

    pub(crate) fn downgrade(&self) -> WeakSession {
        WeakSession(Arc::downgrade(&self.inner))
    }

    /// Whether anyone else holds it.
    fn is_shared(&self) -> bool {
        Arc::strong_count(&self.inner) > 1
    }

    async fn task_command(&self, command: HostCommand) -> Result<BoardTask, Error> {
        match self.command(command).await? {
            HostReply::Task(task) => Ok(task),
            other => Err(unexpected(&other)),
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.handle.suspend();
        let (id, handle, live) = (self.id.clone(), self.handle.clone(), self.live.clone());
        // It stays in the table until it has stopped, so that a shutdown or a resume waits for it.
        match tokio::runtime::Handle::try_current() {
            Ok(tokio) => drop(tokio.spawn(async move {
                handle.stopped().await;
                live.leave(&id, &handle);
            })),
            Err(_) => live.leave(&id, &handle),
        }
    }
}
