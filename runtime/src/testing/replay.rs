//! A recorded session as a regression test.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use deputize_actors::profile::Profiles;
use deputize_actors::protocol::{Catalog, HostValues};
use deputize_actors::replay::{Replayer, Rerun};
use deputize_actors::state::{Inconsistent, SessionState};
use serde::Serialize;
use serde_json::{Value, json};

use crate::definition::CoordinatorChoice;
use crate::definition::Versions;
use crate::event::{Event, EventKind, Setup};
use crate::journal::JournalError;
use crate::model::ModelSettings;
use crate::runtime::recipe::{Lookup, Recipe};
use crate::runtime::session::View;
use crate::support::text_file;
use crate::tool::{ToolSpec, WEB_SEARCH};
use crate::{AgentId, Error, Runtime, RuntimeBuilder};

const MAX_MEBIBYTES: usize = 256;

/// Runs a recorded session again, with its recorded model replies and no provider, and finds the
/// first point at which today's definitions, tools and files would have it go otherwise.
///
/// Events come in their recorded order, so agents that ran side by side cannot race.
///
/// ```no_run
/// # use deputize::{Runtime, testing::Replay};
/// # async fn test() -> Result<(), deputize::Error> {
/// // Made with `deputize run --json … > review.jsonl`.
/// let replay = Replay::load("tests/review.jsonl")?;
/// let replayed = replay.run(Runtime::builder().agents_from("agents").workspace("tests/project")).await?;
/// assert_eq!(replayed.divergence, None);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a replay does nothing until it is run"]
pub struct Replay {
    setup: Arc<Setup>,
    first: Event,
    rest: Vec<Event>,
    rerun: Rerun,
    /// Whether it came from a file, which anyone may have written.
    is_from_file: bool,
    host_values: HostValues,
}

/// What a [`Replay`] came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Replayed {
    /// How many events were the same.
    pub events: u64,
    /// How many tool calls were run again.
    pub tools_run: u64,
    /// The first that was not.
    pub divergence: Option<Divergence>,
}

/// The first point at which a replay went otherwise than its recording.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Divergence {
    /// The recorded event.
    pub seq: u64,
    /// That event's agent.
    pub agent: Option<AgentId>,
    /// What differs, such as `tool.finished/result/content` or `definition/prompt`.
    pub field: String,
    /// What it was.
    pub recorded: Value,
    /// What it is now.
    pub replayed: Value,
}

impl Replay {
    /// The replay of a session as it stands.
    pub async fn of_session(session: &View) -> Result<Self, Error> {
        let mut events = Vec::new();
        session.each_event(|event| events.push(event.clone())).await?;
        Self::of_events(events).ok_or(Error::Suspended)
    }

