//! Reading a [`Recording`] from a session's log.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::call::{RecordedCall, Tokens};
use super::{
    HostAction, HostActionKind, RecordedReply, Recording, Script, marked, name, simulated,
};
use crate::event::{Envelope, Event, EventKind, MessageId, Origin, Timestamp};
use crate::model::{ModelError, ModelErrorKind, ModelName, Reply, ToolCall};
use crate::runtime::session::View;
use crate::sim::forecast::Extent;
use crate::sim::pattern::{self, and_work};
use crate::sim::provider::SimulatedCall;
use crate::{AgentId, Budget, Error, Party, RunId, Status, Usage};

struct Reader {
    recording: Recording,
    agents: Vec<Progress>,
    senders: HashMap<MessageId, String>,
    runs: HashMap<RunId, AgentId>,
    /// The live runs that the host started, each with its action.
    host_runs: HashMap<RunId, usize>,
    /// The last tool call to start. A delegation tool's effects follow it at once.
    caller: Option<(AgentId, u32)>,
    /// When the host last acted or got an outcome, unless the session has been quiet since.
    host_since: Option<Timestamp>,
    now: Timestamp,
    loads: HashMap<Option<ModelName>, Load>,
}

/// The calls that one model has in flight.
#[derive(Default)]
struct Load {
    calls: u32,
    /// The time that has passed, divided by the calls that were in flight, up to `at`.
    share: Duration,
    at: Timestamp,
}

impl Load {
    /// Counts a call in or out, and gives the share so far.
    fn shift(&mut self, now: Timestamp, change: i32) -> Duration {
        self.share += now.since(std::mem::replace(&mut self.at, now)) / self.calls.max(1);
        self.calls = self.calls.saturating_add_signed(change);
        self.share
    }
}

/// Where a recorded agent is in its loop.
struct Progress {
    origin: Arc<Origin>,
    /// When it began to ask for its next reply, by the clock and by its model's [`Load`], and what retries and compactions have used since.
    asking: Option<(Timestamp, Duration)>,
    used: Usage,
    /// The output of all its replies, and the usage of the last.
    written: u64,
    last: Usage,
    replied_at: Timestamp,
}

impl Recording {
    pub(in crate::sim) async fn of(view: &View) -> Result<Self, Error> {
        let setup = view.setup().await?;
        let prices = setup
            .catalog
            .models
            .info
            .iter()
            .filter_map(|(model, info)| Some((model.clone(), info.price?)));
        let recording = Self {
            limits: view.limits().await?,
            makespan: Duration::ZERO,
            extents: BTreeMap::new(),
            coordinator: view.agent("main").await?.origin.model.clone(),
            prices: prices.collect::<BTreeMap<_, _>>(),
            scripts: Vec::new(),
            host: Vec::new(),
            answered: Vec::new(),
        };
        let (senders, runs, host_runs, loads) = Default::default();
        let now = Timestamp::default();
        let mut reader = Reader {
            recording,
            agents: Vec::new(),
            senders,
            runs,
            host_runs,
            caller: None,
            host_since: None,
            now,
            loads,
        };
        view.each_event(|event| reader.read(event).unwrap_or_default()).await?;
        reader.find_shared_prefixes();
        Ok(reader.recording)
    }
}

impl Reader {
    /// Among the first calls of agents that are alike, the least that was cached is there from the start, and
    /// the usual amount once one of them has ended.
    fn find_shared_prefixes(&mut self) {
        let mut alike = BTreeMap::<_, Vec<&mut Tokens>>::new();
        for (agent, script) in self.agents.iter().zip(&mut self.recording.scripts) {
            let rest = script.rests.get_mut(&0).and_then(|it| it.first_mut());
            let first = rest
                .or(script.moves.first_mut())
                .and_then(|it| it.act.recorded.as_mut()?.tokens.as_mut());
            alike.entry((&agent.origin.definition, &agent.origin.model)).or_default().extend(first);
        }
        for calls in alike.values_mut() {
            calls.sort_by_key(|it| it.first_cached);
            let [least, usual] =
                [0, calls.len() / 2].map(|at| calls.get(at).map_or(0, |it| it.first_cached.0));
            for it in calls {
                it.first_cached = (least, usual.max(it.first_cached.1));
            }
        }
    }

