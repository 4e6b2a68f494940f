//! The agent loop: what each live run does next, and when a turn is over.

use std::time::Duration;

use super::{EarlyEffect, Effect, Machine};
use crate::probe::Probe;
use crate::prompt::reminders;
use crate::protocol::{AgentId, Budget, EventKind, Failure, Reminder, Status, Timestamp};
use crate::state::reply_kind::ReplyKind;
use crate::state::run::{Permit, Phase};

/// The period in which restarts are counted against `max_restarts`.
const RESTART_WINDOW: Duration = Duration::from_mins(1);

impl Machine {
    /// Moves every marked agent as far as it can go, and ends the turn if all is quiet.
    pub(crate) fn settle(&mut self) {
        while self.fault.is_none() {
            if let Some(agent) = self.marked.pop_front() {
                self.advance(agent);
            } else if std::mem::take(&mut self.main_marked) {
                // Last, so that one model call reads every notification that is ready.
                self.advance(AgentId::MAIN);
            } else if !self.exhaust_if_spent() {
                break;
            }
        }
        self.close_unused_worktrees();
        self.finish_turn_if_quiet();
        self.pause_turn_if_stuck();
    }

    /// Hands a permit to the run that has waited longest, and says whose it is.
    pub(crate) fn admit(&mut self) -> Option<AgentId> {
        let (_, &agent) = self.state.queue.first_key_value()?;
        self.set_running(agent);
        self.mark(agent);
        Some(agent)
    }

    pub(crate) fn next_alarm(&self) -> Option<Timestamp> {
        self.state.next_alarm(self.now)
    }

    /// Acts on every alarm that is due.
    pub(crate) fn ring_alarms(&mut self) {
        self.fire_schedules();
        let due = self.state.alarms.range(..=(self.now, AgentId(u32::MAX)));
        for id in due.map(|&(_, agent)| agent).collect::<Vec<_>>() {
            self.expire_requests(id);
            let agent = &self.state.agents[id];
            if agent.expiry(&self.state.limits).is_none_or(|expiry| expiry > self.now) {
                self.mark(id);
            } else if agent.run().is_some() {
                Probe::RunTimesOut.hit();
                self.end_run(id, Status::TimedOut);
            } else {
                self.close_expired(id);
            }
        }
    }

    /// An agent's actor panicked. Its run goes on from its events, unless it panics too often.
    pub(super) fn actor_failed(&mut self, agent: AgentId, cause: &str) {
        let Some(run) = self.state.agents[agent].run() else { return };
        let cause = crate::prompt::text::head(cause, 500);
        let recent = run.restarts.iter().filter(|&&at| self.now.since(at) < RESTART_WINDOW).count();
        let max = self.state.limits.max_restarts;
        if recent < max as usize {
            self.withdraw_tool_questions(agent, None);
            Probe::AgentRestarts.hit();
            self.emit(agent, EventKind::AgentRestarted { cause: cause.into() });
            self.mark(agent);
        } else {
            Probe::RestartsRunOut.hit();
            let cause = format!("it panicked more than max_restarts ({max}) a minute: {cause}");
            self.end_run(agent, Status::Failed { failure: Failure::Panic, cause: cause.into() });
        }
    }

    pub(super) fn advance(&mut self, id: AgentId) {
        let agent = &self.state.agents[id];
        let Some(run) = agent.run() else { return };
        let (has_mail, owns_work) = (agent.has_due_mail(self.now), run.owns_work());
        match (run.permit, &run.phase) {
            (Permit::Queued, _) if id == AgentId::MAIN => {
                self.set_running(id);
                self.mark(id);
            }
            (Permit::Waiting, Phase::Replied(_)) if owns_work && !has_mail => {
                Probe::ResultsGather.hit_if(!agent.mailbox.is_empty());
            }
            (Permit::Waiting, Phase::Tools(_)) if !self.has_startable_call(id) => {}
            (Permit::Queued, _) | (_, Phase::Calling { .. }) => {}
            (Permit::Waiting, _) => {
                Probe::GatheringEnds.hit_if(agent.gathers_until().is_some_and(|at| at <= self.now));
                self.emit(id, EventKind::RunRequeued { run: run.id });
                self.mark(id);
            }
            (_, Phase::Backoff { until }) if *until > self.now && !self.backoff_is_moot(id) => {}
            (_, Phase::Ready | Phase::Backoff { .. }) => self.call_model(id),
            (_, Phase::Tools(calls)) if calls.any_unstarted() => self.start_calls(id),
            (_, Phase::Tools(calls)) if calls.any_executing() => {}
            (_, Phase::Tools(_)) => self.wait(id),
            (_, &Phase::Replied(kind)) => self.act_on_reply(id, kind),
        }
    }

