//! Reads an event log for broken guarantees. It shares no code with the kernel's own fold, so that
//! a mistake there cannot hide itself here.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use crate::event::{CommandId, Event, EventKind, MessageId, Timestamp, UnreadMail};
use crate::hook::ApprovalId;
use crate::{AgentId, AgentState, Limits, Outcome, Party, RunId, SessionId, Status, Turn, Usage};

/// One of the guarantees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub enum Guarantee {
    /// Every run's outcome is in its owner's next requests, once.
    G1,
    /// An accepted message is in its recipient's next requests, once and in order, or is returned.
    G2,
    /// Never more running delegates than the cap, nor a free permit beside a queued run.
    G3,
    /// No deadlock.
    G4,
    /// Every turn ends, within its budgets.
    G5,
    /// A turn ends only when the session is quiet, and cut-off work is no success.
    G6,
    /// A stop covers all that the run owns.
    G7,
    /// Every transcript sent to a provider is valid.
    G8,
    /// After a crash, nothing recorded is done again and nothing acknowledged is lost.
    G9,
    /// One agent's failure is one outcome.
    G10,
    /// An agent calls only the tools that it is allowed, and text stays text.
    G11,
    /// The accounts add up.
    G12,
    /// No call that needs a person runs without their approval, or twice.
    G13,
}

/// A place in a log where a guarantee did not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// Which guarantee.
    pub guarantee: Guarantee,
    /// The session.
    pub session: SessionId,
    /// The event at which it showed.
    pub seq: u64,
    /// What happened.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { guarantee, session, seq, message } = self;
        write!(f, "{guarantee:?} broke at event {seq} of the session {session}: {message}")
    }
}

/// Takes one session's events in order, and notes each guarantee that they break.
///
/// ```
/// # async fn check(log: Vec<deputize::event::Event>) {
/// let mut checker = deputize::sim::Checker::new();
/// log.iter().for_each(|event| checker.observe(event));
/// assert_eq!(checker.violations(), []);
/// # }
/// ```
#[derive(Debug, Default)]
pub struct Checker {
    virtual_time: bool,
    limits: Limits,
    seq: u64,
    at: Timestamp,
    turn: Tally,
    /// The session, while it is in a turn and has not been put aside.
    open_turn: Option<SessionId>,
    runs: BTreeMap<AgentId, Run>,
    running: u32,
    queued: u32,
    /// What each agent has been sent and has not read.
    messages: BTreeMap<AgentId, Vec<MessageId>>,
    notifications: BTreeMap<AgentId, Vec<Work>>,
    /// The agents whose mail is being read in turns, and who have yet to reply to the last of it.
    reading_in_turns: BTreeSet<AgentId>,
    commands: BTreeSet<CommandId>,
    /// What the event in hand has broken.
    faults: Vec<(Guarantee, String)>,
    violations: Vec<Violation>,
}

/// What a notification is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Run(RunId),
    Command(CommandId),
}

#[derive(Debug, Default)]
struct Tally {
    model_calls: u32,
    spawns: u32,
    usage: Usage,
}

#[derive(Debug)]
struct Run {
    id: RunId,
    owner: Party,
    in_foreground: bool,
    state: AgentState,
    owned: u32,
    usage: Usage,
    /// The last reply's calls that have no result, and those of them that are in flight.
    unanswered: BTreeSet<u32>,
    executing: BTreeSet<u32>,
    /// Those that have needed a person.
    gated: BTreeMap<u32, Gated>,
    /// Whether the model has answered all that it has been sent, and whether it was cut off.
    answered: bool,
    cut: bool,
}

/// How far a call that needs a person has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Gated {
    Waiting(ApprovalId),
    Approved,
    /// It was denied, or has had its one start.
    Closed,
}

impl Checker {
    /// A checker that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says that the log was made under tokio's paused clock. No time then passes while the runtime
    /// works, so a permit that is free beside a queued run as time moves on is a fault.
    #[must_use]
    pub fn in_virtual_time(self) -> Self {
        Self { virtual_time: true, ..self }
    }

