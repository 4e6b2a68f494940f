//! Ending runs and closing agents. Every end of a run goes through [`Machine::finish`].

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{EarlyEffect, Effect, Machine};
use crate::probe::Probe;
use crate::protocol::{AgentId, CloseReason, EventKind, Outcome, Party, Refusal, RunId, Status};

/// The ways in which the host can end an agent's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Halt {
    /// Stop its run. A message can resume it.
    Interrupt,
    /// Stop its run, and refuse it further messages.
    Stop,
    /// Stop it and its descendants, and free their names and places.
    Close,
}

impl Machine {
    /// Ends an agent's work for the host, with the session-owned work that it started.
    pub(super) fn halt(&mut self, name: &str, halt: Halt) -> Result<(), Refusal> {
        if let Some((command, _)) = self.command_named(name) {
            self.stop_command(command);
            return Ok(());
        }
        let agent = self.state.find(name)?;
        if halt == Halt::Close && agent == AgentId::MAIN {
            let rule = "the coordinator lasts as long as its session";
            return Err(Refusal::OutOfReach { agent: "main".into(), rule });
        }
        // A run that has already given its answer has won the race.
        self.settle();
        if agent == AgentId::MAIN {
            self.stop_session_work(None);
        }
        self.stop_with_unowned_work(agent);
        let target = &self.state.agents[agent];
        match halt {
            Halt::Close => self.close_tree(agent, CloseReason::Requested),
            Halt::Stop
                if agent != AgentId::MAIN && !target.stopped_by_host && !target.is_closed() =>
            {
                self.emit(agent, EventKind::AgentStopped {});
                self.drop_schedules(agent);
                self.release_tasks(agent);
            }
            Halt::Stop | Halt::Interrupt => {}
        }
        Ok(())
    }

    /// Stops every run for the host. All agents stay resumable.
    pub(super) fn interrupt_all(&mut self) {
        self.settle();
        self.end_all(&Status::Stopped);
    }

    /// Ends an agent's run. An abnormal end first stops all that the run owns.
    pub(super) fn end_run(&mut self, agent: AgentId, status: Status) {
        if let Some(run) = self.state.agents[agent].run().filter(|_| status.is_abnormal()) {
            let stopped_with = Some(run.id).filter(|_| status != Status::Stopped);
            self.end_trees(run.owned.iter().copied().collect(), &Status::Stopped, stopped_with);
            if agent == AgentId::MAIN {
                self.stop_session_work(stopped_with);
            }
        }
        self.finish(agent, status, None);
    }

    /// When the coordinator is cut short the turn must end, and this work would hold it open.
    fn stop_session_work(&mut self, stopped_with: Option<RunId>) {
        self.stop_commands(|command| command.owner == Party::Session);
        self.end_trees(
            self.live_where(|owner, _| owner == Party::Session),
            &Status::Stopped,
            stopped_with,
        );
    }

    pub(super) fn end_all(&mut self, status: &Status) {
        self.stop_commands(|_| true);
        self.end_trees(self.live_where(|owner, _| owner.agent().is_none()), status, None);
    }

    /// Closes an agent and its descendants, the deepest first.
    pub(super) fn close_tree(&mut self, root: AgentId, reason: CloseReason) {
        let children = |agent: AgentId| self.state.agents[agent].children.clone();
        self.close_all(root, deepest_first(vec![root], children), reason);
    }

    /// Closes an agent that has been idle for too long, and its descendants. One that is at work for
    /// someone else, or expects mail, stays open with its own.
    pub(super) fn close_expired(&mut self, root: AgentId) {
        let agents = &self.state.agents;
        let is_idle =
            |&child: &AgentId| agents[child].run().is_none() && !agents[child].expects_mail();
        let children =
            |agent: AgentId| agents[agent].children.iter().copied().filter(is_idle).collect();
        Probe::ExpirySparesChild
            .hit_if(agents[root].children.iter().any(|&child| agents[child].run().is_some()));
        self.close_all(root, deepest_first(vec![root], children), CloseReason::IdleTtl);
    }

    fn close_all(&mut self, root: AgentId, agents: Vec<AgentId>, reason: CloseReason) {
        for agent in agents {
            if !self.state.agents[agent].is_closed() {
                self.end_run(agent, Status::Stopped);
                let reason = if agent == root { reason } else { CloseReason::Ancestor };
                self.emit(agent, EventKind::AgentClosed { reason });
                self.drop_schedules(agent);
                self.release_tasks(agent);
            }
        }
    }

