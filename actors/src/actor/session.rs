//! The session actor: the one writer of a session's log, and the supervisor of its agents.
//!
//! Inputs are recorded as they come, and acted on together when the `Flush` that the first of them
//! queued comes round. So a burst of inputs makes one commit, and wakes an owner once.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot::Sender;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tracing::Span;

use super::children::{Children, Role};
use super::clock::Clock;
use super::handle::{Ended, Shared};
use super::job::JobActor;
use super::metrics::QueueMetrics;
use super::panic_text;
use super::permits::Permits;
use super::spans::RunSpans;
use super::waiters::{HeldAnswer, Waiters};
use crate::machine::{CallTag, Effect, Machine, Rest, WorkResult, WorktreeJob};
use crate::port::{Background, JournalError, Tool, Tools};
use crate::probe::{self, Probe};
use crate::protocol::{
    AgentId, ApprovalId, CommandId, HostCommand, HostReply, Outcome, Question, Refusal, RunId,
    Timestamp, Turn,
};
use crate::state::SessionState;

pub(super) type Handled = Result<(), ActorProcessingErr>;

pub(super) enum Input {
    Command(Box<Submission>),
    Query(Box<dyn FnOnce(&SessionState) -> HeldAnswer + Send>),
    WaitForQuiet(Sender<Option<Arc<Turn>>>),
    WaitForRun(RunId, Sender<Arc<Outcome>>),
    Result(WorkResult),
    /// The tool call at this index asks to go on in the background.
    Detach(CallTag, u32, Background),
    /// The tool call at this index has a question for a person.
    Question(CallTag, u32, Box<Question>, Sender<Option<String>>),
    Alarm,
    /// The commit in flight is done, and has freed these effects.
    Committed(Result<Vec<Effect>, JournalError>),
    Flush,
    Suspend,
    /// Suspend if that would hold nothing up, and say whether it did.
    Rest(Rest, Sender<bool>),
    /// The journal has said that this is no longer the session's writer.
    Fenced(JournalError),
}

/// A command, with what the host sends along that is not data.
pub(super) struct Submission {
    pub(super) command: HostCommand,
    pub(super) key: Option<Arc<str>>,
    /// The span that the host acted in.
    pub(super) span: Span,
    pub(super) reply: Sender<Result<HostReply, Refusal>>,
    pub(super) turn: Option<TurnRequest>,
}

/// For a prompt: the tools of its turn, and who waits for that turn.
pub(super) type TurnRequest = (Vec<Tool>, Sender<Option<Arc<Turn>>>);

pub(super) struct SessionActor;

pub(super) struct Start {
    pub(super) machine: Machine,
    pub(super) turn_tools: Tools,
    pub(super) clock: Clock,
    pub(super) shared: Arc<Shared>,
    pub(super) committed: watch::Sender<u64>,
    pub(super) spans: RunSpans,
}

/// The session actor's state.
pub(super) struct Supervisor {
    pub(super) myself: ActorRef<Input>,
    pub(super) machine: Machine,
    pub(super) shared: Arc<Shared>,
    pub(super) children: Children,
    pub(super) waiters: Waiters,
    pub(super) spans: RunSpans,
    /// The tools of the turn in progress.
    pub(super) turn_tools: Tools,
    /// The tools of the MCP servers, once they are others than the session began with.
    pub(super) server_tools: Option<Arc<Tools>>,
    tool_changes: Option<watch::Receiver<Arc<Tools>>>,
    /// The calls that wait for the answer to a question.
    pub(super) askers: HashMap<ApprovalId, Sender<Option<String>>>,
    /// The work of the commands whose start is not yet in the journal.
    pub(super) unstarted_commands: HashMap<CommandId, Background>,
    /// These wait for aborted calls to be dropped, so that no worktree is judged clean while a
    /// command could still write to it.
    pub(super) worktree_jobs: Vec<(AgentId, WorktreeJob)>,
    /// How many remotes are being asked to cancel a task.
    pub(super) cancellations: usize,
    permits: Permits,
    metrics: QueueMetrics,
    clock: Clock,
    stage: Stage,
    flush_queued: bool,
    /// The commit in flight: its last `seq`, and the answers that wait for it.
    committing: Option<(u64, Vec<HeldAnswer>)>,
    alarm: Option<(Timestamp, AbortHandle)>,
    /// The tasks of that commit, that alarm and those cancellations.
    tasks: JoinSet<()>,
    /// Last, so that whoever sees it close finds everything else dropped.
    committed: watch::Sender<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Working,
    /// Aborting calls. Those that have just returned are still recorded, since they are paid for.
    Draining,
    /// Making the last commit.
    Closing,
}

impl Actor for SessionActor {
    type Msg = Input;
    type State = Box<Supervisor>;
    type Arguments = Box<Start>;

