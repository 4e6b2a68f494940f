//! The hosts that wait for an answer. None is told anything until the events that led to it are in
//! the journal, so even a mere look never shows what a crash could take back.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::oneshot::Sender;

use crate::protocol::{Outcome, RunId, Turn};
use crate::state::SessionState;

/// A value on its way to a host.
pub(super) struct HeldAnswer {
    send: Box<dyn FnOnce() + Send>,
    /// One that says that work has ended also waits for the aborted calls to be dropped.
    ends_work: bool,
}

impl HeldAnswer {
    pub(super) fn new<T: Send + 'static>(to: Sender<T>, value: T, ends_work: bool) -> Self {
        // The host may have stopped waiting.
        Self { send: Box::new(move || drop(to.send(value))), ends_work }
    }
}

/// Dropping it drops every sender, which is how waiting hosts learn that the session has ended.
#[derive(Default)]
pub(super) struct Waiters {
    uncommitted: Vec<HeldAnswer>,
    unsettled: Vec<HeldAnswer>,
    for_runs: HashMap<RunId, Vec<Sender<Arc<Outcome>>>>,
    for_turns: BTreeMap<u32, Vec<Sender<Option<Arc<Turn>>>>>,
}

impl Waiters {
    /// Holds an answer until the next commit.
    pub(super) fn hold(&mut self, answer: HeldAnswer) {
        self.uncommitted.push(answer);
    }

    pub(super) fn wait_for_run(
        &mut self,
        state: &SessionState,
        run: RunId,
        to: Sender<Arc<Outcome>>,
    ) {
        match state.outcome(run) {
            Some(outcome) => self.hold(HeldAnswer::new(to, outcome.clone(), true)),
            None => self.for_runs.entry(run).or_default().push(to),
        }
    }

    /// Waits until a turn that has started is over or paused. Turn 0 is none, and is over.
    pub(super) fn wait_for_turn(
        &mut self,
        state: &SessionState,
        turn: u32,
        to: Sender<Option<Arc<Turn>>>,
    ) {
        if let Some(paused) = state.paused_turn().filter(|it| it.number == turn) {
            self.hold(HeldAnswer::new(to, Some(paused), true));
        } else if state.is_in_turn(turn) {
            self.for_turns.entry(turn).or_default().push(to);
        } else {
            self.hold(HeldAnswer::new(to, state.finished_turn(turn).cloned(), true));
        }
    }

    /// The answers that the next commit frees.
    pub(super) fn take_uncommitted(&mut self) -> Vec<HeldAnswer> {
        std::mem::take(&mut self.uncommitted)
    }

    pub(super) fn committed(&mut self, answers: Vec<HeldAnswer>) {
        for answer in answers {
            if answer.ends_work { self.unsettled.push(answer) } else { (answer.send)() }
        }
    }

    pub(super) fn run_finished(&mut self, state: &SessionState, run: RunId) {
        if !self.for_runs.is_empty()
            && let Some((waiters, outcome)) = self.for_runs.remove(&run).zip(state.outcome(run))
        {
            let answer = |to| HeldAnswer::new(to, outcome.clone(), true);
            self.unsettled.extend(waiters.into_iter().map(answer));
        }
    }

    pub(super) fn turn_paused(&mut self, state: &SessionState, seq: u64) {
        // A decision may have come while the pause was being committed.
        let still = state.turn.as_ref().filter(|it| it.paused_at == Some(seq));
        if still.is_some_and(|it| self.for_turns.contains_key(&it.number))
            && let Some(turn) = state.paused_turn()
        {
            self.turn_stopped(&turn);
        }
    }

    pub(super) fn turn_stopped(&mut self, turn: &Arc<Turn>) {
        let waiters = self.for_turns.remove(&turn.number).into_iter().flatten();
        self.unsettled.extend(waiters.map(|to| HeldAnswer::new(to, Some(turn.clone()), true)));
    }

    /// Every aborted call has been dropped.
    pub(super) fn settled(&mut self) {
        self.unsettled.drain(..).for_each(|answer| (answer.send)());
    }
}
