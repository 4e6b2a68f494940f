//! The Model Context Protocol: tools from other programs.

#[cfg(feature = "mcp")]
mod client;
mod config;

#[cfg(feature = "mcp")]
pub(crate) use self::client::Client;
pub use self::config::McpServer;
pub(crate) use self::config::read_servers;

/// A server as a file describes it, or what is wrong with that.
pub(crate) type McpEntry = Result<McpServer, String>;

/// How the names of a server's tools begin.
pub(crate) fn prefix(server: &str) -> String {
    format!("mcp__{server}__")
}

/// A name with only the characters that every provider takes in a tool's.
pub(crate) fn plain(name: &str) -> String {
    name.trim().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