    /// The replay of a session's events as JSON Lines, in a file of at most 256 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = text_file::read_up_to(path, MAX_MEBIBYTES)
            .map_err(|error| Error::in_file(path, None, error))?;
        let event = |(number, line)| {
            serde_json::from_str(line).map_err(|error| {
                let has_event_head = |json: Value| json.get("seq").and(json.get("type")).is_some();
                let cause = if error.is_data() && serde_json::from_str(line).is_ok_and(has_event_head) {
                    "this build does not know this event; if a newer release wrote it, upgrade Deputize".into()
                } else {
                    format!("this is not an event: {error}")
                };
                Error::in_file(path, Some(number), cause)
            })
        };
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        Self::of_events(lines.map(event).collect::<Result<_, _>>()?)
            .map(|replay| Self { is_from_file: true, ..replay })
            .ok_or_else(|| Error::in_file(path, Some(1), "the first event must be session.started"))
    }

    /// What the session was started with.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The recipe that the session was run with. A file is trusted with nothing but its workspace.
    ///
    /// It reads none of the user's own files. What the session had from those is taken from its log.
    pub fn recipe(&self) -> Result<Recipe, Error> {
        let bare = Recipe::new(&*self.setup.workspace);
        let mut recipe = match Recipe::stored_in(&self.setup)? {
            Some(stored) if self.is_from_file => {
                Recipe { demo: stored.demo, lookup: stored.lookup, ..bare }
            }
            stored => stored.unwrap_or(bare),
        };
        if recipe.lookup == Lookup::ProjectAndUser {
            recipe.lookup = Lookup::Project;
        }
        // Its engine may have been the user's, and no search is made again.
        recipe.permissions.allow.retain(|rule| !rule.trim().eq_ignore_ascii_case(WEB_SEARCH));
        Ok(recipe)
    }

    /// Sets which tools are run again. The default is those that change nothing.
    pub fn rerun(self, rerun: Rerun) -> Self {
        Self { rerun, ..self }
    }

    /// Gives the tools that are run again [the session's context](crate::session::SessionBuilder::context).
    pub fn context<T: std::any::Any + Send + Sync>(self, value: T) -> Self {
        Self { host_values: self.host_values.with(value), ..self }
    }

    /// Replays it with the definitions, tools, hooks and permissions of `runtime`, and in its
    /// workspace if it sets one. Models and limits are the recorded ones.
    pub async fn run(&self, mut runtime: RuntimeBuilder) -> Result<Replayed, Error> {
        runtime.models = ModelSettings::default();
        if self.rerun != Rerun::Nothing {
            runtime.workspace.get_or_insert_with(|| self.setup.workspace.to_path_buf());
        }
        let runtime = runtime.build()?;
        let replayed = self.run_on(&runtime).await;
        runtime.shutdown().await;
        replayed
    }

    fn of_events(events: Vec<Event>) -> Option<Self> {
        let mut events = events.into_iter();
        let first = events.next()?;
        let EventKind::SessionStarted { setup, .. } = &first.kind else { return None };
        setup.limits.validate().ok()?;
        Some(Self {
            setup: setup.clone(),
            first,
            rest: events.collect(),
            rerun: Rerun::default(),
            is_from_file: false,
            host_values: HostValues::default(),
        })
    }

    async fn run_on(&self, runtime: &Runtime) -> Result<Replayed, Error> {
        let (toolset, mut catalog) =
            (runtime.inner.toolbox.toolset().await, self.catalog(runtime).await?);
        let mut offer = toolset.offer.clone();
        offer.never_screens =
            !self.rest.iter().any(|it| matches!(it.kind, EventKind::ToolScreening { .. }));
        let is_search = |event: &Event| matches!(&event.kind, EventKind::ToolStarted { name, .. } if **name == *WEB_SEARCH);
        if self.rest.iter().any(is_search) && !toolset.ports.tools.contains_key(WEB_SEARCH) {
            let mut search =
                ToolSpec::new(WEB_SEARCH.into(), String::new(), json!({ "type": "object" }));
            (search.read_only, search.idempotent) = (true, true);
            offer.tools.push(search.into());
            Arc::make_mut(&mut catalog).ceiling.push(WEB_SEARCH.into());
        }
        // A server would offer these only after the calls that led to them.
        for event in &self.rest {
            if let EventKind::ToolsChanged { added, .. } = &event.kind {
                let unknown = added.iter().filter(|it| !toolset.ports.tools.contains_key(*it));
                offer.tools.extend(unknown.map(|name| {
                    let mut tool =
                        ToolSpec::new(name.clone(), String::new(), json!({ "type": "object" }));
                    (tool.read_only, tool.traits.server) =
                        (true, name.split("__").nth(1).map(Arc::from));
                    tool.into()
                }));
            }
        }
        // A runtime that resumed it may have let the coordinator ask.
        let is_question = |event: &Event| matches!(&event.kind, EventKind::ApprovalRequested { request, .. } if request.question().is_some());
        offer.marks.questions =
            self.setup.catalog.marks.questions || self.rest.iter().any(is_question);
        let profiles = Arc::new(Profiles::new(catalog.clone(), offer));
        let mut setup = (*self.setup).clone();
        setup.catalog = catalog.clone();
        let state =
            SessionState::new(self.first.session.clone(), Arc::new(setup), profiles, self.first.at);
        let workspace = runtime.inner.defaults.workspace.clone();
        let mut rerun = Replayer::new(state, toolset.ports.tools.clone(), self.rerun, workspace)
            .with_host_values(self.host_values.clone());

        let (mut events, mut divergence) = (1, None);
        // A branch's past has lost the token counts that its decisions were made on.
        let branched =
            self.rest.iter().rfind(|it| matches!(it.kind, EventKind::SessionBranched { .. }));
        for recorded in &self.rest {
            let damaged = |error: Inconsistent| JournalError::Damaged {
                session: self.first.session.clone(),
                seq: events + 1,
                cause: error.to_string().into(),
            };
            divergence = self.changed_definition(recorded, &catalog);
            if branched.is_some_and(|it| recorded.seq < it.seq) {
                rerun.assume(recorded).map_err(damaged)?;
            } else if divergence.is_none() {
                let replayed = rerun.next(recorded).await.map_err(damaged)?;
                divergence = changed_event(recorded, replayed.as_ref());
            }
            if divergence.is_some() {
                break;
            }
            events += 1;
        }
        Ok(Replayed { events, tools_run: rerun.tools_run(), divergence })
    }

    /// Today's team under the recorded coordinator's name, if the runtime has that and names no other.
    async fn catalog(&self, runtime: &Runtime) -> Result<Arc<Catalog>, Error> {
        let (teams, recorded) = (&runtime.inner.teams, &self.setup.catalog);
        let versions = match runtime.registry() {
            Ok(registry) => registry.versions().await?,
            Err(_) => Versions::default(),
        };
        let name =
            teams.usual.name.clone().unwrap_or_else(|| recorded.coordinator.name.to_string());
        let lead = CoordinatorChoice { name: Some(name), ..teams.usual.clone() };
        let team = teams
            .assemble(&lead, &versions)
            .or_else(|_| teams.assemble(&teams.usual, &versions))?;
        let mut catalog = Catalog {
            models: recorded.models.clone(),
            asks: recorded.asks,
            marks: recorded.marks.clone(),
            project: recorded.project.clone(),
            instructions: recorded.instructions.clone(),
            ..(*team).clone()
        };
        if let Some(personal) = &recorded.personal {
            self.add_what_the_user_had(&mut catalog, personal);
        }
        Ok(Arc::new(catalog))
    }

    fn add_what_the_user_had(&self, today: &mut Catalog, personal: &[String]) {
        let (recorded, is_personal) =
            (&self.setup.catalog, |name: &str| personal.contains(&name.to_lowercase()));
        if is_personal(&recorded.coordinator.name) {
            today.coordinator = recorded.coordinator.clone();
        }
        today.delegates.retain(|it| !is_personal(&it.name));
        today
            .delegates
            .extend(recorded.delegates.iter().filter(|it| is_personal(&it.name)).cloned());
        today.delegates.sort_by_key(|it| {
            recorded.delegates.iter().position(|then| then.name == it.name).unwrap_or(usize::MAX)
        });
        // A skill of the project's may be listed only by an agent of the user's.
        today.skills.retain(|it| !is_personal(&it.name));
        let missing: Vec<_> = recorded
            .skills
            .iter()
            .filter(|then| today.skills.iter().all(|it| it.name != then.name))
            .cloned()
            .collect();
        today.skills.extend(missing);
        today.denied.extend(recorded.denied.iter().cloned());
        if !self.is_from_file {
            today.ceiling.extend(recorded.ceiling.iter().cloned());
        }
    }

    /// The recorded replies say nothing of what a model would make of another prompt.
    fn changed_definition(&self, event: &Event, today: &Catalog) -> Option<Divergence> {
        let EventKind::AgentSpawned(origin) = &event.kind else { return None };
        let definition = |catalog: &Catalog| match origin.parent {
            None => json!(catalog.coordinator),
            Some(_) => json!(
                catalog.delegates.iter().find(|it| it.name == origin.definition && !origin.fork)
            ),
        };
        Divergence::between(
            event,
            "definition".into(),
            &definition(&self.setup.catalog),
            &definition(today),
        )
    }
}

