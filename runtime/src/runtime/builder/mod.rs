//! Describing a runtime, and checking the description.

mod models;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use deputize_actors::actor::{Clock, Ports};
use deputize_actors::port::DynJournal;
use deputize_actors::protocol::Models;
use parking_lot::Mutex;

use super::session::workspace;
use super::workflow::Contexts;
use super::{Inner, SessionDefaults};
use crate::definition::mcp_server::{self, McpServer};
use crate::definition::{AgentFolder, CoordinatorChoice, Files, Skill, Teams, check_definition};
use crate::journal::Journal;
use crate::model::ModelSettings;
use crate::support::toml_file::TomlFile;
use crate::tool::hook::{Approval, Hook, ToolUse};
use crate::tool::{Permissions, Sandbox, ToolSettings, Toolbox};
use crate::{Config, Definition, Error, Limits, Runtime, Tool};

/// Describes a [`Runtime`]. Where two calls set one thing, the later wins.
#[derive(Debug, Default)]
#[must_use = "a builder does nothing until it is built"]
pub struct RuntimeBuilder {
    pub(crate) models: ModelSettings,
    pub(crate) coordinator: CoordinatorChoice,
    pub(crate) limits: Limits,
    pub(crate) team: bool,
    pub(crate) files: Files,
    pub(crate) config: TomlFile,
    /// The first setting that was refused. It is reported by `build`, so that calls can chain.
    pub(crate) refused: Option<Error>,
    definitions: Vec<Definition>,
    skills: Vec<Skill>,
    folders: Vec<AgentFolder>,
    tools: ToolSettings,
    permissions: Permissions,
    contexts: Contexts,
    journal: Option<Arc<dyn DynJournal>>,
    pub(crate) workspace: Option<PathBuf>,
    /// What every session is started with.
    pub(super) labels: BTreeMap<String, String>,
    seed: Option<u64>,
    trace_content: bool,
    /// Set by a simulation, so that its log is the same on any day and in any folder.
    pub(crate) clock: Option<Clock>,
}

impl RuntimeBuilder {
    /// Adds a definition. It replaces any built-in one, or any file's, of the same name.
    pub fn agent(mut self, definition: Definition) -> Self {
        self.definitions.push(definition);
        self
    }

    /// Has the agents of a definition fetch context for each request that a workflow gives them.
    /// `fetch` gets the request. What it gives is sent along, and is not stored in the shared memory.
    pub fn agent_context<E: std::fmt::Display, F>(
        mut self,
        definition: &str,
        fetch: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
    {
        self.contexts.add(definition, fetch);
        self
    }

    /// Adds a skill, for the definitions that list it.
    pub fn skill(mut self, skill: Skill) -> Self {
        self.skills.push(skill);
        self
    }

    /// Loads an agent file, or every agent file and skill under a folder. A broken file stops
    /// nothing: see [`Runtime::files`].
    pub fn agents_from(mut self, path: impl Into<PathBuf>) -> Self {
        self.folders.push(AgentFolder::Named(path.into()));
        self
    }

    /// Loads the agents and skills of a project, from those of its `.claude` and `.deputize`
    /// folders that exist.
    pub fn agents_of_project(mut self, root: impl AsRef<Path>) -> Self {
        self.folders.extend(AgentFolder::of_project(root.as_ref()));
        self
    }

    /// Makes a definition the coordinator: one that is loaded, or else one in the registry, where
    /// `name@version` picks a version.
    pub fn coordinator(mut self, name: impl Into<String>) -> Self {
        self.coordinator = CoordinatorChoice { name: Some(name.into()), roster: None };
        self
    }

    /// Adds a tool, whose calls need no approval. It replaces any built-in one of the same name.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.own.push(tool);
        self
    }