    /// Takes the next event.
    pub fn observe(&mut self, event: &Event) {
        self.check_order(event);
        match event.kind {
            EventKind::TurnFinished(_)
            | EventKind::TurnPaused { .. }
            | EventKind::SessionSuspended { .. }
            | EventKind::SessionBranched { .. } => {
                self.open_turn = None;
            }
            EventKind::TurnStarted { .. } | EventKind::ApprovalDecided { .. } => {
                self.open_turn = Some(event.session.clone());
            }
            EventKind::SessionResumed { .. } if !self.runs.is_empty() => {
                self.open_turn = Some(event.session.clone());
            }
            _ => {}
        }
        match (event.agent, &event.kind) {
            (_, EventKind::SessionStarted { setup, .. }) => self.limits = setup.limits.clone(),
            (_, EventKind::SessionResumed { limits, .. }) => {
                self.limits = (**limits).clone();
                self.runs.values_mut().for_each(|run| run.executing.clear());
            }
            (_, EventKind::SessionBranched { .. }) => {
                self.turn.model_calls = 0;
                self.runs.values_mut().for_each(|run| run.gated.clear());
            }
            (_, EventKind::LimitsChanged { limits, .. }) => self.limits = (**limits).clone(),
            (_, EventKind::TurnStarted { .. }) => self.turn = Tally::default(),
            (_, EventKind::TurnFinished(turn)) => self.turn_finished(turn),
            (Some(agent), kind) => self.observe_agent(agent, kind),
            (None, _) => {}
        }
        let found = self.faults.drain(..).map(|(guarantee, message)| Violation {
            guarantee,
            session: event.session.clone(),
            seq: event.seq,
            message,
        });
        self.violations.extend(found);
    }

    /// All that has broken so far.
    pub fn violations(&self) -> &[Violation] {
        &self.violations
    }

    /// All that has broken, for a log that is complete: a turn that is still open will never end.
    pub fn finish(mut self) -> Vec<Violation> {
        let stuck = self.open_turn.map(|session| Violation {
            guarantee: Guarantee::G4,
            session,
            seq: self.seq,
            message: format!("the turn never ended, with {} runs live", self.runs.len()),
        });
        self.violations.extend(stuck);
        self.violations
    }

    fn require(&mut self, holds: bool, guarantee: Guarantee, fault: fmt::Arguments<'_>) {
        if !holds {
            self.faults.push((guarantee, fault.to_string()));
        }
    }

    fn check_order(&mut self, event: &Event) {
        let follows = event.seq == self.seq + 1 && event.at >= self.at;
        self.require(follows, Guarantee::G9, format_args!("the log has a gap, or runs backwards"));
        let was_down = matches!(
            event.kind,
            EventKind::SessionResumed { .. } | EventKind::SessionBranched { .. }
        );
        if self.virtual_time && event.at > self.at && !was_down {
            let (queued, busy) = (self.queued, self.running >= self.limits.max_concurrent);
            let fault = format_args!("a permit was free while {queued} runs were queued");
            self.require(busy || queued == 0, Guarantee::G3, fault);
        }
        (self.seq, self.at) = (event.seq, event.at);
    }

    fn observe_agent(&mut self, agent: AgentId, kind: &EventKind) {
        match kind {
            EventKind::AgentSpawned(origin) if origin.parent.is_some() => {
                self.turn.spawns += 1;
                let within = self.turn.spawns <= self.limits.max_spawns;
                self.require(within, Guarantee::G5, format_args!("max_spawns was passed"));
            }
            EventKind::AgentClosed { .. } => drop(self.notifications.remove(&agent)),
            &EventKind::RunQueued { run, owner, call, .. } => {
                self.run_queued(agent, run, owner, call.is_some());
            }
            EventKind::RunFinished { run, outcome, .. } => self.run_finished(agent, *run, outcome),
            EventKind::MessageSent(envelope) => {
                self.messages.entry(agent).or_default().push(envelope.id);
            }
            EventKind::MessageReturned(envelope) => {
                let unread = self.messages.entry(agent).or_default();
                let held = unread.extract_if(.., |id| *id == envelope.id).count() == 1;
                let fault = format_args!("message {} went back, but was not unread", envelope.id);
                self.require(held, Guarantee::G2, fault);
            }
            EventKind::ThreadCompacted { unread: Some(unread), .. } => {
                self.take_back(agent, unread);
                self.progress(agent, kind);
            }
            EventKind::MailRead { messages, runs, commands, left, .. } => {
                let news = runs
                    .iter()
                    .copied()
                    .map(Work::Run)
                    .chain(commands.iter().copied().map(Work::Command));
                self.mail_read(agent, messages, &news.collect::<Vec<_>>(), left.is_some());
            }
            EventKind::CommandStarted { command, owner, .. } => {
                self.commands.insert(*command);
                self.change_owned(*owner, 1);
            }
            EventKind::CommandFinished { command, owner, .. } => {
                let first = self.commands.remove(command);
                self.require(first, Guarantee::G1, format_args!("{command} ended twice"));
                self.change_owned(*owner, -1);
                self.notify(*owner, Work::Command(*command));
            }
            &EventKind::ModelRequested { compaction, .. } => {
                self.model_requested(agent, compaction);
            }
            EventKind::ToolStarted { call, .. } => self.tool_started(agent, *call),
            EventKind::ToolFinished { call, .. } => {
                let open = self.runs.get_mut(&agent).is_some_and(|run| run.unanswered.remove(call));
                let fault = format_args!("{agent} got a result for no open call");
                self.require(open, Guarantee::G8, fault);
            }
            _ => self.progress(agent, kind),
        }
    }

