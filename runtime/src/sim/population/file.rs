//! A population's scenario file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use toml::{Spanned, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::census::{self, Person};
use super::network::{EdgeList, Shape};
use crate::sim::values::{Chance, Count};
use crate::support::toml_file::{LimitTable, TomlFile};
use crate::{Error, Limits, SessionId};

pub(super) const MAX_AGENTS: u32 = 1_000_000;
/// Agents times rounds. Each agent's thread is kept whole, so memory grows with this.
const MAX_TURNS: u64 = 2_000_000;

#[derive(Clone, Debug)]
pub(super) struct PopulationFile {
    pub(super) source: TomlFile,
    pub(super) settings: Settings,
    /// The rows of its table, if it has one.
    pub(super) listed: Option<Arc<[Arc<Person>]>>,
    pub(super) edges: Option<Arc<EdgeList>>,
    pub(super) agents: u32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    pub(super) game: Spanned<String>,
    agents: Option<Spanned<Count<2, MAX_AGENTS>>>,
    rounds: Option<Spanned<Count<0, 1_000_000>>>,
    #[serde(default)]
    pub(super) activation: Activation,
    at_once: Option<Count<1, 1_000>>,
    until_consensus: Option<bool>,
    table: Option<PathBuf>,
    pub(super) network: Option<Spanned<Shape>>,
    #[serde(default)]
    pub(super) groups: BTreeMap<String, Spanned<Group>>,
    #[serde(default)]
    limits: LimitTable,
}

/// When agents act.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Activation {
    /// Each once in a round, in a new order each time.
    #[default]
    Rounds,
    /// Each at random times, once in a round on average.
    Random,
}

impl TryFrom<String> for Activation {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.trim().to_lowercase().as_str() {
            "rounds" => Ok(Self::Rounds),
            "random" => Ok(Self::Random),
            _ => Err(format!("the activation must be rounds or random, not {name:?}")),
        }
    }
}

/// Agents that are drawn alike.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Group {
    pub(super) share: Option<Chance>,
    pub(super) state: Choices,
    pub(super) persona: Choices,
    pub(super) committed: bool,
    pub(super) model: Option<String>,
}

/// One value, or a list to draw from.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Choices(pub(super) Vec<Arc<str>>);

impl From<Value> for Choices {
    fn from(value: Value) -> Self {
        let text = |it: &Value| {
            it.as_str().map_or_else(|| it.to_string().into(), |text| text.trim().into())
        };
        Self(
            value
                .as_array()
                .map_or_else(|| vec![text(&value)], |all| all.iter().map(text).collect()),
        )
    }
}

impl PopulationFile {
    pub(super) fn read(source: TomlFile) -> Result<Self, Error> {
        let settings: Settings = source.parse()?;
        settings.limits.apply(&source, &mut Limits::default())?;
        let folder = source.path.parent().unwrap_or(Path::new(""));
        let listed = settings
            .table
            .as_ref()
            .map(|path| census::read_table(&folder.join(path)))
            .transpose()?;
        let edge_file = settings.network.as_ref().and_then(|it| it.get_ref().file.as_ref());
        let edges = edge_file
            .map(|path| EdgeList::read(&folder.join(path), listed.as_deref()))
            .transpose()?;

        let counted =
            listed.as_ref().map(|it| it.len()).or(edges.as_ref().map(|it| it.names.len()));
        let counted = counted.map(|it| u32::try_from(it).unwrap_or(u32::MAX));
        let written = settings.agents.as_ref();
        if let Some((written, counted)) =
            written.zip(counted).filter(|(it, counted)| it.get_ref().0 != *counted)
        {
            return Err(source.refuse(
                &written.span(),
                format!("its files have {counted} agents; leave this out"),
            ));
        }
        let agents = counted.or(written.map(|it| it.get_ref().0)).unwrap_or(100);
        Ok(Self { source, settings, listed, edges: edges.map(Arc::new), agents })
    }

