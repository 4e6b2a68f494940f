//! Nothing is begun past a limit, or against the rules of who may reach whom.

use super::runs::Runs;
use super::{Check, Verdict, require};
use crate::event::{Event, EventKind};
use crate::{AgentId, AgentState, Party, WhenFull};

pub(super) struct WithinLimits;

impl Check for WithinLimits {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let (limits, id) = (&runs.limits, event.agent.unwrap_or(AgentId::MAIN));
        match &event.kind {
            EventKind::AgentSpawned(origin) => {
                let Some(parent) = origin.parent else { return Ok(()) };
                let open: Vec<_> =
                    runs.agents.values().filter(|it| it.state != AgentState::Closed).collect();
                require!(open.len() <= limits.max_agents as usize, G5, "max_agents was passed");
                require!(
                    runs.lineage(parent).count() <= limits.max_depth as usize,
                    G5,
                    "max_depth was passed"
                );
                require!(
                    origin.name.is_none() || open.iter().all(|it| it.origin.name != origin.name),
                    G2,
                    "two open agents have one name"
                );
                let is_read_only =
                    runs.lineage(parent).any(|(_, it)| &*it.origin.definition == "reader");
                require!(
                    !is_read_only || &*origin.definition != "far",
                    G11,
                    "a read-only agent started a remote one"
                );
            }
            EventKind::RunQueued { owner, call, started_by, .. } => {
                require!(runs.is_open(id), G7, "{id} was closed or stopped, and ran again");
                let is_above =
                    owner.agent().is_some_and(|owner| runs.lineage(owner).any(|(it, _)| it == id));
                require!(!is_above, G4, "{id} is owned by its own descendant");
                let must_not_block = runs.agents.get(&id).is_some_and(|it| {
                    ["hasty", "far"].contains(&&*it.origin.definition) && !it.origin.fork
                });
                require!(call.is_none() || !must_not_block, -, "{id} ran in the foreground");
                let taken = runs
                    .delegates_in(AgentState::Running)
                    .chain(runs.delegates_in(AgentState::Queued))
                    .count();
                let is_full = taken >= limits.max_concurrent as usize + usize::from(call.is_some());
                // The host's retry brings back all that was cut short.
                let may_queue = limits.when_full == WhenFull::Queue
                    || id == AgentId::MAIN
                    || *started_by == Party::Host;
                require!(may_queue || !is_full, G3, "{id} was queued under when_full = reject");
            }
            EventKind::RunStarted { run, .. } if id != AgentId::MAIN => {
                let mut queued =
                    runs.delegates_in(AgentState::Queued).filter_map(|(_, it)| it.run.as_ref());
                require!(
                    queued.all(|it| it.has_started || it.id >= *run),
                    G3,
                    "{id} went ahead of a run that had waited longer"
                );
            }
            EventKind::MessageSent(envelope) => {
                require!(
                    runs.is_open(id),
                    G2,
                    "a message was accepted for {id}, which can never read it"
                );
                let is_prompt = (envelope.from, id) == (Party::Host, AgentId::MAIN);
                require!(
                    is_prompt || runs.turn.messages < limits.max_messages,
                    G5,
                    "max_messages was passed"
                );
                require!(envelope.from != Party::Session || envelope.summary.is_some(), -, "a schedule's message does not say which it is from");
                let Party::Agent(from) = envelope.from else { return Ok(()) };
                let are_kin = runs.parent_of(from) == Some(id) || runs.parent_of(id) == Some(from);
                require!(from != id && (runs.is_team || are_kin), G11, "{from} reached {id}");
            }
            &EventKind::ModelRequested { attempt, compaction, .. } => {
                within_budgets(event, attempt > 1 || compaction, runs)?;
            }
            EventKind::ScheduleCreated { .. } => require!(
                runs.is_open(id) && runs.schedules.len() < limits.max_schedules as usize,
                G5,
                "max_schedules was passed, or {id} takes no mail"
            ),
            EventKind::TurnFinished(_) => {
                require!(
                    runs.schedules.values().all(|&(agent, _)| runs.is_open(agent)),
                    G7,
                    "an agent that takes no mail has kept a schedule"
                );
            }
            _ => {}
        }
        Ok(())
    }
}

/// A call `is_extra` if it is a retry or a compaction, which is no turn of its own.
fn within_budgets(event: &Event, is_extra: bool, runs: &Runs) -> Verdict {
    let limits = &runs.limits;
    let Some((id, agent, run)) = runs.of(event) else { return Ok(()) };
    let is_below = |used: u64, most: Option<u64>| most.is_none_or(|most| used < most);
    let cost = |it: Option<crate::Cost>| it.map(crate::Cost::billionths);
    require!(
        is_below(runs.usage.total(), limits.max_tokens),
        G5,
        "max_tokens was spent, and {id} made a call"
    );
    require!(
        is_below(cost(runs.usage.cost).unwrap_or(0), cost(limits.max_cost)),
        G5,
        "max_cost was spent, and {id} made a call"
    );
    if id != AgentId::MAIN && agent.is_ours() {
        require!(
            is_below(agent.usage.total(), limits.agent_max_tokens),
            G5,
            "{id} passed agent_max_tokens"
        );
        require!(
            is_below(cost(agent.usage.cost).unwrap_or(0), cost(limits.agent_max_cost)),
            G5,
            "{id} passed agent_max_cost"
        );
        require!(
            is_extra || runs.max_turns(agent).is_none_or(|most| run.requests < most),
            G5,
            "{id} passed max_turns"
        );
    }
    Ok(())
}
