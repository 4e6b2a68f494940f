//! One run of a population: its host gives agents their turns, and takes the measures after each round.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::actor::Clock;
use parking_lot::Mutex;

use super::file::Activation;
use super::game::Measures;
use super::network::Network;
use super::stage::{Stage, Standing, address};
use super::{Observation, Population, census, games};
use crate::command::{HostCommand, Outgoing, Spawn};
use crate::event::{Event, EventKind, Timestamp};
use crate::journal::JournalError;
use crate::model::{Price, Provider};
use crate::runtime::session::View;
use crate::sim::journal::{CheckedJournal, Keep};
use crate::sim::tally::Tally;
use crate::sim::{Dice, world};
use crate::testing::ScriptedModel;
use crate::{Definition, Error, Limits, Party, Runtime, Session, SessionId, Turn, Usage};

/// The model of the agents that a rule decides for. The stage answers every call to it.
const RULE: &str = "rule:game";
const SPAWNS_AT_ONCE: usize = 1_000;

struct Run<'a> {
    population: &'a Population,
    stage: Arc<Stage>,
    runtime: Runtime,
    id: SessionId,
    limits: Limits,
    /// It is opened only when there is something to do, so that a replay writes nothing.
    session: Option<Session>,
    is_stored: bool,
    has_models: bool,
    spawned: usize,
    /// From the start, and after each round that is over.
    measures: Vec<Measures>,
    /// How many agents have had their turn in the round after those.
    turns_given: usize,
    usage: Usage,
    replayed_tokens: u64,
}

/// Why a run ends before its last round.
enum Halt {
    Stopped(String),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) async fn run(population: &Population) -> Result<Observation, Error> {
    let (stage, limits) = (stage(population)?, population.file.limits()?);
    let (session, is_stored, spawned, measures, turns_given, usage) = Default::default();
    let (id, runtime) =
        (population.file.session_id(population.seed)?, runtime(population, &stage, &limits)?);
    let mut run = Run {
        population,
        stage,
        runtime,
        id,
        limits,
        session,
        is_stored,
        has_models: population.has_models(),
        spawned,
        measures,
        turns_given,
        usage,
        replayed_tokens: 0,
    };
    let played = run.play().await;
    run.runtime.shutdown().await;
    let stopped = match played {
        Ok(()) => None,
        Err(Halt::Stopped(cause)) => Some(cause),
        Err(Halt::Failed(error)) => return Err(error),
    };
    let unclear_answers = run.stage.standing.lock().unclear_answers;
    Ok(Observation {
        settings: BTreeMap::new(),
        seed: population.seed,
        consensus: run.consensus().filter(|_| stopped.is_none()),
        stopped,
        usage: run.usage,
        replayed_tokens: run.replayed_tokens,
        unclear_answers,
        session: population.journal.as_ref().map(|_| run.id),
        rounds: run.measures,
    })
}

fn stage(population: &Population) -> Result<Arc<Stage>, Error> {
    let Population { file, seed, .. } = population;
    let name = &file.settings.game;
    let unknown = || {
        file.source.refuse(
            &name.span(),
            "the game must be voter or naming, unless a program gives its own",
        )
    };
    let game =
        population.game.clone().or_else(|| games::named(name.get_ref())).ok_or_else(unknown)?;
    let people = census::everyone(file, *seed);
    let state = |person: &Arc<census::Person>| {
        let cause = || {
            format!(
                "{:?}, which the agent {} starts in, is no state of this game",
                person.state, person.name
            )
        };
        game.normal_form(&person.state)
            .map(Arc::from)
            .ok_or_else(|| Error::in_file(&file.source.path, None, cause()))
    };
    let standing = Standing {
        states: people.iter().map(state).collect::<Result<_, _>>()?,
        unclear_answers: 0,
    };
    Ok(Arc::new(Stage {
        game,
        people,
        network: Network::of(file, *seed),
        seed: *seed,
        standing: Mutex::new(standing),
    }))
}

/// Each model has a definition, since a runtime looks up the prices of those that its definitions name.
fn definition_of(model: Option<&str>) -> String {
    format!("member-{:08x}", xxhash_rust::xxh3::xxh3_64(model.unwrap_or(RULE).as_bytes()) >> 32)
}

