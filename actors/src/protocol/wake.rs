//! When a delegate's result wakes the agent that waits for it.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// When a delegate that completes in the background wakes its owner. Each wake is a model call with the
/// owner's whole thread, so gathering results saves tokens.
///
/// Whatever is chosen, a question, a message, a failure or the end of a command wakes the owner at once, as does
/// the end of its last delegate. It then reads all that has gathered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wake {
    /// At once.
    #[default]
    Each,
    /// When all the owner's delegates have ended.
    Together,
    /// After this time at the latest, with whatever else has arrived by then.
    Within(Duration),
}

impl Wake {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.trim().to_lowercase().as_str() {
            "each" => Some(Self::Each),
            "together" => Some(Self::Together),
            time => humantime::parse_duration(time).ok().map(Self::Within),
        }
    }

    /// Events are timed in milliseconds, so a finer time could not be kept.
    pub(crate) fn is_in_range(&self) -> bool {
        let range = Duration::from_millis(1)..=Duration::from_hours(4);
        !matches!(self, Self::Within(time) if !range.contains(time))
    }

    pub(crate) fn is_each(&self) -> bool {
        *self == Self::Each
    }
}

impl fmt::Display for Wake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Each => f.write_str("each"),
            Self::Together => f.write_str("together"),
            Self::Within(time) => humantime::format_duration(*time).fmt(f),
        }
    }
}

impl Serialize for Wake {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Wake {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).filter(Self::is_in_range).ok_or_else(|| {
            let expected = "each, together, or a time from 1ms to 4h";
            de::Error::invalid_value(de::Unexpected::Str(&text), &expected)
        })
    }
}
