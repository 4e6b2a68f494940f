//! All that waits on time happens when it is due: neither early nor late. No time passes while the runtime works,
//! so whatever is due when the clock moves on has been missed.

use std::collections::BTreeMap;
use std::time::Duration;

use super::super::feature::Feature;
use super::runs::{Runs, is_resume};
use super::{Case, Check, Verdict, require};
use crate::event::{CloseReason, Event, EventKind, Timestamp};
use crate::{AgentId, AgentState, Party};

pub(super) struct Clocks<'a> {
    case: Case<'a>,
    resumed_at: Timestamp,
    expiries: BTreeMap<u32, Timestamp>,
    retries: BTreeMap<AgentId, Timestamp>,
    /// The `seq` of the last change of model. A failure of the one before is no reason to wait.
    model_changed: u64,
    /// A workflow's session is let go as the workflow ends.
    has_workflow_ended: bool,
}

impl<'a> Clocks<'a> {
    pub(super) fn new(case: Case<'a>) -> Self {
        let (resumed_at, expiries, retries) = Default::default();
        Self { case, resumed_at, expiries, retries, model_changed: 0, has_workflow_ended: false }
    }

    fn nothing_was_missed(&self, now: Timestamp, runs: &Runs) -> Verdict {
        let (limits, passed) = (&runs.limits, now.since(runs.at));
        let (running, queued) = (
            runs.delegates_in(AgentState::Running).count(),
            runs.delegates_in(AgentState::Queued).count(),
        );
        require!(
            queued == 0 || running >= limits.max_concurrent as usize,
            G3,
            "a permit was free while {queued} runs were queued"
        );
        for (id, agent) in runs.delegates_in(AgentState::Running) {
            let ran = agent
                .run
                .as_ref()
                .filter(|it| !it.is_held)
                .map_or(Duration::ZERO, |it| it.ran + passed);
            require!(ran <= limits.run_timeout, G5, "{id} ran past run_timeout");
            let is_at_work =
                agent.run.as_ref().is_some_and(|it| it.is_calling || !it.executing.is_empty());
            let may_be_held_up = self.case.script.has(Feature::Worktrees) || runs.is_spent();
            require!(is_at_work || may_be_held_up, G4, "{id} held a permit while it only waited");
        }
        for (id, agent) in runs.delegates_in(AgentState::Idle) {
            require!(expects_mail(id, runs) || now <= agent.since + limits.idle_ttl, -, "{id} was idle past idle_ttl");
        }
        require!(
            self.expiries.values().all(|&at| now <= at),
            G5,
            "a request waited past approval_timeout"
        );
        require!(runs.schedules.values().all(|&(_, at)| now <= at), -, "a schedule did not fire when it was due");
        super::wakes::none_was_missed(now, runs)
    }
}

fn expects_mail(id: AgentId, runs: &Runs) -> bool {
    runs.agents.get(&id).is_some_and(|it| it.has_question)
        || runs.schedules.values().any(|&(agent, _)| agent == id)
}

impl Check for Clocks<'_> {
    fn see(&mut self, event: &Event, runs: &Runs) -> Verdict {
        if is_resume(event) {
            self.resumed_at = event.at;
        }
        let is_letting_go = self.has_workflow_ended
            || self
                .case
                .ledger
                .suspensions
                .range(self.resumed_at..=event.at.max(self.resumed_at))
                .next()
                .is_some();
        if event.at > runs.at
            && event.seq > self.case.past.max(1)
            && !is_resume(event)
            && !is_letting_go
        {
            self.nothing_was_missed(event.at, runs)?;
        }
        let id = event.agent.unwrap_or(AgentId::MAIN);
        match &event.kind {
            EventKind::SessionBranched { .. } => self.expiries.clear(),
            EventKind::WorkflowFinished { .. } => self.has_workflow_ended = true,
            EventKind::ApprovalRequested { request, .. } => {
                self.expiries.extend(request.expires_at.map(|at| (request.id.get(), at)));
            }
            EventKind::ApprovalWithdrawn { id, .. } => _ = self.expiries.remove(&id.get()),
            EventKind::ApprovalDecided { id, by, .. } => {
                let is_due = self.expiries.remove(&id.get()).is_some_and(|at| at <= event.at);
                require!(is_due || &**by != "approval_timeout", G13, "request {id} expired early");
            }
            EventKind::ModelRetrying { delay, error, .. } => {
                require!(*delay <= runs.limits.retry_window, G5, "{id} waits past retry_window");
                require!(delay.is_zero() || Some(*delay) >= error.retry_after, -, "{id} waits less than its provider asked");
                if runs.of(event).is_some_and(|(.., run)| run.request > self.model_changed) {
                    self.retries.insert(id, event.at + *delay);
                }
            }
            EventKind::ModelRerouted { .. } | EventKind::RunFinished { .. } => {
                _ = self.retries.remove(&id);
            }
            EventKind::ModelChanged(_) => {
                (self.model_changed, self.retries) = (event.seq, BTreeMap::new());
            }
            EventKind::ModelRequested { .. } => {
                require!(self.retries.remove(&id).is_none_or(|at| at <= event.at), -, "{id} tried again early");
            }
            EventKind::ScheduleFired { id, message, .. } => {
                let could_be_sent = event.agent.is_some_and(|it| {
                    runs.agents.get(&it).is_some_and(|agent| agent.unread.is_empty())
                        && runs.may_send(Party::Session, &it.to_string(), false)
                });
                require!(message.is_some() || !could_be_sent, -, "schedule {id} was skipped for no reason");
                require!(runs.schedules.get(&id.get()).is_some_and(|&(_, at)| at <= event.at), -, "schedule {id} fired early");
            }
            EventKind::AgentClosed { reason: CloseReason::IdleTtl, .. } => {
                let is_due = runs
                    .agents
                    .get(&id)
                    .is_some_and(|it| it.since + runs.limits.idle_ttl <= event.at);
                require!(
                    is_due && !expects_mail(id, runs),
                    G10,
                    "{id} was closed as idle, too soon or while it expected mail"
                );
            }
            _ => {}
        }
        Ok(())
    }
}
