//! Each run's end has a reason of its own, so no agent's failure becomes another's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use deputize_actors::protocol::Reminder;

use super::super::ledger::ModelCall;
use super::runs::{Agent, Run, Runs};
use super::{Case, Check, Verdict, require};
use crate::definition::Isolation;
use crate::event::{Event, EventKind, Timestamp};
use crate::{AgentId, Budget, Failure, Party, Status};

pub(super) struct Reasons<'a> {
    case: Case<'a>,
    calls: BTreeMap<u64, &'a ModelCall>,
    /// The moments at which something happened that may stop anyone.
    halts: BTreeSet<Timestamp>,
    /// Who called a tool that stops others, and whose run was cut short, at each moment.
    stoppers: BTreeSet<(Timestamp, AgentId)>,
}

impl<'a> Reasons<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let (mut halts, mut stoppers) = (case.ledger.halts.clone(), BTreeSet::new());
        for event in case.log {
            match &event.kind {
                EventKind::ToolStarted { name, .. }
                    if ["TaskStop", "AgentManage"].contains(&&**name) =>
                {
                    stoppers.extend(event.agent.map(|it| (event.at, it)));
                }
                EventKind::RunFinished { outcome, .. }
                    if outcome.status.is_abnormal() && outcome.status != Status::Stopped =>
                {
                    stoppers.extend(event.agent.map(|it| (event.at, it)));
                }
                EventKind::StepCompleted { .. }
                | EventKind::StepFailed { .. }
                | EventKind::StepAbandoned { .. }
                | EventKind::WorkflowFinished { .. } => _ = halts.insert(event.at),
                _ => {}
            }
        }
        // A workflow that is ending stops all that is left, and then waits for its worktrees.
        let ending = case
            .log
            .iter()
            .rev()
            .skip_while(|it| !matches!(it.kind, EventKind::WorkflowFinished { .. }));
        halts.extend(
            ending
                .take_while(|it| {
                    !matches!(
                        it.kind,
                        EventKind::StepStarted { .. } | EventKind::StepCompleted { .. }
                    )
                })
                .map(|it| it.at),
        );
        Self { case, calls: case.calls_by_seq(), halts, stoppers }
    }

    /// Whether anyone who may stop this run did something then: an ancestor, an owner, or in turn one of theirs.
    fn may_be_stopped(&self, id: AgentId, at: Timestamp, runs: &Runs) -> bool {
        let (mut above, mut pending) = (BTreeSet::new(), vec![id]);
        while let Some(next) = pending.pop() {
            let Some(agent) = runs.agents.get(&next) else { continue };
            let owner = agent.run.as_ref().and_then(|run| run.owner.agent());
            pending.extend(
                [agent.origin.parent, owner].into_iter().flatten().filter(|&it| above.insert(it)),
            );
        }
        self.halts.contains(&at) || above.iter().any(|&it| self.stoppers.contains(&(at, it)))
    }

    fn panicked(&self, run: &Run) -> bool {
        self.calls.get(&run.request).is_some_and(|it| it.panics)
    }

    fn is_justified(
        &self,
        (id, agent, run): (AgentId, &Agent, &Run),
        status: &Status,
        event: &Event,
        runs: &Runs,
    ) -> bool {
        let (limits, last) = (&runs.limits, run.replies.last());
        let was_reminded = |reason| run.reminders.contains(&reason);
        let is_spent = |cost: Option<_>, most: Option<_>| {
            cost.zip(most).is_some_and(|(cost, most)| cost >= most)
        };
        match status {
            Status::Completed => last.is_some_and(|it| it.calls.is_empty()),
            Status::AwaitingReply(_) => last.is_some_and(|it| {
                it.calls.iter().any(|it| it.name.eq_ignore_ascii_case("AskParent"))
            }),
            Status::Stopped => self.may_be_stopped(id, event.at, runs),
            Status::TimedOut => {
                let ran = run.ran + event.at.since(runs.at);
                id != AgentId::MAIN
                    && (ran >= limits.run_timeout || was_reminded(Reminder::RunTimeout))
            }
            Status::Failed { failure, .. } => match failure {
                Failure::Provider => run.has_failed,
                Failure::Panic => {
                    self.panicked(run) && recent_restarts(run, event) >= limits.max_restarts
                }
                Failure::NoAnswer => run.replies.len() > 2,
                Failure::Misfit => repairs(run) >= limits.max_repairs && last.is_some(),
                Failure::Setup => {
                    runs.lineage(id).any(|(_, it)| it.origin.isolation == Some(Isolation::Worktree))
                }
                _ => false,
            },
            Status::Exhausted { limit, .. } => match limit {
                Budget::MaxModelCalls => runs.turn.model_calls >= limits.max_model_calls,
                Budget::MaxTokens => {
                    limits.max_tokens.is_some_and(|most| runs.usage.total() >= most)
                }
                Budget::MaxCost => is_spent(runs.usage.cost, limits.max_cost),
                Budget::MaxTurns => {
                    runs.max_turns(agent).is_some_and(|most| run.requests >= most)
                        || was_reminded(Reminder::MaxTurns)
                }
                Budget::AgentMaxTokens => {
                    id != AgentId::MAIN
                        && (limits.agent_max_tokens.is_some_and(|most| agent.usage.total() >= most)
                            || was_reminded(Reminder::AgentMaxTokens))
                }
                Budget::AgentMaxCost => {
                    id != AgentId::MAIN
                        && (is_spent(agent.usage.cost, limits.agent_max_cost)
                            || was_reminded(Reminder::AgentMaxCost))
                }
                Budget::MaxOutputTokens => last.is_some_and(|it| it.cut),
                Budget::MaxRepeats => run.replies.len() >= limits.max_repeats as usize,
                Budget::Shared => runs.turn.met_shared_budget,
                _ => false,
            },
            _ => false,
        }
    }
}

fn recent_restarts(run: &Run, event: &Event) -> u32 {
    run.restarts.iter().map(|&at| u32::from(event.at.since(at) < Duration::from_mins(1))).sum()
}

fn repairs(run: &Run) -> u32 {
    run.reminders.iter().map(|&it| u32::from(it == Reminder::Misfit)).sum()
}

impl Check for Reasons<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        let Some((id, agent, run)) = runs.of(event).filter(|_| event.seq > self.case.past) else {
            return Ok(());
        };
        match &event.kind {
            EventKind::RunFinished { outcome, owner, .. } if agent.is_ours() => {
                let status = &outcome.status;
                require!(
                    self.is_justified((id, agent, run), status, event, runs),
                    G10,
                    "the run of {id} {status}, for no reason in the log"
                );
                require!(
                    *owner == run.owner && (id != AgentId::MAIN || *owner == Party::Host),
                    G1,
                    "the outcome of {id} went to {owner}"
                );
                let is_typed = &*agent.origin.definition == "typed" && !agent.origin.fork;
                let fits = || {
                    serde_json::from_str::<serde_json::Value>(&outcome.text)
                        .is_ok_and(|it| it.get("answer").is_some())
                };
                require!(
                    *status != Status::Completed || !is_typed || fits(),
                    G6,
                    "the answer of {id} does not fit its schema"
                );
            }
            EventKind::AgentRestarted { .. } => {
                require!(
                    self.panicked(run) && recent_restarts(run, event) < runs.limits.max_restarts,
                    G10,
                    "{id} was restarted without cause, or too often"
                );
            }
            EventKind::AgentReminded { reason: Reminder::Misfit, .. } => {
                require!(repairs(run) < runs.limits.max_repairs, G5, "max_repairs was passed");
            }
            _ => {}
        }
        Ok(())
    }
}
