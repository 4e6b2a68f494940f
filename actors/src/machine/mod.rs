//! Deciding what happens next. Nothing here awaits, reads a clock or does I/O.
//!
//! The machine has three inputs: a host's [command](Machine::command), the
//! [result](Machine::result) of work that it asked for, and [alarms](Machine::ring_alarms). Each is
//! recorded as events, and marks the agents that it concerns. [`Machine::settle`] then moves each of
//! those as far as it can go. It looks only at the state, never at how that came about, so resuming
//! is no special case: mark every live agent and settle.
//!
//! Its output is a [`Batch`] of events with the effects that wait for them, and the few
//! [`EarlyEffect`]s that need not.

mod approval;
mod arguments;
mod attachments;
mod background;
mod board;
mod board_tools;
mod briefing;
mod command;
mod compact;
mod delegation_tools;
mod effect;
mod end;
mod mail;
mod model;
mod model_failure;
mod reminders;
mod remote;
mod replay;
mod result;
mod retry;
mod schedules;
mod send;
mod spawn;
mod step;
mod tool_questions;
mod tools;
mod workflow;
mod worktrees;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

pub(crate) use effect::{Batch, CallTag, EarlyEffect, Effect, Writes};
pub(crate) use model::mend_calls;
pub(crate) use model_failure::Outage;
pub(crate) use replay::EventSource;
pub(crate) use result::WorkResult;
pub(crate) use worktrees::{WorktreeJob, WorktreeResult};

use crate::port::{ModelDirectory, Tool};
use crate::probe::Probe;
use crate::profile::Profiles;
use crate::protocol::{
    AgentId, ApprovalId, Event, EventKind, HostCommand, Limits, ModelChange, Origin, SessionId,
    Setup, Spending, Timestamp,
};
use crate::state::run::Permit;
use crate::state::{Inconsistent, SessionState};

/// What changes as a session is taken up, before any of its work goes on.
#[derive(Debug)]
pub struct Resumption {
    /// The limits from here on.
    pub limits: Limits,
    /// A move to another model.
    pub model: Option<ModelChange>,
    /// The commands that waited in its inbox, with their keys.
    pub inbox: Vec<(Arc<str>, HostCommand)>,
    /// The tools of the turn in progress, if there is one.
    pub tools: Vec<Tool>,
}

/// A session's state, with the events and effects that the actor has yet to take.
#[derive(Debug)]
pub(crate) struct Machine {
    state: SessionState,
    now: Timestamp,
    batch: Batch,
    early_effects: Vec<EarlyEffect>,
    /// Delegates that may be able to move on.
    marked: VecDeque<AgentId>,
    main_marked: bool,
    /// The agents whose worktrees are being seen to.
    worktree_jobs: BTreeSet<AgentId>,
    /// The requests that the host's own callbacks are at work on.
    attended: BTreeSet<ApprovalId>,
    /// The profiles to go back to, while the turn has tools of its own.
    usual_profiles: Option<Arc<Profiles>>,
    /// The models that the host can move the session to.
    pub(crate) directory: Option<Arc<dyn ModelDirectory>>,
    fault: Option<(u64, Inconsistent)>,
}

