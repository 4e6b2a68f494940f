//! Versioned definitions, kept as a log of records beside the sessions.

use std::collections::BTreeMap;
use std::sync::Arc;

use deputize_actors::port::DynJournal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Entry, Roster, RosterError, check_definition};
use crate::journal::JournalError;
use crate::{Definition, Error};

/// The definitions that are kept with a journal. Publishing a changed one makes its next version,
/// and no version ever changes.
///
/// ```
/// # use deputize::{Definition, Runtime, journal::MemoryJournal};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), deputize::Error> {
/// # let runtime = Runtime::builder().journal(MemoryJournal::new()).build()?;
/// let registry = runtime.registry()?;
/// registry.publish(Definition::new("tester", "Runs the tests")).await?;
/// let lead = registry.publish(Definition::new("lead", "Leads").roster(["tester"])).await?;
/// assert_eq!(lead.definition.roster.unwrap(), ["tester@1"]);
///
/// let session = runtime.session().coordinator("lead").start().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Registry {
    journal: Arc<dyn DynJournal>,
}

/// One version of a definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Published {
    /// Counted from 1 for each name.
    pub version: u32,
    /// Whether the name is archived.
    pub archived: bool,
    /// The definition. Each entry of its roster has a version.
    #[serde(flatten)]
    pub definition: Definition,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    Publish(Box<Definition>),
    Archive(String),
    /// A change was made under a key, and gave this version of this name.
    Keyed {
        key: String,
        name: String,
        version: u32,
    },
}

impl Registry {
    pub(crate) fn new(journal: Arc<dyn DynJournal>) -> Self {
        Self { journal }
    }

    /// Makes a definition's next version, unless nothing has changed. An archived name is restored.
    ///
    /// A roster's entries that have no version are pinned to the latest. A definition with no roster
    /// keeps the one that it had, pins and all.
    pub async fn publish(&self, definition: Definition) -> Result<Published, Error> {
        let name = definition.name.clone();
        let published = self.publish_all([definition]).await?.pop();
        Ok(published
            .ok_or(RosterError::UnknownAgent { name: name.to_string(), archived: false })?)
    }

    /// Publishes several, all or none. Coordinators go last, so that they pin the others.
    pub async fn publish_all(
        &self,
        definitions: impl IntoIterator<Item = Definition>,
    ) -> Result<Vec<Published>, Error> {
        let mut definitions: Vec<Definition> = definitions.into_iter().collect();
        definitions.iter().try_for_each(check_definition)?;
        definitions.sort_by_key(|definition| definition.roster.is_some());
        self.change(|versions| definitions.iter().map(|it| versions.publish(it)).collect()).await
    }

    /// Archives a name: it can no longer lead a session or be written into a roster. Rosters that
    /// already pin it go on working.
    pub async fn archive(&self, name: &str) -> Result<(), Error> {
        self.change(|versions| versions.archive(name).map(drop)).await
    }

    /// Makes a change unless one was made under this key, and gives what the first came to.
    #[cfg(feature = "serve")]
    pub(crate) async fn change_once(
        &self,
        key: Option<&str>,
        change: impl Fn(&mut Versions) -> Result<Published, Error>,
    ) -> Result<Published, Error> {
        self.change(|versions| {
            let Some(key) = key else { return change(versions) };
            if let Some((name, version)) = versions.keys.get(key) {
                return Ok(versions.get(name, Some(*version))?);
            }
            let changed = change(versions)?;
            let (name, version) = (changed.definition.name.to_string(), changed.version);
            versions.record(Record::Keyed { key: key.into(), name, version })?;
            Ok(changed)
        })
        .await
    }

    /// Every version of a name, the first first.
    pub async fn history(&self, name: &str) -> Result<Vec<Published>, Error> {
        let versions = self.versions().await?;
        let numbers = 1..=versions.get(name, None)?.version;
        Ok(numbers.map(|version| versions.get(name, Some(version))).collect::<Result<_, _>>()?)
    }

    /// The latest version of `name`, or the version in `name@version`.
    pub async fn get(&self, reference: &str) -> Result<Published, Error> {
        let Entry::Agent { name, version } = reference.parse()? else {
            return Err(
                RosterError::UnknownAgent { name: reference.into(), archived: false }.into()
            );
        };
        Ok(self.versions().await?.get(&name, version)?)
    }

    /// The latest version of every name, archived or not, in name order.
    pub async fn list(&self) -> Result<Vec<Published>, Error> {
        let versions = self.versions().await?;
        Ok(versions.names().map(|name| versions.get(name, None)).collect::<Result<_, _>>()?)
    }

