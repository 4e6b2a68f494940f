//! Scenario files.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use toml::{Spanned, Table, Value};

use super::pattern::Pattern;
use super::values::{Chance, Count, Rate, Spread, Time, Tokens};
use crate::model::Price;
use crate::support::toml_file::{LimitTable, TomlFile};
use crate::{Error, Limits};

/// The most delegates, or tasks, over all sessions. A million take about 3 GiB.
const MAX_TOTAL: u64 = 2_000_000;
/// The most model calls that a scenario may ask for.
const MAX_CALLS: u64 = 100_000_000;

/// A swarm to simulate: its pattern, size, limits, provider and faults.
///
/// ```
/// use deputize::sim::Scenario;
///
/// let scenario: Scenario = "pattern = 'gossip'\nagents = 200".parse()?;
/// # Ok::<(), deputize::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scenario {
    source: TomlFile,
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
    pub(super) journal: Journal,
    #[serde(default)]
    pub(super) faults: Faults,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Coordinator {
    pub(super) latency: Spread<Time>,
    pub(super) input_tokens: Spread<Tokens>,
    pub(super) output_tokens: Spread<Tokens>,
}

impl Default for Coordinator {
    fn default() -> Self {
        let Delegate { input_tokens, output_tokens, .. } = Delegate::default();
        Self { latency: Spread::fixed(0), input_tokens, output_tokens }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Delegate {
    pub(super) model_calls: Count<1, 10_000>,
    pub(super) latency: Spread<Time>,
    pub(super) tool_latency: Spread<Time>,
    pub(super) input_tokens: Spread<Tokens>,
    pub(super) output_tokens: Spread<Tokens>,
}

impl Default for Delegate {
    fn default() -> Self {
        Self {
            model_calls: Count(2),
            latency: Spread::fixed(5_000),
            tool_latency: Spread::fixed(0),
            input_tokens: Spread::fixed(1_000),
            output_tokens: Spread::fixed(200),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Provider {
    pub(super) price: Option<Spanned<Price>>,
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

    /// Changes one setting: a limit such as `max_concurrent`, or any key such as `agents` or
    /// `faults.crash`. The value is written as in a file, though text needs no quotes.
    pub(super) fn set(self, name: &str, value: impl Display) -> Result<Self, Error> {
        let refuse = |cause: String| Error::Setting { setting: format!("{name}={value}"), cause };
        let (key, text) = (name.trim().to_lowercase().replace('-', "_"), value.to_string());
        let mut root: Table = self.source.parse()?;
        let mut path: Vec<&str> = key.split('.').collect();
        if Limits::NAMES.contains(&key.as_str()) {
            path.insert(0, "limits");
        }
        let (last, mut table) = (path.pop().unwrap_or_default(), &mut root);
        for part in path {
            let inner = table.entry(part).or_insert_with(|| Table::new().into()).as_table_mut();
            table = inner.ok_or_else(|| refuse(format!("{part} is not a table")))?;
        }
        table.insert(last.into(), text.trim().parse().unwrap_or_else(|_| Value::from(text.trim())));
        Self::checked(TomlFile { text: root.to_string(), ..self.source }).map_err(|error| {
            match error {
                Error::File(diagnostic) => refuse(diagnostic.message),
                error => error,
            }
        })
    }

    /// The scenario's own limits, over `base`.
    pub(super) fn limits(&self, mut base: Limits) -> Result<Limits, Error> {
        self.settings.limits.apply(&self.source, &mut base).map(|()| base)
    }

    fn checked(source: TomlFile) -> Result<Self, Error> {
        let settings: Settings = source.parse()?;
        settings.limits.apply(&source, &mut Limits::default())?;
        let Provider { price, outages, .. } = &settings.provider;
        if let Some(price) = price.as_ref().filter(|price| !price.get_ref().is_valid()) {
            return Err(source.refuse(&price.span(), "a price must be zero or more"));
        }
        if let Some(outage) = outages.iter().find(|it| it.get_ref().from.0 >= it.get_ref().to.0) {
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