    /// Raises the ceiling: lets agents call a tool, such as `Edit` or `mcp__tracker`, or make the
    /// calls that fit a pattern, such as `Bash(git diff:*)`. By default they can only read.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.tools.allowed.push(rule.into());
        self
    }

    /// Offers agents the tools above the ceiling too, and puts each such call to `approver`, from
    /// whatever depth it comes. Without one, such a call is denied at once.
    pub fn approver<F>(mut self, approver: impl Fn(ToolUse) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Approval> + Send + 'static,
    {
        self.permissions.set_approver(approver);
        self
    }

    /// Adds a hook around every tool call and model call.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.permissions.add_hook(hook);
        self
    }

    /// Sets what commands may reach.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.tools.sandbox = sandbox;
        self
    }

    /// Lets `WebFetch` reach a private or loopback host, written as it is in URLs.
    pub fn allow_private_host(mut self, host: impl Into<String>) -> Self {
        self.tools.private_hosts.push(host.into());
        self
    }

    /// Sets the folder that worktrees are made in. The default is in the user's data directory.
    pub fn worktrees(mut self, folder: impl Into<PathBuf>) -> Self {
        self.tools.worktrees = Some(folder.into());
        self
    }

    /// Adds an MCP server. Its tools are above the ceiling until they are [allowed](Self::allow).
    pub fn mcp_server(mut self, name: impl AsRef<str>, server: McpServer) -> Self {
        self.tools.servers.insert(mcp_server::plain(name.as_ref()), (server, false));
        self
    }

    /// Adds the servers of a `.mcp.json`.
    pub fn mcp_config(mut self, path: impl AsRef<Path>) -> Self {
        let servers = mcp_server::read_servers(path.as_ref()).unwrap_or_else(|error| {
            self.refused.get_or_insert(error);
            Vec::new()
        });
        servers.into_iter().fold(self, |builder, (name, server)| builder.mcp_server(name, server))
    }

    /// Keeps sessions in a journal, so that they can be listed and resumed. Without one, a
    /// session's events are in memory and go when it does.
    pub fn journal(mut self, journal: impl Journal) -> Self {
        self.journal = Some(Arc::new(journal));
        self
    }

    /// Sets the folder that sessions work in. The default is the current directory.
    pub fn workspace(mut self, path: impl Into<PathBuf>) -> Self {
        self.workspace = Some(path.into());
        self
    }

    /// Sets the limits that sessions start with.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Lets any two agents of a session message each other, and gives them a task board.
    pub fn team(mut self, team: bool) -> Self {
        self.team = team;
        self
    }

    /// Puts prompts, replies, and tools' arguments and results in `tracing` spans, which by default
    /// have none.
    pub fn trace_content(mut self, capture: bool) -> Self {
        self.trace_content = capture;
        self
    }

    /// Applies a config file. Calls made after this one win over it.
    pub fn config(self, config: Config) -> Self {
        config.apply(self)
    }

    /// Makes session ids and retry jitter repeat from one run of the program to the next.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Checks all that was said, and reads the files. It starts nothing and sends nothing.
    pub fn build(mut self) -> Result<Runtime, Error> {
        self.refused.take().map_or(Ok(()), Err)?;
        self.limits.validate()?;
        let workspace = match (&self.workspace, self.clock) {
            (None, Some(_)) => Path::new("/simulated").into(),
            (named, _) => workspace(named.as_deref().unwrap_or(Path::new(".")))?,
        };
        self.definitions.iter().try_for_each(check_definition)?;

        let (mut files, definitions, skills) = self.load();
        let (models, permissions) =
            (self.models.resolve(&definitions)?, Arc::new(self.permissions));
        files.cross_check(&self.tools.names(), &models, &skills);
        let (ceiling, secrets) = (self.tools.ceiling()?, self.models.secrets());
        let ports = Ports {
            clock: self.clock,
            trace_content: self.trace_content,
            ..self.models.connect(&models, |model| permissions.model(model))?
        };
        let teams =
            Teams::new(definitions, skills, models).with_ceiling(ceiling, permissions.asks());
        let teams = teams.with_coordinator(self.coordinator, self.journal.is_some())?;

        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(()));
        let inner = Inner {
            toolbox: Toolbox::new(self.tools, permissions, ports, secrets, &workspace)?,
            teams,
            files,
            journal: self.journal,
            defaults: SessionDefaults {
                workspace,
                limits: self.limits,
                team: self.team,
                labels: self.labels,
            },
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            live: Arc::default(),
            workflows: Arc::default(),
            contexts: Arc::new(self.contexts),
        };
        Ok(Runtime { inner: Arc::new(inner) })
    }

    /// Reads the agent files, skills and config, and reports all that is wrong with them. Unlike
    /// [`build`](Self::build), it needs no key and goes on past an error.
    pub fn check(mut self) -> Files {
        let (mut files, definitions, skills) = self.load();
        if let Some(Error::File(diagnostic)) = self.refused {
            files.report(*diagnostic);
        }
        let models = self.models.resolve(&definitions).unwrap_or_else(|error| {
            files.report(self.config.blame(&error));
            Models::default()
        });
        files.cross_check(&self.tools.names(), &models, &skills);

        let teams = Teams::new(definitions, skills, models);
        if let Some(error) = teams.fault_of(&self.coordinator) {
            files.report(self.config.blame(&error));
        }
        files.check_rosters(|name| {
            teams.fault_of(&CoordinatorChoice { name: Some(name.into()), roster: None })
        });
        files
    }

    /// Reads the files, and puts what they define before what the code does.
    fn load(&mut self) -> (Files, Vec<Definition>, Vec<Skill>) {
        let mut files = std::mem::take(&mut self.files);
        files.load(&self.folders);
        for (name, server) in files.servers(&self.folders) {
            self.tools.servers.entry(mcp_server::plain(&name)).or_insert((server, true));
        }
        let definitions = files.definitions().chain(self.definitions.drain(..)).collect();
        let skills = files.skills().iter().cloned().chain(self.skills.drain(..)).collect();
        (files, definitions, skills)
    }
}
