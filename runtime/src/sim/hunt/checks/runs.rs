//! The plain facts of a log that several checkers need: who there is, and how each one's run stands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::protocol::Reminder;

use super::super::ports::{DEFINITIONS, HASTY_TURNS};
use crate::event::{Event, EventKind, MessageId, Origin, Timestamp};
use crate::hook::Decision;
use crate::model::{Reply, ToolCall};
use crate::{AgentId, AgentState, Limits, Outcome, Party, RunId, Status, Usage, Wake};

pub(super) fn never() -> Timestamp {
    Timestamp::default() + Duration::MAX
}

#[derive(Default)]
pub(super) struct Runs {
    pub(super) at: Timestamp,
    pub(super) limits: Limits,
    pub(super) is_team: bool,
    pub(super) is_workflow: bool,
    coordinator_has_read: bool,
    /// Each command's agent, and whether it is still running.
    pub(super) commands: BTreeMap<String, (AgentId, bool)>,
    /// The requests that wait for a person.
    pub(super) requests: BTreeSet<u32>,
    pub(super) agents: BTreeMap<AgentId, Agent>,
    pub(super) usage: Usage,
    pub(super) turn: Turn,
    /// Each one's agent, and when it is due.
    pub(super) schedules: BTreeMap<u32, (AgentId, Timestamp)>,
}

#[derive(Default)]
pub(super) struct Turn {
    pub(super) model_calls: u32,
    pub(super) messages: u32,
    pub(super) spawns: u32,
    pub(super) is_over: bool,
    pub(super) coordinator_can_retry: bool,
    pub(super) met_shared_budget: bool,
}

pub(super) struct Agent {
    pub(super) origin: Arc<Origin>,
    pub(super) state: AgentState,
    /// When it entered that state.
    pub(super) since: Timestamp,
    pub(super) is_stopped: bool,
    pub(super) has_question: bool,
    pub(super) usage: Usage,
    pub(super) run: Option<Run>,
    pub(super) last_run: Option<RunId>,
    /// The owner and the outcome of the last run that ended.
    pub(super) last_end: Option<(Party, Arc<Outcome>)>,
    pub(super) unread: BTreeSet<MessageId>,
    /// When its unread mail is due, if it has any. [`never`] is for results that wait for the rest.
    pub(super) mail_due: Option<Timestamp>,
    pub(super) model: String,
    pub(super) fallback: Option<String>,
}

#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Run {
    pub(super) id: RunId,
    pub(super) owner: Party,
    call: Option<u32>,
    pub(super) queued_at: Timestamp,
    pub(super) usage: Usage,
    /// The last reply's calls that a person was asked about, by their requests, and those that were rewritten.
    asked: BTreeMap<u32, u32>,
    rewritten: BTreeSet<u32>,
    pub(super) has_started: bool,
    /// The time that counts toward `run_timeout`.
    pub(super) ran: Duration,
    pub(super) is_held: bool,
    pub(super) requests: u32,
    /// The `seq` of the last.
    pub(super) request: u64,
    pub(super) has_failed: bool,
    /// Whether a model call of its is in flight or waits to be tried again, and which tool calls are in flight.
    pub(super) is_calling: bool,
    pub(super) executing: BTreeSet<u32>,
    pub(super) replies: Vec<Arc<Reply>>,
    pub(super) reminders: Vec<Reminder>,
    pub(super) restarts: Vec<Timestamp>,
    pub(super) commands: BTreeSet<String>,
}

pub(super) fn is_resume(event: &Event) -> bool {
    matches!(event.kind, EventKind::SessionResumed { .. } | EventKind::SessionBranched { .. })
}

impl Run {
    fn new(id: RunId, owner: Party, call: Option<u32>, queued_at: Timestamp) -> Self {
        let (has_started, ran, is_held, requests, request, has_failed, is_calling, executing) =
            Default::default();
        let (usage, asked, rewritten, replies, reminders, restarts, commands) = Default::default();
        Self {
            id,
            owner,
            call,
            queued_at,
            usage,
            asked,
            rewritten,
            has_started,
            ran,
            is_held,
            requests,
            request,
            has_failed,
            is_calling,
            executing,
            replies,
            reminders,
            restarts,
            commands,
        }
    }

