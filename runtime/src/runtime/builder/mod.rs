//! Describing a runtime, and checking the description.

#[cfg(all(feature = "harness", feature = "mcp"))]
mod lacks;
mod models;
mod person;
mod project;
mod tools;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use deputize_actors::actor::{Clock, Ports};
use deputize_actors::port::{DynJournal, DynModel};
use deputize_actors::profile::Offer;
use deputize_actors::prompt::built_in;
use deputize_actors::protocol::Models;
use parking_lot::Mutex;

use super::hosting::Hosting;
use super::session::{Opened, workspace};
use super::workflow::Contexts;
use super::{Inner, SessionDefaults};
use crate::definition::mcp_server;
use crate::definition::{AgentFolder, CoordinatorChoice, Files, Skill, Teams, check_definition};
use crate::journal::Journal;
use crate::model::ModelSettings;
use crate::support::toml_file::TomlFile;
use crate::tool::callbacks::Callbacks;
use crate::tool::{Permissions, ToolSettings, Toolbox};
use crate::{Config, Definition, Error, Limits, Runtime};

const EVICT_AFTER: Duration = Duration::from_mins(5);
/// A deadline further off than this could overflow the clock.
const LONGEST_REST: Duration = Duration::from_hours(87_600);

/// Describes a [`Runtime`]. Where two calls set one thing, the later wins.
#[derive(Debug, Default)]
#[must_use = "a builder does nothing until it is built"]
pub struct RuntimeBuilder {
    pub(crate) models: ModelSettings,
    pub(crate) coordinator: CoordinatorChoice,
    pub(crate) limits: Limits,
    pub(crate) team: bool,
    pub(crate) briefs: bool,
    pub(crate) files: Files,
    pub(crate) config: TomlFile,
    /// The first setting that was refused. It is reported by `build`, so that calls can chain.
    pub(crate) refused: Option<Error>,
    definitions: Vec<Definition>,
    skills: Vec<Skill>,
    folders: Vec<AgentFolder>,
    pub(super) tools: ToolSettings,
    permissions: Permissions,
    pub(crate) callbacks: Callbacks,
    contexts: Contexts,
    pub(crate) journal: Option<Arc<dyn DynJournal>>,
    pub(crate) workspace: Option<PathBuf>,
    /// What every session is started with.
    pub(super) labels: BTreeMap<String, String>,
    evict_after: Option<Duration>,
    seed: Option<u64>,
    trace_content: bool,
    own_clock: Option<Clock>,
    /// Set by a simulation, so that its log is the same on any day and in any folder.
    pub(crate) clock: Option<Clock>,
    pub(crate) stand_ins: Option<StandIns>,
    pub(crate) model_wrapper: Option<Arc<dyn ModelWrapper>>,
}

/// Puts code of ours before every provider, so that it can answer some calls by a rule and pass others on.
pub(crate) trait ModelWrapper: std::fmt::Debug + Send + Sync {
    fn wrap(self: Arc<Self>, model: Arc<dyn DynModel>) -> Arc<dyn DynModel>;
}

/// A simulator's ports, in place of git and of A2A.
#[derive(Debug)]
pub(crate) struct StandIns {
    pub(crate) worktrees: Arc<dyn deputize_actors::port::Worktrees>,
    pub(crate) remotes: crate::model::remote::RemotePorts,
}

impl RuntimeBuilder {
    /// Adds a definition. It replaces any built-in one, or any file's, of the same name.
    pub fn agent(mut self, definition: Definition) -> Self {
        self.definitions.push(definition);
        self
    }

