//! The tool calls of one reply, from the reply to their results.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::profile::Profile;
use crate::protocol::{ApprovalId, Reply, Timestamp, ToolCall, ToolResult};

#[derive(Clone, Debug)]
pub(crate) struct Calls {
    pub(crate) reply: Arc<Reply>,
    slots: Vec<CallState>,
    /// The calls that a person approved, each with its new form if they changed it.
    pub(crate) approved: BTreeMap<u32, Option<ToolCall>>,
    /// The requests of the calls that wait for a person, and when each expires.
    pub(crate) asking: BTreeMap<ApprovalId, Option<Timestamp>>,
    /// Those that do expire, the soonest first.
    pub(crate) expiries: BTreeSet<(Timestamp, ApprovalId)>,
    // Counted as slots change, so that a reply of 100,000 calls is not scanned for each.
    unstarted: usize,
    executing: usize,
    done: usize,
    foreground: usize,
    /// How many are of tools behind the port, whose results share one allowance.
    pub(crate) of_tools: usize,
    /// Every call before this one has its result, or a run that will give it.
    first_open: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum CallState {
    Pending,
    /// Started, and then lost to a crash or a restart.
    Interrupted,
    /// Being judged since `seq`. It is in flight, and has done nothing.
    Screening {
        seq: u64,
    },
    /// It waits for a person.
    Asking(ApprovalId),
    /// Started at `seq`.
    Executing {
        seq: u64,
    },
    /// A foreground run will give the result.
    Delegated,
    Done(Arc<ToolResult>),
}

impl Calls {
    pub(crate) fn new(reply: Arc<Reply>, profile: &Profile) -> Self {
        let is_of_tool =
            |call: &&ToolCall| profile.grant(&call.name).is_some_and(|it| it.delegation.is_none());
        let slots: Vec<CallState> = reply.calls.iter().map(|_| CallState::Pending).collect();
        Self {
            approved: BTreeMap::new(),
            asking: BTreeMap::new(),
            expiries: BTreeSet::new(),
            unstarted: slots.len(),
            executing: 0,
            done: 0,
            foreground: 0,
            of_tools: reply.calls.iter().filter(is_of_tool).count(),
            first_open: 0,
            slots,
            reply,
        }
    }

    pub(crate) fn slot(&self, call: u32) -> Option<&CallState> {
        self.slots.get(call as usize)
    }

    /// A call as it is to be made.
    pub(crate) fn call(&self, index: u32) -> Option<&ToolCall> {
        self.rewritten(index).or(self.reply.calls.get(index as usize))
    }

    pub(crate) fn rewritten(&self, index: u32) -> Option<&ToolCall> {
        self.approved.get(&index)?.as_ref()
    }

    /// Moves a call on. `None` if there is no such call, or it already has its result.
    pub(crate) fn set(&mut self, call: u32, slot: CallState) -> Option<()> {
        let held = self.slots.get_mut(call as usize)?;
        match held {
            CallState::Pending | CallState::Interrupted => self.unstarted -= 1,
            CallState::Screening { .. } | CallState::Executing { .. } => self.executing -= 1,
            CallState::Asking(id) => {
                if let Some(at) = self.asking.remove(id).flatten() {
                    self.expiries.remove(&(at, *id));
                }
            }
            CallState::Delegated => {}
            CallState::Done(_) => return None,
        }
        match slot {
            CallState::Pending | CallState::Interrupted => self.unstarted += 1,
            CallState::Screening { .. } | CallState::Executing { .. } => self.executing += 1,
            CallState::Asking(id) => drop(self.asking.entry(id).or_default()),
            CallState::Delegated => self.foreground += 1,
            CallState::Done(_) => self.done += 1,
        }
        *held = slot;
        while matches!(self.slot(self.first_open), Some(CallState::Done(_) | CallState::Delegated))
        {
            self.first_open += 1;
        }
        Some(())
    }

    /// Has a call wait for a person.
    pub(crate) fn ask(
        &mut self,
        call: u32,
        id: ApprovalId,
        expiry: Option<Timestamp>,
    ) -> Option<()> {
        self.set(call, CallState::Asking(id))?;
        self.asking.insert(id, expiry);
        self.expiries.extend(expiry.map(|at| (at, id)));
        Some(())
    }

    pub(crate) fn first_open(&self) -> u32 {
        self.first_open
    }

    pub(crate) fn any_unstarted(&self) -> bool {
        self.unstarted > 0
    }

    pub(crate) fn any_executing(&self) -> bool {
        self.executing > 0
    }

    /// Whether a call is in flight or waits for a person, so that an ordered one must wait.
    pub(crate) fn any_under_way(&self) -> bool {
        self.any_executing() || !self.asking.is_empty()
    }

    /// How many of the calls were answered, or will be, by a foreground run.
    pub(crate) fn foreground(&self) -> usize {
        self.foreground
    }

    /// The results in the order of the calls, once there is one for each.
    pub(crate) fn results(&self) -> Option<Arc<[Arc<ToolResult>]>> {
        (self.done == self.slots.len()).then(|| {
            let result = |slot: &CallState| match slot {
                CallState::Done(result) => Some(result.clone()),
                _ => None,
            };
            self.slots.iter().filter_map(result).collect()
        })
    }

    pub(super) fn interrupt(&mut self) {
        for slot in &mut self.slots {
            match slot {
                CallState::Screening { .. } => *slot = CallState::Pending,
                CallState::Executing { .. } => *slot = CallState::Interrupted,
                _ => {}
            }
        }
        self.unstarted += std::mem::take(&mut self.executing);
    }
}
