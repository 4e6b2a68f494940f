//! The names of models, and what a session knows of each.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Price, Refusal, RemoteTask};

/// A model, written `PROVIDER:NAME`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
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
    /// The models to go on with, in order, when one is down.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fallbacks: BTreeMap<ModelName, Vec<ModelName>>,
    /// For a session on this model, what names such as `haiku` mean unless an alias says otherwise.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub families: BTreeMap<ModelName, BTreeMap<String, ModelName>>,
}

/// A session's move to another model, with all that it must know from then on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelChange {
    /// The coordinator's new model. Every agent that was on its old one moves with it.
    pub model: ModelName,
    #[doc(hidden)]
    pub models: Models,
    /// The session's labels that say how to reach it.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

impl ModelChange {
    #[doc(hidden)]
    pub fn new(model: ModelName, models: Models, labels: BTreeMap<String, String>) -> Self {
        Self { model, models, labels }
    }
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
    /// The model that an alias or a `PROVIDER:NAME` stands for, in a session on the default model.
    pub fn resolve(&self, text: &str) -> Option<ModelName> {
        self.resolve_beside(text, self.default.as_ref())
    }

    /// The same in a session on another model.
    pub fn resolve_beside(&self, text: &str, coordinator: Option<&ModelName>) -> Option<ModelName> {
        let short = text.trim().to_lowercase();
        let of_family = || self.families.get(coordinator?)?.get(&short);
        self.aliases.get(&short).or_else(of_family).cloned().or_else(|| {
            let known = |model: &ModelName| self.providers.iter().any(|it| it == model.provider());
            ModelName::parse(text).filter(known)
        })
    }

    /// Takes in what a later runtime knows. The aliases and choices stay, since models were shown them.
    pub fn learn(&mut self, change: &ModelChange) {
        let later = change.models.clone();
        self.default = Some(change.model.clone());
        self.providers.retain(|name| !later.providers.contains(name));
        self.providers.extend(later.providers);
        self.info.extend(later.info);
        self.families.extend(later.families);
        self.fallbacks = later.fallbacks;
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
