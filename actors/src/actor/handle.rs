//! Starting a session's actor, and talking to it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ractor::{Actor, ActorRef};
use tokio::sync::{broadcast, oneshot, watch};
use tracing::Span;

use super::clock::Clock;
use super::gateway::Gateway;
use super::session::{Input, SessionActor, Start, Submission, TurnRequest};
use super::spans::RunSpans;
use super::store::Store;
use super::waiters::HeldAnswer;
use crate::machine::Rest;
use crate::machine::{Machine, Resumption};
use crate::port::{
    Attendant, DelegationHook, Delta, DynJournal, Epoch, JournalError, ModelDirectory, Remotes,
    SessionLocals, Tool, Tools, Worktrees,
};
use crate::profile::Profiles;
use crate::protocol::{
    HostCommand, HostReply, HostValues, Outcome, Prompt, Refusal, RunId, SessionId, Setup,
    Timestamp, Turn,
};
use crate::state::SessionState;

/// How many deltas a subscriber may fall behind before it skips some.
const DELTA_BACKLOG: usize = 4096;

/// The models and tools of a runtime.
#[derive(Clone, Debug, Default)]
pub struct Ports {
    /// By the part of a model's name before its colon.
    pub providers: Arc<BTreeMap<String, Gateway>>,
    /// `None` if sessions cannot change their model.
    pub directory: Option<Arc<dyn ModelDirectory>>,
    /// By name.
    pub tools: Tools,
    /// All the tools of the MCP servers, whenever they change. `None` if there are no servers.
    pub tool_changes: Option<watch::Receiver<Arc<Tools>>>,
    /// `None` if the host has no callback for requests.
    pub attendant: Option<Arc<dyn Attendant>>,
    /// `None` if the host has no hooks.
    pub delegation_hook: Option<Arc<dyn DelegationHook>>,
    /// `None` if agents cannot be isolated.
    pub worktrees: Option<Arc<dyn Worktrees>>,
    /// `None` if there are none.
    pub remotes: Option<Arc<dyn Remotes>>,
    /// `None` is the system's.
    pub clock: Option<Clock>,
    /// Whether spans have the text of messages.
    pub trace_content: bool,
}

/// All that a live session is joined to, and that its log does not hold.
#[derive(Debug)]
pub struct Links {
    /// Its runtime's models and tools.
    pub ports: Arc<Ports>,
    /// Where it is kept.
    pub journal: Arc<dyn DynJournal>,
    /// The host's context for it.
    pub host_values: HostValues,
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
    pub(super) store: Store,
    /// Made by the first subscriber, so that other sessions do not pay for its buffer.
    pub(super) deltas: Arc<OnceLock<broadcast::Sender<Delta>>>,
    pub(super) locals: Arc<SessionLocals>,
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

    fn cause(&self) -> Ended {
        self.ended.get().cloned().unwrap_or_else(|| Ended::Broken("its actor stopped".into()))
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
        links: Links,
    ) -> Result<Self, Ended> {
        let clock = links.ports.clock.unwrap_or_else(|| Clock::start(Timestamp::default()));
        let mut machine = Machine::start(id.clone(), setup, profiles, clock.now());
        let created = machine.take_batch().commit(|it| links.journal.create(&id, it.events));
        let (epoch, _no_effects_yet) = created.await.map_err(Ended::Journal)?;
        let committed = machine.state().seq();
        Self::launch(machine, committed, epoch, clock, links, Tools::new()).await
    }

    /// Takes up a session from the fold of all its events, as the writer of `epoch`.
    pub async fn resume(
        state: SessionState,
        mut resumption: Resumption,
        epoch: Epoch,
        links: Links,
    ) -> Result<Self, Ended> {
        let clock = links.ports.clock.unwrap_or_else(|| Clock::start(state.at()));
        let committed = state.seq();
        resumption.tools.retain(|_| !state.is_quiet());
        let turn_tools =
            resumption.tools.iter().map(|it| (it.spec().name.clone(), it.clone())).collect();
        let machine =
            Machine::resume(state, resumption, links.ports.directory.clone(), clock.now());
        Self::launch(machine, committed, epoch, clock, links, turn_tools).await
    }

