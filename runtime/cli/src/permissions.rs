//! The flags that say what agents may do, and what the runtime may reach.

use std::path::PathBuf;

use deputize::recipe::{Permissions, Recipe};
use deputize::{Config, Error, RuntimeBuilder};

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Permissions")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct PermissionFlags {
    /// Let agents use a tool, such as Edit, mcp__tracker or 'Bash(git diff:*)' (repeatable)
    ///
    /// By default they can only read. On a terminal, any other call asks first.
    #[arg(long, value_name = "TOOL")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    allow: Vec<String>,
    /// Forbid a tool or some calls, such as 'Read(*.pem)', whatever allows them (repeatable)
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
    /// Have a person approve a tool or some calls, such as Agent or 'Bash(git push:*)' (repeatable)
    ///
    /// With no terminal the call waits in the journal, and the exit status is 3. The rule
    /// AskUserQuestion lets the coordinator ask questions that wait in the same way.
    #[arg(long, value_name = "RULE")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    ask: Vec<String>,
    /// Run a shell command when a call or a question begins to wait; it reads the request as JSON
    #[arg(long, value_name = "COMMAND")]
    notify: Option<String>,
    /// Start the MCP servers of a .mcp.json (repeatable); their tools need --allow too
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    /// Let commands use the network
    #[arg(long)]
    allow_network: bool,
    /// Let commands use Unix sockets, those of this machine's services included
    #[arg(long)]
    allow_unix_sockets: bool,
    /// Let commands write under a folder outside the workspace (repeatable)
    #[arg(long, value_name = "DIR")]
    allow_write: Vec<PathBuf>,
    /// Let pages be fetched from a private or loopback host (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_private_host: Vec<String>,
    /// Run commands with no sandbox, able to do all that you can
    #[arg(long)]
    no_sandbox: bool,
    /// Also hide credential folders and variables from commands, and bound their memory and processes
    #[arg(long, conflicts_with = "no_sandbox")]
    strict_sandbox: bool,
}

impl From<PermissionFlags> for Permissions {
    fn from(flags: PermissionFlags) -> Self {
        let mut permissions = Self::default();
        permissions.allow = flags.allow;
        permissions.deny = flags.deny;
        (permissions.ask, permissions.notify) = (flags.ask, flags.notify);
        permissions.mcp_config = flags.mcp_config;
        permissions.allow_network = flags.allow_network;
        permissions.allow_write = flags.allow_write;
        permissions.allow_private_host = flags.allow_private_host;
        permissions.no_sandbox = flags.no_sandbox;
        permissions.strict_sandbox = flags.strict_sandbox;
        permissions.allow_unix_sockets = flags.allow_unix_sockets;
        permissions
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct AccessFlags {
    /// Send the model's requests to this server; a key is then optional
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,

    /// A config file to trust [default: the workspace's deputize.toml, which cannot set a base URL]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}

impl AccessFlags {
    /// What sets up a runtime that only calls models, and so takes nothing from the workspace.
    pub(crate) fn for_models(
        self,
    ) -> Result<impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync, Error> {
        let config = self.config.map(Config::load).transpose()?;
        Ok(move |builder: RuntimeBuilder| {
            let builder = config
                .iter()
                .cloned()
                .fold(builder, RuntimeBuilder::config)
                .provider_variables(true);
            self.base_url.iter().fold(builder, RuntimeBuilder::base_url)
        })
    }

    /// Changes what was given, and leaves the rest.
    pub(crate) fn apply(self, recipe: &mut Recipe) {
        self.config.iter().for_each(|path| recipe.trust(path));
        let access = &mut recipe.access;
        access.base_url = self.base_url.or(access.base_url.take());
        access.config = self.config.or(access.config.take());
    }
}

/// What a resume can change in its session's recipe.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct ResumeFlags {
    #[command(flatten)]
    access: AccessFlags,
    /// Forbid more, beside what the session began with (repeatable)
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
    /// Have a person approve more, beside what the session began with (repeatable)
    #[arg(long, value_name = "RULE")]
    ask: Vec<String>,
    /// Trust a .mcp.json as it is now, and start its servers (repeatable)
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    /// Trust the MCP servers of a folder of agents as they are now (repeatable)
    #[arg(long, value_name = "DIR")]
    agents: Vec<PathBuf>,
}

impl ResumeFlags {
    /// `None` if `permissions` has a flag that a resume does not.
    pub(crate) fn out_of(
        access: AccessFlags,
        agents: Vec<PathBuf>,
        mut permissions: PermissionFlags,
    ) -> Option<Self> {
        use std::mem::take;
        let (deny, ask, mcp_config) = (
            take(&mut permissions.deny),
            take(&mut permissions.ask),
            take(&mut permissions.mcp_config),
        );
        (permissions == PermissionFlags::default()).then_some(Self {
            access,
            deny,
            ask,
            mcp_config,
            agents,
        })
    }

    pub(crate) fn apply(self, recipe: &mut Recipe) {
        self.access.apply(recipe);
        self.mcp_config.iter().chain(&self.agents).for_each(|path| recipe.trust(path));
        recipe.permissions.deny.extend(self.deny);
        recipe.permissions.ask.extend(self.ask);
        recipe.permissions.mcp_config.extend(self.mcp_config);
        recipe.agents.extend(self.agents);
    }
}
