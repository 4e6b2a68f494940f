//! What an agent is offered: its system prompt and its tools. Agents that are alike share one.

mod marks;

use std::path::PathBuf;
use std::sync::Arc;

use dashmap::DashMap;

use self::marks::{Gate, MarkRules};
use crate::prompt::delegation_tools::SpawnMenu;
use crate::prompt::system;
use crate::protocol::{
    Catalog, Definition, DelegationTool, FORK, Marks, Origin, SCHEDULE_TOOLS, Scope, Skill,
    ToolRule, ToolSpec, plain_name,
};

/// The tool that loads a skill. It is offered to exactly those agents that have skills.
const SKILL_TOOL: &str = "Skill";
/// Whoever can start a command can stop it.
const SHELL_TOOL: &str = "Bash";
/// Leave to call either is leave to change a file.
pub const EDITING_TOOLS: [&str; 2] = ["Edit", "Write"];

/// A definition, worked out against the session's ceiling and an agent's place in the tree.
pub struct Profile {
    pub(crate) definition: Arc<Definition>,
    pub(crate) system: Arc<str>,
    pub(crate) specs: Arc<[Arc<ToolSpec>]>,
    /// One for each spec.
    grants: Vec<Grant>,
    pub(crate) spawnable: Vec<Arc<Definition>>,
    pub(crate) may_fork: bool,
    skills: Vec<Arc<Skill>>,
    /// The definition's denials, and then each list of the host's.
    denials: Vec<Vec<ToolRule>>,
    private_files: Arc<[PathBuf]>,
    /// The same with the patterns that need approval as denials, if there are any.
    pub(crate) denied_the_marked: Option<Arc<Profile>>,
    /// The same with the editing tools in its list, if it can merge worktrees.
    pub(crate) as_editor: Option<Arc<Profile>>,
    key: Key,
}

/// A tool that an agent has.
#[derive(Debug)]
pub(crate) struct Grant {
    pub(crate) spec: Arc<ToolSpec>,
    /// `None` for a tool behind the port.
    pub(crate) delegation: Option<DelegationTool>,
    scope: Scope,
    /// The calls that the host has allowed beforehand, if any.
    ceiling: Option<Scope>,
    pub(crate) gate: Gate,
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

    /// Which calls of a tool need no approval, if any.
    pub fn ceiling(&self, tool: &str) -> Option<&Scope> {
        self.grant(tool)?.ceiling.as_ref()
    }

    /// Which calls of a tool the host has marked for approval, if any.
    pub fn marked(&self, tool: &str) -> Option<&Scope> {
        self.grant(tool)?.gate.marked.as_ref()
    }

    /// Which calls of a tool a person can approve though they are above the ceiling, if any.
    pub fn askable(&self, tool: &str) -> Option<&Scope> {
        self.grant(tool)?.gate.askable.as_ref()
    }

    /// Whether the agent must change nothing.
    pub fn is_read_only(&self) -> bool {
        self.key.read_only
    }

    /// What the agent is denied, whether or not it has those tools. Each list is from one source, so that
    /// an exception in one cannot undo another.
    pub fn denials(&self) -> &[Vec<ToolRule>] {
        &self.denials
    }

    /// The runtime's own files, which no agent may read or change.
    pub fn private_files(&self) -> &Arc<[PathBuf]> {
        &self.private_files
    }