    fn follow_calls(&mut self, kind: &EventKind) {
        self.usage += kind.usage().unwrap_or_default();
        match kind {
            EventKind::ModelRequested { .. } => self.is_calling = true,
            EventKind::ModelReplied(_) => self.is_calling = false,
            &(EventKind::ToolStarted { call, .. } | EventKind::ToolScreening { call, .. }) => {
                _ = self.executing.insert(call);
            }
            EventKind::ToolFinished { call, .. } => _ = self.executing.remove(call),
            _ => {}
        }
    }

    /// A call of its last reply.
    pub(super) fn call(&self, index: u32) -> Option<&ToolCall> {
        self.replies.last()?.calls.get(index as usize)
    }

    pub(super) fn is_rewritten(&self, index: u32) -> bool {
        self.rewritten.contains(&index)
    }
}

impl Runs {
    pub(super) fn of(&self, event: &Event) -> Option<(AgentId, &Agent, &Run)> {
        let agent = self.agents.get(&event.agent?)?;
        Some((event.agent?, agent, agent.run.as_ref()?))
    }

    /// Whether an event is the end of a run that a call waits for.
    pub(super) fn is_in_foreground(&self, event: &Event) -> bool {
        matches!(event.kind, EventKind::RunFinished { .. })
            && self.of(event).is_some_and(|(.., run)| run.call.is_some())
    }

    /// An agent, its parent, and so on.
    pub(super) fn lineage(&self, agent: AgentId) -> impl Iterator<Item = (AgentId, &Agent)> {
        let with = |id| Some((id, self.agents.get(&id)?));
        std::iter::successors(with(agent), move |(_, it)| with(it.origin.parent?))
    }

    pub(super) fn delegates_in(
        &self,
        state: AgentState,
    ) -> impl Iterator<Item = (AgentId, &Agent)> {
        self.agents
            .iter()
            .filter(move |&(&id, it)| id != AgentId::MAIN && it.state == state)
            .map(|(&id, it)| (id, it))
    }

    pub(super) fn owns_work(&self, agent: AgentId) -> bool {
        let mut runs = self.agents.iter().filter_map(|(&id, it)| Some((id, it.run.as_ref()?)));
        runs.any(|(id, run)| {
            run.owner == Party::Agent(agent) || id == agent && !run.commands.is_empty()
        })
    }

    pub(super) fn max_turns(&self, agent: &Agent) -> Option<u32> {
        if &*agent.origin.definition == "hasty" {
            Some(HASTY_TURNS)
        } else {
            agent.origin.parent.map(|_| self.limits.max_turns)
        }
    }

    /// The agent that an event gives mail to, and when that is due.
    fn mail_of(&self, event: &Event) -> Option<(AgentId, Timestamp)> {
        let at = event.at;
        match &event.kind {
            EventKind::MessageSent(it) => Some((it.to, at)),
            EventKind::MessageReturned(it) => Some((it.from.agent()?, at)),
            EventKind::MailRead { left: Some(_), .. }
            | EventKind::ThreadCompacted { unread: Some(_), .. } => Some((event.agent?, at)),
            EventKind::CommandFinished { command, .. } => {
                let (id, _, run) = self.of(event)?;
                run.commands.contains(&command.to_string()).then_some((id, at))
            }
            EventKind::RunFinished { owner, outcome, .. } if !self.is_in_foreground(event) => {
                let due = match self.of(event)?.1.origin.wake.unwrap_or(self.limits.wake) {
                    _ if outcome.status != Status::Completed => at,
                    Wake::Together => never(),
                    Wake::Within(time) => at + time,
                    _ => at,
                };
                Some((owner.agent()?, due))
            }
            _ => None,
        }
    }

    fn follow_mail(&mut self, event: &Event) {
        // Whatever a run leaves unread, the next reads before its first call.
        if let (EventKind::MailRead { .. } | EventKind::RunFinished { .. }, Some(id)) =
            (&event.kind, event.agent)
        {
            self.agents.entry(id).and_modify(|it| it.mail_due = None);
        }
        if let Some((id, due)) = self.mail_of(event) {
            let sooner =
                |it: &mut Agent| it.mail_due = Some(it.mail_due.map_or(due, |it| it.min(due)));
            self.agents.entry(id).and_modify(sooner);
        }
    }

