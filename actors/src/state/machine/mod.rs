//! Deciding what happens next.
//!
//! An input (an action of the host, a model's reply, the time) is recorded as events, and marks the
//! agents that it concerns. [`Machine::settle`] then moves each of those as far as it can go. It
//! looks only at the state, never at how it came about, so resuming is no special case: mark every
//! live agent and settle.

mod board;
mod board_tools;
mod commands;
mod compact;
mod delegation_tools;
mod end;
mod model;
mod remote;
mod replay;
mod send;
mod spawn;
mod step;
mod tools;
mod workflow;
mod worktrees;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

pub use end::Halt;
pub use replay::Source;
pub use send::Outgoing;
pub use spawn::{Spawn, check_text};
pub use workflow::StepEnd;
pub use worktrees::{Chore, ChoreDone};

use super::fold::Inconsistent;
use super::profile::Profiles;
use super::run::Seat;
use super::session::SessionState;
use crate::protocol::{
    AgentId, CommandId, Event, EventKind, Limits, ModelName, Origin, RemoteTask, RunId, SessionId,
    Setup, Timestamp, Turn,
};

/// Tags a call with the `seq` that announced it, so that a late report is known to be stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// The agent that makes the call.
    pub agent: AgentId,
    seq: u64,
}

/// What the machine asks of the actor around it.
#[derive(Debug)]
pub enum Effect {
    /// Once the events so far are committed, call the model.
    CallModel(Attempt),
    /// Once the events so far are committed, run the last reply's call at this index.
    CallTool(Attempt, u32),
    /// The agent is waiting: take back its permit.
    Release(AgentId),
    /// The agent's run ended: stop its actor, and take back its permit.
    Dismiss {
        /// The agent.
        agent: AgentId,
        /// The run.
        run: RunId,
        /// Whether a call is still in flight, and so must be aborted first.
        in_flight: bool,
    },
    /// The command has ended: drop its work.
    Kill(CommandId),
    /// Once aborted calls have been dropped, see to this agent's worktree.
    Chore(AgentId, Chore),
    /// Once the events so far are committed, ask this remote to cancel its task.
    Recall(ModelName, Arc<RemoteTask>),
    /// The session is quiet.
    TurnFinished(Arc<Turn>),
}

/// A session's state, with the events and effects that the actor has yet to take.
#[derive(Debug)]
pub struct Machine {
    state: SessionState,
    now: Timestamp,
    events: Vec<Event>,
    effects: Vec<Effect>,
    /// Delegates that may be able to move on.
    marked: VecDeque<AgentId>,
    main_marked: bool,
    /// The agents whose worktrees are being seen to.
    chores: BTreeSet<AgentId>,
    /// The profiles to go back to, while the turn has tools of its own.
    usual_profiles: Option<Arc<Profiles>>,
    fault: Option<(u64, Inconsistent)>,
}

impl Machine {
    /// Begins a session.
    pub fn start(
        id: SessionId,
        setup: Arc<Setup>,
        profiles: Arc<Profiles>,
        now: Timestamp,
    ) -> Self {
        let mut machine = Self::new(SessionState::new(id.clone(), setup.clone(), profiles, now));
        let (definition, models) = (&setup.catalog.coordinator, &setup.catalog.models);
        let named = definition.model.as_deref().and_then(|model| models.resolve(model));
        let origin = Origin {
            name: None,
            definition: definition.name.clone(),
            description: "main".into(),
            task: Arc::default(),
            parent: None,
            model: models
                .default
                .clone()
                .filter(|_| !models.default_yields || named.is_none())
                .or(named),
            effort: definition.effort,
            fork: false,
            isolation: None,
            reply_schema: None,
            for_step: false,
        };
        let kind = EventKind::SessionStarted { setup };
        machine.events.push(Event { seq: 1, at: now, session: id, agent: None, kind });
        machine.emit(AgentId::MAIN, EventKind::AgentSpawned(Arc::new(origin)));
        machine
    }

    /// Takes up a session from the fold of its log.
    pub fn resume(state: SessionState, limits: Limits, now: Timestamp) -> Self {
        let mut machine = Self::new(state);
        machine.set_time(now);
        machine.emit(None, EventKind::SessionResumed { limits: Box::new(limits) });
        for agent in machine.state.live.clone() {
            // Permits died with the last writer, and the cap may be lower now.
            if let Some(run) = machine.state.agents[agent].run()
                && matches!(run.seat, Seat::Running { .. })
                && agent != AgentId::MAIN
            {
                machine.emit(agent, EventKind::RunRequeued { run: run.id });
            }
            machine.mark(agent);
        }
        machine.lose_commands();
        machine.ring_alarms();
        machine
    }

    /// A machine that has decided nothing yet.
    pub fn new(state: SessionState) -> Self {
        Self {
            now: state.at,
            state,
            events: Vec::new(),
            effects: Vec::new(),
            marked: VecDeque::new(),
            main_marked: false,
            chores: BTreeSet::new(),
            usual_profiles: None,
            fault: None,
        }
    }

    /// The fold of all events so far, committed or not.
    pub fn state(&self) -> &SessionState {
        &self.state
    }

    /// Sets the time of the events to come. Time never goes back.
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
    }

    /// Records something that the host should know.
    pub fn warn(&mut self, message: &str) {
        self.emit(None, EventKind::Warning { message: message.into() });
    }

    /// Records that the session is being put aside, if that cuts a turn or a workflow short.
    pub fn suspend(&mut self) {
        if !self.state.is_quiet() || self.state.live_workflow().is_some() {
            self.emit(None, EventKind::SessionSuspended {});
        }
    }

    /// The events that have not been taken.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Takes the events that are not yet in the journal. They must be committed all or none.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Moves the pending effects to the end of `effects`.
    pub fn take_effects(&mut self, effects: &mut Vec<Effect>) {
        effects.append(&mut self.effects);
    }

    /// The `seq` of an event of the machine's own that its state refused. That is a bug, and the
    /// session must end without storing it.
    pub fn fault(&self) -> Option<(u64, Inconsistent)> {
        self.fault
    }

    fn emit(&mut self, agent: impl Into<Option<AgentId>>, kind: EventKind) {
        let (seq, session) = (self.state.seq + 1, self.state.id.clone());
        let event = Event { seq, at: self.now, session, agent: agent.into(), kind };
        if let Err(fault) = self.state.apply(&event) {
            self.fault.get_or_insert((seq, fault));
        }
        self.events.push(event);
    }

    /// The tag for a call that the last event announced.
    fn attempt(&self, agent: AgentId) -> Attempt {
        Attempt { agent, seq: self.state.seq }
    }

    fn mark(&mut self, agent: AgentId) {
        if agent == AgentId::MAIN {
            self.main_marked = true;
        } else {
            self.marked.push_back(agent);
        }
    }
}
