//! The flags that say what agents may do.

use std::path::PathBuf;

use deputize::RuntimeBuilder;
use deputize::tool::Sandbox;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args, Serialize, Deserialize)]
#[serde(default)]
#[command(next_help_heading = "Permissions")]
pub(crate) struct Permissions {
    /// Let agents use a tool, such as Edit, mcp__tracker or 'Bash(git diff:*)' (repeatable)
    ///
    /// By default they can only read. On a terminal, any other call asks first.
    #[arg(long, value_name = "TOOL")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    allow: Vec<String>,
    /// Start the MCP servers of a .mcp.json (repeatable); their tools need --allow too
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    /// Let commands use the network
    #[arg(long)]
    allow_network: bool,
    /// Let commands write under a folder outside the workspace (repeatable)
    #[arg(long, value_name = "DIR")]
    allow_write: Vec<PathBuf>,
    /// Let pages be fetched from a private or loopback host (repeatable)
    #[arg(long, value_name = "HOST")]
    allow_private_host: Vec<String>,
    /// Run commands with no sandbox, able to do all that you can
    #[arg(long)]
    no_sandbox: bool,
}

impl Permissions {
    pub(crate) fn apply(&self, mut builder: RuntimeBuilder) -> RuntimeBuilder {
        let sandbox = match (self.no_sandbox, self.allow_network) {
            (true, _) => Sandbox::off(),
            (false, true) => Sandbox::new().network(),
            (false, false) => Sandbox::new(),
        };
        builder = builder.sandbox(self.allow_write.iter().fold(sandbox, Sandbox::writable));
        builder = self.allow.iter().fold(builder, RuntimeBuilder::allow);
        builder = self.mcp_config.iter().fold(builder, RuntimeBuilder::mcp_config);
        self.allow_private_host.iter().fold(builder, RuntimeBuilder::allow_private_host)
    }

    pub(crate) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.mcp_config.iter_mut().chain(&mut self.allow_write)
    }
}
