//! The session actor: the one writer of a session's log, and the supervisor of its agents.
//!
//! Inputs are recorded as they come, and acted on together when the `Flush` that the first of them
//! queued comes round. So a burst of inputs makes one commit, and wakes an owner once.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::OptionFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tracing::Span;

use super::agent::{AgentActor, Job, ModelJob};
use super::clock::Clock;
use super::crew::{Crew, Post};
use super::handle::{Ended, Shared};
use super::outbox::{Deferred, Outbox};
use super::panic_text;
use super::spans::{CallSpan, RunSpans};
use super::tool_job::ToolJob;
use crate::port::{Epoch, JournalError, ToolOutput};
use crate::protocol::{
    AgentId, CommandId, ModelError, ModelName, RemoteTask, Reply, Status, Timestamp,
};
use crate::state::{Attempt, ChoreDone, Effect, Machine};

pub(super) type Action = Box<dyn FnOnce(&mut Machine, &mut Outbox) + Send>;
type Handled = Result<(), ActorProcessingErr>;

pub(super) enum Input {
    /// With the span that the host acted in.
    Host(Action, Span),
    ModelReturned(Attempt, Result<Reply, ModelError>),
    ToolReturned(Attempt, u32, Result<ToolOutput, String>),
    CommandReturned(CommandId, Status, String),
    ChoreDone(AgentId, ChoreDone),
    Attached(Attempt, RemoteTask),
    Recalled(Result<(), String>),
    Alarm,
    Committed(Result<(), JournalError>),
    Flush,
    Suspend,
}

pub(super) struct SessionActor;

pub(super) struct Start {
    pub(super) machine: Machine,
    pub(super) epoch: Epoch,
    pub(super) clock: Clock,
    pub(super) shared: Arc<Shared>,
    pub(super) committed: watch::Sender<u64>,
    pub(super) spans: RunSpans,
}

pub(super) struct Shell {
    myself: ActorRef<Input>,
    machine: Machine,
    epoch: Epoch,
    clock: Clock,
    shared: Arc<Shared>,
    crew: Crew,
    outbox: Outbox,
    spans: RunSpans,
    effects: Vec<Effect>,
    phase: Phase,
    flush_queued: bool,
    /// The commit in flight: its last `seq`, and what waits for it.
    committing: Option<(u64, Vec<Deferred>)>,
    alarm: Option<(Timestamp, AbortHandle)>,
    /// How many remotes are being asked to cancel a task.
    recalls: usize,
    /// The tasks of that commit, that alarm and those recalls.
    tasks: JoinSet<()>,
    /// Last, so that whoever sees it close finds everything else dropped.
    committed: watch::Sender<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Working,
    /// Aborting calls. Those that have just returned are still recorded, since they are paid for.
    Draining,
    /// Making the last commit.
    Closing,
}

impl Actor for SessionActor {
    type Msg = Input;
    type State = Box<Shell>;
    type Arguments = Box<Start>;

    async fn pre_start(
        &self,
        myself: ActorRef<Input>,
        start: Box<Start>,
    ) -> Result<Box<Shell>, ActorProcessingErr> {
        let Start { machine, epoch, clock, shared, committed, spans } = *start;
        let template = AgentActor { session: myself.clone(), shared: shared.clone() };
        let mut shell = Box::new(Shell {
            crew: Crew::new(template, machine.state().limits().max_concurrent),
            myself,
            machine,
            epoch,
            clock,
            shared,
            outbox: Outbox::default(),
            spans,
            effects: Vec::new(),
            phase: Phase::Working,
            flush_queued: false,
            committing: None,
            alarm: None,
            recalls: 0,
            tasks: JoinSet::new(),
            committed,
        });
        shell.queue_flush();
        Ok(shell)
    }

    async fn handle(&self, _: ActorRef<Input>, input: Input, shell: &mut Box<Shell>) -> Handled {
        shell.machine.set_time(shell.clock.now());
        match input {
            Input::Flush => {
                shell.flush_queued = false;
                return shell.flush().await;
            }
            Input::Committed(result) => shell.finish_commit(result).await?,
            _ if shell.phase == Phase::Closing => {}
            Input::ModelReturned(attempt, result) => shell.machine.model_returned(attempt, result),
            Input::ToolReturned(attempt, call, output) => {
                shell.tool_returned(attempt, call, output);
            }
            Input::CommandReturned(command, status, output) => {
                shell.machine.command_returned(command, status, output);
            }
            Input::ChoreDone(home, done) => {
                shell.crew.dismiss(Post::Worktree(home), false);
                shell.machine.chore_done(home, done);
            }
            Input::Attached(attempt, task) => shell.machine.attached(attempt, task),
            Input::Recalled(result) => {
                shell.recalls -= 1;
                result.unwrap_or_else(|cause| shell.machine.warn(&cause));
            }
            _ if shell.phase == Phase::Draining => {}
            Input::Host(action, span) => {
                action(&mut shell.machine, &mut shell.outbox);
                shell.spans.follow(shell.machine.events(), shell.machine.state(), &span);
            }
            Input::Alarm => {
                shell.alarm = None;
                shell.machine.ring_alarms();
            }
            Input::Suspend => {
                shell.phase = Phase::Draining;
                shell.crew.dismiss_all();
            }
        }
        shell.take_effects();
        shell.queue_flush();
        Ok(())
    }

