//! What an agent is offered: its system prompt and its tools. Agents that are alike share one.

use std::fmt::Write;
use std::sync::Arc;

use dashmap::DashMap;

use super::delegation::{Delegation, FORK, Menu};
use crate::protocol::{Catalog, Definition, Scope, Skill, ToolRule, ToolSpec};

/// The tool that loads a skill. It is offered to exactly those agents that have skills.
const SKILL_TOOL: &str = "Skill";

/// A definition, worked out against the session's ceiling and an agent's place in the tree.
#[derive(Debug)]
pub struct Profile {
    pub(super) definition: Arc<Definition>,
    pub(super) system: Arc<str>,
    pub(super) specs: Arc<[Arc<ToolSpec>]>,
    /// One for each spec.
    grants: Vec<Grant>,
    pub(super) spawnable: Vec<Arc<Definition>>,
    pub(super) may_fork: bool,
    skills: Vec<Arc<Skill>>,
    denied: Vec<ToolRule>,
    key: Key,
}

/// A tool that an agent has.
#[derive(Debug)]
pub(super) struct Grant {
    pub(super) spec: Arc<ToolSpec>,
    /// `None` for a tool behind the port.
    pub(super) delegation: Option<Delegation>,
    scope: Scope,
}

impl Profile {
    /// The skills that the agent is told of.
    pub fn skills(&self) -> &[Arc<Skill>] {
        &self.skills
    }

    /// Which calls of a tool the agent may make, if any.
    pub fn scope(&self, tool: &str) -> Option<&Scope> {
        self.grant(tool).map(|grant| &grant.scope)
    }

    /// The patterns that the agent is denied for a tool, whether or not it has that tool.
    pub fn denied_patterns(&self, tool: &str) -> impl Iterator<Item = &Arc<str>> {
        self.denied.iter().filter(move |rule| rule.names(tool)).filter_map(ToolRule::pattern)
    }

