//! How each event changes the state. A log is input like any other, so nothing here trusts it.

use std::sync::Arc;

use super::agent::{Agent, Life};
use super::mailbox::{Due, Mail, Mailbox};
use super::run::{CallState, LiveRun, Permit, Phase, Run};
use super::session::{OpenTurn, SessionState};
use super::thread::Thread;
use super::worktree::AgentWorktree;
use crate::protocol::{
    AgentId, BoardTask, Envelope, Event, EventKind, Isolation, Limits, Origin, Outcome, Party,
    Reminder, RemoteProgress, RunId, Status, Timestamp, Usage, Wake,
};

/// An event that cannot follow those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it does not follow from the events before it")]
pub struct Inconsistent;

pub(super) fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl SessionState {
    /// Applies the next event. After an error the state must not be used.
    pub fn apply(&mut self, event: &Event) -> Result<(), Inconsistent> {
        require(event.seq == self.seq + 1).ok_or(Inconsistent)?;
        let previous = std::mem::replace(&mut self.at, event.at);
        self.seq = event.seq;
        if let Some(turn) = &mut self.turn
            && (event.agent.is_some() || matches!(event.kind, EventKind::SessionResumed { .. }))
        {
            turn.paused_at = None;
        }
        match event.agent {
            None => self.apply_to_session(&event.kind, previous),
            Some(agent) => self.apply_to_agent(agent, &event.kind).map(|()| self.set_alarm(agent)),
        }
        .ok_or(Inconsistent)
    }

    fn apply_to_session(&mut self, kind: &EventKind, previous: Timestamp) -> Option<()> {
        match kind {
            EventKind::Warning { .. } | EventKind::ToolsChanged { .. } => {}
            EventKind::SessionSuspended {} => {
                self.workflow.iter_mut().for_each(|it| it.suspended = true);
            }
            EventKind::SessionResumed { limits } => self.resumed(limits, previous)?,
            EventKind::LimitsChanged { limits } => self.set_limits(limits)?,
            EventKind::ModelChanged(change) => self.model_changed(change)?,
            EventKind::KeyUsed(used) => {
                require(self.keys.insert(used.key.clone(), used.clone()).is_none())?;
            }
            EventKind::TurnStarted { turn } => {
                let open = OpenTurn { number: *turn, started_at: self.at, ..OpenTurn::default() };
                require(self.turn.replace(open).is_none())?;
            }
            EventKind::SessionBranched { .. } => self.branched(previous)?,
            EventKind::TurnPaused { .. } => {
                self.turn.as_mut().filter(|_| !self.approvals.is_empty())?.paused_at =
                    Some(self.seq);
            }
            EventKind::TurnFinished(turn) => {
                self.turn.take().filter(|_| !self.has_work())?;
                self.turns.push(turn.clone());
            }
            EventKind::TaskCreated { task } | EventKind::TaskUpdated { task } => {
                self.put_task(task)?;
            }
            _ => self.apply_to_workflow(kind)?,
        }
        Some(())
    }

    fn apply_to_agent(&mut self, id: AgentId, kind: &EventKind) -> Option<()> {
        if let EventKind::AgentSpawned(origin) = kind {
            return self.spawned(id, origin);
        }
        if let Some(usage) = kind.usage() {
            self.charge(id, usage)?;
        }
        let (seq, at) = (self.seq, self.at);
        let agent = self.agents.checked_mut(id)?;
        match kind {
            EventKind::Warning { .. } => {}
            EventKind::AgentStopped {} => agent.stopped_by_host = true,
            EventKind::AgentClosed { .. } => self.closed(id)?,
            EventKind::AgentRestarted { .. } => agent.run_mut()?.restart(at),
            &EventKind::RunQueued { run, owner, started_by, call } => {
                self.run_queued(id, LiveRun::new(run, owner, started_by, call))?;
            }
            EventKind::RunStarted { run } | EventKind::RunContinued { run } => {
                self.move_run(id, Permit::Running { since: at })?;
                self.run_mut(*run)?.started_at.get_or_insert(at);
            }
            EventKind::RunWaiting { .. } => self.move_run(id, Permit::Waiting)?,
            EventKind::RunRequeued { .. } => self.move_run(id, Permit::Queued)?,
            EventKind::RunFinished { run, outcome, stopped_with, .. } => {
                self.run_finished(id, *run, outcome)?;
                self.run_mut(*run)?.stopped_with = *stopped_with;
            }
            &EventKind::ModelRequested { attempt, compaction } => {
                let (model, schema) = (agent.model().cloned(), agent.told_schema().cloned());
                let run = agent.run_mut().filter(|run| run.calls().is_none())?;
                (run.called, run.called_with_schema) = (model, schema);
                run.phase = Phase::Calling { seq, compaction };
                run.retry.attempts = attempt;
                run.pace.called_at = run.running_time(at);
                run.model_calls += u32::from(attempt == 1 && !compaction);
                self.turn.as_mut()?.model_calls += 1;
            }
            EventKind::RemoteAttached(remote) => {
                // It has answered, so any later outage gets a retry window of its own.
                agent.calling()?.retry.failing_since = None;
                let (remote, sent) = (remote.clone(), agent.thread.messages.len());
                agent.remote_progress = Some(Box::new(RemoteProgress { remote, sent }));
            }
            EventKind::BudgetSpent { budget } => {
                agent.calling()?.phase = Phase::Ready;
                self.turn.as_mut()?.spent_budget = Some(budget.clone());
            }
            EventKind::ModelHeld {} => agent.calling()?.held_since = Some(at),
            EventKind::ModelReleased {} => agent.calling()?.release(at),
            EventKind::ModelRerouted { from, to, cause } => {
                self.model_rerouted(id, from, to, cause.is_some())?;
            }
            EventKind::ModelReplied(reply) => {
                agent.replied(reply, at)?;
                self.down.remove(agent.run()?.called.as_ref()?);
            }
            EventKind::ModelRetrying { delay, .. } => {
                let run = agent.calling()?;
                run.phase = Phase::Backoff { until: at + *delay };
                run.retry.failing_since.get_or_insert(at);
            }
            EventKind::ModelFailed { error } => agent.model_failed(error.kind)?,
            EventKind::ThreadCompacted { summary, kept, first_chars, unread, .. } => {
                agent.compacted(summary, *kept, *first_chars, unread.as_deref())?;
            }
            EventKind::AgentBriefed { text } => agent.briefed(text)?,
            EventKind::AgentReminded { reason, text } => self.reminded(id, *reason, text)?,
            EventKind::ToolStarted { call, .. } => {
                agent.run_mut()?.calls_mut()?.set(*call, CallState::Executing { seq })?;
            }
            EventKind::ToolFinished { call, result } => agent.tool_finished(*call, result)?,
            EventKind::MessageSent(envelope) => self.message_sent(id, envelope)?,
            EventKind::MessageReturned(envelope) => self.message_returned(id, envelope)?,
            EventKind::MailRead { text, commands, left, files_shown, .. } => {
                let chain_depth = self.chain_depth_after(commands);
                self.agents[id].mail_read(text, *left, *files_shown, chain_depth)?;
            }
            EventKind::CommandStarted { command, owner, description } => {
                self.command_started(id, *command, *owner, description)?;
            }
            EventKind::CommandFinished { command, outcome, .. } => {
                self.command_finished(*command, outcome)?;
            }
            EventKind::WorktreeOpened(_)
            | EventKind::WorktreeClosed { .. }
            | EventKind::WorktreeClaimed { .. } => {
                self.apply_to_worktrees(id, kind)?;
            }
            EventKind::ScheduleCreated { .. }
            | EventKind::ScheduleFired { .. }
            | EventKind::ScheduleDeleted { .. } => {
                self.apply_to_schedules(id, kind)?;
            }
            EventKind::TaskCreated { task } | EventKind::TaskUpdated { task } => {
                self.put_task(task)?;
            }
            _ => self.apply_to_approvals(id, kind)?,
        }
        Some(())
    }

    fn reminded(&mut self, id: AgentId, reason: Reminder, text: &Arc<str>) -> Option<()> {
        if let Some(held) = self.worktrees.get_mut(&id) {
            held.is_noticed |= reason == Reminder::Worktree;
        }
        self.agents[id].reminded(reason, text)
    }

    /// Lets go of all that belongs to the session whose past this was.
    fn branched(&mut self, stopped_at: Timestamp) -> Option<()> {
        self.forget_approvals()?;
        self.keys.clear();
        self.schedules
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|id| self.end_schedule(id))?;
        self.open_worktrees.clear();
        self.worktrees.values_mut().for_each(|held| (held.worktree, held.ready) = (None, false));
        self.turn.iter_mut().for_each(|turn| (turn.model_calls, turn.paused_at) = (0, None));
        for id in self.agents.ids() {
            self.agents[id].remote_progress = None;
        }
        self.resumed(&self.limits.clone(), stopped_at)
    }

    /// `stopped_at` is the last moment known before the downtime, which no run is charged for.
    fn resumed(&mut self, limits: &Limits, stopped_at: Timestamp) -> Option<()> {
        self.workflow.iter_mut().for_each(|workflow| workflow.suspended = false);
        self.worktrees.values_mut().for_each(|worktree| worktree.ready = false);
        for id in self.agents.ids() {
            if let Some(run) = self.agents[id].run_mut() {
                run.release(stopped_at);
                run.lose_calls();
                run.retry.failing_since = None;
                if let Permit::Running { since } = &mut run.permit {
                    run.ran_for += stopped_at.since(std::mem::replace(since, self.at));
                }
            }
        }
        self.set_limits(limits)
    }

    fn set_limits(&mut self, limits: &Limits) -> Option<()> {
        limits.validate().ok()?;
        self.limits = limits.clone();
        if let Some(turn) = &mut self.turn {
            // It may have been raised or replaced, and the next call will look.
            turn.spent_budget = None;
        }
        self.agents.ids().for_each(|id| self.set_alarm(id));
        Some(())
    }

    fn spawned(&mut self, id: AgentId, origin: &Arc<Origin>) -> Option<()> {
        require(id == self.agents.next_id() && origin.parent.is_none() == (id == AgentId::MAIN))?;
        let (mut depth, mut worktree_owner, mut thread) = (0, None, Thread::default());
        let profile = if let Some(parent) = origin.parent {
            self.turn.as_mut()?.spawns += 1;
            self.open_delegates += 1;
            let parent = self.agents.checked_mut(parent)?;
            parent.children.push(id);
            (depth, worktree_owner) = (parent.depth + 1, parent.worktree_owner);
            let profile = if origin.fork {
                thread = parent.thread.fork();
                parent.profile.clone()
            } else {
                let may_delegate = depth < self.limits.max_depth;
                self.profiles.delegate(origin, &parent.profile, may_delegate)?
            };
            thread.push_mail(origin.task.clone(), &origin.attachments);
            profile
        } else {
            self.profiles.coordinator(self.limits.max_depth > 0, self.setup.team)
        };
        if let Some(name) = &origin.name {
            require(self.names.insert(name.clone(), id).is_none())?;
        }
        if origin.isolation == Some(Isolation::Worktree) {
            self.worktrees.insert(*worktree_owner.insert(id), AgentWorktree::default());
        }
        self.agents.push(Agent {
            origin: origin.clone(),
            profile,
            fallback: None,
            depth,
            worktree_owner,
            children: Vec::new(),
            life: Life::Idle { since: self.at },
            stopped_by_host: false,
            asks: false,
            schedules: 0,
            needs_briefing: self.setup.catalog.project.is_some() && !origin.is_remote(),
            asked_schema: None,
            thread,
            remote_progress: None,
            mailbox: Mailbox::default(),
            usage: Usage::default(),
            last_run: None,
            runs: 0,
            alarm: None,
        });
        Some(())
    }

    fn closed(&mut self, id: AgentId) -> Option<()> {
        let agent = &mut self.agents[id];
        require(matches!(agent.life, Life::Idle { .. }) && id != AgentId::MAIN)?;
        agent.life = Life::Closed;
        agent.mailbox = Mailbox::default();
        if let Some(name) = &agent.origin.name {
            self.names.remove(name);
        }
        self.open_delegates -= 1;
        self.questions.remove(&id);
        Some(())
    }

    fn run_queued(&mut self, id: AgentId, mut run: LiveRun) -> Option<()> {
        let idle = matches!(self.agents[id].life, Life::Idle { .. });
        require(idle && run.id == self.next_run() && self.turn.is_some())?;
        if let Party::Agent(owner) = run.owner {
            let owner = self.agents.checked_mut(owner)?.run_mut()?;
            owner.owned.insert(id);
            if let Some(call) = run.call {
                owner.calls_mut()?.set(call, CallState::Delegated)?;
            }
        }
        let (owner, queued_at) = (run.owner, self.at);
        self.runs.push(Run {
            agent: id,
            owner,
            turn: self.turn_number(),
            queued_at,
            started_at: None,
            outcome: None,
            stopped_with: None,
        });
        self.live.insert(id);
        self.count_worktree_user(id, 1);
        // It joins the queue as a run that wakes does.
        run.permit = Permit::Waiting;
        self.agents[id].last_run = Some(run.id);
        self.agents[id].runs += 1;
        self.agents[id].life = Life::Live(Box::new(run));
        self.move_run(id, Permit::Queued)
    }

    /// Moves a run between the queue, a permit and waiting. A run that loses its permit to a
    /// resume keeps its ticket, and so stays ahead of those that were queued behind it.
    fn move_run(&mut self, id: AgentId, permit: Permit) -> Option<()> {
        let run = self.agents[id].run_mut()?;
        let left = std::mem::replace(&mut run.permit, permit);
        if id == AgentId::MAIN {
            return Some(());
        }
        match left {
            Permit::Queued => drop(self.queue.remove(&run.ticket)),
            Permit::Waiting => run.ticket = self.seq,
            Permit::Running { since } => {
                run.ran_for += self.at.since(since);
                self.running -= 1;
            }
        }
        match permit {
            Permit::Queued => drop(self.queue.insert(run.ticket, id)),
            Permit::Running { .. } => self.running += 1,
            Permit::Waiting => {}
        }
        Some(())
    }

    fn run_finished(&mut self, id: AgentId, run: RunId, outcome: &Arc<Outcome>) -> Option<()> {
        self.move_run(id, Permit::Waiting)?;
        let idle = Life::Idle { since: self.at };
        let Life::Live(live) = std::mem::replace(&mut self.agents[id].life, idle) else {
            return None;
        };
        require(live.id == run && !live.owns_work() && live.calls().is_none())?;
        self.live.remove(&id);
        self.count_worktree_user(id, -1);
        self.run_mut(run)?.outcome = Some(outcome.clone());
        if let Party::Agent(owner) = live.owner {
            let due = self.due(id, &outcome.status);
            let told = &mut self.agents[owner];
            told.run_mut()?.owned.remove(&id);
            match live.call {
                Some(_) => told.mailbox.note_foreground(run),
                None => told.mailbox.push_due(Mail::Outcome(run), due),
            }
            self.set_alarm(owner);
        }
        let turn = self.turn.as_mut()?;
        match outcome.status {
            _ if id == AgentId::MAIN => turn.coordinator = Some(outcome.clone()),
            Status::AwaitingReply(_) => drop(self.questions.insert(id, run)),
            Status::Completed => drop(self.questions.remove(&id)),
            _ => turn.unfinished.push(run),
        }
        self.agents[id].asks = self.questions.contains_key(&id);
        Some(())
    }

    /// When the end of an agent's run must wake its owner. Only success can wait.
    fn due(&self, id: AgentId, status: &Status) -> Due {
        match (status, self.agents[id].origin.wake.unwrap_or(self.limits.wake)) {
            (Status::Completed, Wake::Together) => Due::WithTheRest,
            (Status::Completed, Wake::Within(time)) => Due::At(self.at + time),
            _ => Due::Now,
        }
    }

    fn message_sent(&mut self, id: AgentId, envelope: &Arc<Envelope>) -> Option<()> {
        require(envelope.to == id)?;
        require(envelope.from.agent().is_none_or(|from| self.agents.checked(from).is_some()))?;
        let is_prompt = envelope.from == Party::Host && id == AgentId::MAIN;
        self.turn.as_mut()?.messages += u32::from(!is_prompt);
        self.messages += 1;
        let agent = &mut self.agents[id];
        // A delegate that wakes the coordinator does not change what its turn was asked for.
        let is_new_task =
            agent.run().is_none() && (id != AgentId::MAIN || envelope.from.agent().is_none());
        if is_new_task || envelope.schema.is_some() {
            agent.asked_schema.clone_from(&envelope.schema);
        }
        agent.mailbox.push(Mail::Message(envelope.clone()));
        Some(())
    }

    fn message_returned(&mut self, id: AgentId, envelope: &Arc<Envelope>) -> Option<()> {
        require(envelope.to == id)?;
        self.agents[id].mailbox.remove(envelope)?;
        match envelope.from {
            Party::Agent(sender) => {
                let told = self.agents.checked_mut(sender)?;
                if !told.is_closed() {
                    told.mailbox.push(Mail::Returned(envelope.clone()));
                }
                self.set_alarm(sender);
            }
            Party::Host | Party::Session => self.turn.as_mut()?.returned.push(envelope.clone()),
        }
        Some(())
    }

    fn put_task(&mut self, task: &Arc<BoardTask>) -> Option<()> {
        require(task.owner.is_none_or(|owner| self.agents.checked(owner).is_some()))?;
        let index = (task.id.0 as usize).checked_sub(1)?;
        if index == self.board.len() {
            self.board.push(task.clone());
        } else {
            *self.board.get_mut(index)? = task.clone();
        }
        Some(())
    }

    fn charge(&mut self, id: AgentId, usage: Usage) -> Option<()> {
        let agent = self.agents.checked_mut(id)?;
        agent.run_mut()?.usage += usage;
        agent.usage += usage;
        self.turn.as_mut()?.usage += usage;
        self.usage += usage;
        Some(())
    }

    fn set_alarm(&mut self, id: AgentId) {
        let agent = &mut self.agents[id];
        let deadline = agent.deadline(&self.limits);
        if deadline != agent.alarm {
            if let Some(old) = std::mem::replace(&mut agent.alarm, deadline) {
                self.alarms.remove(&(old, id));
            }
            self.alarms.extend(deadline.map(|at| (at, id)));
        }
    }
}
