//! Reading a [`Recording`] from a session's log.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{
    HostAction, HostActionKind, RecordedReply, Recording, Script, marked, name, simulated,
};
use crate::event::{Envelope, Event, EventKind, MessageId, Origin, Timestamp};
use crate::model::{ModelError, ModelErrorKind, Reply, ToolCall};
use crate::runtime::session::View;
use crate::sim::pattern::{self, and_work};
use crate::sim::provider::SimulatedCall;
use crate::{AgentId, Error, Party, RunId, Status, Usage};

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
}

/// Where a recorded agent is in its loop.
struct Progress {
    origin: Arc<Origin>,
    /// When it began to ask for its next reply, and what retries and compactions have used since.
    asking: Option<Timestamp>,
    used: Usage,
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
            coordinator: view.agent("main").await?.origin.model.clone(),
            prices: prices.collect::<BTreeMap<_, _>>(),
            scripts: Vec::new(),
            host: Vec::new(),
            answered: Vec::new(),
        };
        let (senders, runs, host_runs) = Default::default();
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
        };
        view.each_event(|event| reader.read(event).unwrap_or_default()).await?;
        Ok(reader.recording)
    }
}

impl Reader {
    fn read(&mut self, event: &Event) -> Option<()> {
        self.now = event.at;
        match (&event.kind, event.agent) {
            (EventKind::TurnFinished(turn), _) => {
                self.recording.makespan += turn.duration();
                self.host_since = None;
            }
            (EventKind::SessionResumed { .. }, _) => {
                self.agents
                    .iter_mut()
                    .for_each(|agent| (agent.asking, agent.replied_at) = (None, event.at));
            }
            (EventKind::AgentSpawned(origin), _) => {
                let (origin, used) = (origin.clone(), Usage::default());
                self.agents.push(Progress { origin, asking: None, used, replied_at: event.at });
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
            EventKind::ModelRequested { .. } => drop(agent.asking.get_or_insert(self.now)),
            EventKind::ModelReplied(reply) => {
                let played =
                    reply.calls.iter().fold(pattern::done(), |played, _| and_work(played, 0));
                self.recorded(id, Ok(played))?;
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
                if !matches!(outcome.status, Status::Completed | Status::AwaitingReply(_)) {
                    let cause = format!("the recorded run {}", outcome.status);
                    self.recorded(id, Err(ModelError::new(ModelErrorKind::Rejected, cause)))?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn recorded(&mut self, id: AgentId, result: Result<Reply, ModelError>) -> Option<()> {
        let (agent, script) =
            (self.agents.get_mut(id.index())?, self.recording.scripts.get_mut(id.index())?);
        let (latency, used) = (
            self.now.since(agent.asking.take().unwrap_or(self.now)),
            std::mem::take(&mut agent.used),
        );
        agent.replied_at = self.now;
        let replies = match &result {
            Ok(reply) if !reply.calls.is_empty() => &mut script.moves,
            _ => script.rests.entry(script.moves.len()).or_default(),
        };
        let result = result.map(|reply| reply.usage(used)).map_err(|error| error.usage(used));
        replies.push(RecordedReply {
            heard: script.mail.len(),
            act: SimulatedCall { result, latency: Some(latency) },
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
                let arguments = json!({
                    "name": to, "description": marked(&to), "prompt": "Work.", "model": model,
                    "run_in_background": !foreground,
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