fn runtime(population: &Population, stage: &Arc<Stage>, limits: &Limits) -> Result<Runtime, Error> {
    let models = population.file.models();
    let builder = population
        .configure
        .iter()
        .fold(Runtime::builder(), |builder, configure| configure(builder));
    let mut builder = builder
        .provider("rule", Provider::custom(ScriptedModel::new()))
        .price(RULE, Price::per_million(0.0, 0.0))
        .model(models.first().copied().unwrap_or(RULE))
        .without_file_tools()
        .team(true);
    for model in models.iter().copied().chain([RULE]) {
        let member = Definition::new(definition_of(Some(model)), "Plays the game.");
        builder = builder.agent(member.tools(["SendMessage"]).model(model));
    }
    // The host keeps the budget between turns, since an agent that a budget stops loses its mail.
    let (max_cost, mut limits) = (limits.max_cost, limits.clone());
    (limits.max_tokens, limits.max_cost) = (None, None);
    (builder.limits, builder.briefs) = (limits, false);
    builder.model_wrapper = Some(stage.clone());
    builder.journal.clone_from(&population.journal);
    if builder.journal.is_none() {
        builder.clock = Some(Clock::showing(Timestamp::default() + world::ORIGIN));
        builder =
            builder.journal(CheckedJournal::new(Tally::default(), Keep::Unseen, Duration::ZERO));
    }
    let runtime = builder.build()?;
    let known = runtime.inner.teams.fixed.as_ref().map(|it| it.models.clone()).unwrap_or_default();
    for model in models {
        let cause = match known.resolve(model) {
            None => "write it as PROVIDER:NAME, or as an alias",
            Some(name) if max_cost.is_some() && known.info(&name).price.is_none() => {
                "max_cost is set, but it has no price"
            }
            Some(_) => continue,
        };
        return Err(Error::Model { model: model.into(), cause: cause.into() });
    }
    Ok(runtime)
}

/// The agents that act in a round, in order.
fn order(population: &Population, round: usize) -> Vec<u32> {
    let (agents, mut dice) =
        (population.file.agents, Dice::new(population.seed, &format!("round {round}")));
    let mut order = Vec::new();
    match population.file.settings.activation {
        Activation::Rounds => {
            order.extend(0..agents);
            dice.shuffle(&mut order);
        }
        Activation::Random => {
            let mut time = -dice.fraction().ln();
            while time < f64::from(agents) {
                order.push(dice.below(agents));
                time -= dice.fraction().ln();
            }
        }
    }
    order
}