    async fn launch(
        mut machine: Machine,
        committed: u64,
        epoch: Epoch,
        clock: Clock,
        Links { ports, journal, host_values }: Links,
        turn_tools: Tools,
    ) -> Result<Self, Ended> {
        machine.directory.clone_from(&ports.directory);
        let shared = Arc::new(Shared {
            ports,
            store: Store::new(journal, machine.state().id().clone(), epoch),
            deltas: Arc::default(),
            locals: Arc::new(SessionLocals::new(host_values)),
            ended: OnceLock::new(),
        });
        let (sender, committed) = watch::channel(committed);
        let spans = RunSpans::resumed(machine.state(), &Span::current());
        let start = Box::new(Start {
            machine,
            turn_tools,
            clock,
            shared: shared.clone(),
            committed: sender,
            spans,
        });
        let spawned = Actor::spawn(None, SessionActor, start).await;
        let (actor, _) = spawned.map_err(|error| Ended::Broken(error.to_string().into()))?;
        Ok(Self { actor, shared, committed, clock })
    }

    /// Gives the session a command, and resolves once what it did is committed. The command is sent
    /// at once, whether or not this is awaited, so commands take effect in the order of the calls.
    pub fn command(
        &self,
        command: HostCommand,
        key: Option<Arc<str>>,
    ) -> impl Future<Output = Result<Result<HostReply, Refusal>, Ended>> + use<> {
        self.submit(command, key, None)
    }

    /// Gives the session a command whose reply nobody needs, unless the session has ended.
    pub fn command_unanswered(&self, command: HostCommand) {
        if !self.has_ended() {
            drop(self.command(command, None));
        }
    }

    /// Prompts the coordinator, and gives the turn that accepted the prompt, which has `tools` too.
    pub async fn ask(
        &self,
        prompt: Prompt,
        key: Option<Arc<str>>,
        tools: Vec<Tool>,
    ) -> Result<Result<Asked, Refusal>, Ended> {
        let (waiter, turn) = oneshot::channel();
        match self.submit(HostCommand::Ask(prompt), key, Some((tools, waiter))).await? {
            Ok(HostReply::Asked { first_seq, .. }) => Ok(Ok(Asked { first_seq, turn })),
            Ok(other) => Err(Ended::Broken(format!("a prompt was answered with {other:?}").into())),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Reads the state, and gives the answer once all that it could have seen is committed.
    pub async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&SessionState) -> T + Send + 'static,
    ) -> Result<T, Ended> {
        let input = |to| Input::Query(Box::new(|state| HeldAnswer::new(to, query(state), false)));
        self.request(input).await
    }

    /// Waits until the session is quiet or paused, and gives its last turn.
    pub async fn quiet(&self) -> Result<Option<Arc<Turn>>, Ended> {
        self.request(Input::WaitForQuiet).await
    }

    /// Waits for a run's outcome.
    pub async fn outcome(&self, run: RunId) -> Result<Arc<Outcome>, Ended> {
        self.request(|to| Input::WaitForRun(run, to)).await
    }

    /// When the session's clock will show a time.
    pub fn instant(&self, at: Timestamp) -> tokio::time::Instant {
        self.clock.instant(at)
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

    /// Suspends it if that holds nothing up, and says whether it is now stopping.
    pub async fn suspend_if_at_rest(&self, rest: Rest) -> bool {
        self.request(|to| Input::Rest(rest, to)).await.unwrap_or(true)
    }

    /// The right to write that it holds.
    pub fn epoch(&self) -> Epoch {
        self.shared.store.epoch()
    }

    /// Ends all its work at once, since the journal has refused its epoch.
    pub fn fence(&self, error: JournalError) {
        let _ = self.actor.cast(Input::Fenced(error));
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

    /// Why the actor has stopped.
    pub fn cause(&self) -> Ended {
        self.shared.cause()
    }

    fn submit(
        &self,
        command: HostCommand,
        key: Option<Arc<str>>,
        turn: Option<TurnRequest>,
    ) -> impl Future<Output = Result<Result<HostReply, Refusal>, Ended>> + use<> {
        let ((reply, answer), span) = (oneshot::channel(), Span::current());
        self.send(Input::Command(Box::new(Submission { command, key, span, reply, turn })), answer)
    }

    async fn request<T>(
        &self,
        input: impl FnOnce(oneshot::Sender<T>) -> Input,
    ) -> Result<T, Ended> {
        let (to, answer) = oneshot::channel();
        self.send(input(to), answer).await
    }

    fn send<T>(
        &self,
        input: Input,
        answer: oneshot::Receiver<T>,
    ) -> impl Future<Output = Result<T, Ended>> + use<T> {
        // If the actor has stopped, this drops the answer's sender.
        let _ = self.actor.cast(input);
        let shared = self.shared.clone();
        async move { answer.await.map_err(|_| shared.cause()) }
    }
}
