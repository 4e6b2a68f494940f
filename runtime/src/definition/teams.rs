//! Choosing a session's coordinator and delegates from what is loaded and what is published.

use std::sync::Arc;

use deputize_actors::prompt::built_in;
use deputize_actors::protocol::{Catalog, Marks, Models, ToolRule, did_you_mean};

use super::{Entry, Roster, RosterError, Skill, Versions};
use crate::{Definition, Error};

/// Who the coordinator is to be.
#[derive(Clone, Debug, Default)]
pub(crate) struct CoordinatorChoice {
    /// `None` is the built-in coordinator.
    pub(crate) name: Option<String>,
    /// Replaces the definition's own roster.
    pub(crate) roster: Option<Vec<String>>,
}

/// All that a runtime makes teams from.
#[derive(Debug)]
pub(crate) struct Teams {
    definitions: Vec<Arc<Definition>>,
    skills: Vec<Arc<Skill>>,
    models: Models,
    ceiling: Vec<String>,
    denied: Vec<Vec<String>>,
    asks: bool,
    marks: Marks,
    personal: Option<Vec<String>>,
    coordinator_tools: Vec<String>,
    pub(crate) usual: CoordinatorChoice,
    /// The team of `usual`, unless it draws on the registry and so can change.
    pub(crate) fixed: Option<Arc<Catalog>>,
}

impl Teams {
    /// Of definitions or skills with one name, the last wins.
    pub(crate) fn new(definitions: Vec<Definition>, skills: Vec<Skill>, models: Models) -> Self {
        let definitions = last_of_each(definitions, |it| &it.name);
        let mut skills = last_of_each(skills, |skill| &skill.name);
        skills.retain(|skill| !skill.disable_model_invocation);
        Self {
            definitions,
            skills,
            models,
            ceiling: Vec::new(),
            denied: Vec::new(),
            asks: false,
            marks: Marks::default(),
            personal: None,
            coordinator_tools: Vec::new(),
            usual: CoordinatorChoice::default(),
            fixed: None,
        }
    }

    /// Sets the tools that need no approval, and whether the others are offered.
    pub(crate) fn with_ceiling(self, ceiling: Vec<String>, asks: bool) -> Self {
        Self { ceiling, asks, ..self }
    }

    /// Sets the calls that no agent may make.
    pub(crate) fn with_denials(self, denied: Vec<Vec<String>>) -> Self {
        Self { denied, ..self }
    }

    /// Gives the built-in coordinator more tools.
    pub(crate) fn with_coordinator_tools(self, coordinator_tools: Vec<String>) -> Self {
        Self { coordinator_tools, ..self }
    }

    /// Sets what needs a person.
    pub(crate) fn with_marks(self, marks: Marks) -> Self {
        Self { marks, ..self }
    }

    /// Names the definitions and skills that came from the user's own folders, if those were read.
    pub(crate) fn with_personal(self, personal: Option<Vec<String>>) -> Self {
        Self { personal, ..self }
    }

    /// Sets the default coordinator. With a registry, its team may be published later.
    pub(crate) fn with_coordinator(
        mut self,
        choice: CoordinatorChoice,
        has_registry: bool,
    ) -> Result<Self, Error> {
        self.fixed = match self.assemble(&choice, &Versions::default()) {
            Err(error) if has_registry && error.is_unknown_definition() => None,
            team => Some(team?),
        };
        Ok(Self { usual: choice, ..self })
    }

    /// Why no team can be made for `choice` from the loaded definitions alone.
    pub(crate) fn fault_of(&self, choice: &CoordinatorChoice) -> Option<Error> {
        self.assemble(choice, &Versions::default()).err()
    }