    fn read(&mut self, event: &Event) -> Option<()> {
        self.now = event.at;
        match (&event.kind, event.agent) {
            (EventKind::TurnFinished(turn), _) => {
                self.recording.makespan += turn.duration();
                self.host_since = None;
            }
            (EventKind::SessionResumed { .. }, _) => {
                self.loads.clear();
                self.agents
                    .iter_mut()
                    .for_each(|agent| (agent.asking, agent.replied_at) = (None, event.at));
            }
            (EventKind::AgentSpawned(origin), _) => {
                let (origin, used) = (origin.clone(), Usage::default());
                self.recording.extents.extend(
                    origin
                        .model
                        .clone()
                        .filter(|it| !self.recording.extents.contains_key(it))
                        .map(|it| (it, Extent::default())),
                );
                self.agents.push(Progress {
                    origin,
                    asking: None,
                    used,
                    written: 0,
                    last: used,
                    replied_at: event.at,
                });
                self.recording.scripts.push(Script::default());
            }
            (EventKind::MessageSent(envelope), _) => self.sent(envelope)?,
            (&EventKind::RunQueued { run, started_by, call, owner, .. }, Some(agent)) => {
                self.queued(agent, run, started_by, owner, call.is_some())?;
            }
            (kind, Some(agent)) => self.read_step(agent, kind)?,
            _ => {}
        }
        Some(())
    }