    async fn pre_start(
        &self,
        myself: ActorRef<Input>,
        start: Box<Start>,
    ) -> Result<Box<Supervisor>, ActorProcessingErr> {
        let Start { machine, turn_tools, clock, shared, committed, spans } = *start;
        let mut supervisor = Box::new(Supervisor {
            children: Children::new(JobActor { session: myself.clone(), shared: shared.clone() }),
            tool_changes: shared.ports.tool_changes.clone(),
            server_tools: None,
            askers: HashMap::new(),
            myself,
            machine,
            shared,
            waiters: Waiters::default(),
            spans,
            turn_tools,
            unstarted_commands: HashMap::new(),
            worktree_jobs: Vec::new(),
            cancellations: 0,
            permits: Permits::new(),
            metrics: QueueMetrics::default(),
            clock,
            stage: Stage::Working,
            flush_queued: false,
            committing: None,
            alarm: None,
            tasks: JoinSet::new(),
            committed,
        });
        supervisor.queue_flush();
        Ok(supervisor)
    }

    async fn handle(
        &self,
        _: ActorRef<Input>,
        input: Input,
        supervisor: &mut Box<Supervisor>,
    ) -> Handled {
        supervisor.take(input).await
    }

    /// Outcomes are events, and are never inferred from an actor's end. By default ractor would
    /// also stop the session when any child stopped.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Input>,
        event: SupervisionEvent,
        supervisor: &mut Box<Supervisor>,
    ) -> Handled {
        match event {
            SupervisionEvent::ActorTerminated(actor, ..)
                if supervisor.children.note_stopped(actor.get_id()) => {}
            SupervisionEvent::ActorFailed(actor, cause) => {
                if let Some(agent) = supervisor.children.note_failed(actor.get_id()) {
                    tracing::warn!(session = %supervisor.machine.state().id(), %agent, %cause, "an agent panicked");
                    let panic = WorkResult::Panic(agent, cause.to_string());
                    return supervisor.take(Input::Result(panic)).await;
                }
            }
            _ => return Ok(()),
        }
        supervisor.queue_flush();
        Ok(())
    }
}

impl Drop for Supervisor {
    /// A handle can outlive its session, and must not keep the session's temporary files.
    fn drop(&mut self) {
        self.shared.locals.clear();
    }
}

impl Supervisor {
    async fn take(&mut self, input: Input) -> Handled {
        self.machine.set_time(self.clock.now());
        match input {
            Input::Flush => {
                self.flush_queued = false;
                return self.flush().await;
            }
            Input::Committed(result) => self.finish_commit(result).await?,
            Input::Fenced(error) => self.end(Ended::Journal(error)),
            _ if self.stage == Stage::Closing => {}
            // A call that was recorded as started now would never run.
            Input::Result(WorkResult::Screened(..)) if self.shared.has_ended() => {}
            Input::Result(result) => {
                match result {
                    WorkResult::Worktree(agent, _) => {
                        self.children.stop(Role::Worktree(agent), false);
                    }
                    WorkResult::RemoteCancelled(_) => self.cancellations -= 1,
                    _ => {}
                }
                Probe::ResultWhileDraining.hit_if(self.stage == Stage::Draining);
                self.machine.result(result);
            }
            Input::Detach(tag, index, work) => {
                let id = self.machine.detach(tag, index, &work.description, work.wake);
                self.unstarted_commands.extend(id.map(|id| (id, work)));
            }
            _ if self.stage == Stage::Draining => {}
            Input::Question(tag, index, question, to) => {
                self.askers.retain(|_, asker| !asker.is_closed());
                self.askers.extend(self.machine.ask_for_tool(tag, index, &question).zip(Some(to)));
            }
            Input::Command(submission) => self.submit(*submission),
            Input::Query(query) => self.waiters.hold(query(self.machine.state())),
            Input::WaitForQuiet(to) => {
                let state = self.machine.state();
                self.waiters.wait_for_turn(state, state.turn_number(), to);
            }
            Input::WaitForRun(run, to) => self.waiters.wait_for_run(self.machine.state(), run, to),
            Input::Alarm => {
                self.alarm = None;
                self.machine.ring_alarms();
            }
            Input::Suspend => self.drain(),
            Input::Rest(rest, to) => {
                // Inputs that are recorded and not yet acted on may still wake a paused turn.
                let rests = !self.flush_queued && self.machine.is_at_rest(rest);
                if rests {
                    self.shared.end(Ended::Suspended);
                    self.drain();
                }
                let _ = to.send(rests);
            }
        }
        self.carry_out_early_effects();
        self.queue_flush();
        Ok(())
    }

    fn drain(&mut self) {
        self.stage = Stage::Draining;
        self.children.stop_all();
    }