    pub(crate) fn assemble(
        &self,
        choice: &CoordinatorChoice,
        registry: &Versions,
    ) -> Result<Arc<Catalog>, Error> {
        let (mut coordinator, published) = self.coordinator(choice.name.as_deref(), registry)?;
        if choice.roster.is_some() {
            coordinator.roster.clone_from(&choice.roster);
        }
        let delegates = if let Some(entries) = &coordinator.roster {
            let pinned = published && choice.roster.is_none();
            let members = self.members(&Roster::parse(entries)?, &coordinator, registry, pinned)?;
            let names_agent =
                |rule: &String| rule.parse::<ToolRule>().is_ok_and(|it| it.names("Agent"));
            if let Some(tools) = coordinator.tools.as_mut().filter(|it| !it.iter().any(names_agent))
            {
                tools.push("Agent".into());
            }
            members
        } else {
            // A coordinator that was spawned would escape its roster.
            self.definitions
                .iter()
                .filter(|definition| definition.roster.is_none())
                .cloned()
                .collect()
        };

        let listed: Vec<&String> = delegates
            .iter()
            .map(Arc::as_ref)
            .chain([&coordinator])
            .flat_map(|it| &it.skills)
            .collect();
        let is_listed = |skill: &&Arc<Skill>| {
            listed.iter().any(|it| *it == "*" || it.eq_ignore_ascii_case(&skill.name))
        };
        Ok(Arc::new(Catalog {
            skills: self.skills.iter().filter(is_listed).cloned().collect(),
            roster: coordinator.roster.is_some(),
            coordinator: Arc::new(coordinator),
            delegates,
            models: self.models.clone(),
            ceiling: self.ceiling.clone(),
            denied: self.denied.clone(),
            asks: self.asks,
            marks: self.marks.clone(),
            project: None,
            instructions: None,
            personal: self.personal.clone(),
        }))
    }

    /// The coordinator's definition, and whether it came from the registry.
    fn coordinator(
        &self,
        name: Option<&str>,
        registry: &Versions,
    ) -> Result<(Definition, bool), Error> {
        let Some(name) = name else {
            let mut coordinator = built_in::coordinator();
            coordinator.tools.get_or_insert_default().extend_from_slice(&self.coordinator_tools);
            return Ok((coordinator, false));
        };
        let unusable = |cause: String| Error::Definition { definition: name.into(), cause };
        let Ok(Entry::Agent { name, version }) = name.parse() else {
            return Err(unusable("write it as NAME or NAME@VERSION".into()));
        };
        if let Some(loaded) = self.loaded(&name).filter(|_| version.is_none()) {
            return Ok(((**loaded).clone(), false));
        }
        match registry.active(&name, version) {
            Ok(published) => Ok((published.definition, true)),
            Err(RosterError::UnknownAgent { archived: false, .. }) => {
                let known = self.definitions.iter().map(|it| &*it.name).chain(registry.names());
                Err(unusable(format!(
                    "none of that name is loaded or published{}",
                    did_you_mean(&name, known)
                )))
            }
            Err(error) => Err(unusable(error.to_string())),
        }
    }

    /// A published roster is `pinned`: it was checked when written, and nothing since moves it.
    fn members(
        &self,
        roster: &Roster,
        coordinator: &Definition,
        registry: &Versions,
        pinned: bool,
    ) -> Result<Vec<Arc<Definition>>, RosterError> {
        let member = |entry: &Entry| {
            let Entry::Agent { name, version } = entry else {
                return Ok(Arc::new(Definition::deny(without_roster(coordinator), ["Agent"])));
            };
            let definition = match self.loaded(name).filter(|_| version.is_none()) {
                Some(loaded) => loaded.clone(),
                None if pinned => Arc::new(registry.get(name, *version)?.definition),
                None => Arc::new(registry.active(name, *version)?.definition),
            };
            Roster::check_member(&definition, coordinator).map(|()| definition)
        };
        roster.entries().iter().map(member).collect()
    }

    /// The loaded definitions that a session could be led by.
    #[cfg(feature = "serve")]
    pub(crate) fn coordinators(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().map(Arc::as_ref).filter(|it| it.roster.is_some())
    }

    pub(crate) fn loaded(&self, name: &str) -> Option<&Arc<Definition>> {
        self.definitions.iter().find(|definition| definition.name.eq_ignore_ascii_case(name))
    }
}

fn without_roster(definition: &Definition) -> Definition {
    let mut copy = definition.clone();
    copy.roster = None;
    copy
}

/// Keeps the order in which names first appear, so that the `Agent` tool's text is stable.
fn last_of_each<T>(items: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> Vec<Arc<T>> {
    let (mut kept, mut places) = (Vec::new(), std::collections::BTreeMap::new());
    for item in items {
        let place = *places.entry(name(&item).to_ascii_lowercase()).or_insert(kept.len());
        match kept.get_mut(place) {
            Some(held) => *held = Arc::new(item),
            None => kept.push(Arc::new(item)),
        }
    }
    kept
}
