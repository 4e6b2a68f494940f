//! All the tools of a runtime, behind its permissions: those that are built in, the host's, and those of
//! MCP servers, which are known only once the servers have started.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use deputize_actors::actor::Ports;
use deputize_actors::profile::{Offer, Profiles};
use deputize_actors::protocol::{ASK_USER, GitState, Marks, ModelChange, ToolRule, WORKTREE_TOOL};

#[cfg(feature = "mcp")]
use super::mcp;
#[cfg(feature = "commands")]
use super::worktree::GitWorktrees;
use super::{Permissions, Sandbox, WEB_SEARCH, builtin};
use crate::definition::mcp_server::{self, McpServer};
use crate::definition::{fault_of_rule, marks_with_alike_tools, with_alike_tools};
#[cfg(feature = "commands")]
use crate::support::process::{CommandRunner, Confinement, Launcher, Shell};
use crate::{Error, Tool};

/// What every session may use without the host's saying so.
const DEFAULT_CEILING: [&str; 4] = ["Read", "Glob", "Grep", "Skill"];

const FILE_TOOLS: [&str; 7] = ["Read", "Glob", "Grep", "Write", "Edit", "Bash", WORKTREE_TOOL];

/// What the host said about tools.
#[derive(Debug, Default)]
pub(crate) struct ToolSettings {
    pub(crate) own: Vec<Tool>,
    pub(crate) allowed: Vec<String>,
    pub(crate) denied: Vec<String>,
    /// A list for each file. These may name tools that the runtime does not have.
    pub(crate) denied_by_files: Vec<Vec<String>>,
    pub(crate) asked: Vec<String>,
    /// From files. These may name tools that the runtime does not have, and each says whether it is trusted.
    pub(crate) asked_by_files: Vec<(String, bool)>,
    pub(crate) questions: bool,
    pub(crate) no_files: bool,
    pub(crate) coordinator_calls: bool,
    pub(crate) sandbox: Sandbox,
    #[cfg(feature = "commands")]
    pub(crate) runner: Option<Arc<dyn CommandRunner>>,
    pub(crate) private_hosts: Vec<String>,
    pub(crate) worktrees: Option<PathBuf>,
    /// `WebSearch`, and the variable that holds its engine's key.
    pub(crate) search: Option<(Tool, Option<String>)>,
    /// Each with whether it is only for the definitions that declare it.
    pub(crate) servers: BTreeMap<String, (McpServer, bool)>,
}

impl ToolSettings {
    /// The name of every tool, where a server's are `mcp__server__*`.
    pub(crate) fn names(&self) -> Vec<String> {
        let search = self.search.iter().map(|(tool, _)| tool);
        let own = self.own.iter().chain(search).map(|tool| tool.spec().name.to_string());
        let servers = self.servers.keys().map(|server| mcp_server::prefix(server) + "*");
        let built_in = builtin::NAMES.iter().filter(|name| self.keeps(name));
        built_in.map(ToString::to_string).chain(own).chain(servers).collect()
    }

    /// The rules that give the built-in coordinator the host's tools, if it is to have them.
    pub(crate) fn for_coordinator(&self) -> Vec<String> {
        let own = self.own.iter().map(|tool| tool.spec().name.to_string());
        let shared = self.servers.iter().filter(|(_, (_, private))| !private);
        let servers = shared.map(|(server, _)| mcp_server::prefix(server) + "*");
        own.chain(servers).filter(|_| self.coordinator_calls).collect()
    }

    fn keeps(&self, built_in: &str) -> bool {
        !(self.no_files && FILE_TOOLS.contains(&built_in))
    }

    /// The rules for the calls that need no approval. Adding a tool is the host's leave to call it.
    pub(crate) fn ceiling(&self) -> Result<Vec<String>, Error> {
        self.check("allow", &self.allowed)?;
        let own = self.own.iter().map(|tool| tool.spec().name.to_string());
        // A session keeps its ceiling, so a runtime that has the file tools cannot give them to it on a resume.
        let usual = DEFAULT_CEILING.into_iter().filter(|it| self.keeps(it)).map(String::from);
        Ok(usual.chain(own).chain(self.allowed.clone()).collect())
    }

