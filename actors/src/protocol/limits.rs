//! The settings that bound a session. One table gives each its default, range and name.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cost, Wake, did_you_mean, is_budget_name};

/// The largest message, task, definition file or config file.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// The largest model reply.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

/// What happens to a spawn when `max_concurrent` delegates are already running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WhenFull {
    /// It waits its turn, first in, first out.
    Queue,
    /// It is refused.
    Reject,
}

/// A setting that was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LimitError {
    /// There is no such setting.
    #[error("there is no limit named {name:?}{}", did_you_mean(name, Limits::NAMES.iter().copied()))]
    #[non_exhaustive]
    Unknown {
        /// The name given.
        name: String,
    },
    /// The value is of the wrong form, or out of range.
    #[error("{name} must be {expected}, not {value}")]
    #[non_exhaustive]
    Invalid {
        /// The setting.
        name: &'static str,
        /// The value given.
        value: String,
        /// The values that it takes.
        expected: &'static str,
    },
}

/// A type that a limit can have.
trait Setting: Sized {
    fn parse(text: &str) -> Option<Self>;
    fn show(&self) -> String;
    /// Whether it allows nothing that `most` does not.
    fn is_within(&self, most: &Self) -> bool;
}

impl Setting for u64 {
    fn parse(text: &str) -> Option<Self> {
        text.replace('_', "").parse().ok()
    }
    fn show(&self) -> String {
        self.to_string()
    }
    fn is_within(&self, most: &Self) -> bool {
        self <= most
    }
}

impl Setting for u32 {
    fn parse(text: &str) -> Option<Self> {
        u64::parse(text)?.try_into().ok()
    }
    fn show(&self) -> String {
        self.to_string()
    }
    fn is_within(&self, most: &Self) -> bool {
        self <= most
    }
}

impl Setting for Duration {
    fn parse(text: &str) -> Option<Self> {
        humantime::parse_duration(&text.to_lowercase()).ok()
    }
    fn show(&self) -> String {
        humantime::format_duration(*self).to_string()
    }
    fn is_within(&self, most: &Self) -> bool {
        self <= most
    }
}

impl Setting for Cost {
    fn parse(text: &str) -> Option<Self> {
        let dollars: f64 = text.strip_prefix('$').unwrap_or(text).parse().ok()?;
        (dollars.is_finite() && dollars >= 0.0).then(|| dollars.into())
    }
    fn show(&self) -> String {
        self.dollars().to_string()
    }
    fn is_within(&self, most: &Self) -> bool {
        self <= most
    }
}

impl Setting for WhenFull {
    fn parse(text: &str) -> Option<Self> {
        [Self::Queue, Self::Reject].into_iter().find(|it| it.show().eq_ignore_ascii_case(text))
    }
    fn show(&self) -> String {
        format!("{self:?}").to_lowercase()
    }
    fn is_within(&self, _: &Self) -> bool {
        true
    }
}

impl Setting for Wake {
    fn parse(text: &str) -> Option<Self> {
        Self::parse(text)
    }
    fn show(&self) -> String {
        self.to_string()
    }
    fn is_within(&self, _: &Self) -> bool {
        true
    }
}

impl Setting for Vec<String> {
    fn parse(text: &str) -> Option<Self> {
        let names = text.split(',').map(str::trim).filter(|_| !text.eq_ignore_ascii_case("none"));
        Some(names.map(String::from).collect())
    }
    fn show(&self) -> String {
        self.join(",")
    }
    fn is_within(&self, most: &Self) -> bool {
        // Another budget would be someone else's to spend.
        self == most
    }
}

impl<T: Setting> Setting for Option<T> {
    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("none") { Some(None) } else { T::parse(text).map(Some) }
    }
    fn show(&self) -> String {
        self.as_ref().map_or_else(|| "none".into(), T::show)
    }
    fn is_within(&self, most: &Self) -> bool {
        most.as_ref().is_none_or(|most| self.as_ref().is_some_and(|it| it.is_within(most)))
    }
}

fn within<T: PartialOrd>(range: RangeInclusive<T>) -> impl Fn(&T) -> bool {
    move |value| range.contains(value)
}

