//! A session's workflow, and how its events change it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::sync::Arc;

use quick_xml::escape::{escape, partial_escape};
use serde_json::Value;

use super::session::SessionState;
use crate::protocol::{
    EventKind, Lifecycle, MAX_MESSAGE_BYTES, Memory, StepInfo, StepKind, StepStatus, WorkflowError,
    WorkflowStatus,
};

#[derive(Debug)]
pub(super) struct Workflow {
    /// Its `status` is `Running` until it ends. Whether it is paused is worked out when asked.
    pub(super) record: Lifecycle,
    /// Each step's place in the record.
    places: BTreeMap<Arc<str>, usize>,
    /// Those that no step has taken, by name.
    pub(super) signals: BTreeMap<Arc<str>, VecDeque<Arc<Value>>>,
    pub(super) suspended: bool,
}

impl Workflow {
    pub(super) fn step(&self, key: &str) -> Option<&StepInfo> {
        self.record.steps.get(*self.places.get(key)?)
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

    /// A request with what its agent reads of the shared memory, and any context, before it.
    pub fn brief(&self, memory: &Memory, context: &[String], request: &str) -> String {
        let mut context = context.iter().fold(String::new(), |mut all, text| {
            let _ = writeln!(all, "<context>{}</context>", partial_escape(text));
            all
        });
        context.push_str(request);
        let entries = self.workflow.iter().flat_map(|workflow| workflow.record.memory.iter().rev());
        let wanted = entries.filter(|it| {
            memory
                .authors
                .as_ref()
                .is_none_or(|all| all.iter().any(|name| name.eq_ignore_ascii_case(&it.author)))
        });
        let (mut read, mut room) =
            (Vec::new(), (MAX_MESSAGE_BYTES - 100).saturating_sub(context.len()));
        for entry in wanted.take(memory.last.unwrap_or(usize::MAX)) {
            let (author, request, reply) = (
                escape(&*entry.author),
                partial_escape(&*entry.request),
                partial_escape(&*entry.reply),
            );
            let text = format!(
                "<entry author=\"{author}\"><request>{request}</request><reply>{reply}</reply></entry>\n"
            );
            let Some(left) = room.checked_sub(text.len()) else {
                read.push("[Earlier entries are left out.]\n".into());
                break;
            };
            room = left;
            read.push(text);
        }
        read.reverse();
        if read.is_empty() {
            context
        } else {
            format!("<conversation>\n{}</conversation>\n{context}", read.concat())
        }
    }

    /// The workflow, if there is one that has not ended.
    pub(super) fn live_workflow(&self) -> Option<&Workflow> {
        self.workflow
            .as_deref()
            .filter(|workflow| workflow.record.status == WorkflowStatus::Running)
    }

    pub(super) fn apply_to_workflow(&mut self, kind: &EventKind) -> Option<()> {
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
