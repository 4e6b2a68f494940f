//! Rosters: the list of what a coordinator may spawn.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::check_name;
use crate::Definition;
use crate::support::roster_error::{MAX_ENTRIES, RosterError};

/// A roster whose form is right. Whether its members exist is for whoever resolves it.
#[derive(Clone, Debug)]
pub(crate) struct Roster(Vec<Entry>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Agent { name: String, version: Option<u32> },
    Myself,
}

impl Roster {
    pub(crate) fn parse(entries: &[String]) -> Result<Self, RosterError> {
        if !(1..=MAX_ENTRIES).contains(&entries.len()) {
            return Err(RosterError::Size { entries: entries.len() });
        }
        let mut parsed: Vec<Entry> = Vec::new();
        for entry in entries {
            let entry = entry.parse()?;
            for earlier in &parsed {
                match (earlier, &entry) {
                    (Entry::Myself, Entry::Myself) => return Err(RosterError::SecondSelf),
                    (Entry::Agent { name: earlier, .. }, Entry::Agent { name, .. })
                        if earlier.eq_ignore_ascii_case(name) =>
                    {
                        return Err(RosterError::Duplicate { name: name.clone() });
                    }
                    _ => {}
                }
            }
            parsed.push(entry);
        }
        Ok(Self(parsed))
    }

    /// From a file, where it may be of any shape.
    pub(crate) fn from_value(value: &Value) -> Result<Self, RosterError> {
        let text = |entry: &Value| {
            entry
                .as_str()
                .map(String::from)
                .ok_or_else(|| RosterError::MalformedEntry { entry: entry.to_string() })
        };
        Self::parse(
            &value
                .as_array()
                .ok_or(RosterError::Malformed)?
                .iter()
                .map(text)
                .collect::<Result<Vec<_>, _>>()?,
        )
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.0
    }

    pub(crate) fn to_strings(&self) -> Vec<String> {
        self.0.iter().map(Entry::to_string).collect()
    }

    pub(crate) fn check_member(
        member: &Definition,
        coordinator: &Definition,
    ) -> Result<(), RosterError> {
        if member.roster.is_some() || member.name.eq_ignore_ascii_case(&coordinator.name) {
            return Err(RosterError::NestedCoordinator { name: member.name.to_string() });
        }
        Ok(())
    }
}

impl FromStr for Entry {
    type Err = RosterError;

    fn from_str(entry: &str) -> Result<Self, RosterError> {
        if entry.trim().eq_ignore_ascii_case("self") {
            return Ok(Self::Myself);
        }
        let (name, version) =
            entry.split_once('@').map_or((entry, None), |(name, version)| (name, Some(version)));
        check_name(name.trim())
            .map_err(|_| RosterError::MalformedEntry { entry: format!("{entry:?}") })?;
        let number = |text: &str| text.trim().parse().ok().filter(|&version| version > 0);
        let version = version.map(|text| {
            number(text).ok_or_else(|| RosterError::InvalidVersion { entry: entry.into() })
        });
        Ok(Self::Agent { name: name.trim().into(), version: version.transpose()? })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Myself => f.write_str("self"),
            Self::Agent { name, version: None } => f.write_str(name),
            Self::Agent { name, version: Some(version) } => write!(f, "{name}@{version}"),
        }
    }
}
