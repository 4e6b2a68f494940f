//! What must wait for a commit: no call is made, and nobody is told anything, until the events
//! that led to it are in the journal.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::oneshot::Sender;

use crate::port::{Background, Tools};
use crate::protocol::{AgentId, CommandId, ModelName, Outcome, RemoteTask, RunId, Turn};
use crate::state::{Attempt, Chore};

pub(super) type Answer = Box<dyn FnOnce() + Send>;

pub(super) enum Deferred {
    CallModel(Attempt),
    CallTool(Attempt, u32),
    Command(CommandId, Background),
    Recall(ModelName, Arc<RemoteTask>),
    Answer(Answer),
    /// An answer that says that work has ended, so it also waits for aborted calls to be dropped.
    AnswerWhenSettled(Answer),
}

/// Dropping it drops every sender, which is how waiting hosts learn that the session has ended.
#[derive(Default)]
pub(super) struct Outbox {
    pub(super) uncommitted: Vec<Deferred>,
    pub(super) unsettled: Vec<Answer>,
    /// These wait too, so that no worktree is judged clean while a command could still write to it.
    pub(super) chores: Vec<(AgentId, Chore)>,
    /// The tools of the turn in progress.
    pub(super) attached: Tools,
    pub(super) run_waiters: HashMap<RunId, Vec<Sender<Arc<Outcome>>>>,
    pub(super) turn_waiters: Vec<Sender<Option<Arc<Turn>>>>,
}

impl Outbox {
    pub(super) fn answer<T: Send + 'static>(&mut self, to: Sender<T>, value: T) {
        self.uncommitted.push(Deferred::Answer(answer(to, value)));
    }

    pub(super) fn answer_when_settled<T: Send + 'static>(&mut self, to: Sender<T>, value: T) {
        self.uncommitted.push(Deferred::AnswerWhenSettled(answer(to, value)));
    }

    pub(super) fn run_finished(&mut self, run: RunId, outcome: &Arc<Outcome>) {
        if self.run_waiters.is_empty() {
            return;
        }
        for waiter in self.run_waiters.remove(&run).unwrap_or_default() {
            self.answer_when_settled(waiter, outcome.clone());
        }
    }

    pub(super) fn turn_finished(&mut self, turn: &Arc<Turn>) {
        self.attached.clear();
        for waiter in std::mem::take(&mut self.turn_waiters) {
            self.answer_when_settled(waiter, Some(turn.clone()));
        }
    }
}

fn answer<T: Send + 'static>(to: Sender<T>, value: T) -> Answer {
    // The host may have stopped waiting.
    Box::new(move || drop(to.send(value)))
}