    fn submit(&mut self, Submission { command, key, span, reply, turn }: Submission) {
        let ends_work = command.ends_work();
        let answer = self.machine.command(command, key);
        if let (Ok(HostReply::Asked { turn: number, .. }), Some((tools, waiter))) = (&answer, turn)
        {
            self.waiters.wait_for_turn(self.machine.state(), *number, waiter);
            if !tools.is_empty() && self.machine.state().is_in_turn(*number) {
                self.machine.attach(tools.iter().map(|tool| tool.spec().clone()).collect());
                self.turn_tools.extend(tools.into_iter().map(|it| (it.spec().name.clone(), it)));
            }
        }
        self.spans.follow(self.machine.events(), self.machine.state(), &span);
        self.waiters.hold(HeldAnswer::new(reply, answer, ends_work));
    }

    /// Whether all the work of every ended run has been dropped or called off.
    fn is_settled(&self) -> bool {
        self.children.is_settled() && self.cancellations == 0
    }

    fn queue_flush(&mut self) {
        if !std::mem::replace(&mut self.flush_queued, true) {
            let _ = self.myself.cast(Input::Flush);
        }
    }

    async fn flush(&mut self) -> Handled {
        if self.stage == Stage::Working && !self.shared.has_ended() {
            self.take_changed_tools();
            self.settle();
            self.set_alarm();
            let state = self.machine.state();
            if state.running == 0 {
                self.children.stop_spare();
            }
            probe::audit(state.seq(), || {
                state.audit().and_then(|()| self.children.audit(state.running))
            });
        }
        self.commit().await?;
        // Only now, since a commit can free a cancellation that must not be cut short.
        if self.stage == Stage::Draining && self.committing.is_none() && self.is_settled() {
            self.machine.suspend();
            self.stage = Stage::Closing;
            self.commit().await?;
        }
        if self.is_settled() {
            self.waiters.settled();
            self.start_worktree_jobs().await?;
        }
        if self.stage == Stage::Closing && self.committing.is_none() {
            self.myself.stop(None);
        }
        Ok(())
    }

    /// Looked at before each step and not waited for, since a change matters only to the next call.
    fn take_changed_tools(&mut self) {
        if let Some(changes) = &mut self.tool_changes
            && changes.has_changed().unwrap_or(false)
        {
            let tools = self.server_tools.insert(changes.borrow_and_update().clone());
            let specs = tools.values().map(|tool| tool.spec().clone()).collect();
            self.machine.result(WorkResult::ServerTools(specs));
        }
    }

    /// Runs the machine until it needs something from outside, giving it permits while any is free.
    fn settle(&mut self) {
        loop {
            self.machine.settle();
            self.carry_out_early_effects();
            let mut admitted = false;
            while self.machine.state().has_queued()
                && let Some(permit) =
                    self.permits.take(self.machine.state().limits().max_concurrent)
                && let Some(agent) = self.machine.admit()
            {
                self.children.give_permit(agent, permit);
                admitted = true;
            }
            if !admitted {
                return;
            }
        }
    }

    fn set_alarm(&mut self) {
        let Some(at) = self.machine.next_alarm() else { return };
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

    /// Starts a commit of all new events, unless one is in flight. Meanwhile the next batch gathers.
    async fn commit(&mut self) -> Handled {
        if let Some((seq, fault)) = self.machine.fault() {
            self.end(Ended::Broken(format!("event {seq} was refused: {fault}").into()));
            return Ok(());
        }
        if self.committing.is_some() {
            return Ok(());
        }
        let state = self.machine.state();
        self.spans.follow(self.machine.events(), state, &Span::none());
        self.metrics.follow(self.machine.events(), state);
        self.committing = Some((state.seq(), self.waiters.take_uncommitted()));
        let shared = self.shared.clone();
        let stored = self
            .machine
            .take_batch()
            .commit(|writes| async move { shared.store.commit(writes).await });
        let mut committed =
            Box::pin(AssertUnwindSafe(stored).catch_unwind().map(|result| match result {
                Ok(stored) => stored.map(|((), effects)| effects),
                Err(panic) => {
                    Err(JournalError::storage(format_args!("it panicked: {}", panic_text(&*panic))))
                }
            }));
        // A journal that has nothing to wait for needs no task.
        if let Some(result) = (&mut committed).now_or_never() {
            return self.finish_commit(result).await;
        }
        let myself = self.myself.clone();
        self.spawn(async move { drop(myself.cast(Input::Committed(committed.await))) });
        Ok(())
    }

    async fn finish_commit(&mut self, result: Result<Vec<Effect>, JournalError>) -> Handled {
        let effects = match result {
            Ok(effects) => effects,
            Err(error) => {
                Probe::WriterFenced.hit_if(matches!(error, JournalError::Fenced(_)));
                self.end(Ended::Journal(error));
                return Ok(());
            }
        };
        let Some((seq, answers)) = self.committing.take() else { return Ok(()) };
        self.committed.send_if_modified(|committed| std::mem::replace(committed, seq) != seq);
        self.waiters.committed(answers);
        for effect in effects {
            self.carry_out(effect).await?;
        }
        Ok(())
    }

    pub(super) fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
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