impl Machine {
    /// Begins a session.
    pub(crate) fn start(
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
            asked_name: None,
            for_step: false,
            attachments: Vec::new(),
            wake: None,
        };
        let kind = EventKind::SessionStarted { setup };
        machine.batch.writes.events.push(Event { seq: 1, at: now, session: id, agent: None, kind });
        machine.emit(AgentId::MAIN, EventKind::AgentSpawned(Arc::new(origin)));
        machine
    }

    /// Takes up a session from the fold of its log.
    pub(crate) fn resume(
        state: SessionState,
        Resumption { limits, model, inbox, tools }: Resumption,
        directory: Option<Arc<dyn ModelDirectory>>,
        now: Timestamp,
    ) -> Self {
        let mut machine = Self { directory, ..Self::new(state) };
        machine.set_time(now);
        machine.emit(None, EventKind::SessionResumed { limits: Box::new(limits) });
        if !tools.is_empty() {
            machine.attach(tools.iter().map(|tool| tool.spec().clone()).collect());
        }
        if let Some(change) = model {
            machine.change_model(change);
        }
        for agent in machine.state.live.clone() {
            // Permits died with the last writer, and the cap may be lower now.
            if let Some(run) = machine.state.agents[agent].run()
                && matches!(run.permit, Permit::Running { .. })
                && agent != AgentId::MAIN
            {
                Probe::ResumeRequeues.hit();
                machine.emit(agent, EventKind::RunRequeued { run: run.id });
            }
            machine.withdraw_tool_questions(agent, None);
            machine.mark(agent);
        }
        machine.lose_commands();
        for id in machine.state.approvals.keys().copied().collect::<Vec<_>>() {
            machine.attend(id);
        }
        // Before the alarms, since a decision that was made in time must not find its request expired.
        for (key, command) in inbox {
            Probe::InboxAtResume.hit();
            // The answer is in the log, under the key.
            let _ = machine.command(command, Some(key));
        }
        machine.ring_alarms();
        machine
    }

    /// A machine that has decided nothing yet.
    pub(crate) fn new(state: SessionState) -> Self {
        Self {
            now: state.at,
            state,
            batch: Batch::default(),
            early_effects: Vec::new(),
            marked: VecDeque::new(),
            main_marked: false,
            worktree_jobs: BTreeSet::new(),
            attended: BTreeSet::new(),
            usual_profiles: None,
            directory: None,
            fault: None,
        }
    }

    /// The fold of all events so far, committed or not.
    pub(crate) fn state(&self) -> &SessionState {
        &self.state
    }

    /// Sets the time of the events to come. Time never goes back.
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
    }

    /// Records that the session is being put aside, if that cuts a turn or a workflow short.
    pub(crate) fn suspend(&mut self) {
        if !self.state.is_quiet() || self.state.live_workflow().is_some() {
            self.emit(None, EventKind::SessionSuspended {});
        }
    }

    /// Whether it could be put aside, with nothing lost or late.
    pub(crate) fn is_at_rest(&self, rest: Rest) -> bool {
        let state = &self.state;
        let can_rest = match rest {
            Rest::UntilWanted => state.can_rest(),
            Rest::UntilWoken { since, at_least } => {
                let is_due_soon = state.wakes_at().is_some_and(|at| at < self.now + at_least);
                state.seq == since && state.only_waits() && !is_due_soon
            }
        };
        // The profiles are others only while the turn has tools of its own, which are not stored.
        can_rest && self.attended.is_empty() && self.usual_profiles.is_none()
    }

    /// The events that have not been taken.
    pub(crate) fn events(&self) -> &[Event] {
        &self.batch.writes.events
    }

    /// Takes the events that are not yet in the journal, and the effects that wait for them.
    pub(crate) fn take_batch(&mut self) -> Batch {
        std::mem::take(&mut self.batch)
    }

    pub(crate) fn take_early_effects(&mut self) -> impl Iterator<Item = EarlyEffect> {
        self.early_effects.drain(..)
    }

    /// The `seq` of an event of the machine's own that its state refused. That is a bug, and the
    /// session must end without storing it.
    pub(crate) fn fault(&self) -> Option<(u64, Inconsistent)> {
        self.fault
    }

    fn emit(&mut self, agent: impl Into<Option<AgentId>>, kind: EventKind) {
        if let Some(usage) = kind.usage().filter(|usage| usage.total() > 0) {
            for budget in &self.state.limits.budgets {
                let charge = self.batch.writes.charges.entry(budget.clone()).or_default();
                *charge += Spending::new(usage.total(), usage.cost.unwrap_or_default());
            }
        }
        let (seq, session) = (self.state.seq + 1, self.state.id.clone());
        let event = Event { seq, at: self.now, session, agent: agent.into(), kind };
        if let Err(fault) = self.state.apply(&event) {
            self.fault.get_or_insert((seq, fault));
        }
        self.batch.writes.events.push(event);
    }

    fn after_commit(&mut self, effect: Effect) {
        self.batch.effects.push(effect);
    }

    /// The tag for a call that the last event announced.
    fn tag(&self, agent: AgentId) -> CallTag {
        CallTag { agent, seq: self.state.seq }
    }

    fn mark(&mut self, agent: AgentId) {
        if agent == AgentId::MAIN {
            self.main_marked = true;
        } else {
            self.marked.push_back(agent);
        }
    }
}

/// For how long a host would put a session aside.
#[derive(Clone, Copy, Debug)]
pub enum Rest {
    /// Until someone next opens it, so nothing may be waiting on time.
    UntilWanted,
    /// Until [`SessionState::wakes_at`] or a command, which the host undertakes to resume it for.
    UntilWoken {
        /// The `seq` that it must still be at.
        since: u64,
        /// How far off that moment must be.
        at_least: std::time::Duration,
    },
}
