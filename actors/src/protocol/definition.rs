//! What agents are made from.

use std::fmt;
use std::ops::Not;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Cost, Memory};

/// What an agent is made from.
///
/// ```
/// # use deputize_actors::protocol::Definition;
/// let researcher = Definition::new("researcher", "Finds facts in the workspace")
///     .prompt("Answer with file names and line numbers.")
///     .tools(["Read", "Grep"])
///     .model("fast");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Definition {
    /// What `Agent` calls it, as `subagent_type`.
    pub name: Arc<str>,
    /// Tells a coordinator when to use it.
    pub description: String,
    /// The system prompt.
    pub prompt: String,
    /// A model or an alias. `None` inherits the parent's.
    pub model: Option<String>,
    /// `None` inherits the parent's.
    pub effort: Option<Effort>,
    /// The tools that it may use. `None` is every tool under the session's ceiling.
    pub tools: Option<Vec<String>>,
    /// The tools that it may not use, whatever `tools` says.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_tools: Vec<String>,
    /// Whether it and its descendants get only tools that change nothing.
    #[serde(skip_serializing_if = "Not::not")]
    pub read_only: bool,
    /// Whether it runs in the background even when its spawner asks for the foreground.
    #[serde(skip_serializing_if = "Not::not")]
    pub background: bool,
    /// Where it works, if not in its parent's workspace.
    pub isolation: Option<Isolation>,
    /// The host's name for the remote that does its work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<String>,
    /// The skills that it is told of. `*` stands for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    /// The MCP servers whose tools it has. With none, `tools` alone decides.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mcp_servers: Vec<String>,
    /// Replaces the session's `max_turns`.
    pub max_turns: Option<u32>,
    /// Replaces the session's `agent_max_tokens`.
    pub max_tokens: Option<u64>,
    /// Replaces the session's `agent_max_cost`.
    pub max_cost: Option<Cost>,
    /// The JSON schema that its answers must fit. Whoever spawns it then gets only that JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Arc<Value>>,
    /// Marks it as a coordinator, and lists all that it may spawn: `name`, `name@version` or `self`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roster: Option<Vec<String>>,
    /// How it uses the shared memory of a workflow.
    #[serde(skip_serializing_if = "is_shared")]
    pub memory: Memory,
    /// The colour of its name on a terminal.
    pub color: Option<String>,
}

fn is_shared(memory: &Memory) -> bool {
    *memory == Memory::shared()
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

impl Definition {
    /// A definition with every tool and its parent's model. Until it is given a prompt, its
    /// description serves as one.
    pub fn new(name: impl Into<Arc<str>>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), ..Self::default() }
    }

    /// Sets the system prompt.
    #[must_use]
    pub fn prompt(self, prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..self }
    }

    /// Sets the model, as `PROVIDER:NAME` or an alias.
    #[must_use]
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Sets how hard the model thinks.
    #[must_use]
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort: Some(effort), ..self }
    }

    /// Lists its tools: names, prefixes such as `mcp__tracker__*`, or patterns such as
    /// `Agent(a, b)` and `Read(src/**)`.
    #[must_use]
    pub fn tools(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tools: Some(strings(tools)), ..self }
    }

    /// Takes tools away, in the same forms as [`tools`](Self::tools()).
    #[must_use]
    pub fn deny(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.denied_tools.extend(strings(tools));
        self
    }

    /// Gives it, and its descendants, only tools that change nothing.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Makes it always run in the background.
    #[must_use]
    pub fn background(self) -> Self {
        Self { background: true, ..self }
    }

    /// Gives it a place of its own to work in.
    #[must_use]
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self }
    }

    /// Has one of the host's remotes do its work, with whatever model and tools that has.
    #[must_use]
    pub fn remote(self, remote: impl Into<String>) -> Self {
        Self { remote: Some(remote.into()), ..self }
    }

    /// Lists the skills that it is told of.
    #[must_use]
    pub fn skills(self, skills: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { skills: strings(skills), ..self }
    }

    /// Gives it the tools of these MCP servers, and of no other that `tools` does not name.
    #[must_use]
    pub fn mcp_servers(self, servers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { mcp_servers: strings(servers), ..self }
    }

    /// Marks it as a coordinator that may spawn only these: `name`, `name@version` or `self`.
    #[must_use]
    pub fn roster(self, entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { roster: Some(strings(entries)), ..self }
    }

    /// Sets how it uses the shared memory of a workflow.
    #[must_use]
    pub fn memory(self, memory: Memory) -> Self {
        Self { memory, ..self }
    }

    /// Has its answers be JSON of this type. One that does not fit is sent back, and then fails the run.
    #[must_use]
    pub fn output<T: schemars::JsonSchema>(self) -> Self {
        self.output_schema(super::inline_schema::<T>().into())
    }

    /// The same for a JSON schema.
    #[must_use]
    pub fn output_schema(self, schema: Value) -> Self {
        Self { output_schema: Some(Arc::new(schema)), ..self }
    }

    /// Bounds the model calls of each of its runs.
    #[must_use]
    pub fn max_turns(self, calls: u32) -> Self {
        Self { max_turns: Some(calls), ..self }
    }

    /// Bounds the tokens of each agent made from it.
    #[must_use]
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { max_tokens: Some(tokens), ..self }
    }

    /// Bounds the cost, in dollars, of each agent made from it.
    #[must_use]
    pub fn max_cost(self, dollars: f64) -> Self {
        Self { max_cost: Some(dollars.into()), ..self }
    }
}

/// How hard a model thinks before it answers. A model without such a setting ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub enum Effort {
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A place of its own for an agent to work in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Isolation {
    /// A git worktree.
    Worktree,
    /// Another program.
    Remote,
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Instructions that an agent is told of in a line, and loads when it needs them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skill {
    /// What definitions and the `Skill` tool call it.
    pub name: String,
    /// Tells an agent when to load it.
    pub description: String,
    /// The instructions.
    pub body: String,
    /// Holds the files that the instructions refer to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    /// Whether it is only for people, so that no agent is told of it or can load it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub disable_model_invocation: bool,
}

impl Skill {
    /// A skill with no files.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        body: impl Into<String>,
    ) -> Self {
        let (name, description, body) = (name.into(), description.into(), body.into());
        Self { name, description, body, folder: None, disable_model_invocation: false }
    }
}