    /// Has the agents of a definition fetch context for each request that a workflow gives them.
    /// `fetch` gets the request. What it gives is sent along, and is not stored in the shared memory.
    pub fn agent_context<E: std::fmt::Display, F>(
        mut self,
        definition: &str,
        fetch: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
    {
        self.contexts.add(definition, fetch);
        self
    }

    /// Adds a skill, for the definitions that list it.
    pub fn skill(mut self, skill: Skill) -> Self {
        self.skills.push(skill);
        self
    }

    /// Loads an agent file, or every agent file and skill under a folder. A broken file stops
    /// nothing: see [`Runtime::files`].
    pub fn agents_from(mut self, path: impl Into<PathBuf>) -> Self {
        self.folders.push(AgentFolder::Named(path.into()));
        self
    }

    /// Loads the agents and skills of a project, from those of its `.claude` and `.deputize`
    /// folders that exist, and obeys [its denials](Self::denials_of_project).
    pub fn agents_of_project(mut self, root: impl AsRef<Path>) -> Self {
        self.folders.extend(AgentFolder::of_project(root.as_ref()));
        self.denials_of_project(root)
    }

    /// Makes a definition the coordinator: one that is loaded, or else one in the registry, where
    /// `name@version` picks a version.
    pub fn coordinator(mut self, name: impl Into<String>) -> Self {
        self.coordinator = CoordinatorChoice { name: Some(name.into()), roster: None };
        self
    }

    /// Keeps sessions in a journal, so that they can be listed and resumed. Without one, a
    /// session's events are in memory and go when it does.
    pub fn journal(mut self, journal: impl Journal) -> Self {
        self.journal = Some(Arc::new(journal));
        self
    }

    /// Sets for how long a session that was [opened](Runtime::open) stays in memory once it is at rest: quiet or
    /// waiting for a person, held by nobody, and with no schedule or expiry to come. The default is five
    /// minutes. Without a journal it stays for good.
    pub fn evict_after(mut self, rest: Duration) -> Self {
        self.evict_after = Some(rest.clamp(Duration::from_millis(1), LONGEST_REST));
        self
    }

    /// Sets the folder that sessions work in. The default is the current directory. Agents can read all of it,
    /// `.env` included, unless that is [denied](Self::deny) or there are [no file tools](Self::without_file_tools).
    pub fn workspace(mut self, path: impl Into<PathBuf>) -> Self {
        self.workspace = Some(path.into());
        self
    }

    /// Sets the limits that sessions start with.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Lets any two agents of a session message each other, and gives them a task board.
    pub fn team(mut self, team: bool) -> Self {
        self.team = team;
        self
    }

    /// Puts prompts, replies, and tools' arguments and results in `tracing` spans, which by default
    /// have none.
    pub fn trace_content(mut self, capture: bool) -> Self {
        self.trace_content = capture;
        self
    }

    /// Applies a config file. Calls made after this one win over it.
    pub fn config(self, config: Config) -> Self {
        config.apply(self)
    }

    /// Makes session ids and retry jitter repeat from one run of the program to the next.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Has sessions take it to be this time now, and follow tokio's clock from there. Under paused time, a
    /// test can then choose the date, and time passes for a session that is suspended too.
    pub fn start_time(mut self, now: std::time::SystemTime) -> Self {
        self.own_clock = Some(Clock::showing(now.into()));
        self
    }

    /// Checks all that was said, and reads the files. It starts nothing and sends nothing.
    pub fn build(mut self) -> Result<Runtime, Error> {
        self.refused.take().map_or(Ok(()), Err)?;
        self.limits.validate()?;
        let workspace = match (&self.workspace, self.clock) {
            (None, Some(_)) => Path::new("/simulated").into(),
            (named, _) => workspace(named.as_deref().unwrap_or(Path::new(".")))?,
        };
        self.definitions.iter().try_for_each(check_definition)?;

        let (mut files, definitions, skills) = self.load();
        let mut directory = self.models.resolve(&definitions)?;
        directory.labels.clone_from(&self.labels);
        let (models, permissions) = (directory.models.clone(), Arc::new(self.permissions));
        for warning in self.models.warnings.drain(..) {
            files.report(warning);
        }
        files.cross_check(&self.tools.names(), &models, &skills);
        let (ceiling, secrets) = (self.tools.ceiling()?, self.models.secrets());
        let (worktrees, remotes) = self.stand_ins.map(|it| (it.worktrees, it.remotes)).unzip();
        let wrap = |model| {
            let wrapper = self.model_wrapper.clone().into_iter();
            wrapper.fold(permissions.model(model), |model, wrapper| wrapper.wrap(model))
        };
        let ports = Ports {
            worktrees,
            attendant: self.callbacks.into_port(&workspace)?,
            delegation_hook: permissions.delegation_hook(),
            clock: self.clock.or(self.own_clock),
            trace_content: self.trace_content,
            ..self.models.connect(directory, &workspace, remotes, wrap)?
        };
        let offer = Offer {
            denied: self.tools.denials()?,
            marks: self.tools.marks()?,
            private_files: (self.journal.iter().flat_map(|journal| journal.files()))
                .chain(
                    crate::support::places::logins_folder().and_then(|it| it.canonicalize().ok()),
                )
                .collect(),
            ..Offer::default()
        };
        let teams = Teams::new(definitions, skills, models)
            .with_ceiling(ceiling, permissions.asks)
            .with_coordinator_tools(self.tools.for_coordinator())
            .with_personal(files.personal(&self.folders))
            .with_marks(offer.marks.clone())
            .with_denials(offer.denied.clone());
        let teams = teams.with_coordinator(self.coordinator, self.journal.is_some())?;

        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        // A simulation must not depend on the real clock.
        let hosting = self.journal.clone().filter(|_| self.clock.is_none()).map(Hosting::new);
        let evict_after = self.journal.as_ref().map(|_| self.evict_after.unwrap_or(EVICT_AFTER));
        let inner = Inner {
            clock: ports.clock,
            opened: Arc::new(Opened::new(evict_after, hosting.clone())),
            toolbox: Toolbox::new(self.tools, permissions, ports, offer, secrets, &workspace)?,
            teams,
            files,
            hosting,
            journal: self.journal,
            defaults: SessionDefaults {
                workspace,
                limits: self.limits,
                team: self.team,
                briefs: self.briefs,
                labels: self.labels,
            },
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            live: Arc::default(),
            workflows: Arc::default(),
            contexts: Arc::new(self.contexts),
        };
        Ok(Runtime { inner: Arc::new(inner) })
    }

    /// Reads the agent files, skills and config, and reports all that is wrong with them. Unlike
    /// [`build`](Self::build), it needs no key and goes on past an error.
    pub fn check(mut self) -> Files {
        let (mut files, definitions, skills) = self.load();
        if let Some(Error::File(diagnostic)) = self.refused {
            files.report(*diagnostic);
        }
        let models = match self.models.resolve(&definitions) {
            Ok(directory) => directory.models,
            Err(error) => {
                files.report(self.config.blame(&error));
                Models::default()
            }
        };
        files.cross_check(&self.tools.names(), &models, &skills);

        let teams = Teams::new(definitions, skills, models);
        if let Some(error) = teams.fault_of(&self.coordinator) {
            files.report(self.config.blame(&error));
        }
        files.check_rosters(|name| {
            teams.fault_of(&CoordinatorChoice { name: Some(name.into()), roster: None })
        });
        files
    }

    /// Reads the files, and puts what they define before what the code does.
    fn load(&mut self) -> (Files, Vec<Definition>, Vec<Skill>) {
        let mut files = std::mem::take(&mut self.files);
        files.load(&self.folders);
        for (name, server) in files.servers(&self.folders) {
            self.tools.servers.entry(mcp_server::plain(&name)).or_insert((server, true));
        }
        // The read-only ones among those that are built in only search the workspace.
        let is_useless = |it: &Definition| {
            self.tools.no_files && it.read_only && built_in::delegates().contains(it)
        };
        let loaded: Vec<_> = files.definitions().filter(|it| !is_useless(it)).collect();
        let definitions = loaded.into_iter().chain(self.definitions.drain(..)).collect();
        let skills = files.skills().iter().cloned().chain(self.skills.drain(..)).collect();
        (files, definitions, skills)
    }
}
