//! Describing an MCP server, in code or as `.mcp.json` does.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::Diagnostic;
use crate::Error;
use crate::support::text_file;
use crate::support::variables::expand;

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

/// An MCP server, whose tools are named `mcp__SERVER__TOOL`.
///
/// It is started with the runtime's first session, shared by every agent, started again if it dies,
/// and ended with the runtime. It runs outside the sandbox, without the providers' keys.
///
/// ```
/// # use deputize::{Runtime, mcp::McpServer};
/// let files = McpServer::stdio("npx", ["@modelcontextprotocol/server-filesystem", "."]);
/// let builder = Runtime::builder().mcp_server("files", files).allow("mcp__files");
/// ```
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct McpServer {
    pub(crate) transport: Transport,
    /// Environment variables for a program, and headers for a URL.
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) startup_timeout: Duration,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Transport {
    Stdio { program: String, arguments: Vec<String> },
    Http { url: String },
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    url: Option<String>,
    #[serde(default)]
    args: Vec<Value>,
    #[serde(default)]
    env: BTreeMap<String, Value>,
    #[serde(default)]
    headers: BTreeMap<String, Value>,
}

impl McpServer {
    /// A program that speaks MCP on its standard input and output. It runs in the runtime's workspace.
    pub fn stdio(
        program: impl Into<String>,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::new(Transport::Stdio {
            program: program.into(),
            arguments: arguments.into_iter().map(Into::into).collect(),
        })
    }

    /// A server that speaks streamable HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self::new(Transport::Http { url: url.into() })
    }

    /// Sets an environment variable of a [program](Self::stdio).
    pub fn env(mut self, variable: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(variable.into(), value.into());
        self
    }

    /// Sets a header of each request to an [HTTP server](Self::http).
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env(name, value)
    }

    /// Sets how long it may take to start and list its tools. The default is 30 seconds.
    pub fn startup_timeout(self, startup_timeout: Duration) -> Self {
        Self { startup_timeout, ..self }
    }

    /// The words of its command line that may be the file which is run: the program, and its first
    /// argument that is not an option.
    pub(crate) fn programs(&self) -> impl Iterator<Item = &String> {
        let words = match &self.transport {
            Transport::Stdio { program, arguments } => {
                [Some(program), arguments.iter().find(|argument| !argument.starts_with('-'))]
            }
            Transport::Http { .. } => [None; 2],
        };
        words.into_iter().flatten()
    }

    fn new(transport: Transport) -> Self {
        Self { transport, settings: BTreeMap::new(), startup_timeout: Duration::from_secs(30) }
    }

    /// From one entry of `mcpServers`.
    pub(crate) fn from_entry(name: &str, entry: &Value) -> Result<Self, String> {
        let read = || {
            let entry = Entry::deserialize(entry).map_err(|error| error.to_string())?;
            let text = |value: &Value| value.as_str().map_or_else(|| Ok(value.to_string()), expand);
            let (server, settings) = match (entry.command, entry.url) {
                _ if entry.kind.is_some_and(|kind| kind.eq_ignore_ascii_case("sse")) => {
                    return Err(
                        "the old SSE transport is not supported; use its streamable HTTP URL"
                            .into(),
                    );
                }
                (Some(command), None) => (
                    Self::stdio(
                        expand(&command)?,
                        entry.args.iter().map(text).collect::<Result<Vec<_>, _>>()?,
                    ),
                    entry.env,
                ),
                (None, Some(url)) => (Self::http(expand(&url)?), entry.headers),
                _ => return Err("it needs either a command or a url".into()),
            };
            settings
                .iter()
                .try_fold(server, |server, (name, value)| Ok(server.env(name, text(value)?)))
        };
        read().map_err(|cause: String| format!("the MCP server {name:?} cannot be used: {cause}"))
    }
}

/// Its arguments, URL and settings may hold secrets.
impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").finish_non_exhaustive()
    }
}

/// The servers of a `.mcp.json`, with or without its `mcpServers` wrapper.
pub(crate) fn read_servers(path: &Path) -> Result<Vec<(String, McpServer)>, Error> {
    let refuse =
        |line, message: String| Error::File(Box::new(Diagnostic::error(path, line, message)));
    let text = text_file::read(path).map_err(|error| refuse(None, error.to_string()))?;
    let file: Value = serde_json::from_str(&text)
        .map_err(|error| refuse(Some(error.line()), error.to_string()))?;
    let entries = file.get("mcpServers").unwrap_or(&file).as_object();
    let entries = entries
        .ok_or_else(|| refuse(None, "it must be an object with a key for each server".into()))?;
    let server = |(name, entry): (&String, &Value)| {
        let line = || {
            text.lines().position(|line| line.contains(&format!("{name:?}"))).map(|index| index + 1)
        };
        Ok((
            name.clone(),
            McpServer::from_entry(name, entry).map_err(|message| refuse(line(), message))?,
        ))
    };
    entries.iter().map(server).collect()
}
