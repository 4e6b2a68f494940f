//! Spawning a delegate, for the host or for an agent.

use std::sync::Arc;

use super::Machine;
use crate::prompt::text::head;
use crate::protocol::{
    AgentId, DEFAULT_DEFINITION, Definition, EventKind, FORK, Isolation, ModelName, Origin, Party,
    Refusal, RunId, Spawn, Wake, WhenFull, check_attachments, check_text, check_value,
};

/// A description or a summary is a label, and is repeated in notifications and lists.
pub(super) const MAX_LABEL_CHARS: usize = 200;
const MAX_NAME_CHARS: usize = 64;

/// Who asks for a delegate. The coordinator is the parent of those that no agent asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spawner {
    Host,
    /// The host, for a step of its workflow.
    Step,
    Agent {
        by: AgentId,
        /// The call that waits for the outcome, unless the definition forbids that.
        foreground: Option<u32>,
        wake: Option<Wake>,
    },
}

impl Machine {
    pub(super) fn spawn(
        &mut self,
        spawner: Spawner,
        spawn: Spawn,
    ) -> Result<(AgentId, RunId), Refusal> {
        let (by, call, wake) = match spawner {
            Spawner::Host | Spawner::Step => (Party::Host, None, None),
            Spawner::Agent { by, foreground, wake } => (Party::Agent(by), foreground, wake),
        };
        let parent_id = by.agent().unwrap_or(AgentId::MAIN);
        let parent = &self.state.agents[parent_id];
        check_text("the prompt", &spawn.task)?;
        spawn.reply_schema.iter().try_for_each(|schema| check_value("the schema", schema))?;
        if by == Party::Host {
            check_attachments(&spawn.attachments)?;
        }
        self.check_spawn_limits(parent.depth)?;
        let asked_name = spawn.name.as_deref().map(valid_name).transpose()?;
        let name = asked_name.as_ref().map(|name| self.free_name(name, by)).transpose()?;
        let chosen = self.choose_definition(by, spawn.definition.as_deref())?;
        let required =
            chosen.and_then(|it| it.remote.as_ref().map(|_| Isolation::Remote).or(it.isolation));
        let isolation = required.or(spawn.isolation);
        let is_remote = isolation == Some(Isolation::Remote);
        let call = call.filter(|_| !is_remote && !chosen.is_some_and(|it| it.background));
        self.check_room(by, call)?;

        // A fork keeps its parent's model and effort, or the provider's cache would not serve it.
        let (model, warning) = match chosen {
            _ if is_remote => (Some(self.choose_remote(parent_id, chosen)?), None),
            Some(definition) => self.choose_model(spawn.model.as_deref(), definition)?,
            None => (None, None),
        };
        let effort = chosen.and_then(|definition| spawn.effort.or(definition.effort));
        let definition = chosen.map_or(&parent.origin.definition, |it| &it.name).clone();
        let description = spawn.description.as_deref().map(|it| head(it, MAX_LABEL_CHARS).into());
        let origin = Origin {
            asked_name: asked_name.filter(|asked| Some(asked) != name.as_ref()),
            name,
            description: description.unwrap_or_else(|| definition.clone()),
            definition,
            task: spawn.task.into(),
            parent: Some(parent_id),
            model: Some(model.or_else(|| parent.origin.model.clone()).ok_or(Refusal::NoModel)?),
            effort: effort.or(parent.origin.effort),
            fork: chosen.is_none(),
            isolation,
            reply_schema: spawn.reply_schema,
            for_step: spawner == Spawner::Step,
            attachments: self.store(spawn.attachments),
            wake,
        };

        let agent = self.state.agents.next_id();
        self.open_turn();
        self.emit(agent, EventKind::AgentSpawned(Arc::new(origin)));
        if let Some(message) = warning {
            self.emit(agent, EventKind::Warning { message: message.into() });
        }
        Ok((agent, self.queue_run(agent, by, by, call)))
    }

    pub(super) fn queue_run(
        &mut self,
        agent: AgentId,
        owner: Party,
        started_by: Party,
        call: Option<u32>,
    ) -> RunId {
        let run = self.state.next_run();
        self.emit(agent, EventKind::RunQueued { run, owner, started_by, call });
        if agent == AgentId::MAIN {
            self.mark(agent); // It needs no permit.
        }
        run
    }

    /// Under `reject`, refuses a new delegate run that would have to queue.
    pub(super) fn check_room(&self, by: Party, call: Option<u32>) -> Result<(), Refusal> {
        let limits = &self.state.limits;
        // A delegate that waits in the foreground is about to give up its own permit.
        let lends = call.is_some() && by.agent().is_some_and(|agent| agent != AgentId::MAIN);
        let taken =
            (self.state.running as usize + self.state.queue.len()).saturating_sub(lends.into());
        if limits.when_full == WhenFull::Reject && taken >= limits.max_concurrent as usize {
            let advice = "wait for a delegate to end, or set when_full to queue";
            return Err(Refusal::Limit {
                name: "max_concurrent",
                value: limits.max_concurrent,
                advice,
            });
        }
        Ok(())
    }

