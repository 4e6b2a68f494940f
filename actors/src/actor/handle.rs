//! Starting a session's actor, and talking to it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ractor::{Actor, ActorRef};
use tokio::sync::{broadcast, oneshot, watch};

use tracing::Span;

use super::clock::Clock;
use super::gateway::Gateway;
use super::outbox::Outbox;
use super::session::{Input, SessionActor, Start};
use super::spans::RunSpans;
use crate::port::{Delta, DynJournal, Epoch, JournalError, Remotes, Shelf, Tool, Tools, Worktrees};
use crate::protocol::{Limits, Outcome, Refusal, RunId, SessionId, Setup, Timestamp, Turn};
use crate::state::{Machine, Outgoing, Profiles, SessionState};

/// How many deltas a subscriber may fall behind before it skips some.
const DELTA_BACKLOG: usize = 4096;

/// The models and tools of a runtime.
#[derive(Clone, Debug, Default)]
pub struct Ports {
    /// By the part of a model's name before its colon.
    pub providers: Arc<BTreeMap<String, Gateway>>,
    /// By name.
    pub tools: Tools,
    /// `None` if agents cannot be isolated.
    pub worktrees: Option<Arc<dyn Worktrees>>,
    /// `None` if there are none.
    pub remotes: Option<Arc<dyn Remotes>>,
    /// `None` is the system's.
    pub clock: Option<Clock>,
    /// Whether spans have the text of messages.
    pub trace_content: bool,
}

/// Why a session's actor has stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ended {
    /// It was shut down or dropped.
    Suspended,
    /// Its journal could not be written.
    Journal(JournalError),
    /// The kernel has a bug.
    Broken(Arc<str>),
}

/// A turn that has accepted a message.
#[derive(Debug)]
pub struct Asked {
    /// The first event that the message caused.
    pub first_seq: u64,
    /// It closes unsent if the actor stops first.
    pub turn: oneshot::Receiver<Option<Arc<Turn>>>,
}

/// What the handle, the actors and their tasks all see.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) ports: Arc<Ports>,
    pub(super) journal: Arc<dyn DynJournal>,
    /// Made by the first subscriber, so that other sessions do not pay for its buffer.
    pub(super) deltas: Arc<OnceLock<broadcast::Sender<Delta>>>,
    pub(super) shelf: Arc<Shelf>,
    ended: OnceLock<Ended>,
}

impl Shared {
    /// From this moment no call starts, even before the actor has heard. The first cause is kept.
    pub(super) fn end(&self, cause: Ended) {
        let _ = self.ended.set(cause);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }
}

/// A way to a live session. Dropping it stops nothing: its owner calls [`suspend`](Self::suspend).
#[derive(Clone)]
pub struct SessionHandle {
    actor: ActorRef<Input>,
    shared: Arc<Shared>,
    committed: watch::Receiver<u64>,
    clock: Clock,
}

impl std::fmt::Debug for SessionHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SessionHandle")
            .field("seq", &*self.committed.borrow())
            .finish_non_exhaustive()
    }
}

impl SessionHandle {
    /// Begins a session, and returns once its first events are in the journal.
    pub async fn start(
        id: SessionId,
        setup: Arc<Setup>,
        profiles: Arc<Profiles>,
        ports: Arc<Ports>,
        journal: Arc<dyn DynJournal>,
    ) -> Result<Self, Ended> {
        let clock = ports.clock.unwrap_or_else(|| Clock::start(Timestamp::default()));
        let mut machine = Machine::start(id.clone(), setup, profiles, clock.now());
        let epoch = journal.create(&id, machine.take_events()).await.map_err(Ended::Journal)?;
        let committed = machine.state().seq();
        Self::launch(machine, committed, epoch, clock, ports, journal).await
    }

    /// Takes up a session from the fold of all its events, as the writer of `epoch`.
    pub async fn resume(
        state: SessionState,
        limits: Limits,
        epoch: Epoch,
        ports: Arc<Ports>,
        journal: Arc<dyn DynJournal>,
    ) -> Result<Self, Ended> {
        let clock = ports.clock.unwrap_or_else(|| Clock::start(state.at()));
        let committed = state.seq();
        let machine = Machine::resume(state, limits, clock.now());
        Self::launch(machine, committed, epoch, clock, ports, journal).await
    }

    async fn launch(
        machine: Machine,
        committed: u64,
        epoch: Epoch,
        clock: Clock,
        ports: Arc<Ports>,
        journal: Arc<dyn DynJournal>,
    ) -> Result<Self, Ended> {
        let shared = Arc::new(Shared {
            ports,
            journal,
            deltas: Arc::default(),
            shelf: Arc::default(),
            ended: OnceLock::new(),
        });
        let (sender, committed) = watch::channel(committed);
        let spans = RunSpans::resumed(machine.state(), &Span::current());
        let start = Box::new(Start {
            machine,
            epoch,
            clock,
            shared: shared.clone(),
            committed: sender,
            spans,
        });
        let spawned = Actor::spawn(None, SessionActor, start).await;
        let (actor, _) = spawned.map_err(|error| Ended::Broken(error.to_string().into()))?;
        Ok(Self { actor, shared, committed, clock })
    }

