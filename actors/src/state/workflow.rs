//! A session's workflow, and how its events change it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use super::session::SessionState;
use crate::protocol::{
    EventKind, Lifecycle, StepInfo, StepKind, StepStatus, Timestamp, WorkflowError, WorkflowStatus,
};

#[derive(Clone, Debug)]
pub(crate) struct Workflow {
    /// Its `status` is `Running` until it ends. Whether it is paused is worked out when asked.
    pub(crate) record: Lifecycle,
    /// Each step's place in the record.
    places: BTreeMap<Arc<str>, usize>,
    /// Those that no step has taken, by name.
    pub(crate) signals: BTreeMap<Arc<str>, VecDeque<Arc<Value>>>,
    pub(crate) suspended: bool,
}

impl Workflow {
    pub(crate) fn step(&self, key: &str) -> Option<&StepInfo> {
        self.record.steps.get(*self.places.get(key)?)
    }

    /// Whether it has steps in progress, and none of them is at work.
    pub(super) fn only_waits(&self, agents_are_paused: bool) -> bool {
        let waits = |step: &StepInfo| match step.kind {
            _ if step.status == StepStatus::Retrying => true,
            StepKind::Sleep | StepKind::Signal => true,
            StepKind::Agent => agents_are_paused,
            StepKind::Code => false,
        };
        let record = &self.record;
        record.cause.is_none() && record.pending().next().is_some() && record.pending().all(waits)
    }

    pub(super) fn wakes_at(&self) -> Option<Timestamp> {
        self.record.pending().filter_map(|step| step.until).chain(self.record.deadline).min()
    }

    fn pending_mut(&mut self, key: &str) -> Option<&mut StepInfo> {
        self.record.steps.get_mut(*self.places.get(key)?).filter(|step| step.status.is_pending())
    }

    fn apply(&mut self, kind: &EventKind) -> Option<()> {
        match kind {
            EventKind::WorkflowUpdated { state } => self.record.state = Some(state.clone()),
            EventKind::WorkflowSignalled { name, value } => {
                self.signals.entry(name.clone()).or_default().push_back(value.clone());
            }
            EventKind::WorkflowCancelled {} => self.record.cause = Some(WorkflowError::Cancelled),
            EventKind::WorkflowFinished { output, error } => {
                self.record.status = if error.is_some() {
                    WorkflowStatus::Failed
                } else {
                    WorkflowStatus::Completed
                };
                (self.record.output, self.record.cause) =
                    (error.is_none().then(|| output.clone()), error.as_deref().cloned());
            }
            &EventKind::StepStarted { ref key, kind, attempt, delegate, until } => {
                let cause = self.step(key).and_then(|step| step.cause.clone());
                let step = StepInfo {
                    key: key.clone(),
                    kind,
                    status: StepStatus::Running,
                    attempts: attempt,
                    delegate,
                    until,
                    output: None,
                    cause,
                };
                let place = *self.places.entry(key.clone()).or_insert(self.record.steps.len());
                match self.record.steps.get_mut(place) {
                    Some(held) => *held = step,
                    None => self.record.steps.push(step),
                }
            }
            EventKind::StepCompleted { key, output, memory, signal } => {
                let step = self.pending_mut(key)?;
                (step.status, step.output, step.cause) =
                    (StepStatus::Completed, Some(output.clone()), None);
                self.record.memory.extend(memory.clone());
                if let Some(name) = signal {
                    self.signals.get_mut(name)?.pop_front()?;
                }
            }
            EventKind::StepFailed { key, error, retry_at } => {
                let step = self.pending_mut(key)?;
                step.status =
                    if retry_at.is_some() { StepStatus::Retrying } else { StepStatus::Failed };
                (step.until, step.cause) = (*retry_at, Some((**error).clone()));
            }
            EventKind::StepAbandoned { key } => {
                self.pending_mut(key)?.status = StepStatus::Abandoned;
            }
            _ => return None,
        }
        Some(())
    }
}

impl SessionState {
    /// The session's workflow, if it is one.
    pub fn lifecycle(&self) -> Option<Lifecycle> {
        let workflow = self.workflow.as_ref()?;
        let mut record = workflow.record.clone();
        let waits = |step: &StepInfo| matches!(step.kind, StepKind::Sleep | StepKind::Signal);
        let only_waits = record.pending().next().is_some() && record.pending().all(waits);
        if record.status == WorkflowStatus::Running && (workflow.suspended || only_waits) {
            record.status = WorkflowStatus::Paused;
        }
        Some(record)
    }

    /// The workflow, if there is one that has not ended.
    pub(crate) fn live_workflow(&self) -> Option<&Workflow> {
        self.workflow
            .as_deref()
            .filter(|workflow| workflow.record.status == WorkflowStatus::Running)
    }

    pub(crate) fn apply_to_workflow(&mut self, kind: &EventKind) -> Option<()> {
        let EventKind::WorkflowStarted { name, input, deadline } = kind else {
            self.live_workflow()?;
            return self.workflow.as_mut()?.apply(kind);
        };
        let record = Lifecycle {
            name: name.clone(),
            status: WorkflowStatus::Running,
            input: input.clone(),
            state: None,
            output: None,
            cause: None,
            deadline: *deadline,
            steps: Vec::new(),
            memory: Vec::new(),
        };
        let workflow = Workflow {
            record,
            places: BTreeMap::new(),
            signals: BTreeMap::new(),
            suspended: false,
        };
        self.workflow.replace(Box::new(workflow)).is_none().then_some(())
    }
}
