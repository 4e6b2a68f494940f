//! A run: its lasting record, and the progress of one that is live.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub(crate) use super::calls::{CallState, Calls};
use super::repeats::Repeats;
use super::reply_kind::ReplyKind;
use crate::protocol::{
    AgentId, Cost, ModelName, Outcome, Party, Reminder, RunId, Timestamp, Usage,
};

/// What is kept of every run.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) agent: AgentId,
    pub(crate) owner: Party,
    /// The number of the turn that it is part of.
    pub(crate) turn: u32,
    pub(crate) queued_at: Timestamp,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) outcome: Option<Arc<Outcome>>,
    /// The run whose being cut short stopped this one.
    pub(crate) stopped_with: Option<RunId>,
}

/// A run that has not ended.
#[derive(Clone, Debug)]
pub(crate) struct LiveRun {
    pub(crate) id: RunId,
    pub(crate) owner: Party,
    pub(crate) started_by: Party,
    /// In the foreground, the index of the owner's call that the outcome answers.
    pub(crate) call: Option<u32>,
    pub(crate) permit: Permit,
    /// Its place in the queue: the `seq` at which it joined.
    pub(crate) ticket: u64,
    pub(crate) phase: Phase,
    /// The agents whose live runs it owns.
    pub(crate) owned: BTreeSet<AgentId>,
    /// How many live commands it owns.
    pub(crate) commands: u32,
    /// The depth that a command would have if it started one now.
    pub(crate) chain_depth: u32,
    /// Time spent running before the present stretch.
    pub(crate) ran_for: Duration,
    pub(crate) model_calls: u32,
    pub(crate) tool_uses: u32,
    pub(crate) usage: Usage,
    /// What its outcome's text would be now: its answers so far, and then the last thing that it said.
    pub(crate) output: Option<Arc<str>>,
    /// The replies that would have ended it, but for mail.
    pub(crate) answers: Option<Arc<str>>,
    /// How many replies in a row were neither an answer nor a call that could be made.
    pub(crate) non_answers: u32,
    /// How often its answer was sent back for not fitting its schema.
    pub(crate) repairs: u32,
    pub(crate) repeats: Repeats,
    /// The reminders that are given only once: for a limit in a run, and for repeats in a cycle.
    pub(crate) reminded: Vec<Reminder>,
    /// What told it to report now, unless it has gone on working since.
    pub(crate) must_report: Option<Reminder>,
    pub(crate) pace: Pace,
    /// Half the mail that last overflowed, which is the most that it is then given at once.
    pub(crate) mail_room: Option<usize>,
    /// The mail that started it, which a compaction restates.
    pub(crate) opening: Option<Arc<str>>,
    /// The model that its last call was made to.
    pub(crate) called: Option<ModelName>,
    /// The schema of that call. A request is put together after its commit, when a later prompt may have brought one.
    pub(crate) called_with_schema: Option<Arc<Value>>,
    /// Since when its call has waited for its provider's rates.
    pub(crate) held_since: Option<Timestamp>,
    pub(crate) retry: Retry,
    pub(crate) restarts: Vec<Timestamp>,
}

/// Whether a live run waits for a permit, holds one, or needs none for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Permit {
    Queued,
    Running { since: Timestamp },
    Waiting,
}

/// Where a live run is in its loop of model calls and tool calls.
#[derive(Clone, Debug)]
pub(crate) enum Phase {
    /// The model is to be called.
    Ready,
    /// The call announced at `seq` is in flight.
    Calling { seq: u64, compaction: bool },
    /// The model is to be called again at `until`.
    Backoff { until: Timestamp },
    /// The last reply's calls do not all have results.
    Tools(Calls),
    /// The last reply called no tool.
    Replied(ReplyKind),
}

/// What a run's last model call took, from which the next is foreseen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pace {
    /// The run's running time when that call was made.
    pub(crate) called_at: Duration,
    pub(crate) call_time: Duration,
    pub(crate) call_cost: Option<Cost>,
}

/// How the present model request has fared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Retry {
    pub(crate) attempts: u32,
    /// How many of those went to other models.
    pub(crate) attempts_before: u32,
    pub(crate) failing_since: Option<Timestamp>,
    /// Overflow errors since the last reply. Each halves what a compaction keeps.
    pub(crate) overflows: u32,
    pub(crate) must_compact: bool,
    /// The models that were given up on for this request.
    pub(crate) given_up: Vec<ModelName>,
}

impl Retry {
    /// The same request goes on, with a window and a backoff of its own.
    pub(crate) fn start_on_another_model(&mut self) {
        (self.failing_since, self.attempts_before) = (None, self.attempts);
    }
}

impl LiveRun {
    pub(crate) fn new(id: RunId, owner: Party, started_by: Party, call: Option<u32>) -> Self {
        Self {
            id,
            owner,
            started_by,
            call,
            permit: Permit::Queued,
            ticket: 0,
            phase: Phase::Ready,
            owned: BTreeSet::new(),
            commands: 0,
            chain_depth: 0,
            ran_for: Duration::ZERO,
            model_calls: 0,
            tool_uses: 0,
            usage: Usage::default(),
            output: None,
            answers: None,
            non_answers: 0,
            repairs: 0,
            repeats: Repeats::default(),
            reminded: Vec::new(),
            must_report: None,
            pace: Pace::default(),
            mail_room: None,
            opening: None,
            called: None,
            called_with_schema: None,
            held_since: None,
            retry: Retry::default(),
            restarts: Vec::new(),
        }
    }

    pub(crate) fn calls(&self) -> Option<&Calls> {
        match &self.phase {
            Phase::Tools(calls) => Some(calls),
            _ => None,
        }
    }

    pub(crate) fn calls_mut(&mut self) -> Option<&mut Calls> {
        match &mut self.phase {
            Phase::Tools(calls) => Some(calls),
            _ => None,
        }
    }

    /// The time that it has spent running.
    pub(crate) fn running_time(&self, now: Timestamp) -> Duration {
        match self.permit {
            Permit::Running { since } => self.ran_for + self.held_since.unwrap_or(now).since(since),
            Permit::Queued | Permit::Waiting => self.ran_for,
        }
    }

    /// Ends a wait for the provider's rates, and leaves it out of the run's clocks.
    pub(crate) fn release(&mut self, now: Timestamp) {
        let Some(waited) = self.held_since.take().map(|since| now.since(since)) else { return };
        if let Permit::Running { since } = &mut self.permit {
            *since = *since + waited;
        }
        self.retry.failing_since = self.retry.failing_since.map(|since| since + waited);
    }

    pub(crate) fn owns_work(&self) -> bool {
        !self.owned.is_empty() || self.commands > 0
    }

    /// Whether a model call or a tool call is in flight.
    pub(crate) fn in_flight(&self) -> bool {
        matches!(self.phase, Phase::Calling { .. })
            || self.calls().is_some_and(Calls::any_executing)
    }

    /// Its actor has panicked, and is started again.
    pub(crate) fn restart(&mut self, at: Timestamp) {
        self.restarts.push(at);
        self.release(at);
        self.lose_calls();
    }

    /// Forgets the calls in flight, whose results can no longer arrive.
    pub(crate) fn lose_calls(&mut self) {
        match &mut self.phase {
            Phase::Calling { .. } => self.phase = Phase::Ready,
            Phase::Tools(calls) => calls.interrupt(),
            Phase::Ready | Phase::Backoff { .. } | Phase::Replied(_) => {}
        }
    }
}
