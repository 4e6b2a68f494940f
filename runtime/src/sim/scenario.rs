//! Scenario files.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::pattern::Pattern;
use super::speed::Speed;
use super::values::{Chance, Count, Rate, Spread, Time, Tokens};
use crate::model::Price;
use crate::support::toml_file::{LimitTable, TomlFile};
use crate::{AgentId, Error, Limits};

/// The most delegates, or tasks, over all sessions. A million take about 3 GiB.
const MAX_TOTAL: u64 = 2_000_000;
/// The most model calls that a scenario may ask for.
const MAX_CALLS: u64 = 100_000_000;

/// A swarm to simulate: its pattern, size, limits, models and faults.
///
/// ```
/// use deputize::sim::Scenario;
///
/// let scenario: Scenario = "pattern = 'gossip'\nagents = 200".parse()?;
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(super) source: TomlFile,
    pub(super) settings: Settings,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    pub(super) pattern: Pattern,
    sessions: Option<Spanned<Count<1, 100_000>>>,
    agents: Option<Spanned<Count<1, 100_000>>>,
    pub(super) sessions_per_minute: Option<Rate>,
    branching: Option<Count<1, 100_000>>,
    hops: Option<Count<1, 1_000>>,
    tasks: Option<Count<1, 100_000>>,
    #[serde(default)]
    limits: LimitTable,
    #[serde(default)]
    pub(super) coordinator: Coordinator,
    #[serde(default)]
    pub(super) delegate: Delegate,
    #[serde(default)]
    pub(super) provider: Provider,
    #[serde(default)]
    pub(super) providers: BTreeMap<String, Provider>,
    #[serde(default)]
    pub(super) models: BTreeMap<String, Model>,
    #[serde(default)]
    pub(super) journal: Journal,
    #[serde(default)]
    pub(super) faults: Faults,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Coordinator {
    pub(super) model: Option<Spanned<String>>,
    latency: Spread<Time>,
    input_tokens: Spread<Tokens>,
    prompt_tokens: Option<Spread<Tokens>>,
    shared_tokens: Tokens,
    output_tokens: Spread<Tokens>,
}

impl Default for Coordinator {
    fn default() -> Self {
        let Delegate { model, input_tokens, prompt_tokens, shared_tokens, output_tokens, .. } =
            Delegate::default();
        let latency = Spread::fixed(0);
        Self { model, latency, input_tokens, prompt_tokens, shared_tokens, output_tokens }
    }
}

