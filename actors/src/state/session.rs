//! The state of one session, and the questions that decisions ask of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::agent::Agents;
use super::background::BackgroundCommand;
use super::run::Run;
use super::schedules::LiveSchedule;
use super::workflow::Workflow;
use super::worktree::AgentWorktree;
use crate::profile::Profiles;
use crate::protocol::{
    AgentId, AgentOutcome, ApprovalId, ApprovalRequest, BoardTask, Budget, CommandId, Envelope,
    KeyUse, Limits, ModelName, Outcome, Party, Refusal, RunId, ScheduleId, SessionId, Setup,
    Status, TaskId, Timestamp, ToolRule, Turn, Usage,
};

/// The fold of a session's events.
#[derive(Clone, Debug)]
pub struct SessionState {
    pub(crate) id: SessionId,
    pub(crate) setup: Arc<Setup>,
    pub(crate) profiles: Arc<Profiles>,
    pub(crate) limits: Limits,
    /// The `seq` and time of the last event.
    pub(crate) seq: u64,
    pub(crate) at: Timestamp,
    pub(crate) started_at: Timestamp,

    pub(crate) agents: Agents,
    /// The names of open agents.
    pub(crate) names: BTreeMap<Arc<str>, AgentId>,
    pub(crate) open_delegates: u32,
    pub(crate) runs: Vec<Run>,
    /// The agents that have a run.
    pub(crate) live: BTreeSet<AgentId>,
    /// Delegates that wait for a permit, by ticket.
    pub(crate) queue: BTreeMap<u64, AgentId>,
    /// Delegates that hold one.
    pub(crate) running: u32,
    pub(crate) alarms: BTreeSet<(Timestamp, AgentId)>,
    /// The runs that asked the questions that are still open.
    pub(crate) questions: BTreeMap<AgentId, RunId>,
    /// The requests that wait for a person, and how many there have ever been.
    pub(crate) approvals: BTreeMap<ApprovalId, OpenApproval>,
    pub(crate) approvals_opened: u32,
    /// Those that tools ask in mid-call, which are looked through at the end of every call.
    pub(crate) tool_questions: BTreeSet<ApprovalId>,
    /// The rules that a person has approved for the session.
    pub(crate) granted: Arc<Vec<ToolRule>>,
    pub(crate) commands: Vec<BackgroundCommand>,
    pub(crate) live_commands: BTreeSet<CommandId>,
    /// By the agent that each was made for, and those of them that have yet to be closed.
    pub(crate) worktrees: BTreeMap<AgentId, AgentWorktree>,
    pub(crate) open_worktrees: BTreeSet<AgentId>,
    /// Those that have yet to fire, and how many there have ever been.
    pub(crate) schedules: BTreeMap<ScheduleId, LiveSchedule>,
    pub(crate) schedules_made: u32,
    pub(crate) messages: u32,
    pub(crate) board: Vec<Arc<BoardTask>>,

    /// The models that were given up on and have not answered since, and when each is tried again.
    pub(crate) down: BTreeMap<ModelName, Timestamp>,
    pub(crate) usage: Usage,
    pub(crate) turn: Option<OpenTurn>,
    /// Those that have finished, in order.
    pub(crate) turns: Vec<Arc<Turn>>,
    pub(crate) keys: BTreeMap<Arc<str>, Arc<KeyUse>>,
    pub(crate) workflow: Option<Box<Workflow>>,
}

#[derive(Clone, Debug)]
pub(crate) struct OpenApproval {
    pub(crate) request: Arc<ApprovalRequest>,
    /// The index of its call.
    pub(crate) call: u32,
    pub(crate) announced: bool,
    /// Whether its call has started, and its tool is what asks.
    pub(crate) is_mid_call: bool,
}

/// The tallies of the turn in progress.
#[derive(Clone, Debug, Default)]
pub(crate) struct OpenTurn {
    pub(crate) number: u32,
    pub(crate) started_at: Timestamp,
    pub(crate) spawns: u32,
    pub(crate) messages: u32,
    pub(crate) model_calls: u32,
    pub(crate) usage: Usage,
    pub(crate) coordinator: Option<Arc<Outcome>>,
    pub(crate) unfinished: Vec<RunId>,
    pub(crate) returned: Vec<Arc<Envelope>>,
    /// The shared budget that a call found spent.
    pub(crate) spent_budget: Option<Arc<str>>,
    /// The `seq` of its pause, while it is paused.
    pub(crate) paused_at: Option<u64>,
}

