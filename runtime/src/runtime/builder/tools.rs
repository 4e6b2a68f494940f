//! The part of the builder that says which tools there are, and what agents may do with them.

use std::path::{Path, PathBuf};

use crate::definition::mcp_server::{self, McpServer};
use crate::tool::Sandbox;
use crate::tool::hook::Hook;
use crate::{RuntimeBuilder, Tool};

impl RuntimeBuilder {
    /// Adds a tool, whose calls need no approval. It replaces any built-in one of the same name.
    ///
    /// The built-in coordinator cannot call it, and must delegate, unless
    /// [`coordinator_calls_tools`](Self::coordinator_calls_tools) is set.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.own.push(tool);
        self
    }

    /// Lets the built-in coordinator call the [tools](Self::tool) that the host adds, and those of its
    /// [MCP servers](Self::mcp_server) that are allowed. A coordinator of your own has a list of its own.
    pub fn coordinator_calls_tools(mut self, calls: bool) -> Self {
        self.tools.coordinator_calls = calls;
        self
    }

    /// Leaves out every built-in tool that reaches the workspace: `Read`, `Glob`, `Grep`, `Write`, `Edit`,
    /// `Bash` and worktrees. The delegates `Explore` and `Plan` go with them.
    pub fn without_file_tools(mut self) -> Self {
        self.tools.no_files = true;
        self
    }

    /// Raises the ceiling: lets agents call a tool, such as `Edit` or `mcp__tracker`, or make the
    /// calls that fit a pattern, such as `Bash(git diff:*)`. By default they can only read.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.tools.allowed.push(rule.into());
        self
    }

    /// Forbids every agent a tool, or the calls that fit a pattern, such as `Read(*.pem)`. A denial
    /// wins over every allowance and approval. A session keeps the denials that it began with, and
    /// obeys those of the runtime that resumes it too.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.tools.denied.push(rule.into());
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

    /// Runs commands in the host's own way, in place of the built-in sandbox.
    #[cfg(feature = "commands")]
    pub fn command_runner(mut self, runner: impl crate::tool::CommandRunner) -> Self {
        self.tools.runner = Some(std::sync::Arc::new(runner));
        self
    }

    /// Lets `WebFetch` reach a private or loopback host, written as it is in URLs.
    pub fn allow_private_host(mut self, host: impl Into<String>) -> Self {
        self.tools.private_hosts.push(host.into());
        self
    }

    /// Gives agents `WebSearch` on this engine, once that is [allowed](Self::allow).
    #[cfg(feature = "web")]
    pub fn web_search(mut self, engine: impl crate::tool::SearchEngine) -> Self {
        let variable = engine.key_variable().map(String::from);
        self.tools.search = Some((crate::tool::search_tool(engine), variable));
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
        let mut warnings = Vec::new();
        let servers =
            mcp_server::read_servers(path.as_ref(), &mut warnings).unwrap_or_else(|error| {
                self.refused.get_or_insert(error);
                Vec::new()
            });
        for warning in warnings {
            self.files.report(warning);
        }
        servers.into_iter().fold(self, |builder, (name, server)| builder.mcp_server(name, server))
    }
}
