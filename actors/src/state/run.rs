//! A run: its lasting record, and the progress of one that is live.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::protocol::{AgentId, Outcome, Party, Reply, RunId, Timestamp, ToolResult, Usage};

/// What is kept of every run.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) agent: AgentId,
    pub(super) owner: Party,
    pub(super) queued_at: Timestamp,
    pub(super) started_at: Option<Timestamp>,
    pub(super) outcome: Option<Arc<Outcome>>,
}

/// A run that has not ended.
#[derive(Debug)]
pub(super) struct LiveRun {
    pub(super) id: RunId,
    pub(super) owner: Party,
    pub(super) started_by: Party,
    /// In the foreground, the index of the owner's call that the outcome answers.
    pub(super) call: Option<u32>,
    pub(super) seat: Seat,
    /// Its place in the queue: the `seq` at which it joined.
    pub(super) ticket: u64,
    pub(super) step: Step,
    /// The agents whose live runs it owns.
    pub(super) owned: BTreeSet<AgentId>,
    /// How many live commands it owns.
    pub(super) commands: u32,
    /// The depth that a command would have if it started one now.
    pub(super) chain_depth: u32,
    /// Time spent running before the present stretch.
    pub(super) ran_for: Duration,
    pub(super) model_calls: u32,
    pub(super) tool_uses: u32,
    pub(super) usage: Usage,
    /// The last thing that the model said in this run.
    pub(super) output: Option<Arc<str>>,
    /// The mail that started it, which a compaction restates.
    pub(super) opening: Option<Arc<str>>,
    pub(super) retry: Retry,
    pub(super) restarts: Vec<Timestamp>,
}

/// Where a live run stands with the semaphore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seat {
    Queued,
    Running { since: Timestamp },
    Waiting,
}

/// Where a live run is in its loop of model calls and tool calls.
#[derive(Debug)]
pub(super) enum Step {
    /// The model is to be called.
    Ready,
    /// The call announced at `seq` is in flight.
    Calling { seq: u64, compaction: bool },
    /// The model is to be called again at `until`.
    Backoff { until: Timestamp },
    /// The last reply's calls do not all have results.
    Tools(Calls),
    /// The last reply called no tool.
    Replied { cut: bool },
}

/// How the present model request has fared.
#[derive(Debug, Default)]
pub(super) struct Retry {
    pub(super) attempts: u32,
    pub(super) failing_since: Option<Timestamp>,
    /// Overflow errors since the last reply. Each halves what a compaction keeps.
    pub(super) overflows: u32,
    pub(super) must_compact: bool,
}

/// The tool calls of one reply.
#[derive(Debug)]
pub(super) struct Calls {
    pub(super) reply: Arc<Reply>,
    slots: Vec<Slot>,
    // Counted as slots change, so that a reply of 100,000 calls is not scanned for each.
    unstarted: usize,
    executing: usize,
    done: usize,
    foreground: usize,
    /// Every call before this one has its result.
    first_open: u32,
}

#[derive(Debug)]
pub(super) enum Slot {
    Pending,
    /// Started, and then lost to a crash or a restart.
    Interrupted,
    /// Started at `seq`.
    Executing {
        seq: u64,
    },
    /// A foreground run will give the result.
    Delegated,
    Done(Arc<ToolResult>),
}

impl Calls {
    pub(super) fn new(reply: Arc<Reply>) -> Self {
        let slots: Vec<Slot> = reply.calls.iter().map(|_| Slot::Pending).collect();
        Self {
            unstarted: slots.len(),
            executing: 0,
            done: 0,
            foreground: 0,
            first_open: 0,
            slots,
            reply,
        }
    }

    pub(super) fn slot(&self, call: u32) -> Option<&Slot> {
        self.slots.get(call as usize)
    }

    /// Moves a call on. `None` if there is no such call, or it already has its result.
    pub(super) fn set(&mut self, call: u32, slot: Slot) -> Option<()> {
        let held = self.slots.get_mut(call as usize)?;
        match held {
            Slot::Pending | Slot::Interrupted => self.unstarted -= 1,
            Slot::Executing { .. } => self.executing -= 1,
            Slot::Delegated => {}
            Slot::Done(_) => return None,
        }
        match slot {
            Slot::Pending | Slot::Interrupted => self.unstarted += 1,
            Slot::Executing { .. } => self.executing += 1,
            Slot::Delegated => self.foreground += 1,
            Slot::Done(_) => self.done += 1,
        }
        *held = slot;
        while matches!(self.slot(self.first_open), Some(Slot::Done(_))) {
            self.first_open += 1;
        }
        Some(())
    }

    pub(super) fn first_open(&self) -> u32 {
        self.first_open
    }

    pub(super) fn any_unstarted(&self) -> bool {
        self.unstarted > 0
    }

    pub(super) fn any_executing(&self) -> bool {
        self.executing > 0
    }

    /// How many of the calls were answered, or will be, by a foreground run.
    pub(super) fn foreground(&self) -> usize {
        self.foreground
    }

    /// The results in the order of the calls, once there is one for each.
    pub(super) fn results(&self) -> Option<Arc<[Arc<ToolResult>]>> {
        (self.done == self.slots.len()).then(|| {
            let result = |slot: &Slot| match slot {
                Slot::Done(result) => Some(result.clone()),
                _ => None,
            };
            self.slots.iter().filter_map(result).collect()
        })
    }

    fn interrupt(&mut self) {
        for slot in self.slots.iter_mut().filter(|slot| matches!(slot, Slot::Executing { .. })) {
            *slot = Slot::Interrupted;
        }
        self.unstarted += std::mem::take(&mut self.executing);
    }
}

impl LiveRun {
    pub(super) fn new(id: RunId, owner: Party, started_by: Party, call: Option<u32>) -> Self {
        Self {
            id,
            owner,
            started_by,
            call,
            seat: Seat::Queued,
            ticket: 0,
            step: Step::Ready,
            owned: BTreeSet::new(),
            commands: 0,
            chain_depth: 0,
            ran_for: Duration::ZERO,
            model_calls: 0,
            tool_uses: 0,
            usage: Usage::default(),
            output: None,
            opening: None,
            retry: Retry::default(),
            restarts: Vec::new(),
        }
    }

    pub(super) fn calls(&self) -> Option<&Calls> {
        match &self.step {
            Step::Tools(calls) => Some(calls),
            _ => None,
        }
    }

    pub(super) fn calls_mut(&mut self) -> Option<&mut Calls> {
        match &mut self.step {
            Step::Tools(calls) => Some(calls),
            _ => None,
        }
    }

    pub(super) fn owns_work(&self) -> bool {
        !self.owned.is_empty() || self.commands > 0
    }

    /// Whether a model call or a tool call is in flight.
    pub(super) fn in_flight(&self) -> bool {
        matches!(self.step, Step::Calling { .. }) || self.calls().is_some_and(Calls::any_executing)
    }

    /// Forgets the calls in flight, whose results can no longer arrive.
    pub(super) fn lose_calls(&mut self) {
        match &mut self.step {
            Step::Calling { .. } => self.step = Step::Ready,
            Step::Tools(calls) => calls.interrupt(),
            Step::Ready | Step::Backoff { .. } | Step::Replied { .. } => {}
        }
    }
}