    pub(super) fn see(&mut self, event: &Event) {
        self.follow_mail(event);
        let passed = event.at.since(std::mem::replace(&mut self.at, event.at));
        for agent in self.agents.values_mut().filter(|it| it.state == AgentState::Running) {
            let Some(run) = &mut agent.run else { continue };
            run.ran += if run.is_held || is_resume(event) { Duration::ZERO } else { passed };
            run.is_held &= !is_resume(event);
        }
        self.usage += event.kind.usage().unwrap_or_default();
        self.coordinator_has_read |=
            event.agent == Some(AgentId::MAIN) && matches!(event.kind, EventKind::MailRead { .. });
        match (&event.kind, event.agent) {
            (EventKind::SessionStarted { setup, .. }, _) => {
                (self.limits, self.is_team) = (setup.limits.clone(), setup.team);
            }
            (
                EventKind::SessionResumed { limits, .. } | EventKind::LimitsChanged { limits, .. },
                _,
            ) => self.limits = (**limits).clone(),
            (EventKind::SessionBranched { .. }, _) => {
                (self.turn.model_calls, self.schedules, self.requests) = Default::default();
            }
            (EventKind::TurnStarted { .. }, _) => self.turn = Turn::default(),
            (EventKind::TurnFinished(turn), _) => {
                let coordinator_can_retry = self.coordinator_has_read
                    && turn.coordinator().is_some_and(|it| it.status.can_retry());
                self.turn = Turn { is_over: true, coordinator_can_retry, ..Turn::default() };
            }
            (EventKind::RunQueued { owner: Party::Agent(owner), call: Some(call), .. }, _) => {
                self.agents
                    .get_mut(owner)
                    .and_then(|it| it.run.as_mut())
                    .map(|it| it.executing.remove(call));
            }
            (EventKind::WorkflowStarted { .. }, _) => self.is_workflow = true,
            (EventKind::CommandStarted { command, .. }, Some(id)) => {
                _ = self.commands.insert(command.to_string(), (id, true));
            }
            (EventKind::CommandFinished { command, .. }, Some(id)) => {
                _ = self.commands.insert(command.to_string(), (id, false));
            }
            (EventKind::ApprovalRequested { request, .. }, _) => {
                _ = self.requests.insert(request.id.get());
            }
            (
                EventKind::ApprovalDecided { id, .. } | EventKind::ApprovalWithdrawn { id, .. },
                _,
            ) => _ = self.requests.remove(&id.get()),
            (EventKind::ModelChanged(change), _) => {
                let old = self.agents.get(&AgentId::MAIN).map(|it| it.model.clone());
                for agent in self.agents.values_mut().filter(|it| Some(&it.model) == old.as_ref()) {
                    (agent.model, agent.fallback) = (change.model.as_str().into(), None);
                }
            }
            (EventKind::ModelRequested { .. }, _) => self.turn.model_calls += 1,
            (EventKind::BudgetSpent { .. }, _) => self.turn.met_shared_budget = true,
            (EventKind::MessageSent(it), _) => {
                self.turn.messages += u32::from((it.from, it.to) != (Party::Host, AgentId::MAIN));
            }
            (EventKind::ScheduleCreated { schedule, .. }, _) => {
                _ = self.schedules.insert(schedule.id.get(), (schedule.agent, schedule.next_at));
            }
            (&EventKind::ScheduleFired { id, next_at: Some(at), .. }, Some(agent)) => {
                _ = self.schedules.insert(id.get(), (agent, at));
            }
            (EventKind::ScheduleFired { id, .. } | EventKind::ScheduleDeleted { id, .. }, _) => {
                _ = self.schedules.remove(&id.get());
            }
            (EventKind::AgentSpawned(origin), Some(id)) => {
                self.turn.spawns += u32::from(id != AgentId::MAIN);
                self.agents.insert(id, Agent::new(origin.clone(), event.at));
            }
            _ => {}
        }
        if let Some(agent) = event.agent.and_then(|id| self.agents.get_mut(&id)) {
            agent.see(event);
        }
    }
}

