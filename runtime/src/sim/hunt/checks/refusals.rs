//! A command of the host's is refused only for a reason, or else is done. Only one with a key leaves its place in the log.

use super::runs::Runs;
use super::{Case, Check, Verdict, require};
use crate::command::HostCommand;
use crate::event::{Event, EventKind};
use crate::hook::Decision;
use crate::{AgentId, Party};

pub(super) struct Refusals<'a>(pub(super) Case<'a>);

/// `None` if the rules here do not say.
fn is_allowed(command: &HostCommand, runs: &Runs) -> Option<bool> {
    Some(match command {
        HostCommand::Ask(_) => runs.may_send(Party::Host, "main", false),
        HostCommand::Send(message) => runs.may_send(Party::Host, &message.to, false),
        HostCommand::Spawn(spawn) => {
            runs.may_spawn(Party::Host, spawn.definition.as_deref()?, spawn.name.as_deref(), false)?
        }
        HostCommand::Interrupt { agent, .. } | HostCommand::Stop { agent, .. } => {
            runs.find(agent).is_some() || runs.commands.contains_key(agent)
        }
        HostCommand::Close { agent, .. } => runs.find(agent).is_some_and(|it| it != AgentId::MAIN),
        HostCommand::Schedule { agent, .. } => {
            runs.find(agent).is_some_and(|it| runs.may_schedule(it))
        }
        HostCommand::Unschedule { id, .. } => runs.schedules.contains_key(&id.get()),
        HostCommand::SetModel { model, .. } => model != "no:such",
        HostCommand::Decide { id, decision: Decision::Deny { .. }, .. } => {
            runs.requests.contains(&id.get())
        }
        HostCommand::Retry { .. } => {
            runs.turn.is_over && !runs.is_workflow && runs.turn.coordinator_can_retry
        }
        HostCommand::InterruptAll { .. }
        | HostCommand::SetLimits { .. }
        | HostCommand::Warn { .. } => true,
        _ => return None,
    })
}

/// Whether the agent that a stop or a close named takes no more mail, and any that it closed with it.
fn is_done(command: &HostCommand, runs: &Runs) -> bool {
    let named = |name: &str| runs.find(name).filter(|&it| it != AgentId::MAIN);
    match command {
        HostCommand::Stop { agent, .. } => named(agent).is_none_or(|it| !runs.is_open(it)),
        HostCommand::Close { agent, .. } => named(agent).is_none_or(|root| {
            let mut tree = runs.agents.keys().filter(|&&it| it == root || runs.is_above(root, it));
            tree.all(|&it| !runs.is_open(it))
        }),
        _ => true,
    }
}

impl Check for Refusals<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        match &event.kind {
            EventKind::KeyUsed(used) if event.seq > self.0.past => {
                let Some(command) = self.0.ledger.keyed.get(&*used.key) else { return Ok(()) };
                let Some(refusal) = &used.refusal else {
                    require!(
                        is_done(command, runs),
                        G7,
                        "a {} was granted, and not done",
                        used.command
                    );
                    return Ok(());
                };
                require!(is_allowed(command, runs) != Some(true), -, "a sound {} was refused: {refusal}", used.command);
            }
            EventKind::Warning { message, .. } => {
                let causes = [
                    "#t",
                    "unheard-of",
                    "was not sent",
                    "nobody was told",
                    "no room",
                    "a branch",
                    "remote task",
                ];
                require!(causes.iter().any(|it| message.contains(it)) || !runs.agents.values().all(super::runs::Agent::is_ours), -, "a warning has no cause: {message}");
            }
            EventKind::AgentStopped { .. } => {
                let is_stoppable =
                    event.agent.is_some_and(|it| it != AgentId::MAIN && runs.is_open(it));
                require!(is_stoppable, -, "the coordinator, or an agent that was not open, was stopped for good");
            }
            _ => {}
        }
        Ok(())
    }
}