    /// The rules for the calls that no agent may make, with a list for each source.
    pub(crate) fn denials(&self) -> Result<Vec<Vec<String>>, Error> {
        self.check("deny", &self.denied)?;
        let lists = [&self.denied].into_iter().chain(&self.denied_by_files);
        Ok(lists.filter(|list| !list.is_empty()).cloned().map(with_alike_tools).collect())
    }

    /// The rules for the calls that need a person.
    pub(crate) fn marks(&self) -> Result<Marks, Error> {
        self.check("ask about", &self.asked)?;
        let all = self
            .asked
            .iter()
            .map(|rule| (rule, true))
            .chain(self.asked_by_files.iter().map(|(rule, trusted)| (rule, *trusted)));
        let offer: Vec<String> =
            all.clone().filter(|(_, trusted)| *trusted).map(|(rule, _)| rule.clone()).collect();
        let questions =
            self.questions || offer.iter().any(|rule| rule.trim().eq_ignore_ascii_case(ASK_USER));
        Ok(Marks {
            ask: marks_with_alike_tools(all.map(|(rule, _)| rule.clone()).collect()),
            offer,
            questions,
        })
    }

    fn check(&self, verb: &str, rules: &[String]) -> Result<(), Error> {
        let names = self.names();
        rules.iter().try_for_each(|rule| match fault_of_rule(verb, rule, &names) {
            Some(_) if rule.trim().eq_ignore_ascii_case(WEB_SEARCH) => {
                let cause = "it needs an engine; set one under [search] in a config file".into();
                if verb == "deny" { Ok(()) } else { Err(Error::Tool { tool: rule.clone(), cause }) }
            }
            Some(_)
                if verb != "allow"
                    && rule.parse::<ToolRule>().is_ok_and(|it| {
                        FILE_TOOLS.iter().any(|tool| !self.keeps(tool) && it.names(tool))
                    }) =>
            {
                Ok(())
            }
            Some(cause) => Err(Error::Tool { tool: rule.clone(), cause }),
            None => Ok(()),
        })
    }
}

/// The tools at one moment.
#[derive(Debug)]
pub(crate) struct Toolset {
    pub(crate) ports: Arc<Ports>,
    pub(crate) offer: Offer,
    /// On the servers that failed to start.
    pub(crate) warnings: Vec<String>,
    /// For the runtime's usual coordinator, shared by all its sessions.
    pub(crate) usual: OnceLock<Arc<Profiles>>,
}

impl Toolset {
    pub(super) fn new(ports: Ports, offer: Offer, warnings: Vec<String>) -> Arc<Self> {
        let tools = ports.tools.values().map(|tool| tool.spec().clone()).collect();
        Arc::new(Self {
            ports: Arc::new(ports),
            offer: Offer { tools, ..offer },
            warnings,
            usual: OnceLock::new(),
        })
    }

    /// All that a session must know to use a model. `None` if sessions cannot choose theirs.
    pub(crate) fn change_to(&self, model: String) -> Option<Result<ModelChange, Error>> {
        let change = self.ports.directory.as_ref()?.change_to(&model);
        Some(change.map_err(|cause| Error::Model { model, cause }))
    }
}

#[derive(Debug)]
pub(crate) struct Toolbox {
    pub(crate) permissions: Arc<Permissions>,
    /// For the checks of a suite, and of the machine.
    #[cfg(feature = "harness")]
    pub(crate) shell: Shell,
    #[cfg(feature = "commands")]
    pub(crate) worktrees: GitWorktrees,
    #[cfg(not(feature = "mcp"))]
    without_servers: Arc<Toolset>,
    #[cfg(feature = "mcp")]
    servers: Arc<mcp::Servers>,
}