    fn read_step(&mut self, id: AgentId, kind: &EventKind) -> Option<()> {
        let agent = self.agents.get_mut(id.index())?;
        agent.used += kind.usage().unwrap_or_default();
        match kind {
            EventKind::ModelRequested { .. } if agent.asking.is_none() => {
                let load = self.loads.entry(agent.origin.model.clone()).or_default();
                agent.asking = Some((self.now, load.shift(self.now, 1)));
                self.recording
                    .extents
                    .get_mut(agent.origin.model.as_ref()?)?
                    .add(load.calls, Usage::default());
            }
            EventKind::ModelReplied(reply) => {
                let mut played =
                    reply.calls.iter().fold(pattern::done(), |played, _| and_work(played, 0));
                played.cut = reply.cut && reply.calls.is_empty();
                let last = std::mem::replace(&mut agent.last, reply.usage);
                let tokens = Tokens::of(reply.usage, agent.written, last);
                agent.written = agent.written.saturating_add(reply.usage.output_tokens);
                self.recorded(id, Ok(played), tokens)?;
            }
            EventKind::ToolStarted { call, .. } => self.caller = Some((id, *call)),
            EventKind::ToolFinished { call, result, .. } => {
                let timed =
                    and_work(Reply::default(), self.now.since(agent.replied_at).as_millis())
                        .calls
                        .pop()?;
                let played = self.played_call(id, *call).filter(|it| it.name == timed.name)?;
                *played = match &*result.name {
                    "AskParent" if !result.is_error => {
                        ToolCall::new("", "AskParent", r#"{"question":"Which?"}"#)
                    }
                    _ => timed,
                };
            }
            EventKind::MailRead { messages, runs, .. } => {
                let messages = messages.iter().filter_map(|id| self.senders.remove(id));
                let outcomes = runs.iter().filter_map(|run| self.runs.get(run).copied().map(name));
                self.recording.scripts.get_mut(id.index())?.mail.extend(messages.chain(outcomes));
            }
            EventKind::RunFinished { run, outcome, .. } => {
                if let Some(action) = self.host_runs.remove(run) {
                    self.recording.answered.push(action);
                    self.host_since = Some(self.now);
                }
                // A reply that was cut ends its run again by itself.
                let was_cut = matches!(
                    outcome.status,
                    Status::Exhausted { limit: Budget::MaxOutputTokens, .. }
                );
                if outcome.status.is_abnormal() && !was_cut {
                    let cause = format!("the recorded run {}", outcome.status);
                    self.recorded(id, Err(ModelError::new(ModelErrorKind::Rejected, cause)), None)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn recorded(
        &mut self,
        id: AgentId,
        result: Result<Reply, ModelError>,
        tokens: Option<Tokens>,
    ) -> Option<()> {
        let (agent, script) =
            (self.agents.get_mut(id.index())?, self.recording.scripts.get_mut(id.index())?);
        let (mut call, used) =
            (RecordedCall { tokens, ..RecordedCall::default() }, std::mem::take(&mut agent.used));
        if let Some((since, share)) = agent.asking.take() {
            let load = self.loads.entry(agent.origin.model.clone()).or_default();
            (call.took, call.share) =
                (self.now.since(since), load.shift(self.now, -1).saturating_sub(share));
        }
        agent.replied_at = self.now;
        let replies = match &result {
            Ok(reply) if !reply.calls.is_empty() => &mut script.moves,
            _ => script.rests.entry(script.moves.len()).or_default(),
        };
        let result = result.map(|reply| reply.usage(used)).map_err(|error| error.usage(used));
        replies.push(RecordedReply {
            heard: script.mail.len(),
            act: SimulatedCall { result, recorded: Some(call) },
        });
        Some(())
    }

    fn sent(&mut self, envelope: &Envelope) -> Option<()> {
        let sender = envelope.from.agent().map_or("host".into(), name);
        self.senders.insert(envelope.id, sender.clone());
        if envelope.from == Party::Host {
            self.host_acted(HostActionKind::Send(envelope.to));
            return Some(());
        }
        self.replace_call(
            "SendMessage",
            &json!({ "to": name(envelope.to), "message": marked(&sender) }),
        )
    }

    fn queued(
        &mut self,
        agent: AgentId,
        run: RunId,
        by: Party,
        owner: Party,
        foreground: bool,
    ) -> Option<()> {
        let script = self.recording.scripts.get(agent.index())?;
        let is_spawn = agent != AgentId::MAIN && script.moves.is_empty() && script.rests.is_empty();
        let model = simulated(self.agents.get(agent.index())?.origin.model.as_ref()?);
        let (to, message) = (name(agent), marked(&by.agent().map(name).unwrap_or_default()));
        self.runs.insert(run, agent);
        match by {
            Party::Host => {
                if is_spawn {
                    self.host_acted(HostActionKind::Spawn(agent, model));
                }
                self.host_runs.insert(run, self.recording.host.len().checked_sub(1)?);
                Some(())
            }
            _ if is_spawn => {
                let wake = self.agents.get(agent.index())?.origin.wake;
                let arguments = json!({
                    "name": to, "description": marked(&to), "prompt": "Work.", "model": model,
                    "run_in_background": !foreground, "wake": wake,
                });
                self.replace_call("Agent", &arguments)
            }
            _ if foreground => {
                self.replace_call("AgentManage", &json!({ "id": to, "message": message }))
            }
            _ => self.replace_call(
                "SendMessage",
                &json!({ "to": to, "message": message, "notify": owner == by }),
            ),
        }
    }

    fn host_acted(&mut self, kind: HostActionKind) {
        let since = self.host_since.replace(self.now);
        let (after, delay) =
            (self.recording.answered.len(), self.now.since(since.unwrap_or(self.now)));
        self.recording.host.push(HostAction { kind, when_quiet: since.is_none(), after, delay });
    }

    /// Makes the delegation call in hand a real one, where every other call only takes its time.
    fn replace_call(&mut self, tool: &str, arguments: &serde_json::Value) -> Option<()> {
        let (agent, call) = self.caller?;
        *self.played_call(agent, call)? = ToolCall::new("", tool, arguments.to_string());
        Some(())
    }

    fn played_call(&mut self, agent: AgentId, call: u32) -> Option<&mut ToolCall> {
        let last = self.recording.scripts.get_mut(agent.index())?.moves.last_mut()?;
        last.act.result.as_mut().ok()?.calls.get_mut(call as usize)
    }
}
