//! When the runtime speaks to an agent: its reply was no answer, it repeats itself, or a limit is near.

use std::sync::Arc;

use super::Machine;
use crate::probe::Probe;
use crate::prompt::reminders;
use crate::protocol::{
    AgentId, Budget, Cost, EventKind, Failure, Message, Reminder, Status, fitting_json,
};
use crate::state::agent::Agent;
use crate::state::run::LiveRun;

/// How often in a row a model that gives no answer is asked again.
const MAX_NON_ANSWERS: u32 = 2;
/// A cycle is pointed out when it has been gone through this often.
const REPEATS_NOTED: u32 = 4;

/// The limits of one agent, which its definition can replace.
pub(super) struct OwnLimits {
    pub(super) turns: Option<u32>,
    pub(super) tokens: Option<u64>,
    pub(super) cost: Option<Cost>,
}

impl Machine {
    pub(super) fn remind(&mut self, agent: AgentId, reason: Reminder) {
        self.emit(agent, EventKind::AgentReminded { reason, text: reminders::text(reason).into() });
        self.mark(agent);
    }

    /// Asks again after a reply that was no answer, or gives up.
    pub(super) fn ask_again(&mut self, agent: AgentId, reason: Reminder, cause: &str) {
        match self.state.agents[agent].run() {
            Some(run) if run.non_answers > MAX_NON_ANSWERS => self.end_run(agent, no_answer(cause)),
            _ => self.remind(agent, reason),
        }
    }

    /// If an agent's answer is held to a schema, the JSON in it that fits, or why there is none.
    pub(super) fn checked_answer(&self, id: AgentId) -> Option<Result<&str, String>> {
        let agent = &self.state.agents[id];
        let schema = agent.checked_schema()?;
        let Message::Assistant(reply) = agent.thread.context().last()? else { return None };
        Some(fitting_json(&reply.text, schema))
    }

    /// Asks again for an answer that did not fit its schema, or gives up.
    pub(super) fn send_back(&mut self, id: AgentId, cause: &str) {
        if self.state.agents[id]
            .run()
            .is_some_and(|run| run.repairs >= self.state.limits.max_repairs)
        {
            Probe::RepairsRunOut.hit();
            let cause = format!("its answer does not fit the schema: {cause:.500}");
            return self.end_run(id, Status::failed(Failure::Misfit, cause));
        }
        let text = reminders::misfit(cause).into();
        self.emit(id, EventKind::AgentReminded { reason: Reminder::Misfit, text });
        self.mark(id);
    }

    pub(super) fn own_limits(&self, id: AgentId) -> OwnLimits {
        let definition = &self.state.agents[id].profile.definition;
        // The session's limits for one agent are for delegates; a definition's are for anyone.
        let shared = Some(&self.state.limits).filter(|_| id != AgentId::MAIN);
        OwnLimits {
            turns: definition.max_turns.or(shared.map(|limits| limits.max_turns)),
            tokens: definition.max_tokens.or(shared.and_then(|limits| limits.agent_max_tokens)),
            cost: definition.max_cost.or(shared.and_then(|limits| limits.agent_max_cost)),
        }
    }

    /// How a run ends that is getting nowhere, if this one is.
    pub(super) fn stuck(&self, run: &LiveRun) -> Option<Status> {
        let (times, fails) = run.repeats.cycle();
        if run.non_answers > MAX_NON_ANSWERS && fails {
            Some(no_answer(reminders::ONLY_NAMELESS_CALLS))
        } else {
            (fails && times >= self.state.limits.max_repeats)
                .then_some(Status::exhausted(Budget::MaxRepeats))
        }
    }

    /// Gives the reminders that are due before a model call.
    pub(super) fn remind_before_call(&mut self, id: AgentId) {
        let agent = &self.state.agents[id];
        // A first call has nothing to report, and a request that is retried stays as it was.
        let is_due = |run: &&LiveRun| {
            run.model_calls > 0 && run.retry.attempts == 0 && !agent.origin.is_remote()
        };
        let Some(run) = agent.run().filter(is_due) else { return };
        let is_new = |reason: &Reminder| !run.reminded.contains(reason);
        let repeating = (run.repeats.cycle().0 >= REPEATS_NOTED).then_some(Reminder::Repeating);
        // One that has answered, or is about to, is not being cut short.
        let is_at_work = run.answers.is_none() && run.must_report.is_none();
        let near = is_at_work.then(|| self.limits_near(id, agent, run).find(is_new)).flatten();
        if let Some(reason) = near.or(repeating.filter(is_new)) {
            self.remind(id, reason);
        }
    }

    /// The limits that leave room for one more call, and no more, at the pace of the last.
    fn limits_near(
        &self,
        id: AgentId,
        agent: &Agent,
        run: &LiveRun,
    ) -> impl Iterator<Item = Reminder> {
        let OwnLimits { turns, tokens, cost } = self.own_limits(id);
        let next_cost = agent.usage.cost.zip(run.pace.call_cost);
        // Each call has a longer thread than the last.
        let next_cost = next_cost.map(|(so_far, last)| so_far.dollars() + last.dollars() * 1.25);
        let (timeout, ran) = (self.state.limits.run_timeout, run.running_time(self.now));
        let step_and_report = ran.saturating_sub(run.pace.called_at) + run.pace.call_time;
        let reserve = step_and_report.clamp(timeout / 10, timeout / 2);
        [
            (Reminder::MaxTurns, turns.is_some_and(|max| run.model_calls + 1 >= max)),
            (
                Reminder::AgentMaxTokens,
                tokens.is_some_and(|max| {
                    agent.usage.total().saturating_add(agent.thread.tokens) >= max
                }),
            ),
            (
                Reminder::AgentMaxCost,
                cost.zip(next_cost).is_some_and(|(max, next)| next >= max.dollars()),
            ),
            (Reminder::RunTimeout, id != AgentId::MAIN && ran + reserve >= timeout),
        ]
        .into_iter()
        .filter_map(|(reason, is_near)| is_near.then_some(reason))
    }
}

fn no_answer(cause: &str) -> Status {
    Status::Failed { failure: Failure::NoAnswer, cause: Arc::from(cause) }
}
