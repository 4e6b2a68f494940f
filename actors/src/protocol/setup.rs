//! All that a session is started with. It is the first event, so a session keeps it for good.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Definition, Limits, ModelName, Models, Project, Skill};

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
    /// The calls that the host denies, with one list for each place that they were written in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<Vec<String>>,
    /// Whether other tools are offered too, with each call put to the host.
    pub asks: bool,
    /// What needs a person.
    #[serde(default, skip_serializing_if = "Marks::is_empty")]
    pub marks: Marks,
    /// What agents are told of where they work, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<Arc<Project>>,
    /// What the host adds to the system prompt of each of this session's agents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Arc<str>>,
    /// If the user's own files were read, the definitions and skills that came from them. A replay takes
    /// those as recorded, since another machine does not have them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub personal: Option<Vec<String>>,
}

/// The host's rules for what needs a person.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// The calls that need approval, whatever allows them.
    pub ask: Vec<String>,
    /// Those of the rules that also offer a tool which is above the ceiling.
    pub offer: Vec<String>,
    /// Whether the coordinator may ask questions.
    pub questions: bool,
}

impl Marks {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