    /// Outcomes are events, and are never inferred from an actor's end. By default ractor would
    /// also stop the session when any child stopped.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Input>,
        event: SupervisionEvent,
        shell: &mut Box<Shell>,
    ) -> Handled {
        match event {
            SupervisionEvent::ActorTerminated(actor, ..) if shell.crew.gone(actor.get_id()) => {}
            SupervisionEvent::ActorFailed(actor, cause) => {
                if let Some(agent) = shell.crew.failed(actor.get_id()) {
                    tracing::warn!(session = %shell.machine.state().id(), %agent, %cause, "an agent panicked");
                    shell.machine.set_time(shell.clock.now());
                    shell.machine.actor_failed(agent, &cause.to_string());
                    shell.take_effects();
                }
            }
            _ => return Ok(()),
        }
        shell.queue_flush();
        Ok(())
    }
}

impl Drop for Shell {
    /// A handle can outlive its session, and must not keep the session's temporary files.
    fn drop(&mut self) {
        self.shared.shelf.clear();
    }
}

impl Shell {
    /// Whether all the work of every ended run has been dropped or called off.
    fn is_settled(&self) -> bool {
        self.crew.is_settled() && self.recalls == 0
    }

    fn recall(&mut self, remote: &ModelName, task: Arc<RemoteTask>) {
        let recall = self.shared.ports.remotes.as_ref().map(|port| port.recall(remote, task));
        let myself = self.myself.clone();
        self.spawn(async move {
            let result = OptionFuture::from(recall).await.unwrap_or(Ok(()));
            let _ = myself.cast(Input::Recalled(result));
        });
    }

    fn queue_flush(&mut self) {
        if !std::mem::replace(&mut self.flush_queued, true) {
            let _ = self.myself.cast(Input::Flush);
        }
    }

    fn tool_returned(&mut self, attempt: Attempt, call: u32, output: Result<ToolOutput, String>) {
        match output {
            Ok(ToolOutput::Text(text)) => self.machine.tool_returned(attempt, call, Ok(text)),
            Err(text) => self.machine.tool_returned(attempt, call, Err(text)),
            Ok(ToolOutput::Background(command)) => {
                let id = self.machine.detach(attempt, call, &command.description, command.wake);
                self.outbox.uncommitted.extend(id.map(|id| Deferred::Command(id, command)));
            }
        }
    }

    async fn flush(&mut self) -> Handled {
        match self.phase {
            Phase::Working if !self.shared.has_ended() => {
                self.settle();
                self.set_alarm();
            }
            Phase::Draining if self.is_settled() => {
                self.machine.suspend();
                self.phase = Phase::Closing;
            }
            _ => {}
        }
        if let Some((seq, fault)) = self.machine.fault() {
            self.end(Ended::Broken(format!("event {seq} was refused: {fault}").into()));
        } else if self.committing.is_none() {
            self.commit().await?;
        }
        if self.is_settled() {
            self.outbox.unsettled.drain(..).for_each(|answer| answer());
            for (home, chore) in std::mem::take(&mut self.outbox.chores) {
                let job = Job::Chore(self.machine.state().id().clone(), home, chore);
                self.assign(Post::Worktree(home), job).await?;
            }
        }
        if self.phase == Phase::Closing && self.committing.is_none() {
            self.myself.stop(None);
        }
        Ok(())
    }

    /// Runs the machine until it needs something from outside, giving it permits while any is free.
    fn settle(&mut self) {
        loop {
            self.machine.settle();
            self.take_effects();
            let mut admitted = false;
            while self.machine.state().has_queued() && self.crew.seat(|| self.machine.admit()) {
                admitted = true;
            }
            if !admitted {
                return;
            }
        }
    }

    /// Stopping needs no commit, since an aborted call is one that a crash could have lost anyway.
    fn take_effects(&mut self) {
        self.machine.take_effects(&mut self.effects);
        for effect in self.effects.drain(..) {
            match effect {
                Effect::CallModel(attempt) => {
                    self.outbox.uncommitted.push(Deferred::CallModel(attempt));
                }
                Effect::CallTool(attempt, call) => {
                    self.outbox.uncommitted.push(Deferred::CallTool(attempt, call));
                }
                Effect::Release(agent) => self.crew.release(agent),
                Effect::Dismiss { agent, run, in_flight } => {
                    self.crew.dismiss(Post::Run(agent), in_flight);
                    if let Some(outcome) = self.machine.state().outcome(run) {
                        self.outbox.run_finished(run, outcome);
                    }
                }
                Effect::Kill(command) => self.crew.dismiss(Post::Command(command), true),
                Effect::Chore(home, chore) => self.outbox.chores.push((home, chore)),
                Effect::Recall(remote, task) => {
                    self.recalls += 1;
                    self.outbox.uncommitted.push(Deferred::Recall(remote, task));
                }
                Effect::TurnFinished(turn) => self.outbox.turn_finished(&turn),
            }
        }
    }