fn within_if_set<T: PartialOrd>(range: RangeInclusive<T>) -> impl Fn(&Option<T>) -> bool {
    move |value| value.as_ref().is_none_or(|value| range.contains(value))
}

fn positive<T: Default + PartialOrd>(value: &T) -> bool {
    *value > T::default()
}

#[expect(clippy::ref_option, reason = "every check takes its field by reference")]
fn positive_if_set<T: Default + PartialOrd>(value: &Option<T>) -> bool {
    value.as_ref().is_none_or(positive)
}

#[expect(clippy::ptr_arg, reason = "every check takes its field by reference")]
fn budget_names(names: &Vec<String>) -> bool {
    let is_first = |(index, name)| !names.iter().take(index).any(|earlier| earlier == name);
    names.len() <= 8
        && names.iter().all(|it| is_budget_name(it))
        && names.iter().enumerate().all(is_first)
}

fn any<T>(_: &T) -> bool {
    true
}

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);

macro_rules! limits {
    ($($(#[$meta:meta])* $name:ident: $type:ty = $default:expr, $check:expr, $expected:literal;)+) => {
        /// The settings that bound a session. An error names the one that would lift it.
        ///
        /// ```
        /// # use deputize_actors::protocol::Limits;
        /// let mut limits = Limits::default();
        /// limits.max_concurrent = 12;
        /// limits.set("run_timeout", "90s")?;
        /// # Ok::<(), deputize_actors::protocol::LimitError>(())
        /// ```
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct Limits {
            $($(#[$meta])* pub $name: $type,)+
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $default,)+ }
            }
        }

        impl Limits {
            /// The name of every setting.
            pub const NAMES: &[&str] = &[$(stringify!($name),)+];

            /// Sets a limit from text. Durations are written as `90s` or `5m`, and an optional
            /// limit is lifted by `none`.
            pub fn set(&mut self, name: &str, value: &str) -> Result<(), LimitError> {
                match Self::plain_name(name).as_str() {
                    $(stringify!($name) => {
                        self.$name = <$type as Setting>::parse(value.trim())
                            .filter($check)
                            .ok_or_else(|| LimitError::Invalid {
                                name: stringify!($name),
                                value: value.escape_debug().to_string(),
                                expected: $expected,
                            })?;
                        Ok(())
                    })+
                    _ => Err(LimitError::Unknown { name: name.into() }),
                }
            }

            /// The first setting that allows more than it does in `most`, with its value there.
            #[doc(hidden)]
            pub fn first_above(&self, most: &Self) -> Option<(&'static str, String)> {
                // This one is a least time, so a lower value allows more.
                let (mut own, mut bound) = (self.clone(), most.clone());
                std::mem::swap(&mut own.schedule_interval, &mut bound.schedule_interval);
                $(if !own.$name.is_within(&bound.$name) {
                    return Some((stringify!($name), most.$name.show()));
                })+
                None
            }

            /// Checks that every setting is in its range.
            pub fn validate(&self) -> Result<(), LimitError> {
                $(if !$check(&self.$name) {
                    return Err(LimitError::Invalid {
                        name: stringify!($name),
                        value: self.$name.show(),
                        expected: $expected,
                    });
                })+
                Ok(())
            }
        }
    };
}

impl Limits {
    /// A setting's name, however it was typed.
    pub(super) fn plain_name(typed: &str) -> String {
        typed.trim().to_lowercase().replace('-', "_")
    }
}

limits! {
    /// How many delegates may run at once. The coordinator is not counted. Default 6.
    max_concurrent: u32 = 6, within(1..=25), "from 1 to 25";
    /// What happens to a spawn past that cap. By default it queues.
    when_full: WhenFull = WhenFull::Queue, any, "queue or reject";
    /// When a delegate's result wakes its owner, unless the `Agent` call chose. By default at once.
    #[serde(skip_serializing_if = "Wake::is_each")]
    wake: Wake = Wake::Each, Wake::is_in_range, "each, together, or a time from 1ms to 4h";
    /// How deep delegation may nest. At the default, 1, delegates cannot delegate.
    max_depth: u32 = 1, any, "a whole number";
    /// How many delegates may be open at once. Default 1,000.
    max_agents: u32 = 1_000, positive, "a whole number above 0";
    /// Spawns in one turn. Default 200.
    max_spawns: u32 = 200, any, "a whole number";
    /// Messages in one turn, not counting the host's to the coordinator. Default 1,000.
    max_messages: u32 = 1_000, any, "a whole number";
    /// Model calls in one turn, retries included. Default 2,000.
    max_model_calls: u32 = 2_000, positive, "a whole number above 0";
    /// Model calls in one delegate run. Default 100.
    max_turns: u32 = 100, positive, "a whole number above 0";
    /// How often in a row a run may make a call that fails, or a short cycle with one, and get the
    /// same results. Default 20.
    max_repeats: u32 = 20, within(2..=u32::MAX), "a whole number from 2";
    /// How often in a run an answer that does not fit its schema is sent back. Default 2.
    max_repairs: u32 = 2, within(0..=100), "from 0 to 100";
    /// Input and output tokens over the session's life.
    max_tokens: Option<u64> = None, positive_if_set, "a whole number above 0, or none";
    /// Cost over the session's life. Every model then needs a price.
    max_cost: Option<Cost> = None, positive_if_set, "dollars above 0, or none";
    /// The shared budgets that it draws on, by name. Each must be set in the journal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    budgets: Vec<String> = Vec::new(), budget_names, "up to 8 different names with commas between, or none";
    /// Input and output tokens over each delegate's life.
    agent_max_tokens: Option<u64> = None, positive_if_set, "a whole number above 0, or none";
    /// Cost over each delegate's life.
    agent_max_cost: Option<Cost> = None, positive_if_set, "dollars above 0, or none";
    /// Tokens in one reply. By default the provider decides.
    max_output_tokens: Option<u64> = None, positive_if_set, "a whole number above 0, or none";
    /// The time that one delegate run may spend `running`. Default 30 minutes.
    #[serde(with = "humantime_serde")]
    run_timeout: Duration = HOUR / 2, within(SECOND..=4 * HOUR), "from 1s to 4h";
    /// The ceiling on one tool call. Default 30 minutes.
    #[serde(with = "humantime_serde")]
    command_timeout: Duration = HOUR / 2, within(SECOND..=24 * HOUR), "from 1s to 24h";
    /// How long a model may send no content. Default 5 minutes.
    #[serde(with = "humantime_serde")]
    stall_timeout: Duration = 300 * SECOND, within(SECOND / 10..=4 * HOUR), "from 100ms to 4h";
    /// How long after its first failure a model request is retried. Default 120 seconds.
    #[serde(with = "humantime_serde")]
    retry_window: Duration = 120 * SECOND, within(Duration::ZERO..=180 * SECOND), "from 0s to 180s";
    /// How many background commands in a row may each be started on the news of another. Default 4.
    max_chain_depth: u32 = 4, within(0..=64), "from 0 to 64";
    /// How long a delegate may be idle before it is closed. Default 24 hours.
    #[serde(with = "humantime_serde")]
    idle_ttl: Duration = 24 * HOUR, within(SECOND..=87_600 * HOUR), "from 1s to 3650d";
    /// How long a call or a question waits for a person before it is denied. By default, for good.
    #[serde(with = "humantime_serde")]
    approval_timeout: Option<Duration> = None, within_if_set(SECOND..=87_600 * HOUR), "from 1s to 3650d, or none";
    /// How many schedules the session may have at once. Default 20.
    max_schedules: u32 = 20, within(0..=1_000), "from 0 to 1000";
    /// The least time between two firings of a schedule, and the least delay. Default 1 minute.
    #[serde(with = "humantime_serde")]
    schedule_interval: Duration = 60 * SECOND, within(SECOND..=87_600 * HOUR), "from 1s to 3650d";
    /// Unread messages for one agent. Notifications are never refused. Default 256.
    mailbox: u32 = 256, positive, "a whole number above 0";
    /// Characters of one result that a model is shown. Results that arrive together share four
    /// times this. Default 32,000.
    max_result_chars: u32 = 32_000, within(100..=u32::MAX), "a whole number from 100";
    /// Restarts of one run in a minute, after which it fails. Default 3.
    max_restarts: u32 = 3, any, "a whole number";
}