    /// The events that move a live run on.
    fn progress(&mut self, agent: AgentId, kind: &EventKind) {
        let Some(run) = self.runs.get_mut(&agent) else { return };
        run.usage += kind.usage().unwrap_or_default();
        self.turn.usage += kind.usage().unwrap_or_default();
        match kind {
            EventKind::ModelReplied(reply) => {
                run.unanswered = (0..).take(reply.calls.len()).collect();
                run.executing.clear();
                run.gated.clear();
                (run.answered, run.cut) = (reply.calls.is_empty(), reply.cut);
                self.reading_in_turns.remove(&agent);
            }
            EventKind::ApprovalRequested { call, request, .. } => {
                run.gated.insert(*call, Gated::Waiting(request.id));
            }
            EventKind::ApprovalDecided { id, decision, .. } => {
                let decided = if decision.approves() { Gated::Approved } else { Gated::Closed };
                run.gated
                    .values_mut()
                    .filter(|it| **it == Gated::Waiting(*id))
                    .for_each(|it| *it = decided);
            }
            EventKind::AgentReminded { .. } => run.answered = false,
            EventKind::AgentRestarted { .. } => run.executing.clear(),
            _ => {}
        }
        if let Some(state) = kind.agent_state() {
            let left = std::mem::replace(&mut run.state, state);
            self.count(agent, left, state);
        }
    }

    fn count(&mut self, agent: AgentId, left: AgentState, entered: AgentState) {
        if agent == AgentId::MAIN {
            return;
        }
        let counts =
            [(&mut self.running, AgentState::Running), (&mut self.queued, AgentState::Queued)];
        for (count, state) in counts {
            *count =
                (*count + u32::from(entered == state)).saturating_sub(u32::from(left == state));
        }
        let (running, cap) = (self.running, self.limits.max_concurrent);
        let fault = format_args!("{running} delegates ran under a cap of {cap}");
        self.require(entered != AgentState::Running || running <= cap, Guarantee::G3, fault);
    }

    fn change_owned(&mut self, owner: Party, change: i32) {
        if let Some(owner) = owner.agent().and_then(|owner| self.runs.get_mut(&owner)) {
            owner.owned = owner.owned.saturating_add_signed(change);
        }
    }

    fn notify(&mut self, owner: Party, work: Work) {
        if let Party::Agent(owner) = owner {
            self.notifications.entry(owner).or_default().push(work);
        }
    }

    fn run_queued(&mut self, agent: AgentId, id: RunId, owner: Party, in_foreground: bool) {
        self.change_owned(owner, 1);
        let run = Run {
            id,
            owner,
            in_foreground,
            state: AgentState::Queued,
            owned: 0,
            usage: Usage::default(),
            unanswered: BTreeSet::new(),
            executing: BTreeSet::new(),
            gated: BTreeMap::new(),
            answered: false,
            cut: false,
        };
        let was_idle = self.runs.insert(agent, run).is_none();
        self.require(was_idle, Guarantee::G1, format_args!("a run of {agent} has no outcome"));
        self.count(agent, AgentState::Idle, AgentState::Queued);
    }

    fn run_finished(&mut self, agent: AgentId, id: RunId, outcome: &Outcome) {
        let Some(run) = self.runs.remove(&agent).filter(|run| run.id == id) else {
            return self.require(false, Guarantee::G1, format_args!("run {id} ended twice"));
        };
        self.count(agent, run.state, AgentState::Idle);
        self.change_owned(run.owner, -1);
        if !run.in_foreground {
            self.notify(run.owner, Work::Run(id));
        }
        let abnormal = outcome.status.is_abnormal();
        let covers = if abnormal { Guarantee::G7 } else { Guarantee::G6 };
        self.require(
            run.owned == 0,
            covers,
            format_args!("run {id} ended before those that it owns"),
        );
        let whole = outcome.status != Status::Completed || run.answered && !run.cut;
        self.require(whole, Guarantee::G6, format_args!("run {id} was cut off, yet completed"));
        let closed = run.unanswered.is_empty();
        self.require(closed, Guarantee::G8, format_args!("run {id} left a call with no result"));
        let adds_up = outcome.usage == run.usage;
        self.require(adds_up, Guarantee::G12, format_args!("run {id} misstates its usage"));
        let unread = self.messages.remove(&agent).unwrap_or_default();
        let fault = format_args!("run {id} ended with the messages {unread:?} unread");
        self.require(unread.is_empty(), Guarantee::G2, fault);
        if !abnormal {
            self.require_notified(agent);
        }
    }