impl Agent {
    fn new(origin: Arc<Origin>, since: Timestamp) -> Self {
        let model = origin.model.as_ref().map(|it| it.as_str().into()).unwrap_or_default();
        let (is_stopped, has_question, usage, run, last_run, last_end, unread, fallback) =
            Default::default();
        Self {
            origin,
            state: AgentState::Idle,
            since,
            is_stopped,
            has_question,
            usage,
            run,
            last_run,
            last_end,
            unread,
            mail_due: None,
            model,
            fallback,
        }
    }

    /// Whether its definition is the hunt's, and not a user's, whose limits are not known here.
    pub(super) fn is_ours(&self) -> bool {
        let definition = &*self.origin.definition;
        definition == "coordinator" || DEFINITIONS.iter().any(|&(name, _)| name == definition)
    }

    pub(super) fn is_remote(&self) -> bool {
        &*self.origin.definition == "far"
    }

    fn see(&mut self, event: &Event) {
        self.usage += event.kind.usage().unwrap_or_default();
        if let Some(state) = event.kind.agent_state() {
            (self.state, self.since) = (state, event.at);
        }
        self.run.iter_mut().for_each(|run| run.follow_calls(&event.kind));
        match (&event.kind, &mut self.run) {
            (EventKind::MessageSent(it), _) => _ = self.unread.insert(it.id),
            (EventKind::MessageReturned(it), _) => _ = self.unread.remove(&it.id),
            (EventKind::MailRead { messages, .. }, _) => {
                self.unread.retain(|it| !messages.contains(it));
            }
            (EventKind::ThreadCompacted { unread: Some(unread), .. }, _) => {
                self.unread.extend(&unread.messages);
            }
            (EventKind::ModelRerouted { to, .. }, _) => self.fallback = Some(to.as_str().into()),
            (EventKind::ApprovalRequested { call, request, .. }, Some(run)) => {
                run.asked.insert(request.id.get(), *call);
                // A tool's own question is asked in mid-call.
                run.executing.retain(|it| it != call || &*request.tool == "Consult");
            }
            (EventKind::ApprovalDecided { id, decision, .. }, Some(run)) => {
                let is_rewritten =
                    matches!(**decision, Decision::Approve { arguments: Some(_), .. });
                run.rewritten.extend(run.asked.remove(&id.get()).filter(|_| is_rewritten));
            }
            (EventKind::AgentStopped { .. }, _) => self.is_stopped = true,
            (&EventKind::RunQueued { run: id, owner, call, .. }, _) => {
                self.run = Some(Run::new(id, owner, call, event.at));
            }
            (EventKind::RunFinished { run, owner, outcome, .. }, _) => {
                (self.run, self.last_run, self.last_end) =
                    (None, Some(*run), Some((*owner, outcome.clone())));
                self.has_question = matches!(outcome.status, Status::AwaitingReply(_))
                    || self.has_question && outcome.status.is_abnormal();
            }
            (EventKind::RunStarted { .. }, Some(run)) => run.has_started = true,
            (&EventKind::ModelRequested { attempt, compaction, .. }, Some(run)) => {
                run.requests += u32::from(attempt == 1 && !compaction);
                (run.request, run.has_failed) = (event.seq, false);
            }
            (EventKind::ModelHeld { .. }, Some(run)) => run.is_held = true,
            (EventKind::ModelReleased { .. }, Some(run)) => run.is_held = false,
            (EventKind::ModelFailed { .. }, Some(run)) => run.has_failed = true,
            (EventKind::ModelReplied(reply), Some(run)) => {
                run.replies.push(reply.clone());
                run.rewritten.clear();
            }
            (EventKind::AgentReminded { reason, .. }, Some(run)) => run.reminders.push(*reason),
            (EventKind::AgentRestarted { .. }, Some(run)) => run.restarts.push(event.at),
            (EventKind::CommandStarted { command, owner: Party::Agent(_), .. }, Some(run)) => {
                _ = run.commands.insert(command.to_string());
            }
            (EventKind::CommandFinished { command, .. }, Some(run)) => {
                _ = run.commands.remove(&command.to_string());
            }
            _ => {}
        }
    }
}
