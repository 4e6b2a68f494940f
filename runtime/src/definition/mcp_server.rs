//! Describing an MCP server, in code or as `.mcp.json` does.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use deputize_actors::protocol::plain_name as plain;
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
    pub(crate) call_timeout: Option<Duration>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Transport {
    Stdio {
        program: String,
        arguments: Vec<String>,
    },
    Http {
        url: String,
    },
    Sse {
        url: String,
    },
    /// Its entry in a file has this fault. It keeps its name, so that rules about it are still good.
    Unusable {
        cause: String,
    },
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
    /// For each call, in milliseconds.
    timeout: Option<std::num::NonZeroU64>,
}

const ENTRY_KEYS: [&str; 8] =
    ["type", "command", "url", "args", "env", "headers", "timeout", "description"];

impl McpServer {
    /// A program that speaks MCP on its standard input and output. It runs in the runtime's workspace, and
    /// is started again in the worktree of each isolated agent that calls it.
    pub fn stdio(
        program: impl Into<String>,
        arguments: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::new(Transport::Stdio {
            program: program.into(),
            arguments: arguments.into_iter().map(Into::into).collect(),
        })
    }

    /// A server that speaks streamable HTTP, or failing that, the [older transport](Self::sse).
    pub fn http(url: impl Into<String>) -> Self {
        Self::new(Transport::Http { url: url.into() })
    }

    /// A server that speaks only the older transport, HTTP with server-sent events.
    pub fn sse(url: impl Into<String>) -> Self {
        Self::new(Transport::Sse { url: url.into() })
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

    /// Sets how long one call may take, within `command_timeout`.
    pub fn call_timeout(self, limit: Duration) -> Self {
        Self { call_timeout: Some(limit), ..self }
    }

    /// The same server, which was started in `folder`, for a `copy` of the `workspace`. What it is to work on
    /// moves. Its own code does not, since an agent can change the copy.
    #[cfg(feature = "mcp")]
    pub(crate) fn moved(&self, folder: &Path, workspace: &Path, copy: &Path) -> Self {
        let code: Vec<&String> =
            self.programs().filter(|word| folder.join(word).is_file()).collect();
        let moved = |word: &String| {
            let (option, path) = word
                .split_once('=')
                .filter(|_| word.starts_with('-'))
                .map_or((None, &**word), |(option, path)| (Some(option), path));
            let path = match Path::new(path).strip_prefix(workspace) {
                _ if code.contains(&word) => folder.join(word),
                Ok(inside) => copy.iter().chain(inside).collect(),
                Err(_) => return word.clone(),
            };
            option.map_or_else(
                || path.display().to_string(),
                |option| format!("{option}={}", path.display()),
            )
        };
        let mut server = self.clone();
        if let Transport::Stdio { program, arguments } = &mut server.transport {
            // A bare name is looked for on the `PATH`, whatever the folder holds.
            if program.contains('/') {
                *program = folder.join(&*program).display().to_string();
            }
            arguments
                .iter_mut()
                .chain(server.settings.values_mut())
                .for_each(|word| *word = moved(word));
        }
        server
    }

    /// The words of its command line that may be a file which is run: the program, its first argument that
    /// is not an option, and any that is named as a script is. Others may be its data, which changes.
    pub(crate) fn programs(&self) -> impl Iterator<Item = &String> {
        const SCRIPTS: [&str; 13] =
            ["py", "js", "mjs", "cjs", "ts", "mts", "sh", "rb", "pl", "php", "lua", "jar", "go"];
        let mut words = Vec::new();
        if let Transport::Stdio { program, arguments } = &self.transport {
            let first = arguments.iter().find(|argument| !argument.starts_with('-'));
            let is_script = |word: &String| {
                Path::new(word)
                    .extension()
                    .is_some_and(|it| SCRIPTS.iter().any(|script| it == *script))
            };
            words.push(program);
            words.extend(arguments.iter().filter(|word| Some(*word) == first || is_script(word)));
        }
        words.into_iter()
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn url(&self) -> Option<&str> {
        match &self.transport {
            Transport::Http { url } | Transport::Sse { url } => Some(url),
            Transport::Stdio { .. } | Transport::Unusable { .. } => None,
        }
    }

    fn new(transport: Transport) -> Self {
        Self {
            transport,
            settings: BTreeMap::new(),
            startup_timeout: Duration::from_secs(30),
            call_timeout: None,
        }
    }

    /// From one entry of `mcpServers` in this file.
    pub(crate) fn from_entry(name: &str, entry: &Value, file: &Path) -> Result<Self, String> {
        let plugin = plugin_root(file);
        let expand = |text: &str| {
            let pieces =
                text.split("${CLAUDE_PLUGIN_ROOT}").map(expand).collect::<Result<Vec<_>, _>>();
            pieces.map(|pieces| pieces.join(&plugin.to_string_lossy()))
        };
        let read = || {
            let entry = Entry::deserialize(entry).map_err(|error| error.to_string())?;
            let text = |value: &Value| value.as_str().map_or_else(|| Ok(value.to_string()), expand);
            let (server, settings) = match (entry.command, entry.url) {
                (Some(command), None) => (
                    Self::stdio(
                        expand(&command)?,
                        entry.args.iter().map(text).collect::<Result<Vec<_>, _>>()?,
                    ),
                    entry.env,
                ),
                (None, Some(url))
                    if entry.kind.is_some_and(|it| it.eq_ignore_ascii_case("sse")) =>
                {
                    (Self::sse(expand(&url)?), entry.headers)
                }
                (None, Some(url)) => (Self::http(expand(&url)?), entry.headers),
                _ => return Err("it needs either a command or a url".into()),
            };
            let call_timeout = entry.timeout.map(|it| Duration::from_millis(it.get()));
            let server = Self { call_timeout, ..server };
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

/// The folder of the plugin that a file is in, or else the file's own.
fn plugin_root(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let plugin = file.ancestors().skip(1).find(|folder| folder.join(".claude-plugin").is_dir());
    plugin.or(file.parent()).unwrap_or(&file).into()
}

/// A warning for each key of an entry that means nothing here.
pub(crate) fn unknown_keys(name: &str, entry: &Value) -> Vec<String> {
    let keys = entry.as_object().into_iter().flat_map(serde_json::Map::keys);
    let unknown = keys.filter(|key| !ENTRY_KEYS.contains(&key.as_str()));
    unknown
        .map(|key| format!("the key {key:?} of the MCP server {name:?} is not honoured"))
        .collect()
}

/// The servers of a `.mcp.json`, with or without its `mcpServers` wrapper. What it passes over goes in `warnings`.
pub(crate) fn read_servers(
    path: &Path,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<(String, McpServer)>, Error> {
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
        warnings.extend(
            unknown_keys(name, entry).into_iter().map(|it| Diagnostic::warning(path, line(), it)),
        );
        let server = McpServer::from_entry(name, entry, path).unwrap_or_else(|cause| {
            warnings.push(Diagnostic::warning(path, line(), cause.clone()));
            McpServer::new(Transport::Unusable { cause })
        });
        (name.clone(), server)
    };
    Ok(entries.iter().map(server).collect())
}
