//! Describing a runtime, and checking the description.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deputize_actors::actor::Ports;
use deputize_actors::port::DynJournal;
use deputize_actors::protocol::Models;
use parking_lot::Mutex;

use crate::config::ConfigText;
use crate::definition::{Files, Skill, Source, check_definition};
use crate::journal::Journal;
use crate::model::{ModelChoice, ModelSettings, Price, Provider};
use crate::runtime::{Inner, SessionDefaults};
use crate::session::workspace;
use crate::team::{Lead, Teams};
use crate::{Config, Definition, Error, Limits, Runtime, Tool, tool};

/// Describes a [`Runtime`]. Where two calls set one thing, the later wins.
#[derive(Debug, Default)]
#[must_use = "a builder does nothing until it is built"]
pub struct RuntimeBuilder {
    pub(crate) models: ModelSettings,
    pub(crate) lead: Lead,
    pub(crate) limits: Limits,
    pub(crate) team: bool,
    pub(crate) files: Files,
    pub(crate) config: ConfigText,
    /// The first setting that was refused. It is reported by `build`, so that calls can chain.
    pub(crate) refused: Option<Error>,
    definitions: Vec<Definition>,
    skills: Vec<Skill>,
    sources: Vec<Source>,
    tools: Vec<Tool>,
    journal: Option<Arc<dyn DynJournal>>,
    workspace: Option<PathBuf>,
    seed: Option<u64>,
}

impl RuntimeBuilder {
    /// Sets the coordinator's model, which delegates inherit: `"PROVIDER:NAME"`, an alias, or your
    /// own [`Model`](crate::model::Model). None is ever picked for you.
    pub fn model(mut self, model: impl Into<ModelChoice>) -> Self {
        let ModelChoice { name, own, .. } = model.into();
        if let Some(own) = own {
            self = self.provider("custom", Provider::erased(own));
        }
        self.models.default = Some(name);
        self
    }

    /// Adds a provider, or replaces a built-in one. Its models are then written `name:MODEL`.
    pub fn provider(mut self, name: impl AsRef<str>, provider: Provider) -> Self {
        self.models.providers.insert(name.as_ref().trim().to_lowercase(), provider);
        self
    }

    /// Sends the requests of the [`model`](Self::model)'s provider to another server.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.models.base_url = Some(url.into());
        self
    }

    /// Gives a model a short name, such as `sonnet` or `fast`, for definitions and `Agent` calls.
    pub fn alias(mut self, alias: impl AsRef<str>, model: impl Into<String>) -> Self {
        self.models.aliases.insert(alias.as_ref().trim().to_lowercase(), model.into());
        self
    }

    /// Limits the models that a delegate can be given, beside its parent's.
    pub fn model_choices(mut self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.models.choices = Some(models.into_iter().map(Into::into).collect());
        self
    }

    /// Says what a model charges. Without this, its cost is unknown.
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        self.models.prices.push((model.into(), price));
        self
    }

    /// Says how many tokens a model can read, so that threads are compacted before they overflow.
    pub fn context_window(mut self, model: impl Into<String>, tokens: u64) -> Self {
        self.models.windows.push((model.into(), tokens));
        self
    }

    /// Adds a definition. It replaces any built-in one, or any file's, of the same name.
    pub fn agent(mut self, definition: Definition) -> Self {
        self.definitions.push(definition);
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
        self.sources.push(Source::Named(path.into()));
        self
    }

    /// Loads the agents and skills of a project, from those of its `.claude` and `.deputize`
    /// folders that exist.
    pub fn agents_of_project(mut self, root: impl AsRef<Path>) -> Self {
        self.sources.extend(Source::of_project(root.as_ref()));
        self
    }

    /// Makes a definition the coordinator: one that is loaded, or else one in the registry, where
    /// `name@version` picks a version.
    pub fn coordinator(mut self, name: impl Into<String>) -> Self {
        self.lead = Lead { name: Some(name.into()), roster: None };
        self
    }

    /// Adds a tool. It replaces any built-in one of the same name.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Keeps sessions in a journal, so that they can be listed and resumed. Without one, a
    /// session's events are in memory and go when it does.
    pub fn journal(mut self, journal: impl Journal) -> Self {
        self.journal = Some(Arc::new(journal));
        self
    }

    /// Sets the folder that sessions work in. The default is the current directory.
    pub fn workspace(mut self, path: impl Into<PathBuf>) -> Self {
        self.workspace = Some(path.into());
        self
    }

    /// Sets the limits that sessions start with.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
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

    /// Checks all that was said, and reads the files. It starts nothing and sends nothing.
    pub fn build(mut self) -> Result<Runtime, Error> {
        self.refused.map_or(Ok(()), Err)?;
        self.limits.validate()?;
        let workspace = workspace(self.workspace.as_deref().unwrap_or(Path::new(".")))?;
        let tools = tool::table(self.tools)?;
        self.definitions.iter().try_for_each(check_definition)?;

        let mut files = self.files;
        files.load(&self.sources);
        let definitions: Vec<_> = files.definitions().chain(self.definitions).collect();
        let skills: Vec<_> = files.skills().iter().cloned().chain(self.skills).collect();
        let models = self.models.resolve(&definitions)?;
        let providers = self.models.connect(&models)?;
        files.cross_check(&tools, &models, &skills);

        let specs = tools.values().map(|tool| tool.spec().clone()).collect();
        let teams = Teams::unled(definitions, skills, models, specs)
            .led_by(self.lead, self.journal.is_some())?;
        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        let inner = Inner {
            ports: Arc::new(Ports { providers, tools }),
            teams,
            files,
            journal: self.journal,
            defaults: SessionDefaults {
                workspace,
                limits: self.limits,
                team: self.team,
                labels: BTreeMap::new(),
            },
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            live: Arc::default(),
        };
        Ok(Runtime { inner: Arc::new(inner) })
    }

    /// Reads the agent files, skills and config, and reports all that is wrong with them. Unlike
    /// [`build`](Self::build), it needs no key and goes on past an error.
    pub fn check(mut self) -> Files {
        let mut files = self.files;
        files.load(&self.sources);
        let definitions: Vec<_> = files.definitions().chain(self.definitions).collect();
        let skills: Vec<_> = files.skills().iter().cloned().chain(self.skills).collect();
        let models = self.models.resolve(&definitions).unwrap_or_else(|error| {
            files.report(self.config.blame(&error));
            Models::default()
        });
        files.cross_check(&tool::table(self.tools).unwrap_or_default(), &models, &skills);

        let teams = Teams::unled(definitions, skills, models, Vec::new());
        if let Some(error) = teams.fault_of(&self.lead) {
            files.report(self.config.blame(&error));
        }
        files.check_rosters(|name| teams.fault_of(&Lead { name: Some(name.into()), roster: None }));
        files
    }
}