/// What the calls of a coordinator, or of a delegate, are like.
pub(super) struct Role {
    pub(super) latency: Spread<Time>,
    /// The input of every call, unless there are `prompt_tokens`.
    pub(super) input_tokens: Spread<Tokens>,
    /// The input of a first call, from which the thread grows.
    pub(super) prompt_tokens: Option<Spread<Tokens>>,
    /// How much of that all the agents of a definition have in common.
    pub(super) shared_tokens: u64,
    pub(super) output_tokens: Spread<Tokens>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Delegate {
    pub(super) model: Option<Spanned<String>>,
    pub(super) model_calls: Count<1, 10_000>,
    latency: Spread<Time>,
    pub(super) tool_latency: Spread<Time>,
    input_tokens: Spread<Tokens>,
    prompt_tokens: Option<Spread<Tokens>>,
    shared_tokens: Tokens,
    pub(super) tool_tokens: Spread<Tokens>,
    pub(super) output_tokens: Spread<Tokens>,
}

impl Default for Delegate {
    fn default() -> Self {
        Self {
            model: None,
            model_calls: Count(2),
            latency: Spread::fixed(5_000),
            tool_latency: Spread::fixed(0),
            input_tokens: Spread::fixed(1_000),
            prompt_tokens: None,
            shared_tokens: Count(0),
            tool_tokens: Spread::fixed(500),
            output_tokens: Spread::fixed(200),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Model {
    pub(super) provider: Option<Spanned<String>>,
    pub(super) price: Option<Spanned<Price>>,
    pub(super) speed: Option<Speed>,
    pub(super) cache: Option<Time>,
    pub(super) fallback: Vec<Spanned<String>>,
}

/// Its price, speed and cache are those of each of its models that has none of its own.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Provider {
    pub(super) price: Option<Spanned<Price>>,
    pub(super) speed: Option<Speed>,
    pub(super) cache: Option<Time>,
    pub(super) requests_per_minute: Option<Count<1, { u32::MAX }>>,
    pub(super) tokens_per_minute: Option<Count<1, { u32::MAX }>>,
    /// Whether the runtime is told those rates, and so holds requests back.
    pub(super) paced: bool,
    pub(super) outages: Vec<Spanned<Outage>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Outage {
    pub(super) from: Time,
    pub(super) to: Time,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Journal {
    pub(super) latency: Time,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Faults {
    pub(super) model_error: Chance,
    pub(super) stall: Chance,
    pub(super) tool_error: Chance,
    pub(super) panic: Chance,
    pub(super) stop: Chance,
    pub(super) crash: Chance,
    downtime: Option<Time>,
}

impl Faults {
    /// Never nothing, so that all that died has gone before the session is resumed.
    pub(super) fn downtime(&self) -> Duration {
        self.downtime.map_or(Duration::from_secs(1), |time| time.0.max(Duration::from_millis(1)))
    }
}

impl Scenario {
    /// Reads a scenario file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::checked(TomlFile::read(path.as_ref())?)
    }

    pub(super) fn set(&self, name: &str, value: impl Display) -> Result<Self, Error> {
        self.source.with_setting(name, &value.to_string(), Self::checked)
    }

    /// The scenario's own limits, over `base`.
    pub(super) fn limits(&self, mut base: Limits) -> Result<Limits, Error> {
        self.settings.limits.apply(&self.source, &mut base).map(|()| base)
    }

    fn checked(source: TomlFile) -> Result<Self, Error> {
        let settings: Settings = source.parse()?;
        settings.limits.apply(&source, &mut Limits::default())?;
        let providers = || settings.providers.values().chain([&settings.provider]);
        let prices =
            providers().map(|it| &it.price).chain(settings.models.values().map(|it| &it.price));
        if let Some(price) = prices.flatten().find(|price| !price.get_ref().is_valid()) {
            return Err(source.refuse(&price.span(), "a price must be zero or more"));
        }
        if let Some(outage) = providers()
            .flat_map(|it| &it.outages)
            .find(|it| it.get_ref().from.0 >= it.get_ref().to.0)
        {
            return Err(source.refuse(&outage.span(), "an outage must end after it starts"));
        }
        settings.check_size().map_err(|cause| {
            let line = settings.agents.as_ref().or(settings.sessions.as_ref());
            source.refuse(&line.map_or(0..0, Spanned::span), cause)
        })?;
        Ok(Self { source, settings })
    }
}

impl FromStr for Scenario {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::checked(TomlFile { path: "scenario".into(), text: text.into() })
    }
}

impl Settings {
    pub(super) fn role(&self, agent: AgentId) -> Role {
        let (lead, other) = (&self.coordinator, &self.delegate);
        let (latency, input_tokens, prompt_tokens, shared, output_tokens) = match agent {
            AgentId::MAIN => (
                lead.latency,
                lead.input_tokens,
                lead.prompt_tokens,
                lead.shared_tokens,
                lead.output_tokens,
            ),
            _ => (
                other.latency,
                other.input_tokens,
                other.prompt_tokens,
                other.shared_tokens,
                other.output_tokens,
            ),
        };
        Role { latency, input_tokens, prompt_tokens, shared_tokens: shared.0.into(), output_tokens }
    }

    pub(super) fn sessions(&self) -> u32 {
        self.sessions.as_ref().map_or(1, |count| count.get_ref().0)
    }

    pub(super) fn agents(&self) -> u32 {
        self.agents.as_ref().map_or(25, |count| count.get_ref().0)
    }

    pub(super) fn branching(&self) -> u32 {
        self.branching.map_or(3, |count| count.0)
    }

    pub(super) fn hops(&self) -> u32 {
        self.hops.map_or(3, |count| count.0)
    }

    pub(super) fn tasks(&self) -> u32 {
        self.tasks.map_or((3 * self.agents()).min(100_000), |count| count.0)
    }

    fn check_size(&self) -> Result<(), String> {
        let sessions = u64::from(self.sessions());
        let (agents, calls) =
            (sessions * u64::from(self.agents()), sessions * self.pattern.calls(self));
        if agents > MAX_TOTAL {
            Err(format!("sessions times agents is {agents}, past the limit of {MAX_TOTAL}"))
        } else if calls > MAX_CALLS {
            Err(format!("this would make about {calls} model calls, past the limit of {MAX_CALLS}"))
        } else {
            Ok(())
        }
    }
}
