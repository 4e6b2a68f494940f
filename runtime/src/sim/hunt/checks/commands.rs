//! What the host was told of each command, held against what the log says was done.

use std::collections::BTreeMap;

use super::super::ledger::Answer;
use super::runs::Runs;
use super::{Case, Check, Verdict, require};
use crate::command::{HostCommand, HostReply};
use crate::event::{Event, EventKind};
use crate::{AgentId, AgentState, Party};

pub(super) struct Commands<'a> {
    case: Case<'a>,
    answers: Vec<&'a Answer>,
    /// The commands that were to end an agent's run, by the last event before they were given.
    halts: Vec<(&'a Answer, AgentId, crate::RunId)>,
}

impl<'a> Commands<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let session = case.log.first().map(|it| &it.session);
        Self {
            case,
            answers: case.ledger.answers.iter().filter(|it| Some(&it.session) == session).collect(),
            halts: Vec::new(),
        }
    }

    fn is_first(&self, answer: &Answer) -> bool {
        let uses = |it: &Event| matches!(&it.kind, EventKind::KeyUsed(used) if Some(&*used.key) == answer.key.as_deref());
        !self
            .case
            .log
            .iter()
            .any(|it| (self.case.past..=answer.between.0).contains(&it.seq) && uses(it))
    }
}

/// Whether an event is what a command that was carried out must leave. `None` if it need leave nothing.
fn is_trace(command: &HostCommand, reply: &HostReply, event: &Event) -> Option<bool> {
    let is_sent = |text: &str| matches!(&event.kind, EventKind::MessageSent(it) if *it.body == *text && it.from == Party::Host);
    Some(match (command, reply) {
        (HostCommand::Ask(prompt), &HostReply::Asked { first_seq, .. }) => {
            // Only the start of its turn comes first.
            is_sent(&prompt.text)
                && event.agent == Some(AgentId::MAIN)
                && (first_seq..=first_seq + 1).contains(&event.seq)
        }
        (HostCommand::Send(message), HostReply::Sent(receipt)) => {
            is_sent(&message.message) && event.agent == Some(receipt.to)
        }
        (HostCommand::Spawn(spawn), HostReply::Spawned { agent, .. }) => {
            matches!(&event.kind, EventKind::AgentSpawned(it) if *it.task == spawn.task && it.name.as_deref() == spawn.name.as_deref())
                && event.agent == Some(*agent)
        }
        (HostCommand::Decide { id, decision, .. }, _) => {
            matches!(&event.kind, EventKind::ApprovalDecided { id: decided, decision: as_, .. } if decided == id && **as_ == *decision)
        }
        (HostCommand::Schedule { .. }, HostReply::Scheduled(made)) => {
            matches!(&event.kind, EventKind::ScheduleCreated { schedule, .. } if **schedule == *made)
        }
        (HostCommand::Unschedule { id, .. }, _) => {
            matches!(event.kind, EventKind::ScheduleDeleted { id: deleted, .. } if deleted == *id)
        }
        (_, HostReply::Task(made)) => {
            matches!(&event.kind, EventKind::TaskCreated { task, .. } | EventKind::TaskUpdated { task, .. } if **task == *made)
        }
        (HostCommand::Warn { message, .. }, _) => {
            matches!(&event.kind, EventKind::Warning { message: logged, .. } if logged == message)
        }
        (HostCommand::SetModel { .. }, _) => matches!(event.kind, EventKind::ModelChanged(_)),
        (HostCommand::Retry { .. }, _) => {
            matches!(event.kind, EventKind::RunQueued { started_by: Party::Host, .. })
        }
        _ => return None,
    })
}

impl Check for Commands<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        for &answer in &self.answers {
            if answer.between.0 + 1 != event.seq || answer.reply.is_none() || !self.is_first(answer)
            {
                continue;
            }
            let is_named = |id: AgentId| match &answer.command {
                HostCommand::Interrupt { agent, .. }
                | HostCommand::Stop { agent, .. }
                | HostCommand::Close { agent, .. } => *agent == id.to_string(),
                command => matches!(command, HostCommand::InterruptAll { .. }),
            };
            let live = runs
                .agents
                .iter()
                .filter(|&(&id, it)| is_named(id) && it.state != AgentState::Closed);
            self.halts.extend(live.filter_map(|(&id, it)| Some((answer, id, it.run.as_ref()?.id))));
        }
        if let EventKind::RunFinished { run, .. } = event.kind {
            self.halts.retain(|&(answer, _, halted)| halted != run || event.seq > answer.between.1);
        }
        Ok(())
    }

    fn finish(&mut self) -> Verdict {
        require!(
            self.halts.is_empty(),
            G7,
            "{:?} ran on after the host was told that it had stopped",
            self.halts.first().map(|it| it.1)
        );
        let mut first_replies = BTreeMap::new();
        for Answer { command, key, reply, between, .. } in &self.answers {
            let first = key.as_ref().map(|key| *first_replies.entry(key).or_insert(reply));
            require!(
                first.is_none_or(|it| it == reply),
                G9,
                "the key {key:?} was given two answers"
            );
            let Some(reply) = reply else { continue };
            let committed = self.case.log.iter().take_while(|it| it.seq <= between.1);
            let traces: Option<Vec<bool>> =
                committed.map(|it| is_trace(command, reply, it)).collect();
            require!(
                traces.is_none_or(|it| it.contains(&true)),
                G9,
                "{command:?} was acknowledged, and was not in the log"
            );
        }
        let session = self.case.log.first().map(|it| &it.session);
        for (_, key) in self
            .case
            .ledger
            .posted
            .iter()
            .filter(|(it, _)| Some(it) == session && self.case.is_complete)
        {
            let is_over = |it: &Event| matches!(it.kind, EventKind::WorkflowFinished { .. });
            let is_applied =
                |it: &Event| matches!(&it.kind, EventKind::KeyUsed(used) if *used.key == **key);
            require!(
                self.case.log.iter().any(|it| is_applied(it) || is_over(it)),
                G9,
                "{key} was posted, and never applied"
            );
        }
        Ok(())
    }
}