    pub(super) fn rounds(&self) -> u32 {
        self.settings.rounds.as_ref().map_or(10, |it| it.get_ref().0)
    }

    pub(super) fn at_once(&self) -> u32 {
        self.settings.at_once.map_or(1, |it| it.0)
    }

    pub(super) fn ends_at_consensus(&self) -> bool {
        self.settings.until_consensus.unwrap_or(true)
    }

    pub(super) fn models(&self) -> BTreeSet<&str> {
        let of_groups =
            self.settings.groups.values().filter_map(|it| it.get_ref().model.as_deref());
        of_groups
            .chain(
                self.listed.iter().flat_map(|all| all.iter()).filter_map(|it| it.model.as_deref()),
            )
            .collect()
    }

    /// Limits with room for every agent to speak to all others, which still end a talk that would not stop.
    pub(super) fn limits(&self) -> Result<Limits, Error> {
        let mut limits = Limits::default();
        let messages = self.agents.saturating_mul(10).saturating_mul(self.at_once()).max(10_000);
        (limits.max_agents, limits.max_spawns) = (self.agents, self.agents);
        (limits.max_messages, limits.mailbox) = (messages, messages);
        (limits.max_model_calls, limits.max_turns) =
            (messages.saturating_mul(4), messages.saturating_mul(4));
        limits.max_concurrent = self.at_once().clamp(limits.max_concurrent, 25);
        limits.idle_ttl = Duration::from_hours(87_600);
        self.settings.limits.apply(&self.source, &mut limits).map(|()| limits)
    }

    /// The same for any two runs that play alike. Rounds and limits are left out, so that they can be raised.
    pub(super) fn session_id(&self, seed: u64) -> Result<SessionId, Error> {
        let mut written: BTreeMap<String, Value> = self.source.parse()?;
        written.retain(|key, _| !["rounds", "until_consensus", "limits"].contains(&key.as_str()));
        let mut written = serde_json::json!(written);
        written.sort_all_objects();
        let played =
            serde_json::json!((written, &self.listed, self.edges.as_ref().map(|it| &it.pairs)));
        Ok(format!("population-{:016x}-{seed}", xxh3_64(played.to_string().as_bytes())).parse()?)
    }

    /// Whether its settings fit together. Those that are changed one by one need not until the last.
    pub(super) fn check(&self) -> Result<(), Error> {
        let Settings { game, rounds, network, groups, .. } = &self.settings;
        let turns = u64::from(self.agents) * u64::from(self.rounds());
        if turns > MAX_TURNS {
            let cause = format!("agents times rounds is {turns}, past the limit of {MAX_TURNS}");
            return Err(self
                .source
                .refuse(&rounds.as_ref().map_or(game.span(), Spanned::span), cause));
        }
        if !(2..=MAX_AGENTS).contains(&self.agents) {
            return Err(Error::in_file(
                &self.source.path,
                None,
                format!("a population has from 2 to {MAX_AGENTS} agents"),
            ));
        }
        if let Some(network) = network {
            network
                .get_ref()
                .check(self.agents)
                .map_err(|cause| self.source.refuse(&network.span(), cause))?;
        }
        let Some(last) = groups.values().next_back() else { return Ok(()) };
        let shares: f64 = groups.values().filter_map(|it| it.get_ref().share).map(|it| it.0).sum();
        let has_rest = groups.values().any(|it| it.get_ref().share.is_none());
        let cause = match shares {
            _ if self.listed.is_some() => "give a table or groups, not both".into(),
            1.000_001.. => format!("the groups' shares add up to {shares}, which is more than 1"),
            ..0.999_999 if !has_rest => format!(
                "the groups' shares add up to {shares}; leave one out, and that group has the rest"
            ),
            _ => return Ok(()),
        };
        Err(self.source.refuse(&last.span(), cause))
    }
}