    /// Does something to the machine, and returns once that is committed. So even a mere look
    /// never shows what a crash could take back.
    pub async fn act<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Machine) -> T + Send + 'static,
    ) -> Result<T, Ended> {
        self.request(|machine, outbox, to| outbox.answer(to, action(machine))).await
    }

    /// Does something to the machine without waiting, unless the session has ended.
    pub fn tell(&self, action: impl FnOnce(&mut Machine) + Send + 'static) {
        if !self.has_ended() {
            let _ = self
                .actor
                .cast(Input::Host(Box::new(|machine, _| action(machine)), Span::current()));
        }
    }

    /// When the session's clock will show a time.
    pub fn instant(&self, at: Timestamp) -> tokio::time::Instant {
        self.clock.instant(at)
    }

    /// Like [`act`](Self::act), but also waits until the calls that it aborted have been dropped.
    pub async fn act_and_settle<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Machine) -> T + Send + 'static,
    ) -> Result<T, Ended> {
        self.request(|machine, outbox, to| outbox.answer_when_settled(to, action(machine))).await
    }

    /// Sends a message, and gives the turn that accepted it, which has `tools` too.
    pub async fn ask(
        &self,
        message: Outgoing,
        tools: Vec<Tool>,
    ) -> Result<Result<Asked, Refusal>, Ended> {
        let (waiter, turn) = oneshot::channel();
        let sent = self.request(|machine, outbox, to| {
            let first_seq = machine.state().seq() + 1;
            let sent = machine.send(message).map(|_| first_seq);
            if sent.is_ok() {
                outbox.turn_waiters.push(waiter);
            }
            if sent.is_ok() && !tools.is_empty() {
                machine.attach(tools.iter().map(|tool| tool.spec().clone()).collect());
                outbox
                    .attached
                    .extend(tools.into_iter().map(|tool| (tool.spec().name.clone(), tool)));
            }
            outbox.answer(to, sent);
        });
        Ok(sent.await?.map(|first_seq| Asked { first_seq, turn }))
    }

    /// Waits until the session is quiet, and gives its last turn.
    pub async fn quiet(&self) -> Result<Option<Arc<Turn>>, Ended> {
        self.request(|machine, outbox, to| match machine.state() {
            state if state.is_quiet() => outbox.answer_when_settled(to, state.last_turn().cloned()),
            _ => outbox.turn_waiters.push(to),
        })
        .await
    }

    /// Waits for a run's outcome.
    pub async fn outcome(&self, run: RunId) -> Result<Arc<Outcome>, Ended> {
        self.request(move |machine, outbox, to| match machine.state().outcome(run) {
            Some(outcome) => outbox.answer_when_settled(to, outcome.clone()),
            None => outbox.run_waiters.entry(run).or_default().push(to),
        })
        .await
    }

    /// The `seq` of the last committed event. It closes when the actor has stopped.
    pub fn committed(&self) -> watch::Receiver<u64> {
        self.committed.clone()
    }

    /// The deltas from now on.
    pub fn deltas(&self) -> broadcast::Receiver<Delta> {
        self.shared.deltas.get_or_init(|| broadcast::Sender::new(DELTA_BACKLOG)).subscribe()
    }

    /// Aborts the calls in flight and stops the actor, recording no outcome.
    pub fn suspend(&self) {
        self.shared.end(Ended::Suspended);
        let _ = self.actor.cast(Input::Suspend);
    }

    /// Whether it has been suspended, or has stopped by itself.
    pub fn has_ended(&self) -> bool {
        self.shared.has_ended()
    }

    /// Whether two handles lead to the same actor.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// Waits until the actor has stopped.
    pub async fn stopped(&self) {
        let _ = self.committed().wait_for(|_| false).await;
    }

    async fn request<T: Send + 'static>(
        &self,
        action: impl FnOnce(&mut Machine, &mut Outbox, oneshot::Sender<T>) + Send + 'static,
    ) -> Result<T, Ended> {
        let (to, answer) = oneshot::channel();
        let action =
            Box::new(|machine: &mut Machine, outbox: &mut Outbox| action(machine, outbox, to));
        self.actor.cast(Input::Host(action, Span::current())).map_err(|_| self.cause())?;
        answer.await.map_err(|_| self.cause())
    }

    /// Why the actor has stopped.
    pub fn cause(&self) -> Ended {
        self.shared
            .ended
            .get()
            .cloned()
            .unwrap_or_else(|| Ended::Broken("its actor stopped".into()))
    }
}