impl Toolbox {
    /// Adds the tools to `ports` and `offer`. `secrets` are the variables that no child process may see.
    pub(crate) fn new(
        settings: ToolSettings,
        permissions: Arc<Permissions>,
        mut ports: Ports,
        offer: Offer,
        mut secrets: Vec<String>,
        workspace: &Arc<Path>,
    ) -> Result<Self, Error> {
        super::check(&settings.own)?;
        let mut tools = builtin::for_files();
        #[cfg(feature = "web")]
        tools.push(builtin::for_the_web(settings.private_hosts));
        if let Some((search, variable)) = settings.search {
            tools.push((search, None));
            secrets.extend(variable);
        }
        #[cfg(feature = "commands")]
        let (shell, worktrees) = {
            let launcher = Launcher::new(secrets, workspace, &settings.sandbox);
            let mut confinement = Confinement::new(settings.sandbox);
            confinement.hidden.extend_from_slice(&offer.private_files);
            let shell = Shell { launcher, confinement, runner: settings.runner };
            let worktrees = GitWorktrees::new(&shell, settings.worktrees);
            tools.push(builtin::for_commands(shell.clone(), worktrees.clone()));
            if !settings.no_files {
                ports.worktrees = Some(Arc::new(worktrees.clone()));
            }
            (shell, worktrees)
        };
        #[cfg(all(feature = "commands", not(any(feature = "harness", feature = "mcp"))))]
        drop(shell);
        #[cfg(not(feature = "mcp"))]
        if let Some(server) = settings.servers.into_keys().next() {
            let _ = workspace;
            return Err(Error::Tool {
                tool: mcp_server::prefix(&server),
                cause: "deputize was built without its `mcp` feature".into(),
            });
        }
        #[cfg(not(feature = "commands"))]
        drop(secrets);

        tools.retain(|(tool, _)| !(settings.no_files && FILE_TOOLS.contains(&&*tool.spec().name)));
        tools.extend(settings.own.into_iter().map(|tool| (tool, None)));
        let checked = |(tool, check): builtin::CheckedTool| {
            (tool.spec().name.clone(), permissions.tool(tool, check))
        };
        ports.tools = tools.into_iter().map(checked).collect();
        #[cfg(feature = "commands")]
        if !settings.no_files {
            let (name, tool) =
                checked((super::worktree::tool(worktrees.clone(), ports.tools.values()), None));
            ports.tools.entry(name).or_insert(tool);
        }
        let without_servers = Toolset::new(ports, offer, Vec::new());
        Ok(Self {
            #[cfg(feature = "harness")]
            shell: shell.clone(),
            #[cfg(feature = "mcp")]
            servers: mcp::Servers::new(
                settings.servers,
                without_servers,
                permissions.clone(),
                (&shell.launcher, workspace, &worktrees.residents),
            ),
            permissions,
            #[cfg(feature = "commands")]
            worktrees,
            #[cfg(not(feature = "mcp"))]
            without_servers,
        })
    }
}

impl Toolbox {
    /// The state of the checkout that holds a folder, if git can say.
    #[cfg(feature = "commands")]
    pub(crate) async fn git_state(&self, folder: &Path) -> Option<GitState> {
        self.worktrees.state_of(folder).await
    }

    #[cfg(not(feature = "commands"))]
    #[expect(clippy::unused_self, reason = "no program can be run")]
    pub(crate) fn git_state(&self, _: &Path) -> impl Future<Output = Option<GitState>> {
        std::future::ready(None)
    }
}

#[cfg(not(feature = "mcp"))]
impl Toolbox {
    pub(crate) fn toolset(&self) -> impl Future<Output = Arc<Toolset>> {
        std::future::ready(self.without_servers.clone())
    }

    #[expect(clippy::unused_self, reason = "there are no servers")]
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        std::future::ready(())
    }
}

#[cfg(feature = "mcp")]
impl Toolbox {
    /// The tools for a new session.
    pub(crate) async fn toolset(&self) -> Arc<Toolset> {
        self.servers.toolset().await
    }

    pub(crate) async fn server_statuses(&self) -> Vec<mcp::McpStatus> {
        self.servers.statuses().await
    }

    pub(crate) fn server(&self, name: &str) -> Result<(String, McpServer), Error> {
        self.servers.find(name)
    }

    /// Ends every server. Dropping the future kills them at once.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        let (closing, copies) =
            (self.servers.close(), self.worktrees.residents.evict(Path::new("")));
        async { drop(tokio::join!(closing, copies)) }
    }
}
