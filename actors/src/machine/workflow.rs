//! Recording a workflow's progress.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Machine;
use super::spawn::Spawner;
use crate::prompt;
use crate::protocol::{
    AgentId, CloseReason, EventKind, HostReply, Memory, Refusal, Spawn, StepEnd, StepInfo,
    StepKind, StepStatus, WorkflowCommand, WorkflowError, check_value,
};

impl Machine {
    pub(super) fn workflow_command(
        &mut self,
        command: WorkflowCommand,
    ) -> Result<HostReply, Refusal> {
        command.value().map_or(Ok(()), |value| check_value("the value", value))?;
        let live = self.state.live_workflow().map(|workflow| &workflow.record);
        let mut about = None;
        match command {
            WorkflowCommand::Start { name, input, timeout } => {
                if self.state.workflow.is_none() && self.state.runs.is_empty() {
                    let deadline = timeout.map(|timeout| self.now + timeout);
                    self.emit(None, EventKind::WorkflowStarted { name, input, deadline });
                }
            }
            WorkflowCommand::SetState { state } => {
                if live.is_some_and(|it| it.state.as_ref() != Some(&state)) {
                    self.emit(None, EventKind::WorkflowUpdated { state });
                }
            }
            WorkflowCommand::Signal { name, value } => {
                live.ok_or(Refusal::NoWorkflow)?;
                self.emit(None, EventKind::WorkflowSignalled { name, value });
            }
            WorkflowCommand::Cancel {} => {
                if live.is_some_and(|it| it.cause.is_none()) {
                    self.emit(None, EventKind::WorkflowCancelled {});
                }
            }
            WorkflowCommand::Finish { output, error } => self.finish_workflow(output, error),
            WorkflowCommand::StartStep { step, kind, wait } => {
                self.start_step(about.insert(step), kind, None, wait);
            }
            WorkflowCommand::AskAgent {
                step,
                definition,
                request,
                context,
                memory,
                reply_schema,
            } => {
                let task = self.task_of_step(&definition, memory, &context, &request)?;
                let description = Some(step.to_string());
                let spawn = Spawn { description, reply_schema, ..Spawn::new(definition, task) };
                let (agent, _) = self.spawn(Spawner::Step, spawn)?;
                self.start_step(about.insert(step), StepKind::Agent, Some(agent), None);
            }
            WorkflowCommand::TakeSignal { step, name } => {
                self.take_signal(about.insert(step), name);
            }
            WorkflowCommand::EndStep { step, kind, attempt, end } => {
                if self.step(&step).map_or(0, |step| step.attempts) < attempt {
                    self.start_step(&step, kind, None, None);
                }
                self.end_step(about.insert(step), Some(end));
            }
            WorkflowCommand::AbandonStep { step } => self.end_step(about.insert(step), None),
        }
        let step = |key: Arc<str>| HostReply::Step { step: self.step(&key).cloned().map(Box::new) };
        Ok(about.map_or(HostReply::Done {}, step))
    }

    fn finish_workflow(&mut self, output: Arc<Value>, error: Option<WorkflowError>) {
        let Some(workflow) = self.state.live_workflow() else { return };
        let error = workflow.record.cause.clone().or(error).map(Box::new);
        for key in workflow.record.pending().map(|step| step.key.clone()).collect::<Vec<_>>() {
            self.end_step(&key, None);
        }
        self.interrupt_all();
        self.settle();
        if !self.worktree_jobs.is_empty() {
            return;
        }
        let output = if error.is_none() { output } else { Arc::default() };
        self.emit(None, EventKind::WorkflowFinished { output, error });
    }

    fn task_of_step(
        &self,
        definition: &str,
        memory: Option<Memory>,
        context: &[String],
        request: &str,
    ) -> Result<String, Refusal> {
        let entries = &self.state.live_workflow().ok_or(Refusal::NoWorkflow)?.record.memory;
        let own = self.state.setup.delegates().find(|it| it.name.eq_ignore_ascii_case(definition));
        let memory = memory.or_else(|| Some(own?.memory.clone())).unwrap_or_default();
        Ok(prompt::workflow::task(entries, &memory, context, request))
    }

    fn start_step(
        &mut self,
        key: &Arc<str>,
        kind: StepKind,
        delegate: Option<AgentId>,
        wait: Option<Duration>,
    ) {
        let Some(workflow) = self.state.live_workflow() else { return };
        let attempt = workflow.step(key).map_or(1, |step| step.attempts.saturating_add(1));
        let (key, until) = (key.clone(), wait.map(|wait| self.now + wait));
        self.emit(None, EventKind::StepStarted { key, kind, attempt, delegate, until });
    }

    /// Ends a step's attempt and closes its agent. With no `end`, the step is abandoned.
    fn end_step(&mut self, key: &Arc<str>, end: Option<StepEnd>) {
        let Some(step) = self.step(key).filter(|step| step.status.is_pending()) else { return };
        let is_delegate =
            |&it: &AgentId| it != AgentId::MAIN && self.state.agents.checked(it).is_some();
        if let Some(delegate) = step.delegate.filter(is_delegate) {
            self.close_tree(delegate, CloseReason::Requested);
        }
        let key = key.clone();
        let event = match end {
            Some(StepEnd::Completed { output, memory }) => {
                EventKind::StepCompleted { key, output, memory, signal: None }
            }
            Some(StepEnd::Failed { error, retry_after }) => {
                let retry_at = retry_after.map(|wait| self.now + wait);
                EventKind::StepFailed { key, error: Box::new(error), retry_at }
            }
            None => EventKind::StepAbandoned { key },
        };
        self.emit(None, event);
    }

    fn take_signal(&mut self, key: &Arc<str>, name: Arc<str>) {
        let waits = self.step(key).is_some_and(|step| step.status == StepStatus::Running);
        let signals = self.state.live_workflow().and_then(|workflow| workflow.signals.get(&name));
        if let Some(value) = signals.and_then(|signals| signals.front()).filter(|_| waits) {
            let (key, output) = (key.clone(), Arc::new(Value::Array(vec![(**value).clone()])));
            let signal = Some(name);
            self.emit(None, EventKind::StepCompleted { key, output, memory: None, signal });
        }
    }

    /// A step of the workflow, while that is live.
    fn step(&self, key: &str) -> Option<&StepInfo> {
        self.state.live_workflow()?.step(key)
    }
}