    fn set_alarm(&mut self) {
        let Some(at) = self.machine.state().next_alarm() else { return };
        // An alarm that rings early does no harm, so only a sooner one replaces it.
        if self.alarm.as_ref().is_some_and(|(set, _)| *set <= at) {
            return;
        }
        let (myself, instant) = (self.myself.clone(), self.clock.instant(at));
        let task = self.spawn(async move {
            tokio::time::sleep_until(instant).await;
            let _ = myself.cast(Input::Alarm);
        });
        if let Some((_, replaced)) = self.alarm.replace((at, task)) {
            replaced.abort();
        }
    }

    /// Starts a commit of all new events. While it is in flight, the next batch gathers.
    async fn commit(&mut self) -> Handled {
        let (events, state) = (self.machine.take_events(), self.machine.state());
        self.spans.follow(&events, state, &Span::none());
        self.committing = Some((state.seq(), std::mem::take(&mut self.outbox.uncommitted)));
        if events.is_empty() {
            return self.finish_commit(Ok(())).await;
        }
        let (journal, id, epoch) = (self.shared.journal.clone(), state.id().clone(), self.epoch);
        let append = AssertUnwindSafe(async move { journal.append(&id, epoch, events).await });
        let mut append = Box::pin(append.catch_unwind().map(|result| {
            result.unwrap_or_else(|panic| {
                Err(JournalError::storage(format_args!("it panicked: {}", panic_text(&*panic))))
            })
        }));
        // A journal that has nothing to wait for needs no task.
        if let Some(result) = (&mut append).now_or_never() {
            return self.finish_commit(result).await;
        }
        let myself = self.myself.clone();
        self.spawn(async move { drop(myself.cast(Input::Committed(append.await))) });
        Ok(())
    }

    async fn finish_commit(&mut self, result: Result<(), JournalError>) -> Handled {
        if let Err(error) = result {
            self.end(Ended::Journal(error));
            return Ok(());
        }
        let Some((seq, deferred)) = self.committing.take() else { return Ok(()) };
        self.committed.send_if_modified(|committed| std::mem::replace(committed, seq) != seq);
        for deferred in deferred {
            let job = match deferred {
                Deferred::CallModel(attempt) => self.model_job(attempt),
                Deferred::CallTool(attempt, call) => self.tool_job(attempt, call),
                Deferred::Command(id, command) => self
                    .machine
                    .is_live(id)
                    .then_some((Post::Command(id), Job::Command(id, command))),
                Deferred::Recall(remote, task) => {
                    self.recall(&remote, task);
                    continue;
                }
                Deferred::Answer(answer) => {
                    answer();
                    continue;
                }
                Deferred::AnswerWhenSettled(answer) => {
                    self.outbox.unsettled.push(answer);
                    continue;
                }
            };
            // There is no job if the run ended while the commit was in flight.
            if let Some((post, job)) = job {
                self.assign(post, job).await?;
            }
        }
        Ok(())
    }

    async fn assign(&mut self, post: Post, job: Job) -> Handled {
        if self.shared.has_ended() { Ok(()) } else { self.crew.assign(post, job).await }
    }

    fn model_job(&self, attempt: Attempt) -> Option<(Post, Job)> {
        let (request, patience) = self.machine.model_request(attempt)?;
        let stall_timeout = self.machine.state().limits().stall_timeout;
        let chat = |run| CallSpan::chat(run, &request, self.shared.ports.trace_content);
        let span = self.spans.of(attempt.agent).map_or_else(CallSpan::none, chat);
        Some((
            Post::Run(attempt.agent),
            Job::Model(ModelJob { attempt, request, patience, stall_timeout, span }),
        ))
    }

    fn tool_job(&self, attempt: Attempt, index: u32) -> Option<(Post, Job)> {
        let ports = &self.shared.ports;
        let find = |name: &str| self.outbox.attached.get(name).or_else(|| ports.tools.get(name));
        let mut job = ToolJob::new(&self.machine, (attempt, index), &self.shared.shelf, find)?;
        if let Some(run) = self.spans.of(attempt.agent) {
            job.span = CallSpan::tool(
                run,
                self.machine.tool_request(attempt, index)?.0,
                ports.trace_content,
            );
        }
        Some((Post::Run(attempt.agent), Job::Tool(Box::new(job))))
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(task)
    }

    /// Stops at once, storing nothing more. The agents' actors are killed with their supervisor.
    fn end(&mut self, cause: Ended) {
        tracing::error!(session = %self.machine.state().id(), ?cause, "the session has stopped acting");
        self.shared.end(cause);
        self.myself.stop(None);
    }
}
