//! All that a session is started with. It is the first event, so a session keeps it for good.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Definition, Limits, Price, Refusal, RemoteTask, Skill};

/// A model, written `PROVIDER:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ModelName(Arc<str>);

impl ModelName {
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let (provider, name) = text.trim().split_once(':')?;
        let (provider, name) = (provider.trim().to_lowercase(), name.trim());
        (!provider.is_empty() && !name.is_empty())
            .then(|| Self(format!("{provider}:{name}").into()))
    }

    /// The part before the first colon.
    pub fn provider(&self) -> &str {
        self.0.split_once(':').map_or("", |(provider, _)| provider)
    }

    /// The provider's own name for the model.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, name)| name)
    }

    /// Both parts.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What a session was started with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup {
    /// The folder that its tools work in.
    pub workspace: Arc<Path>,
    /// The limits that it began with.
    pub limits: Limits,
    /// Whether any two agents may message each other, and share a task board.
    pub team: bool,
    /// The host's own notes on the session.
    pub labels: BTreeMap<String, String>,
    #[doc(hidden)]
    pub catalog: Arc<Catalog>,
    #[doc(hidden)]
    pub seed: u32,
}

impl Setup {
    #[doc(hidden)]
    pub fn new(workspace: Arc<Path>, limits: Limits, catalog: Arc<Catalog>) -> Self {
        Self { workspace, limits, team: false, labels: BTreeMap::new(), catalog, seed: 0 }
    }

    /// The coordinator's definition.
    pub fn coordinator(&self) -> &Definition {
        &self.catalog.coordinator
    }

    /// The model that the host or its config file named, if either did.
    pub fn default_model(&self) -> Option<&ModelName> {
        self.catalog.models.default.as_ref()
    }

    /// The definitions that can be spawned.
    pub fn delegates(&self) -> impl ExactSizeIterator<Item = &Definition> {
        self.catalog.delegates.iter().map(Arc::as_ref)
    }
}

/// The definitions, models and tools that a session may use. Sessions of one runtime share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// The definition of `main`.
    pub coordinator: Arc<Definition>,
    /// The definitions that can be spawned.
    pub delegates: Vec<Arc<Definition>>,
    /// Whether `delegates` is a roster, outside of which nothing is spawned, not even a fork.
    pub roster: bool,
    /// The skills that those definitions list.
    pub skills: Vec<Arc<Skill>>,
    /// The models.
    pub models: Models,
    /// The tools that the host allows, beside the delegation tools.
    pub ceiling: Vec<String>,
    /// Whether other tools are offered too, with each call put to the host.
    pub asks: bool,
}

/// What the host has said about models.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Models {
    /// The coordinator's model.
    pub default: Option<ModelName>,
    /// Whether that gives way to a model that the coordinator's definition names, as a config file's does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub default_yields: bool,
    /// The names of the providers that exist.
    pub providers: Vec<String>,
    /// Short names, in lower case.
    pub aliases: BTreeMap<String, ModelName>,
    /// If present, the only models that a delegate may be given beside its parent's.
    pub choices: Option<Vec<ModelName>>,
    /// The names of the remotes, in lower case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remotes: Vec<String>,
    /// Prices and windows.
    pub info: BTreeMap<ModelName, ModelInfo>,
}

/// Facts about one model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    /// What it charges.
    pub price: Option<Price>,
    /// How many tokens it can read.
    pub context_window: Option<u64>,
}

impl Models {
    /// The model that an alias or a `PROVIDER:NAME` stands for.
    pub fn resolve(&self, text: &str) -> Option<ModelName> {
        self.aliases.get(&text.trim().to_lowercase()).cloned().or_else(|| {
            let known = |model: &ModelName| self.providers.iter().any(|it| it == model.provider());
            ModelName::parse(text).filter(known)
        })
    }

    /// The model that stands for a remote. With no name, that is the only one, or else `default`.
    pub fn remote(&self, name: Option<&str>) -> Result<ModelName, Refusal> {
        let name = match (name, self.remotes.as_slice()) {
            (Some(name), _) => name.trim(),
            (None, [only]) => only,
            (None, _) => "default",
        };
        let known = self.remotes.iter().find(|it| it.eq_ignore_ascii_case(name));
        let model =
            known.and_then(|it| ModelName::parse(&format!("{}:{it}", RemoteTask::PROVIDER)));
        model.ok_or_else(|| Refusal::UnknownRemote {
            name: name.into(),
            valid: self.remotes.clone(),
        })
    }

    /// Whether a delegate may be given this model.
    pub fn allows(&self, model: &ModelName) -> bool {
        self.choices.as_ref().is_none_or(|choices| choices.contains(model))
    }

    /// The names that a model is shown when it spawns: the aliases, and the choices without one.
    pub fn offered(&self) -> Vec<&str> {
        let aliases = self.aliases.iter().filter(|(_, model)| self.allows(model));
        let choices = self.choices.iter().flatten();
        let unaliased = choices.filter(|choice| !self.aliases.values().any(|it| it == *choice));
        aliases.map(|(alias, _)| alias.as_str()).chain(unaliased.map(ModelName::as_str)).collect()
    }

    /// What is known about a model.
    pub fn info(&self, model: &ModelName) -> ModelInfo {
        self.info.get(model).copied().unwrap_or_default()
    }
}
