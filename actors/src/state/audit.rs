//! The state's checks on itself: each count and index that the fold keeps, against a count made afresh.

use std::collections::BTreeSet;

use super::agent::Agent;
use super::mailbox::Due;
use super::run::{CallState, Permit, Phase};
use super::session::SessionState;
use crate::protocol::{AgentId, Party, Usage};

type Audit = Result<(), &'static str>;

fn holds(condition: bool, otherwise: &'static str) -> Audit {
    if condition { Ok(()) } else { Err(otherwise) }
}

impl SessionState {
    /// For a state that has been settled.
    pub(crate) fn audit(&self) -> Audit {
        let those = |test: &dyn Fn(AgentId, &Agent) -> bool| -> BTreeSet<AgentId> {
            self.agents.ids().filter(|&id| test(id, &self.agents[id])).collect()
        };
        let with_permit = |test: fn(Permit) -> bool| {
            those(&|id, it| id != AgentId::MAIN && it.run().is_some_and(|run| test(run.permit)))
        };
        holds(self.live == those(&|_, it| it.run().is_some()), "the set of live agents is wrong")?;
        holds(
            with_permit(|it| it == Permit::Queued) == self.queue.values().copied().collect(),
            "the queue is wrong",
        )?;
        holds(
            with_permit(|it| matches!(it, Permit::Running { .. })).len() == self.running as usize,
            "the count of running delegates is wrong",
        )?;
        holds(
            those(&|_, it| !it.is_closed()).len() == self.open_delegates as usize + 1,
            "the count of open delegates is wrong",
        )?;
        holds(
            those(&|_, it| !it.is_closed() && it.origin.name.is_some())
                == self.names.values().copied().collect(),
            "the table of names is wrong",
        )?;
        holds(
            those(&|_, it| it.asks && !it.is_closed()) == self.questions.keys().copied().collect(),
            "the open questions are wrong",
        )?;
        let deadlines =
            self.agents.ids().filter_map(|id| Some((self.agents[id].deadline(&self.limits)?, id)));
        holds(self.alarms == deadlines.collect(), "the alarms are wrong")?;
        holds(
            self.usage == self.agents.ids().map(|id| self.agents[id].usage).sum::<Usage>(),
            "the session's usage is not its agents'",
        )?;
        holds(self.turn.is_some() || !self.has_work(), "there is work outside a turn")?;
        let waiting = self.approvals().all(|it| self.agents[it.agent].run().is_some());
        holds(waiting, "a request has outlived its run")?;
        let in_mid_call = self.approvals.iter().filter(|(_, it)| it.is_mid_call).map(|(id, _)| id);
        holds(in_mid_call.eq(&self.tool_questions), "the set of tools' questions is wrong")?;
        for (&owner, held) in &self.worktrees {
            let is_in_it = |agent: AgentId| self.agents[agent].worktree_owner == Some(owner);
            let users = self.live.iter().filter(|&&it| is_in_it(it)).count()
                + self.commands_where(|it| is_in_it(it.agent)).len();
            holds(held.users as usize == users, "a worktree's count of users is wrong")?;
        }
        self.agents.ids().try_for_each(|id| self.audit_agent(id))
    }

    fn audit_agent(&self, id: AgentId) -> Audit {
        let agent = &self.agents[id];
        holds(
            agent.mailbox.messages().count() == agent.mailbox.message_count() as usize,
            "a mailbox's count is wrong",
        )?;
        holds(
            self.schedules().filter(|it| it.agent == id).count() == agent.schedules as usize,
            "a count of schedules is wrong",
        )?;
        let Some(run) = agent.run() else {
            return holds(agent.mailbox.message_count() == 0, "an agent with no run has a message");
        };
        let owned = self.live.iter().copied().filter(|&it| self.owns(id, it));
        holds(run.owned == owned.collect(), "a run's set of owned runs is wrong")?;
        holds(
            self.commands_where(|it| it.owner == Party::Agent(id)).len() == run.commands as usize,
            "a run's count of commands is wrong",
        )?;
        holds(
            matches!(run.permit, Permit::Running { .. }) || !run.in_flight(),
            "a run with no permit has a call in flight",
        )?;
        let Phase::Tools(calls) = &run.phase else {
            let gathers = agent.mailbox.due() != Due::Now && !run.owned.is_empty();
            return holds(
                run.permit != Permit::Waiting
                    || run.owns_work() && (agent.mailbox.is_empty() || gathers),
                "a run waits for nothing, or with mail that is due",
            );
        };
        let any =
            |test: fn(&CallState) -> bool| (0..).map_while(|index| calls.slot(index)).any(test);
        holds(
            calls.any_unstarted()
                == any(|it| matches!(it, CallState::Pending | CallState::Interrupted)),
            "a count of unstarted calls is wrong",
        )?;
        holds(
            calls.any_executing()
                == any(|it| {
                    matches!(it, CallState::Screening { .. } | CallState::Executing { .. })
                }),
            "a count of calls in flight is wrong",
        )?;
        holds(
            run.permit != Permit::Waiting
                || any(|it| matches!(it, CallState::Asking(_) | CallState::Delegated)),
            "a run waits for no call",
        )
    }

    /// All of it as text, by which two states can be compared.
    pub fn portrait(&self) -> String {
        format!("{self:?}")
    }
}
