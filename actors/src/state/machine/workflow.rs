//! Recording a workflow's progress. Its code runs outside the kernel, and any of these may come
//! late, so each does nothing where it no longer applies.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Machine;
use crate::protocol::{
    AgentId, CloseReason, EventKind, MemoryEntry, StepInfo, StepKind, StepStatus, WorkflowError,
};

/// How an attempt at a step ended.
#[derive(Debug)]
pub enum StepEnd {
    /// With a result, and what it adds to the shared memory.
    Completed(Arc<Value>, Option<Arc<MemoryEntry>>),
    /// With an error, and the wait before the next attempt if there is one.
    Failed(WorkflowError, Option<Duration>),
    /// The code dropped it.
    Abandoned,
}

impl Machine {
    /// Makes the session a workflow, if nothing has happened in it.
    pub fn start_workflow(&mut self, name: Arc<str>, input: Arc<Value>, timeout: Option<Duration>) {
        if self.state.workflow.is_none() && self.state.runs.is_empty() {
            let deadline = timeout.map(|timeout| self.now + timeout);
            self.emit(None, EventKind::WorkflowStarted { name, input, deadline });
        }
    }

    /// Records the workflow's own state, if that has changed.
    pub fn update_workflow(&mut self, state: Arc<Value>) {
        if self.state.live_workflow().is_some_and(|it| it.record.state.as_ref() != Some(&state)) {
            self.emit(None, EventKind::WorkflowUpdated { state });
        }
    }

    /// Keeps a signal for the first step that waits for its name, and says whether it was in time.
    pub fn signal_workflow(&mut self, name: Arc<str>, value: Arc<Value>) -> bool {
        let live = self.state.live_workflow().is_some();
        if live {
            self.emit(None, EventKind::WorkflowSignalled { name, value });
        }
        live
    }

    /// Records that the host wants the workflow to end.
    pub fn cancel_workflow(&mut self) {
        if self.state.live_workflow().is_some_and(|it| it.record.cause.is_none()) {
            self.emit(None, EventKind::WorkflowCancelled {});
        }
    }

    /// Ends the workflow, and all that is still at work in its session.
    pub fn finish_workflow(&mut self, result: Result<Arc<Value>, WorkflowError>) {
        let Some(workflow) = self.state.live_workflow() else { return };
        let result = workflow.record.cause.clone().map_or(result, Err);
        for key in workflow.record.pending().map(|step| step.key.clone()).collect::<Vec<_>>() {
            self.end_step(&key, StepEnd::Abandoned);
        }
        self.interrupt_all();
        self.settle();
        let (output, error) = (result.clone().unwrap_or_default(), result.err().map(Box::new));
        self.emit(None, EventKind::WorkflowFinished { output, error });
    }

    /// Records the start of a step's next attempt, which may be a wait of some length.
    pub fn start_step(
        &mut self,
        key: &Arc<str>,
        kind: StepKind,
        delegate: Option<AgentId>,
        wait: Option<Duration>,
    ) -> Option<StepInfo> {
        let attempt =
            self.state.live_workflow()?.step(key).map_or(1, |step| step.attempts.saturating_add(1));
        let until = wait.map(|wait| self.now + wait);
        self.emit(
            None,
            EventKind::StepStarted { key: key.clone(), kind, attempt, delegate, until },
        );
        self.step(key)
    }

    /// Ends a step's attempt and closes its agent. Gives the step as it then stands.
    pub fn end_step(&mut self, key: &Arc<str>, end: StepEnd) -> Option<StepInfo> {
        let step = self.step(key)?;
        if !step.status.is_pending() {
            return Some(step);
        }
        if let Some(delegate) = step
            .delegate
            .filter(|&it| it != AgentId::MAIN && self.state.agents.checked(it).is_some())
        {
            self.close_tree(delegate, CloseReason::Requested);
        }
        let key = key.clone();
        self.emit(
            None,
            match end {
                StepEnd::Completed(output, memory) => {
                    EventKind::StepCompleted { key, output, memory, signal: None }
                }
                StepEnd::Failed(error, wait) => EventKind::StepFailed {
                    key,
                    error: Box::new(error),
                    retry_at: wait.map(|wait| self.now + wait),
                },
                StepEnd::Abandoned => EventKind::StepAbandoned { key },
            },
        );
        self.step(&step.key)
    }

    /// Completes a waiting step with the oldest signal of a name, as a list of one, if there is any.
    pub fn take_signal(&mut self, key: &Arc<str>, name: Arc<str>) -> Option<Arc<Value>> {
        self.step(key).filter(|step| step.status == StepStatus::Running)?;
        let value = self.state.live_workflow()?.signals.get(&name)?.front()?;
        let output = Arc::new(Value::Array(vec![(**value).clone()]));
        self.emit(
            None,
            EventKind::StepCompleted {
                key: key.clone(),
                output: output.clone(),
                memory: None,
                signal: Some(name),
            },
        );
        Some(output)
    }

    /// A step of the workflow, while that is live.
    pub fn step(&self, key: &str) -> Option<StepInfo> {
        self.state.live_workflow()?.step(key).cloned()
    }
}