    pub(crate) fn grant(&self, tool: &str) -> Option<&Grant> {
        let find = |tool: &str| self.grants.iter().find(|grant| *grant.spec.name == *tool);
        find(tool).or_else(|| find("Agent").filter(|_| tool == "Task"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
struct Key {
    /// An index into the catalog's delegates, or `None` for the coordinator.
    delegate: Option<usize>,
    read_only: bool,
    may_delegate: bool,
    team: bool,
    /// Whether it serves a workflow's step.
    for_step: bool,
}

/// The tools that a runtime has behind the port.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// Those that can be called.
    pub tools: Vec<Arc<ToolSpec>>,
    /// For those that are missing, how their names begin and why.
    pub outages: Vec<(String, String)>,
    /// What the runtime denies now. A resumed session obeys this as well as its catalog.
    pub denied: Vec<Vec<String>>,
    /// What the runtime has marked for a person now, which a resumed session also obeys.
    pub marks: Marks,
    /// For the replay of a log in which no call was screened, as none was by release 0.1.0.
    pub never_screens: bool,
    /// The runtime's own files, such as the journal's.
    pub private_files: Arc<[PathBuf]>,
}

/// Works out profiles, and remembers them for all the sessions that share a catalog.
pub struct Profiles {
    catalog: Arc<Catalog>,
    offer: Offer,
    known: DashMap<Key, Arc<Profile>>,
}

impl Profiles {
    /// Agents get only those tools that the catalog's ceiling lets through.
    pub fn new(catalog: Arc<Catalog>, offer: Offer) -> Self {
        Self { catalog, offer, known: DashMap::new() }
    }

    /// The same with more tools, which replace any of their names.
    pub(crate) fn with(&self, tools: Vec<Arc<ToolSpec>>) -> Self {
        let mut offer = self.offer.clone();
        offer.tools.retain(|held| tools.iter().all(|new| new.name != held.name));
        offer.tools.extend(tools);
        Self::new(self.catalog.clone(), offer)
    }

    /// The same with these as all the tools of its MCP servers.
    pub(crate) fn with_server_tools(&self, tools: &[Arc<ToolSpec>]) -> Self {
        let mut offer = self.offer.clone();
        offer.tools.retain(|held| held.traits.server.is_none());
        offer.tools.extend_from_slice(tools);
        offer.outages.retain(|(prefix, _)| tools.iter().all(|it| !it.name.starts_with(prefix)));
        Self::new(self.catalog.clone(), offer)
    }

    pub(crate) fn server_tools(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.offer.tools.iter().filter(|it| it.traits.server.is_some())
    }

    /// The profile for an agent that has `other` from another set.
    pub(crate) fn like(&self, other: &Profile) -> Arc<Profile> {
        self.get(other.key, &other.definition)
    }

    /// Why a tool is missing, if that is known.
    pub(crate) fn outage(&self, tool: &str) -> Option<&str> {
        let mut outages = self.offer.outages.iter();
        outages.find(|(prefix, _)| tool.starts_with(prefix)).map(|(_, cause)| cause.as_str())
    }

    pub(crate) fn coordinator(&self, may_delegate: bool, team: bool) -> Arc<Profile> {
        let definition = &self.catalog.coordinator;
        let key = Key {
            delegate: None,
            read_only: definition.read_only,
            may_delegate,
            team,
            for_step: false,
        };
        self.get(key, definition)
    }

    pub(crate) fn delegate(
        &self,
        origin: &Origin,
        parent: &Profile,
        may_delegate: bool,
    ) -> Option<Arc<Profile>> {
        let mut delegates = self.catalog.delegates.iter().enumerate();
        let (index, definition) =
            delegates.find(|(_, definition)| definition.name == origin.definition)?;
        let read_only = definition.read_only || parent.key.read_only;
        let key = Key {
            delegate: Some(index),
            read_only,
            may_delegate,
            team: parent.key.team,
            for_step: origin.for_step,
        };
        Some(self.get(key, definition))
    }

    fn get(&self, key: Key, definition: &Arc<Definition>) -> Arc<Profile> {
        if let Some(profile) = self.known.get(&key) {
            return profile.clone();
        }
        let build = || {
            let profile = self.with_marks(key, definition);
            let merges = profile.grants.iter().any(|it| it.spec.traits.names_worktree);
            let as_editor =
                merges.then(|| Arc::new(self.with_marks(key, &with_editing_tools(definition))));
            Arc::new(Profile { as_editor, ..profile })
        };
        self.known.entry(key).or_insert_with(build).clone()
    }

    fn with_marks(&self, key: Key, definition: &Arc<Definition>) -> Profile {
        let (marks, denials) =
            (MarkRules::new(&self.catalog, &self.offer), self.denials(definition));
        let strict = marks.patterns().map(|patterns| [&denials[..], &[patterns]].concat());
        let denied_the_marked =
            strict.map(|denials| Arc::new(self.build(key, definition, &marks, denials)));
        Profile { denied_the_marked, ..self.build(key, definition, &marks, denials) }
    }

    fn build(
        &self,
        key: Key,
        definition: &Arc<Definition>,
        marks: &MarkRules,
        denials: Vec<Vec<ToolRule>>,
    ) -> Profile {
        // A rule that cannot be read grants nothing.
        let allowed = definition.tools.as_deref().map(readable_rules);
        let allowed = allowed.as_deref();
        let denied = denials.concat();
        let ceiling = readable_rules(&self.catalog.ceiling);

        let listed = |skill: &&Arc<Skill>| {
            definition.skills.iter().any(|it| it == "*" || it.eq_ignore_ascii_case(&skill.name))
        };
        let mut skills: Vec<_> = self.catalog.skills.iter().filter(listed).cloned().collect();
        let skill_scope = Scope::of(SKILL_TOOL, None, &denied);
        skills.retain(|skill| skill_scope.as_ref().is_some_and(|it| it.allows(lists(&skill.name))));

        let port_grant = |spec: &Arc<ToolSpec>| {
            let (name, traits) = (&*spec.name, &spec.traits);
            let enforced = |scope: &Scope| traits.scoped || scope.is_whole();
            // A merge is judged as the edits that it makes.
            let is_bounded = !traits.attached && !traits.names_worktree;
            let ceiling =
                Scope::of(name, Some(&ceiling[..]).filter(|_| is_bounded), &[]).filter(enforced);
            let gate = marks.gate(spec, ceiling.as_ref());
            let scope = match name {
                _ if ceiling.is_none() && gate.askable.is_none() && !self.catalog.asks => None,
                _ if denied.iter().any(|rule| rule.names_in_full(spec)) => None,
                _ if key.read_only && !spec.read_only && !traits.heeds_read_only => None,
                _ if traits.names_worktree && !(key.may_delegate && self.lets_files_change()) => {
                    None
                }
                SKILL_TOOL => (!skills.is_empty()).then(Scope::default),
                _ if traits.attached && key.delegate.is_none() => Scope::of(name, None, &denied),
                _ => Scope::of(name, list_for(spec, definition, allowed), &denied),
            };
            Some(Grant {
                spec: spec.clone(),
                delegation: None,
                scope: scope.filter(enforced)?,
                ceiling,
                gate,
            })
        };
        let mut grants: Vec<Grant> = self.offer.tools.iter().filter_map(port_grant).collect();

        let spawning = Scope::of("Agent", allowed, &denied).filter(|_| key.may_delegate);
        let may_spawn = |name: &str| spawning.as_ref().is_some_and(|it| it.allows(lists(name)));
        let delegates = self.catalog.delegates.iter();
        let spawnable: Vec<_> = delegates.filter(|it| may_spawn(&it.name)).cloned().collect();
        let may_fork = !self.catalog.roster && may_spawn(FORK);
        let menu =
            SpawnMenu { definitions: &spawnable, fork: may_fork, models: &self.catalog.models };

        let (is_delegate, spawns) = (key.delegate.is_some(), may_fork || !spawnable.is_empty());
        let has_shell = grants.iter().any(|grant| *grant.spec.name == *SHELL_TOOL);
        let is_free = |(_, name): &(_, &str)| self.offer.tools.iter().all(|it| *it.name != **name);
        let schedules = !key.for_step && self.lets_agents_schedule();
        for (tool, name) in
            DelegationTool::all().chain(DelegationTool::replaceable().filter(is_free))
        {
            let (useful, unlisted) = match tool {
                DelegationTool::Agent => (spawns, false),
                DelegationTool::SendMessage => (!key.for_step || spawns || key.team, is_delegate),
                DelegationTool::AskParent => (is_delegate && !key.for_step, true),
                DelegationTool::AskUser => (marks.questions && !is_delegate, true),
                DelegationTool::CronCreate
                | DelegationTool::CronList
                | DelegationTool::CronDelete => (schedules, false),
                DelegationTool::TaskStop if has_shell => (true, true),
                DelegationTool::TaskStop | DelegationTool::AgentManage => {
                    (key.may_delegate || key.team, false)
                }
                board => (board.is_board() && key.team, is_delegate),
            };
            let scope = Scope::of(name, allowed.filter(|_| !unlisted), &denied);
            let enforced = |scope: &Scope| tool == DelegationTool::Agent || scope.is_whole();
            if let Some(scope) = scope.filter(|scope| useful && enforced(scope)) {
                let spec = Arc::new(tool.spec(name, menu));
                let gate = marks.gate_of_delegation(name);
                grants.push(Grant { spec, delegation: Some(tool), scope, ceiling: None, gate });
            }
        }

        let specs: Arc<[_]> = grants.iter().map(|grant| grant.spec.clone()).collect();
        Profile {
            definition: definition.clone(),
            system: system::of_definition(definition, &skills, &specs, &self.catalog).into(),
            specs,
            grants,
            spawnable,
            may_fork,
            skills,
            denials,
            private_files: self.offer.private_files.clone(),
            denied_the_marked: None,
            as_editor: None,
            key,
        }
    }

    /// The rules for the calls that the host allows, or lets a person approve.
    fn permitted(&self) -> Vec<ToolRule> {
        [&self.catalog.ceiling, &self.catalog.marks.offer]
            .into_iter()
            .flat_map(|it| readable_rules(it))
            .collect()
    }

    /// If not, no worktree would hold work, and a tool for that would only cost tokens.
    fn lets_files_change(&self) -> bool {
        let changes = |rule: &ToolRule| {
            rule.names(SHELL_TOOL) || EDITING_TOOLS.iter().any(|it| rule.names(it))
        };
        self.catalog.asks || self.permitted().iter().any(changes)
    }

    /// A schedule spends with nobody watching, so `*` does not stand for it.
    fn lets_agents_schedule(&self) -> bool {
        let [create, ..] = SCHEDULE_TOOLS;
        self.permitted()
            .iter()
            .any(|rule| rule.names(create) && rule.name() != "*" && rule.pattern().is_none())
    }

    /// What an agent of a definition is denied, with a list for each source. A denial that cannot be read
    /// denies all.
    pub fn denials(&self, definition: &Definition) -> Vec<Vec<ToolRule>> {
        let denial = |text: &String| text.parse().or_else(|_| "*".parse()).ok();
        let stored = &self.catalog.denied;
        let added = self.offer.denied.iter().filter(|list| !stored.contains(list));
        let lists = [&definition.denied_tools].into_iter().chain(stored).chain(added);
        lists.map(|list| list.iter().filter_map(denial).collect()).collect()
    }
}

/// A list that names either tool already says which files the agent may change.
fn with_editing_tools(definition: &Definition) -> Arc<Definition> {
    let mut editor = definition.clone();
    let edits = |rule: &ToolRule| EDITING_TOOLS.iter().any(|tool| rule.names(tool));
    if let Some(tools) = editor.tools.as_mut().filter(|it| !readable_rules(it).iter().any(edits)) {
        tools.extend(EDITING_TOOLS.map(String::from));
    }
    Arc::new(editor)
}

/// The list that decides whether a definition has a tool. `None` lets it through.
fn list_for<'a>(
    spec: &ToolSpec,
    definition: &Definition,
    allowed: Option<&'a [ToolRule]>,
) -> Option<&'a [ToolRule]> {
    let Some(server) = &spec.traits.server else { return allowed };
    if definition.mcp_servers.iter().any(|name| plain_name(name) == **server) {
        // Declaring a server gives all its tools, unless the list picks among them.
        let prefix = format!("mcp__{server}__");
        allowed.filter(|rules| rules.iter().any(|rule| rule.name().starts_with(&prefix)))
    } else if spec.traits.private || allowed.is_none() && !definition.mcp_servers.is_empty() {
        Some(&[])
    } else {
        allowed
    }
}

fn readable_rules(texts: &[String]) -> Vec<ToolRule> {
    texts.iter().filter_map(|text| text.parse().ok()).collect()
}

/// Whether a pattern such as the `a, b` of `Agent(a, b)` lists `name`.
pub(crate) fn lists(name: &str) -> impl Fn(&str) -> bool {
    move |pattern| pattern.split(',').any(|entry| entry.trim().eq_ignore_ascii_case(name))
}

/// Only what tells one from another, since every agent has one and their prompts are long.
impl std::fmt::Debug for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tools: Vec<_> = self.specs.iter().map(|it| &it.name).collect();
        f.debug_struct("Profile")
            .field("definition", &self.definition.name)
            .field("tools", &tools)
            .finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Profiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Profiles").finish_non_exhaustive()
    }
}
