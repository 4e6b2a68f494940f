//! Events as plain lines.

use std::collections::HashMap;

use deputize::event::{Event, EventKind};
use deputize::hook::Decision;
use deputize::{AgentId, Party};

use crate::output::{self, brief};

/// Puts events into words. It must be told them all, to learn the agents' names.
#[derive(Default)]
pub(crate) struct Narrator {
    names: HashMap<AgentId, String>,
    worktrees: HashMap<AgentId, String>,
}

impl Narrator {
    /// A line on the event, unless it is too small a step to tell.
    pub(crate) fn tell(&mut self, event: &Event) -> Option<String> {
        if let (Some(agent), EventKind::AgentSpawned(origin)) = (event.agent, &event.kind) {
            self.names.extend(origin.name.as_ref().map(|name| (agent, name.to_string())));
        }
        if let (Some(agent), EventKind::WorktreeOpened(it)) = (event.agent, &event.kind) {
            self.worktrees
                .insert(agent, format!("{} on the branch {}", it.path.display(), it.branch));
        }
        let what = self.describe(event)?;
        Some(match event.agent {
            Some(agent) => format!("[{}] {what}", self.name(Party::Agent(agent))),
            None => what,
        })
    }

    fn describe(&self, event: &Event) -> Option<String> {
        Some(match &event.kind {
            EventKind::TurnStarted { turn, .. } => {
                format!("session {}, turn {turn}", event.session)
            }
            EventKind::SessionResumed { .. } => format!("session {} resumed", event.session),
            EventKind::SessionSuspended { .. } => format!("session {} suspended", event.session),
            EventKind::TurnFinished(turn) => {
                let (time, usage) =
                    (output::duration(turn.duration()), output::usage(turn.usage()));
                format!("turn {} finished in {time}: {usage}", turn.number())
            }
            EventKind::AgentSpawned(origin) => {
                let parent = self.name(Party::Agent(origin.parent?));
                format!("spawned by {parent} as {}: {}", origin.definition, origin.description)
            }
            EventKind::RunStarted { .. } => "running".into(),
            EventKind::RunWaiting { .. } => "waiting".into(),
            EventKind::RunFinished { outcome, .. } => {
                let (status, time) = (outcome.status.name(), output::duration(outcome.duration));
                format!(
                    "{status} after {time} and {}",
                    output::count(outcome.usage.total(), "token")
                )
            }
            EventKind::ToolStarted { name, .. } => format!("calls {name}"),
            EventKind::ToolFinished { result, .. } if result.is_error => {
                format!(
                    "{} gave an error: {}",
                    brief(&result.name, 64),
                    brief(&result.content, 160)
                )
            }
            EventKind::MessageSent(envelope) if envelope.from != Party::Host => {
                let text = envelope.summary.as_ref().unwrap_or(&envelope.body);
                format!("message from {}: {}", self.name(envelope.from), brief(text, 100))
            }
            EventKind::MessageReturned(envelope) => {
                format!("a message from {} went back unread", self.name(envelope.from))
            }
            EventKind::ModelRetrying { attempt, delay, error, .. } => {
                format!(
                    "attempt {attempt} failed, retrying in {}: {error}",
                    output::duration(*delay)
                )
            }
            EventKind::ModelRerouted { from, to, cause: Some(cause), .. } => {
                format!("gave up on {from} and goes on with {to}: {cause}")
            }
            EventKind::ModelRerouted { to, .. } => format!("goes on with {to}"),
            EventKind::ModelChanged(change) => format!("the session is now on {}", change.model),
            EventKind::ApprovalRequested { request, .. } => {
                format!("request {} ({}) waits for a person", request.id, request.tool)
            }
            EventKind::ApprovalDecided { id, decision, by, .. } => {
                let verb = match **decision {
                    Decision::Answer { .. } => "answered",
                    _ if decision.approves() => "approved",
                    _ => "denied",
                };
                format!("request {id} was {verb} by {by}")
            }
            EventKind::ApprovalWithdrawn { id, .. } => format!("request {id} was withdrawn"),
            EventKind::TurnPaused { turn, .. } => format!("turn {turn} is paused"),
            EventKind::SessionBranched { from, at_seq, .. } => {
                format!("branched from {from} at event {at_seq}")
            }
            EventKind::CommandStarted { command, description, .. } => {
                format!("started {command}: {description}")
            }
            EventKind::CommandFinished { command, outcome, .. } => {
                format!("{command} {}", outcome.status.name())
            }
            EventKind::WorktreeClosed { kept: true, .. } => {
                format!("left work in {}", self.worktrees.get(&event.agent?)?)
            }
            EventKind::ScheduleCreated { schedule: it, .. } => {
                format!("schedule {} first fires at {}", it.id, it.next_at)
            }
            EventKind::ScheduleFired { id, message: None, .. } => {
                format!("schedule {id} skipped a firing")
            }
            EventKind::ScheduleDeleted { id, .. } => format!("schedule {id} was deleted"),
            EventKind::ThreadCompacted { .. } => "compacted its thread".into(),
            EventKind::AgentReminded { reason, .. } => format!("was reminded: {reason}"),
            EventKind::AgentRestarted { cause, .. } => format!("restarted after a panic: {cause}"),
            EventKind::AgentClosed { .. } => "closed".into(),
            EventKind::TaskCreated { task, .. } | EventKind::TaskUpdated { task, .. } => {
                format!("task {} is {}: {}", task.id, task.status, task.subject)
            }
            EventKind::WorkflowStarted { name, .. } => format!("workflow {name} started"),
            EventKind::WorkflowFinished { error, .. } => error
                .as_ref()
                .map_or("workflow completed".into(), |it| format!("workflow failed: {it}")),
            EventKind::StepStarted { key, attempt, .. } => format!("step {key}, attempt {attempt}"),
            EventKind::StepCompleted { key, .. } => format!("step {key} completed"),
            EventKind::StepFailed { error, .. } => error.to_string(),
            EventKind::Warning { message, .. } => message.to_string(),
            _ => return None,
        })
    }

    pub(crate) fn name(&self, party: Party) -> String {
        let name = party.agent().and_then(|agent| self.names.get(&agent));
        name.cloned().unwrap_or_else(|| party.to_string())
    }
}