    /// Stops a run and all that it owns, then the session-owned runs that any of those started.
    fn stop_with_unowned_work(&mut self, agent: AgentId) {
        let (mut stopped, mut roots) = (BTreeSet::new(), vec![agent]);
        while !roots.is_empty() {
            for agent in self.owned_deepest_first(roots) {
                stopped.insert(Party::Agent(agent));
                self.finish(agent, Status::Stopped, None);
            }
            roots = self.live_where(|owner, by| owner == Party::Session && stopped.contains(&by));
            Probe::StopReachesUnownedWork.hit_if(!roots.is_empty());
        }
        self.stop_commands(|command| stopped.contains(&Party::Agent(command.agent)));
    }

    fn end_trees(&mut self, roots: Vec<AgentId>, status: &Status, stopped_with: Option<RunId>) {
        for agent in self.owned_deepest_first(roots) {
            self.finish(agent, status.clone(), stopped_with);
        }
    }

    fn owned_deepest_first(&self, roots: Vec<AgentId>) -> Vec<AgentId> {
        deepest_first(roots, |agent| {
            let run = self.state.agents[agent].run();
            run.map(|run| run.owned.iter().copied().collect()).unwrap_or_default()
        })
    }

    /// The live agents whose run's owner and starter pass a test.
    fn live_where(&self, test: impl Fn(Party, Party) -> bool) -> Vec<AgentId> {
        let passes = |&agent: &AgentId| {
            self.state.agents[agent].run().is_some_and(|run| test(run.owner, run.started_by))
        };
        self.state.live.iter().copied().filter(passes).collect()
    }

    /// Ends one run that owns no other, and hands its outcome to its owner.
    fn finish(&mut self, agent: AgentId, status: Status, stopped_with: Option<RunId>) {
        let Some(run) = self.state.agents[agent].run() else { return };
        let (id, owner, call, in_flight) = (run.id, run.owner, run.call, run.in_flight());
        let queued_at = self.state.run(id).map_or(self.now, |run| run.queued_at);
        // What it said while it waited for its own work is no part of a whole answer.
        let answer = (status == Status::Completed).then(|| {
            let json = self.checked_answer(agent).and_then(Result::ok);
            json.map(Arc::from).or_else(|| run.answers.clone())
        });
        let outcome = Arc::new(Outcome {
            text: answer.flatten().or_else(|| run.output.clone()).unwrap_or_default(),
            usage: run.usage,
            tool_uses: run.tool_uses,
            duration: self.now.since(queued_at),
            worktree: self.state.worktrees.get(&agent).and_then(|held| held.worktree.clone()),
            status,
        });
        Probe::StopCascades.hit_if(stopped_with.is_some());
        let abnormal = outcome.status.is_abnormal();
        if abnormal {
            self.stop_commands(|command| command.owner == Party::Agent(agent));
            self.abandon_calls(agent);
            self.return_mail(agent);
            self.release_tasks(agent);
        }
        // A remote that failed, or could not be reached, has nothing to call off.
        if abnormal && !matches!(outcome.status, Status::Failed { .. }) {
            self.cancel_remote_task(agent);
        }
        self.emit(agent, EventKind::RunFinished { run: id, owner, outcome, stopped_with });
        self.early_effects.push(EarlyEffect::StopRun { agent, in_flight });
        self.after_commit(Effect::RunFinished(id));

        let Party::Agent(owner) = owner else { return };
        self.mark(owner);
        if let Some((index, calls)) = call.zip(self.calls(owner)) {
            let text = self.result_text(id, calls.foreground());
            self.finish_call(owner, index, if abnormal { Err(text) } else { Ok(text) });
        }
    }

    fn return_mail(&mut self, agent: AgentId) {
        let unread: Vec<_> = self.state.agents[agent].mailbox.messages().cloned().collect();
        for envelope in unread {
            if let Party::Agent(sender) = envelope.from {
                self.mark(sender);
            }
            Probe::MailReturned.hit();
            self.emit(agent, EventKind::MessageReturned(envelope));
        }
    }
}

/// A forest level by level from the bottom. It does not recurse, since a chain can be long.
fn deepest_first(roots: Vec<AgentId>, children: impl Fn(AgentId) -> Vec<AgentId>) -> Vec<AgentId> {
    let below = |level: &Vec<AgentId>| {
        let next: Vec<AgentId> = level.iter().flat_map(|&agent| children(agent)).collect();
        (!next.is_empty()).then_some(next)
    };
    let levels: Vec<_> = std::iter::successors(Some(roots), below).collect();
    levels.into_iter().rev().flatten().collect()
}