impl SessionState {
    /// The state after the first event, `session.started`.
    pub fn new(id: SessionId, setup: Arc<Setup>, profiles: Arc<Profiles>, at: Timestamp) -> Self {
        Self {
            id,
            limits: setup.limits.clone(),
            setup,
            profiles,
            seq: 1,
            at,
            started_at: at,
            agents: Agents::default(),
            names: BTreeMap::new(),
            open_delegates: 0,
            runs: Vec::new(),
            live: BTreeSet::new(),
            queue: BTreeMap::new(),
            running: 0,
            alarms: BTreeSet::new(),
            questions: BTreeMap::new(),
            approvals: BTreeMap::new(),
            approvals_opened: 0,
            tool_questions: BTreeSet::new(),
            granted: Arc::default(),
            commands: Vec::new(),
            live_commands: BTreeSet::new(),
            worktrees: BTreeMap::new(),
            open_worktrees: BTreeSet::new(),
            schedules: BTreeMap::new(),
            schedules_made: 0,
            messages: 0,
            board: Vec::new(),
            down: BTreeMap::new(),
            usage: Usage::default(),
            turn: None,
            turns: Vec::new(),
            keys: BTreeMap::new(),
            workflow: None,
        }
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// What it was started with.
    pub fn setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The `seq` of the last event.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// The time of the last event.
    pub fn at(&self) -> Timestamp {
        self.at
    }

    /// What all its agents have used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Whether no turn is in progress.
    pub fn is_quiet(&self) -> bool {
        self.turn.is_none()
    }

    /// The number of the turn in progress, or else of the last. It is 0 before the first.
    pub fn turn_number(&self) -> u32 {
        let last = || self.turns.last().map_or(0, |turn| turn.number);
        self.turn.as_ref().map_or_else(last, |turn| turn.number)
    }

    /// Whether the turn of this number is in progress.
    pub(crate) fn is_in_turn(&self, number: u32) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.number == number)
    }

    /// The calls and questions that wait for a person, the oldest first.
    pub fn approvals(&self) -> impl Iterator<Item = &Arc<ApprovalRequest>> {
        self.approvals.values().map(|open| &open.request)
    }

    /// The turn in progress, if only a person can move it on.
    pub fn paused_turn(&self) -> Option<Arc<Turn>> {
        self.turn
            .as_ref()
            .filter(|turn| turn.paused_at.is_some())
            .and_then(|_| self.turn_so_far(self.at))
    }

    pub(crate) fn turn_so_far(&self, now: Timestamp) -> Option<Arc<Turn>> {
        let open = self.turn.as_ref()?;
        Some(Arc::new(Turn {
            number: open.number,
            coordinator: open.coordinator.clone(),
            usage: open.usage,
            duration: now.since(open.started_at),
            unfinished: open.unfinished.iter().filter_map(|&run| self.report(run)).collect(),
            questions: self.questions.values().filter_map(|&run| self.report(run)).collect(),
            returned: open.returned.clone(),
            waiting: self.approvals().cloned().collect(),
        }))
    }

    /// The folder that an agent works in.
    pub(crate) fn workspace_of(&self, agent: AgentId) -> &Arc<std::path::Path> {
        self.worktree(agent).map_or(&self.setup.workspace, |worktree| &worktree.path)
    }

    /// The last turn that finished.
    pub fn last_turn(&self) -> Option<&Arc<Turn>> {
        self.turns.last()
    }

    /// The turn of this number, if it has finished.
    pub fn finished_turn(&self, number: u32) -> Option<&Arc<Turn>> {
        self.turns.get((number as usize).checked_sub(1)?)
    }

    /// Whether the log got as far as the coordinator, as every whole log does.
    pub fn has_coordinator(&self) -> bool {
        self.agents.checked(AgentId::MAIN).is_some()
    }

    /// Each agent that has a run and who started it, the oldest run first.
    pub fn live_runs(&self) -> impl Iterator<Item = (AgentId, Party)> + use<> {
        let run = |&agent: &AgentId| {
            self.agents[agent].run().map(|run| (run.id, (agent, run.started_by)))
        };
        self.live.iter().filter_map(run).collect::<BTreeMap<_, _>>().into_values()
    }

    /// Whether a command with this key has been answered.
    pub fn has_used_key(&self, key: &str) -> bool {
        self.keys.contains_key(key)
    }

    /// Whether a run waits for a permit.
    pub fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    /// The next moment at which time alone changes something, for a state that has been settled. A retry that is
    /// still due then waits for something else, such as a spent budget, and would ring without end.
    pub(crate) fn next_alarm(&self, now: Timestamp) -> Option<Timestamp> {
        let last_due = (now, AgentId(u32::MAX));
        let due = self
            .alarms
            .range(..=last_due)
            .map(|&(_, id)| &self.agents[id])
            .flat_map(|agent| [agent.first_expiry(&self.limits), agent.gathers_until()])
            .flatten();
        let later = self.alarms.range(last_due..).next().map(|&(at, _)| at);
        self.schedules().map(|it| it.next_at).chain(due).chain(later).min()
    }

    /// The outcome of a run, if it has ended.
    pub fn outcome(&self, run: RunId) -> Option<&Arc<Outcome>> {
        self.run(run)?.outcome.as_ref()
    }

    /// The number of the turn that a run is part of.
    pub fn turn_of(&self, run: RunId) -> Option<u32> {
        self.run(run).map(|run| run.turn)
    }

    /// The agent with this id or name, among those that `reachable` would list on failure. A name
    /// that no open agent holds finds the last closed one that did.
    pub(crate) fn find_among(
        &self,
        name: &str,
        reachable: impl Fn(AgentId) -> bool,
    ) -> Result<AgentId, Refusal> {
        let name = name.trim();
        let closed =
            || self.agents.ids().rfind(|&id| self.agents[id].origin.name.as_deref() == Some(name));
        let by_id = || name.parse().ok().filter(|&id| self.agents.checked(id).is_some());
        self.names.get(name).copied().or_else(by_id).or_else(closed).ok_or_else(|| {
            let open =
                self.agents.ids().filter(|&id| !self.agents[id].is_closed() && reachable(id));
            let valid = open.map(|id| self.address(id)).collect();
            Refusal::UnknownAgent { name: crate::prompt::text::head(name, 80).into(), valid }
        })
    }

    /// The agent with this id or name.
    pub fn find(&self, name: &str) -> Result<AgentId, Refusal> {
        self.find_among(name, |_| true)
    }

    /// What others call an agent: its name, or else its id.
    pub(crate) fn address(&self, agent: AgentId) -> String {
        self.agents[agent]
            .origin
            .name
            .as_ref()
            .map_or_else(|| agent.to_string(), ToString::to_string)
    }

    pub(crate) fn run(&self, run: RunId) -> Option<&Run> {
        self.runs.get((run.0 as usize).checked_sub(1)?)
    }

    pub(crate) fn run_mut(&mut self, run: RunId) -> Option<&mut Run> {
        self.runs.get_mut((run.0 as usize).checked_sub(1)?)
    }

    pub(crate) fn next_run(&self) -> RunId {
        RunId(u32::try_from(self.runs.len() + 1).unwrap_or(u32::MAX))
    }

    pub(crate) fn task(&self, task: TaskId) -> Result<&Arc<BoardTask>, Refusal> {
        let index = (task.0 as usize).checked_sub(1);
        index.and_then(|index| self.board.get(index)).ok_or(Refusal::UnknownTask { task })
    }

    pub(crate) fn report(&self, run: RunId) -> Option<AgentOutcome> {
        let (agent, status) = (self.run(run)?.agent, self.outcome(run)?.status.clone());
        Some(AgentOutcome { agent, label: self.agents[agent].origin.label().clone(), run, status })
    }

    pub(crate) fn is_ancestor(&self, ancestor: AgentId, of: AgentId) -> bool {
        let parent = |&id: &AgentId| self.agents[id].origin.parent;
        std::iter::successors(parent(&of), parent).any(|id| id == ancestor)
    }

    pub(crate) fn owns(&self, owner: AgentId, agent: AgentId) -> bool {
        self.agents[agent].run().is_some_and(|run| run.owner == Party::Agent(owner))
    }

    /// Whether anything is left that holds a turn open.
    pub(crate) fn has_work(&self) -> bool {
        !(self.live.is_empty() && self.live_commands.is_empty() && self.open_worktrees.is_empty())
    }

    /// Works out every agent's tools again, from another set.
    pub(crate) fn reprofile(&mut self, profiles: Arc<Profiles>) -> Arc<Profiles> {
        for id in self.agents.ids() {
            self.agents[id].profile = profiles.like(&self.agents[id].profile);
        }
        std::mem::replace(&mut self.profiles, profiles)
    }

    /// How every run must end, if a budget of the whole session is spent.
    pub(crate) fn spent(&self) -> Option<Status> {
        let Limits { max_model_calls, max_tokens, max_cost, .. } = self.limits;
        let limit = if self.turn.as_ref().is_some_and(|turn| turn.model_calls >= max_model_calls) {
            Budget::MaxModelCalls
        } else if max_tokens.is_some_and(|max| self.usage.total() >= max) {
            Budget::MaxTokens
        } else if max_cost.zip(self.usage.cost).is_some_and(|(max, cost)| cost >= max) {
            Budget::MaxCost
        } else {
            let budget = self.turn.as_ref()?.spent_budget.clone()?;
            return Some(Status::Exhausted { limit: Budget::Shared, budget: Some(budget) });
        };
        Some(Status::exhausted(limit))
    }

    /// Whether nothing would be lost or late if it were put aside until it is next wanted.
    pub(crate) fn can_rest(&self) -> bool {
        let has_deadline = self.approvals().any(|it| it.expires_at.is_some());
        self.is_still()
            && !has_deadline
            && self.schedules.is_empty()
            && self.live_workflow().is_none()
    }

    /// Whether only time or a command can move it on.
    pub(crate) fn only_waits(&self) -> bool {
        self.is_still() && self.live_workflow().is_none_or(|it| it.only_waits(self.turn.is_some()))
    }

    /// The next moment at which time moves it on, its workflow's steps included. An idle agent's expiry is left
    /// out: a resume sees to that before anything could tell that it was late.
    pub fn wakes_at(&self) -> Option<Timestamp> {
        let runs = self.live.iter().filter_map(|&id| self.agents[id].deadline(&self.limits));
        let steps = self.live_workflow().and_then(Workflow::wakes_at);
        runs.chain(steps).chain(self.schedules().map(|it| it.next_at)).min()
    }

    fn is_still(&self) -> bool {
        self.turn.as_ref().is_none_or(|turn| turn.paused_at.is_some())
    }
}