    /// Decides what follows a reply that called no tool. Checking the mailbox and finishing are one
    /// step, so no message can fall between.
    fn act_on_reply(&mut self, id: AgentId, kind: ReplyKind) {
        let agent = &self.state.agents[id];
        let Some(run) = agent.run() else { return };
        let (has_mail, owns_work) = (agent.has_due_mail(self.now), run.owns_work());
        let cut_short = run.must_report.and_then(Reminder::cuts_short);
        match kind {
            ReplyKind::CallAsText if cut_short.is_none() => {
                self.ask_again(id, Reminder::CallAsText, reminders::ONLY_CALLS_AS_TEXT);
            }
            _ if has_mail => {
                Probe::MailAfterAnswer.hit_if(run.answers.is_some());
                self.call_model(id);
            }
            _ if owns_work => self.wait(id),
            _ if let Some(status) = cut_short => {
                if !self.awaits_worktree_closing(id) {
                    self.end_run(id, status);
                }
            }
            ReplyKind::Cut => {
                self.end_run(id, Status::exhausted(Budget::MaxOutputTokens));
            }
            // A delegate that has given its answer may have nothing to say to a late message.
            ReplyKind::Empty if run.answers.is_none() => {
                self.ask_again(id, Reminder::EmptyReply, reminders::ONLY_EMPTY_REPLIES);
            }
            _ if let Some(Err(cause)) = self.checked_answer(id) => self.send_back(id, &cause),
            _ => {
                if !self.awaits_worktree_closing(id) {
                    self.end_run(id, Status::Completed);
                }
            }
        }
    }

    fn set_running(&mut self, agent: AgentId) {
        let Some(run) = self.state.agents[agent].run().map(|run| run.id) else { return };
        if self.state.run(run).is_some_and(|run| run.started_at.is_some()) {
            self.emit(agent, EventKind::RunContinued { run });
        } else {
            self.emit(agent, EventKind::RunStarted { run });
        }
    }

    pub(super) fn wait(&mut self, agent: AgentId) {
        let Some(run) = self.state.agents[agent].run() else { return };
        self.emit(agent, EventKind::RunWaiting { run: run.id });
        self.early_effects.push(EarlyEffect::ReleasePermit(agent));
    }

    /// Once a session's budget is spent and the calls in flight have settled, ends every run.
    fn exhaust_if_spent(&mut self) -> bool {
        let Some(status) = self.state.spent() else { return false };
        let mut runs = self.state.live.iter().filter_map(|&agent| self.state.agents[agent].run());
        if self.state.live.is_empty() || runs.any(crate::state::run::LiveRun::in_flight) {
            return false;
        }
        Probe::BudgetEndsTurn.hit();
        self.end_all(&status);
        true
    }

    pub(super) fn open_turn(&mut self) {
        if self.state.is_quiet() {
            let turn = self.state.turn_number().saturating_add(1);
            self.emit(None, EventKind::TurnStarted { turn });
        }
    }

    fn finish_turn_if_quiet(&mut self) {
        let is_over = !self.state.has_work() && self.worktree_jobs.is_empty();
        let Some(turn) = is_over.then(|| self.state.turn_so_far(self.now)).flatten() else {
            return;
        };
        self.emit(None, EventKind::TurnFinished(turn.clone()));
        self.after_commit(Effect::TurnFinished(turn));
        if let Some(usual) = self.usual_profiles.take() {
            self.state.reprofile(usual);
            self.early_effects.push(EarlyEffect::DropTurnTools);
        }
    }
}