fn changed_event(recorded: &Event, replayed: Option<&Event>) -> Option<Divergence> {
    let [then, now] = [Some(recorded), replayed].map(|event| json!(event.map(|it| &it.kind)));
    let name = then.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
    if then.get("type") == now.get("type") {
        Divergence::between(recorded, name, &json!(recorded), &json!(replayed))
    } else {
        Some(Divergence {
            seq: recorded.seq,
            agent: recorded.agent,
            field: "event".into(),
            recorded: then,
            replayed: now,
        })
    }
}

impl Divergence {
    /// The first field, at any depth, in which two values differ.
    fn between(event: &Event, field: String, recorded: &Value, replayed: &Value) -> Option<Self> {
        if let (Value::Object(then), Value::Object(now)) = (recorded, replayed) {
            return then.keys().chain(now.keys()).find_map(|key| {
                let [then, now] = [then, now].map(|object| object.get(key).unwrap_or(&Value::Null));
                Self::between(event, format!("{field}/{key}"), then, now)
            });
        }
        (recorded != replayed).then(|| Self {
            seq: event.seq,
            agent: event.agent,
            field,
            recorded: recorded.clone(),
            replayed: replayed.clone(),
        })
    }
}

/// Shows both values from a little before their first difference.
impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [recorded, replayed] = [&self.recorded, &self.replayed].map(Value::to_string);
        let same = recorded.chars().zip(replayed.chars()).take_while(|(a, b)| a == b).count();
        let [recorded, replayed] = [recorded, replayed].map(|text| {
            let mut rest = text.chars().skip(same.saturating_sub(40));
            let part: String = rest.by_ref().take(240).collect();
            format!("{}{part}{}", if same > 40 { "…" } else { "" }, rest.next().map_or("", |_| "…"))
        });
        let agent = self.agent.map(|agent| format!(" ({agent})")).unwrap_or_default();
        write!(
            f,
            "at event {}{agent}, {} was {recorded} and is now {replayed}",
            self.seq, self.field
        )
    }
}