    fn check_spawn_limits(&self, parent_depth: u32) -> Result<(), Refusal> {
        let limits = &self.state.limits;
        let spawns = self.state.turn.as_ref().map_or(0, |turn| turn.spawns);
        below("max_depth", parent_depth, limits.max_depth, "do the task yourself")?;
        below("max_spawns", spawns, limits.max_spawns, "finish with the agents that you have")?;
        below(
            "max_agents",
            self.state.open_delegates,
            limits.max_agents,
            "close an idle agent first",
        )
    }

    /// The name asked for. If that is taken the host is refused, and an agent gets one like it.
    fn free_name(&self, name: &Arc<str>, by: Party) -> Result<Arc<str>, Refusal> {
        let is_free = |name: &Arc<str>| !self.state.names.contains_key(name);
        // From its own number, so that the thousandth of one name tries no more than the second.
        let numbers = (self.state.agents.len()..).take_while(|_| by != Party::Host);
        let alike =
            numbers.map(|number| format!("{}-{number}", head(name, MAX_NAME_CHARS - 11)).into());
        let free = std::iter::once(name.clone()).chain(alike).find(is_free);
        free.ok_or_else(|| Refusal::NameTaken { name: name.to_string() })
    }

    /// The definition asked for, or `None` for a fork.
    fn choose_definition(
        &self,
        by: Party,
        name: Option<&str>,
    ) -> Result<Option<&Definition>, Refusal> {
        let catalog = &self.state.setup.catalog;
        let (menu, may_fork) = match by.agent().map(|agent| &self.state.agents[agent].profile) {
            Some(profile) => (profile.spawnable.as_slice(), profile.may_fork),
            None => (catalog.delegates.as_slice(), !catalog.roster),
        };
        let name = match (name, menu) {
            (Some(name), _) => name.trim(),
            (None, [only]) => &only.name,
            (None, _) => DEFAULT_DEFINITION,
        };
        match menu.iter().find(|definition| definition.name.eq_ignore_ascii_case(name)) {
            Some(definition) => Ok(Some(definition)),
            None if may_fork && name.eq_ignore_ascii_case(FORK) => Ok(None),
            None => {
                let names = menu.iter().map(|definition| definition.name.to_string());
                let valid = names.chain(may_fork.then(|| FORK.into())).collect();
                Err(Refusal::UnknownDefinition { name: head(name, 80).into(), valid })
            }
        }
    }

    /// The model of the call or else of the definition, `None` to inherit, and any warning.
    fn choose_model(
        &self,
        asked: Option<&str>,
        definition: &Definition,
    ) -> Result<(Option<ModelName>, Option<String>), Refusal> {
        let models = &self.state.setup.catalog.models;
        let written =
            asked.or(definition.model.as_deref()).map(|it| head(it.trim(), MAX_LABEL_CHARS));
        let Some(written) = written.filter(|it| !it.eq_ignore_ascii_case("inherit")) else {
            return Ok((None, None));
        };
        let coordinator = self.state.agents[AgentId::MAIN].origin.model.as_ref();
        let why = match models.resolve_beside(written, coordinator) {
            Some(model) if models.allows(&model) => return Ok((Some(model), None)),
            Some(_) if asked.is_some() => {
                let valid = models.offered().into_iter().map(String::from).collect();
                return Err(Refusal::ModelNotAllowed { model: written.into(), valid });
            }
            Some(_) => "is not among the host's choices",
            None => "is not mapped by an alias",
        };
        Ok((None, Some(format!("the model {written:?} {why}, so the parent's is used"))))
    }
}

fn valid_name(name: &str) -> Result<Arc<str>, Refusal> {
    let name = name.trim();
    let allowed = |c: char| c.is_alphanumeric() || " -_.".contains(c);
    let reserved = ["main", "host", "session"].iter().any(|it| it.eq_ignore_ascii_case(name));
    if name.is_empty()
        || head(name, MAX_NAME_CHARS) != name
        || !name.chars().all(allowed)
        || reserved
    {
        return Err(Refusal::InvalidName { name: head(name, 80).into() });
    }
    Ok(name.into())
}

pub(super) fn below(
    name: &'static str,
    count: u32,
    value: u32,
    advice: &'static str,
) -> Result<(), Refusal> {
    if count < value { Ok(()) } else { Err(Refusal::Limit { name, value, advice }) }
}