    pub(crate) async fn versions(&self) -> Result<Versions, Error> {
        let records = self.journal.registry().await?;
        let mut versions = Versions { stored: records.len(), ..Versions::default() };
        for (position, record) in (1..).zip(&records) {
            let damaged = |error| {
                JournalError::storage(format_args!(
                    "record {position} of the registry is damaged: {error}"
                ))
            };
            versions.apply(serde_json::from_str(record).map_err(damaged)?);
        }
        Ok(versions)
    }

    /// Decides on what is stored, and decides again if another writer got in first.
    async fn change<T>(
        &self,
        decide: impl Fn(&mut Versions) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            let mut versions = self.versions().await?;
            let result = decide(&mut versions)?;
            if versions.new.is_empty()
                || self.journal.append_registry(versions.stored, versions.new).await?
            {
                return Ok(result);
            }
        }
    }
}

/// The fold of the registry's records.
#[derive(Debug, Default)]
pub(crate) struct Versions {
    /// By name in lower case.
    histories: BTreeMap<String, History>,
    /// The name and the version that each keyed change gave.
    keys: BTreeMap<String, (String, u32)>,
    /// How many records were read, and those made since.
    stored: usize,
    new: Vec<String>,
}

#[derive(Debug, Default)]
struct History {
    versions: Vec<Definition>,
    archived: bool,
}

impl Versions {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.histories.keys().map(String::as_str)
    }

    pub(crate) fn get(&self, name: &str, version: Option<u32>) -> Result<Published, RosterError> {
        let unknown = || RosterError::UnknownAgent { name: name.into(), archived: false };
        let History { versions, archived } =
            self.histories.get(&name.to_lowercase()).ok_or_else(unknown)?;
        let latest = u32::try_from(versions.len()).unwrap_or(u32::MAX);
        let version = version.unwrap_or(latest);
        let definition = (version as usize).checked_sub(1).and_then(|index| versions.get(index));
        let definition = definition.ok_or_else(|| RosterError::UnknownVersion {
            name: name.into(),
            version,
            latest,
        })?;
        Ok(Published { version, archived: *archived, definition: definition.clone() })
    }

    /// Like `get`, but refuses an archived name.
    pub(crate) fn active(
        &self,
        name: &str,
        version: Option<u32>,
    ) -> Result<Published, RosterError> {
        if self.get(name, None)?.archived {
            return Err(RosterError::UnknownAgent { name: name.into(), archived: true });
        }
        self.get(name, version)
    }

    pub(crate) fn publish(&mut self, definition: &Definition) -> Result<Published, Error> {
        let pinned = self.pinned(definition)?;
        if !self.active(&pinned.name, None).is_ok_and(|latest| latest.definition == pinned) {
            self.record(Record::Publish(Box::new(pinned)))?;
        }
        Ok(self.get(&definition.name, None)?)
    }

    pub(crate) fn archive(&mut self, name: &str) -> Result<Published, Error> {
        if !self.get(name, None)?.archived {
            self.record(Record::Archive(name.into()))?;
        }
        Ok(self.get(name, None)?)
    }

    fn pinned(&self, definition: &Definition) -> Result<Definition, RosterError> {
        let pin = |entry: &Entry| match entry {
            Entry::Myself => Ok(entry.to_string()),
            Entry::Agent { name, .. } if name.eq_ignore_ascii_case(&definition.name) => {
                Err(RosterError::NestedCoordinator { name: name.clone() })
            }
            Entry::Agent { name, version } => {
                let member = self.active(name, *version)?;
                Roster::check_member(&member.definition, definition)?;
                Ok(format!("{}@{}", member.definition.name, member.version))
            }
        };
        let mut pinned = definition.clone();
        pinned.roster = match &definition.roster {
            Some(entries) => {
                Some(Roster::parse(entries)?.entries().iter().map(pin).collect::<Result<_, _>>()?)
            }
            None => {
                self.get(&definition.name, None).ok().and_then(|latest| latest.definition.roster)
            }
        };
        Ok(pinned)
    }

    fn record(&mut self, record: Record) -> Result<(), Error> {
        self.new.push(serde_json::to_string(&record).map_err(JournalError::storage)?);
        self.apply(record);
        Ok(())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Publish(definition) => {
                let history = self.histories.entry(definition.name.to_lowercase()).or_default();
                history.archived = false;
                if history.versions.last() != Some(&definition) {
                    history.versions.push(*definition);
                }
            }
            Record::Keyed { key, name, version } => drop(self.keys.insert(key, (name, version))),
            Record::Archive(name) => {
                drop(self.histories.entry(name.to_lowercase()).and_modify(|it| it.archived = true));
            }
        }
    }
}
