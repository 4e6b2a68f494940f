//! Going on with work that a budget or an outage cut short.

use std::collections::{BTreeMap, BTreeSet};

use super::Machine;
use crate::probe::Probe;
use crate::prompt::reminders;
use crate::protocol::{AgentId, EventKind, Message, Party, Refusal, Reminder, RunId, Status};

impl Machine {
    /// Gives each agent that was cut short a new run under the same owner. An owner that had ended
    /// gets one too, or nobody would hear the outcome.
    pub(super) fn retry(&mut self) -> Result<(), Refusal> {
        let refuse = |why| Err(Refusal::NothingToRetry { why });
        if !self.state.is_quiet() {
            return refuse("a turn is in progress");
        }
        let cut_short = self.cut_short_in_last_turn();
        if cut_short.is_empty() {
            return refuse("no budget or outage cut the last turn's work short");
        }
        self.open_turn();
        let (mut agents, mut pending) = (BTreeMap::new(), cut_short);
        while let Some(agent) = pending.pop() {
            let Some(run) = self.state.agents[agent].last_run else { continue };
            let owner = self.state.run(run).map_or(Party::Host, |run| run.owner);
            if agents.insert(agent, (run, owner)).is_none() {
                pending.extend(owner.agent().filter(|&owner| self.can_run(owner)));
            }
        }
        // An owner must have its run before those that it owns.
        let mut queued = BTreeSet::new();
        for &agent in agents.keys() {
            let owner_of =
                |agent: &AgentId| agents.get(agent)?.1.agent().filter(|it| agents.contains_key(it));
            let unqueued =
                std::iter::successors(Some(agent), owner_of).take_while(|&it| queued.insert(it));
            for agent in unqueued.collect::<Vec<_>>().into_iter().rev() {
                let owner = match agents.get(&agent).map_or(Party::Host, |&(_, owner)| owner) {
                    Party::Agent(owner) if self.state.agents[owner].run().is_none() => {
                        Party::Session
                    }
                    owner => owner,
                };
                Probe::RetryUnderOwner.hit_if(owner.agent().is_some());
                self.queue_run(agent, owner, Party::Host, None);
            }
        }
        for (agent, (ended, _)) in agents {
            self.say_why_it_runs(agent, ended);
        }
        Ok(())
    }

    fn cut_short_in_last_turn(&self) -> Vec<AgentId> {
        let Some(turn) = self.state.last_turn().filter(|_| self.state.workflow.is_none()) else {
            return Vec::new();
        };
        let main = turn.coordinator.as_ref().and(self.state.agents[AgentId::MAIN].last_run);
        let runs = turn.unfinished.iter().map(|it| it.run).chain(main);
        let agent_of = |id: RunId| {
            let run = self.state.run(id)?;
            let cause = self.state.outcome(run.stopped_with.unwrap_or(id))?;
            let is_last = self.state.agents[run.agent].last_run == Some(id);
            (is_last && cause.status.can_retry() && self.can_run(run.agent)).then_some(run.agent)
        };
        runs.filter_map(agent_of).collect()
    }

    fn can_run(&self, agent: AgentId) -> bool {
        let agent = &self.state.agents[agent];
        // A coordinator whose only prompt went back unread has nothing to send its model.
        let has_task = !agent.thread.context().is_empty() || !agent.mailbox.is_empty();
        has_task && !agent.is_closed() && !agent.stopped_by_host
    }

    /// After an outage the same request is simply made again. Any other agent needs telling.
    fn say_why_it_runs(&mut self, id: AgentId, ended: RunId) {
        let agent = &self.state.agents[id];
        let owned = agent.run().into_iter().flat_map(|run| &run.owned);
        let owned: Vec<String> = owned.map(|&it| self.state.address(it)).collect();
        let has_replied = matches!(agent.thread.context().last(), Some(Message::Assistant(_)));
        let met_limit = self
            .state
            .outcome(ended)
            .is_some_and(|it| matches!(it.status, Status::Exhausted { .. } | Status::TimedOut));
        // A remote's task has ended, and only a message starts another.
        let needs_telling = has_replied || met_limit || agent.origin.is_remote();
        if !owned.is_empty() {
            // First the news that they were cut short, if that is still unread, and then this.
            self.read_mail(id);
            let text = reminders::delegates_retried(&owned).into();
            self.emit(id, EventKind::AgentReminded { reason: Reminder::Retry, text });
        } else if needs_telling && !agent.thread.context().is_empty() {
            self.remind(id, Reminder::Retry);
        }
    }
}