    /// `some_left` says that the rest of the mail is to follow.
    fn mail_read(
        &mut self,
        agent: AgentId,
        messages: &[MessageId],
        news: &[Work],
        some_left: bool,
    ) {
        let mut sent = self.messages.remove(&agent).unwrap_or_default();
        let in_order = if some_left { sent.starts_with(messages) } else { sent == messages };
        let fault = format_args!("{agent} read the messages {messages:?}, but was sent {sent:?}");
        self.require(in_order, Guarantee::G2, fault);
        let due = self.notifications.remove(&agent).unwrap_or_default();
        let read: BTreeSet<&Work> = news.iter().collect();
        let rest: Vec<Work> = due.iter().filter(|work| !read.contains(work)).copied().collect();
        let once = rest.len() + news.len() == due.len() && (some_left || rest.is_empty());
        self.require(
            once,
            Guarantee::G1,
            format_args!("{agent} was notified of {news:?}, but was due {due:?}"),
        );
        if some_left {
            self.messages.insert(agent, sent.split_off(messages.len().min(sent.len())));
            self.notifications.insert(agent, rest);
            self.reading_in_turns.insert(agent);
        }
        self.runs.entry(agent).and_modify(|run| run.answered = false);
    }

    /// A compaction has put mail back, in front of what has come since.
    fn take_back(&mut self, agent: AgentId, unread: &UnreadMail) {
        self.messages.entry(agent).or_default().splice(..0, unread.messages.iter().copied());
        let runs = unread.runs.iter().copied().map(Work::Run);
        let commands = unread.commands.iter().copied().map(Work::Command);
        self.notifications.entry(agent).or_default().extend(runs.chain(commands));
        self.reading_in_turns.remove(&agent);
    }

    fn require_notified(&mut self, agent: AgentId) {
        let missed = self.notifications.remove(&agent).unwrap_or_default();
        let fault = format_args!("{agent} went on without the notifications of {missed:?}");
        self.require(missed.is_empty(), Guarantee::G1, fault);
    }

    fn model_requested(&mut self, agent: AgentId, compaction: bool) {
        self.turn.model_calls += 1;
        let within = self.turn.model_calls <= self.limits.max_model_calls;
        self.require(within, Guarantee::G5, format_args!("max_model_calls was passed"));
        // Mail waits for a summary, and the rest of a long delivery for a reply to its first part.
        if !compaction && !self.reading_in_turns.contains(&agent) {
            self.require_notified(agent);
        }
        let Some(run) = self.acting(agent) else { return };
        let (valid, repeated) = (run.unanswered.is_empty(), run.answered && !compaction);
        self.require(valid, Guarantee::G8, format_args!("{agent} sent a call with no result"));
        self.require(!repeated, Guarantee::G9, format_args!("{agent} repeated a model call"));
    }

    fn tool_started(&mut self, agent: AgentId, call: u32) {
        let Some(run) = self.acting(agent) else { return };
        let first = run.unanswered.contains(&call) && run.executing.insert(call);
        let gate = run.gated.get_mut(&call).map(|it| std::mem::replace(it, Gated::Closed));
        let fault = format_args!("{agent} started a call without its approval, or twice");
        self.require(gate.is_none_or(|it| it == Gated::Approved), Guarantee::G13, fault);
        self.require(first, Guarantee::G9, format_args!("{agent} repeated a tool call"));
    }

    /// The run of an agent that makes a call, which only a running one may.
    fn acting(&mut self, agent: AgentId) -> Option<&mut Run> {
        let state = self.runs.get(&agent).map(|run| run.state);
        let guarantee = if state.is_some() { Guarantee::G3 } else { Guarantee::G7 };
        let fault = format_args!("{agent} made a call while it was not running");
        self.require(state == Some(AgentState::Running), guarantee, fault);
        self.runs.get_mut(&agent)
    }

    fn turn_finished(&mut self, turn: &Turn) {
        let live = self.runs.len() + self.commands.len();
        self.require(
            live == 0,
            Guarantee::G6,
            format_args!("the turn ended with {live} runs or commands live"),
        );
        let adds_up = turn.usage() == self.turn.usage;
        self.require(adds_up, Guarantee::G12, format_args!("the turn misstates its usage"));
    }
}