    pub(super) fn grant(&self, tool: &str) -> Option<&Grant> {
        let find = |tool: &str| self.grants.iter().find(|grant| *grant.spec.name == *tool);
        find(tool).or_else(|| find("Agent").filter(|_| tool == "Task"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Key {
    /// An index into the catalog's delegates, or `None` for the coordinator.
    delegate: Option<usize>,
    read_only: bool,
    may_delegate: bool,
    team: bool,
}

/// Works out profiles, and remembers them for all the sessions that share a catalog.
#[derive(Debug)]
pub struct Profiles {
    catalog: Arc<Catalog>,
    tools: Vec<Arc<ToolSpec>>,
    known: DashMap<Key, Arc<Profile>>,
}

impl Profiles {
    /// Of `tools`, only those under the catalog's ceiling are ever offered.
    pub fn new(catalog: Arc<Catalog>, tools: Vec<Arc<ToolSpec>>) -> Self {
        Self { catalog, tools, known: DashMap::new() }
    }

    pub(super) fn coordinator(&self, may_delegate: bool, team: bool) -> Arc<Profile> {
        let definition = &self.catalog.coordinator;
        let key = Key { delegate: None, read_only: definition.read_only, may_delegate, team };
        self.get(key, definition)
    }

    pub(super) fn delegate(
        &self,
        name: &str,
        parent: &Profile,
        may_delegate: bool,
    ) -> Option<Arc<Profile>> {
        let mut delegates = self.catalog.delegates.iter().enumerate();
        let (index, definition) = delegates.find(|(_, definition)| *definition.name == *name)?;
        let read_only = definition.read_only || parent.key.read_only;
        let key = Key { delegate: Some(index), read_only, may_delegate, team: parent.key.team };
        Some(self.get(key, definition))
    }

    fn get(&self, key: Key, definition: &Arc<Definition>) -> Arc<Profile> {
        if let Some(profile) = self.known.get(&key) {
            return profile.clone();
        }
        self.known.entry(key).or_insert_with(|| Arc::new(self.build(key, definition))).clone()
    }

    fn build(&self, key: Key, definition: &Arc<Definition>) -> Profile {
        // A rule that cannot be read grants nothing, and a denial that cannot be read denies all.
        let allowed = definition.tools.as_deref().map(readable_rules);
        let allowed = allowed.as_deref();
        let denial = |text: &String| text.parse().or_else(|_| "*".parse()).ok();
        let denied: Vec<ToolRule> = definition.denied_tools.iter().filter_map(denial).collect();
        let ceiling = readable_rules(&self.catalog.ceiling);

        let listed = |skill: &&Arc<Skill>| {
            definition.skills.iter().any(|it| it == "*" || it.eq_ignore_ascii_case(&skill.name))
        };
        let mut skills: Vec<_> = self.catalog.skills.iter().filter(listed).cloned().collect();
        let skill_scope = Scope::of(SKILL_TOOL, None, &denied);
        skills.retain(|skill| skill_scope.as_ref().is_some_and(|it| it.allows(lists(&skill.name))));

        let port_grant = |spec: &Arc<ToolSpec>| {
            Scope::of(&spec.name, Some(&ceiling), &[])
                .filter(|_| spec.read_only || !key.read_only)?;
            let scope = match &*spec.name {
                SKILL_TOOL => (!skills.is_empty()).then(Scope::default)?,
                name => {
                    Scope::of(name, allowed, &denied).filter(|it| spec.scoped || it.is_whole())?
                }
            };
            Some(Grant { spec: spec.clone(), delegation: None, scope })
        };
        let mut grants: Vec<Grant> = self.tools.iter().filter_map(port_grant).collect();

        let spawning = Scope::of("Agent", allowed, &denied).filter(|_| key.may_delegate);
        let may_spawn = |name: &str| spawning.as_ref().is_some_and(|it| it.allows(lists(name)));
        let delegates = self.catalog.delegates.iter();
        let spawnable: Vec<_> = delegates.filter(|it| may_spawn(&it.name)).cloned().collect();
        let may_fork = !self.catalog.roster && may_spawn(FORK);
        let menu = Menu { definitions: &spawnable, fork: may_fork, models: &self.catalog.models };

        let (is_delegate, spawns) = (key.delegate.is_some(), may_fork || !spawnable.is_empty());
        for (tool, name) in Delegation::all() {
            let (useful, unlisted) = match tool {
                Delegation::Agent => (spawns, false),
                Delegation::SendMessage => (true, is_delegate),
                Delegation::AskParent => (is_delegate, true),
                Delegation::TaskStop | Delegation::AgentManage => {
                    (key.may_delegate || key.team, false)
                }
                board => (board.is_board() && key.team, is_delegate),
            };
            let scope = Scope::of(name, allowed.filter(|_| !unlisted), &denied);
            let enforced = |scope: &Scope| tool == Delegation::Agent || scope.is_whole();
            if let Some(scope) = scope.filter(|scope| useful && enforced(scope)) {
                let spec = Arc::new(tool.spec(name, menu));
                grants.push(Grant { spec, delegation: Some(tool), scope });
            }
        }

        Profile {
            definition: definition.clone(),
            system: system_prompt(definition, &skills).into(),
            specs: grants.iter().map(|grant| grant.spec.clone()).collect(),
            grants,
            spawnable,
            may_fork,
            skills,
            denied,
            key,
        }
    }
}

fn readable_rules(texts: &[String]) -> Vec<ToolRule> {
    texts.iter().filter_map(|text| text.parse().ok()).collect()
}

/// Whether a pattern such as the `a, b` of `Agent(a, b)` lists `name`.
fn lists(name: &str) -> impl Fn(&str) -> bool {
    move |pattern| pattern.split(',').any(|entry| entry.trim().eq_ignore_ascii_case(name))
}

fn system_prompt(definition: &Definition, skills: &[Arc<Skill>]) -> String {
    let own =
        if definition.prompt.is_empty() { &definition.description } else { &definition.prompt };
    let mut prompt = own.clone();
    if !skills.is_empty() {
        prompt.push_str("\n\nLoad one of your skills with the Skill tool when it fits the task:");
    }
    for skill in skills {
        let _ = write!(prompt, "\n- {}: {}", skill.name, skill.description);
    }
    prompt
}
