//! Prompts that an agent is sent at set times.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AgentId, Refusal, ScheduleId, Timestamp};

/// The tools with which an agent keeps schedules.
pub const SCHEDULE_TOOLS: [&str; 3] = ["CronCreate", "CronList", "CronDelete"];

const MAX_CRON_BYTES: usize = 256;

/// When a schedule fires.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Timing {
    /// At each time that fits a cron expression of five fields, in UTC.
    Cron(String),
    /// At the next such time alone.
    CronOnce(String),
    /// Once, after this long.
    After(
        #[serde(with = "humantime_serde")]
        #[schemars(with = "String")]
        Duration,
    ),
}

impl Timing {
    /// Whether it fires more than once.
    pub(crate) fn repeats(&self) -> bool {
        matches!(self, Self::Cron(_))
    }

    /// Its first time after `now` that is at least `least` away.
    pub(crate) fn next(&self, now: Timestamp, least: Duration) -> Result<Timestamp, Refusal> {
        let cron = match self {
            Self::After(delay) => return Ok(now + least.max(*delay)),
            Self::Cron(cron) | Self::CronOnce(cron) => cron,
        };
        let refuse = |cause: String| Refusal::InvalidTiming { cause };
        // More fields would be seconds or years, on whose order dialects differ.
        if cron.len() > MAX_CRON_BYTES || cron.split_whitespace().count() > 5 {
            return Err(refuse("it is too long".into()));
        }
        let cron = cron.parse::<croner::Cron>().map_err(|error| refuse(error.to_string()))?;
        let from = now + least.saturating_sub(Duration::from_millis(1));
        let from = DateTime::<Utc>::from(SystemTime::from(from));
        let next = cron
            .find_next_occurrence(&from, false)
            .map_err(|_| refuse("no date fits it".into()))?;
        Ok(SystemTime::from(next).into())
    }
}

/// A prompt that an agent is sent at set times, for as long as some process hosts its session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Schedule {
    /// Counted from 1 in the session.
    pub id: ScheduleId,
    /// Who gets the prompt.
    pub agent: AgentId,
    /// The prompt.
    pub prompt: Arc<str>,
    /// When it fires.
    pub timing: Timing,
    /// When it fires next. If that is past, it fires once as soon as the session is resumed.
    pub next_at: Timestamp,
}
