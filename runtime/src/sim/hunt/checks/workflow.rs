//! A workflow's steps: each has one result, runs no more once it has it, and takes each signal once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::runs::Runs;
use super::{Case, Check, Verdict, require};
use crate::event::{Event, EventKind, Timestamp};
use crate::workflow::StepKind;

pub(super) struct Steps<'a> {
    case: Case<'a>,
    pending: BTreeMap<Arc<str>, (StepKind, Option<Timestamp>)>,
    attempts: BTreeMap<Arc<str>, u32>,
    /// The `seq` of each result.
    ended: BTreeMap<Arc<str>, u64>,
    abandoned: BTreeSet<Arc<str>>,
    signals: u32,
    is_running: bool,
}

impl<'a> Steps<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let (pending, attempts, ended, abandoned, signals, is_running) = Default::default();
        Self { case, pending, attempts, ended, abandoned, signals, is_running }
    }

    fn end(&mut self, key: &Arc<str>, event: &Event) -> Verdict {
        require!(
            self.ended.insert(key.clone(), event.seq).is_none(),
            G9,
            "step {key} has two results"
        );
        Ok(())
    }
}

impl Check for Steps<'_> {
    fn see(&mut self, event: &Event, _: &Runs) -> Verdict {
        match &event.kind {
            EventKind::WorkflowStarted { .. } => self.is_running = true,
            EventKind::AgentSpawned(origin) if origin.for_step && self.case.is_our_workflow => {
                require!(origin.task.contains(super::super::workflow::REQUEST), -, "a step's delegate was not given its request");
            }
            EventKind::WorkflowSignalled { .. } => self.signals += 1,
            &EventKind::StepStarted { ref key, kind, attempt, until, delegate, .. } => {
                require!(
                    !self.ended.contains_key(key),
                    G9,
                    "step {key} began again after its result"
                );
                require!(
                    self.attempts
                        .insert(key.clone(), attempt)
                        .is_none_or(|last| last + 1 == attempt
                            || last == attempt && self.case.ledger.was_interrupted),
                    G9,
                    "step {key} lost count of its attempts"
                );
                // The hunt's own code drops a step only when it has lost a race.
                require!(
                    !self.case.is_our_workflow || !self.abandoned.contains(key),
                    G9,
                    "step {key} began again after it lost its race"
                );
                require!(delegate.is_none() || kind == StepKind::Agent, -, "step {key} has a delegate");
                self.pending.insert(key.clone(), (kind, until));
            }
            EventKind::StepCompleted { key, signal, .. } => {
                let step = self.pending.remove(key);
                require!(step.is_some(), G9, "step {key} has a result, and never began");
                let waits = step.filter(|(kind, ..)| {
                    matches!(kind, StepKind::Sleep | StepKind::Signal) && signal.is_none()
                });
                require!(waits.is_none_or(|(_, until)| until.is_some_and(|at| at <= event.at)), -, "step {key} stopped waiting early");
                require!(
                    signal.is_none() || self.signals > 0,
                    G9,
                    "step {key} took a signal that was never sent, or was taken"
                );
                self.signals -= u32::from(signal.is_some());
                self.end(key, event)?;
            }
            EventKind::StepFailed { key, retry_at: None, .. } => self.end(key, event)?,
            EventKind::StepAbandoned { key, .. } => _ = self.abandoned.insert(key.clone()),
            EventKind::WorkflowFinished { .. } => self.is_running = false,
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self) -> Verdict {
        require!(!self.is_running || !self.case.is_complete, G5, "the workflow never ended");
        // A writer that has been replaced cannot know of the result, and may still begin a step that it announced.
        for (key, committed) in &self.case.ledger.step_runs {
            require!(
                self.ended.get(key).is_none_or(|ended| committed < ended),
                G9,
                "the code of step {key} ran after its result"
            );
        }
        Ok(())
    }
}
