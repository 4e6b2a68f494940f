//! The part of a runtime that is about its MCP servers.

use crate::tool::mcp::{LoginRequest, McpStatus};
use crate::{Error, Runtime};

impl Runtime {
    /// How each MCP server stands, and its tools. This starts them, as a first session would.
    pub async fn mcp_servers(&self) -> Vec<McpStatus> {
        self.inner.toolbox.server_statuses().await
    }

    /// Begins to log a person in to an MCP server with OAuth. Their browser comes back to `redirect`.
    pub fn mcp_login(&self, server: &str, redirect: impl Into<String>) -> LoginRequest {
        LoginRequest::new(self.inner.toolbox.server(server), redirect.into())
    }

    /// Forgets the login to an MCP server, and says whether there was one.
    pub fn mcp_logout(&self, server: &str) -> Result<bool, Error> {
        LoginRequest::log_out(self.inner.toolbox.server(server)?)
    }
}