impl Run<'_> {
    /// Reads what the journal has of this run, and says whether that left anything unfinished.
    async fn replay(&mut self) -> Result<bool, Error> {
        let view = match self.runtime.view(&self.id).await {
            Err(Error::Journal(JournalError::UnknownSession(_))) => return Ok(false),
            found => found?,
        };
        self.is_stored = true;
        view.each_event(|event| self.read(event)).await?;
        self.replayed_tokens = self.usage.total();
        Ok(!self.is_over() && has_loose_ends(&view).await?)
    }

    fn read(&mut self, event: &Event) {
        if let EventKind::MessageSent(cue) = &event.kind
            && cue.from == Party::Host
        {
            let round = cue.body.strip_prefix("Round ").and_then(|it| it.parse().ok()).unwrap_or(0);
            while self.measures.len() < round && !self.is_over() {
                self.measure();
            }
            self.turns_given += usize::from(!self.is_over());
        }
        match (&event.kind, event.agent) {
            _ if self.is_over() => return,
            (EventKind::AgentSpawned(origin), _) => {
                self.spawned += usize::from(origin.parent.is_some());
            }
            (EventKind::ModelReplied(reply), Some(agent)) => {
                _ = self.stage.standing.lock().note(agent, reply);
            }
            _ => {}
        }
        self.usage += event.kind.usage().unwrap_or_default();
    }

    async fn play(&mut self) -> Result<(), Halt> {
        if self.replay().await? {
            let session = self.session().await?;
            if session.view().is_quiet().await? {
                session.retry().await?;
            }
            self.give(Vec::new()).await?;
        }
        let people = self.stage.people.clone();
        for some in people.get(self.spawned..).unwrap_or_default().chunks(SPAWNS_AT_ONCE) {
            let spawn = |person: &Arc<census::Person>| {
                let mut spawn = Spawn::new(definition_of(person.model.as_deref()), "Join.");
                spawn.description = Some(person.name.to_string());
                HostCommand::Spawn(spawn)
            };
            self.give(some.iter().map(spawn).collect()).await?;
        }
        if self.measures.is_empty() {
            self.measure();
        }
        while !self.is_over() {
            self.play_round().await?;
            self.measure();
            let (done, rounds) =
                (self.measures.len() as u64 - 1, self.population.file.rounds().into());
            self.population.progress.iter().for_each(|tell| tell(done, rounds));
        }
        Ok(())
    }

    async fn play_round(&mut self) -> Result<(), Halt> {
        let round = self.measures.len();
        let (order, cue): (_, Arc<str>) =
            (order(self.population, round), format!("Round {round}").into());
        for nodes in order
            .get(self.turns_given..)
            .unwrap_or_default()
            .chunks(self.population.file.at_once() as usize)
        {
            let Limits { max_tokens, max_cost, .. } = self.limits;
            let tokens = max_tokens.filter(|&max| self.usage.total() >= max).map(|_| "max_tokens");
            let cost = max_cost.filter(|&max| self.usage.cost >= Some(max)).map(|_| "max_cost");
            if let Some(limit) = tokens.or(cost) {
                return Err(Halt::Stopped(format!(
                    "it reached {limit} in round {round}; raise it to go on"
                )));
            }
            let turn = |&node: &u32| {
                let mut message = Outgoing::new(address(node), cue.clone());
                message.notify = false;
                HostCommand::Send(message)
            };
            self.give(nodes.iter().map(turn).collect()).await?;
        }
        Ok(())
    }

    /// Gives some commands together, and waits until all that they led to has ended.
    async fn give(&mut self, commands: Vec<HostCommand>) -> Result<(), Halt> {
        let session = self.session().await?;
        let handle = session.handle();
        let replies: Vec<_> =
            commands.into_iter().map(|command| handle.command(command, None)).collect();
        let turn = handle.quiet().await.map_err(Error::ended)?;
        for reply in replies {
            reply.await.map_err(Error::ended)?.map_err(Error::from)?;
        }
        if self.has_models {
            self.usage = session.view().usage().await?;
        }
        match turn.as_deref().and_then(|turn| turn.unfinished().first()) {
            Some(cut) => Err(Halt::Stopped(format!("the agent {} {}", cut.label, cut.status))),
            None => Ok(()),
        }
    }

    async fn session(&mut self) -> Result<Session, Error> {
        if let Some(session) = &self.session {
            return Ok(session.clone());
        }
        let session = if self.is_stored {
            let limits = self.runtime.inner.defaults.limits.clone();
            self.runtime.resume(&self.id).limits(limits).await?
        } else {
            self.runtime
                .session()
                .id(self.id.as_str())
                .label("game", self.population.file.settings.game.get_ref())
                .await?
        };
        Ok(self.session.insert(session).clone())
    }

    fn measure(&mut self) {
        self.measures.push(self.stage.game.measures(&self.stage.standing.lock().states));
        self.turns_given = 0;
    }

    /// Agents that have no state yet do not agree on one.
    fn consensus(&self) -> Option<String> {
        let is_unanimous = self.measures.last()?.get("distinct_states") == Some(&1.0);
        let first = is_unanimous.then(|| self.stage.standing.lock().states.first().cloned())??;
        (!first.is_empty()).then(|| first.to_string())
    }

    fn is_over(&self) -> bool {
        let file = &self.population.file;
        self.measures.len() > file.rounds() as usize
            || self.turns_given == 0 && file.ends_at_consensus() && self.consensus().is_some()
    }
}

async fn has_loose_ends(view: &View) -> Result<bool, Error> {
    let can_retry = |turn: Turn| turn.unfinished().iter().any(|it| it.status.can_retry());
    Ok(!view.is_quiet().await? || view.last_turn().await?.is_some_and(can_retry))
}
