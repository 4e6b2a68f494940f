//! What an agent and its model have said, in no provider's format. Every part is shared, so
//! an event, a thread and a request hold one copy between them.

use std::ops::Not;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Attachment, Usage};

/// A rough figure for English and code, used only until a provider reports the real count.
pub(crate) const BYTES_PER_TOKEN: usize = 4;

/// One item of a thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// A task, or all the messages and notifications that were ready before a model call.
    User(Arc<str>),
    /// The images and PDFs of the user message before it.
    Attachments(Arc<[Attachment]>),
    /// A model's reply.
    Assistant(Arc<Reply>),
    /// One result for each call of the reply before it, in the order of the calls.
    ToolResults(Arc<[Arc<ToolResult>]>),
}

/// What a model answered to one request.
///
/// ```
/// # use deputize_actors::protocol::{Reply, Usage};
/// let reply = Reply::text("Let me look.")
///     .and_call("Grep", serde_json::json!({ "pattern": "flush" }))
///     .usage(Usage::new(120, 15));
/// assert_eq!(reply.calls.len(), 1);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reply {
    /// The text, without any reasoning.
    pub text: Arc<str>,
    /// The tools that the model asks for. They run side by side.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Whether the output limit cut the reply short.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cut: bool,
    /// Whether the task is done, although the model was told to report now. If not, the report ends
    /// its run as cut short. The runtime sets this when the model says so.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub task_done: bool,
    /// What the provider reported for this call.
    pub usage: Usage,
    /// Whatever else the model needs in order to send this reply back as it came, such as signed
    /// reasoning. Only the model that wrote it can read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Box<str>>,
}

impl Reply {
    /// A reply of text alone.
    pub fn text(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that calls a tool. `arguments` is JSON: text, or a `serde_json::Value`.
    pub fn call(tool: impl Into<Arc<str>>, arguments: impl ToString) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// Adds a tool call.
    #[must_use]
    #[expect(clippy::needless_pass_by_value, reason = "so that `json!(…)` needs no `&`")]
    pub fn and_call(mut self, tool: impl Into<Arc<str>>, arguments: impl ToString) -> Self {
        self.calls.push(ToolCall::new("", tool, arguments.to_string()));
        self
    }

    /// Sets the tokens that the reply used.
    #[must_use]
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Marks the reply as cut at the output limit.
    #[must_use]
    pub fn cut(self) -> Self {
        Self { cut: true, ..self }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + self.calls.iter().map(|call| call.arguments.len()).sum::<usize>()
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result. The runtime supplies one that is empty or repeated.
    pub id: Arc<str>,
    /// The tool's name.
    pub name: Arc<str>,
    /// The arguments as the model wrote them, but for values that were mended to fit the tool's
    /// schema. Only a JSON object is ever passed to a tool.
    pub arguments: Arc<str>,
    /// What the model is told in place of a result, if a hook refused this call of a delegation tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Arc<str>>,
}

impl ToolCall {
    /// A call with the provider's own id.
    pub fn new(
        id: impl Into<Arc<str>>,
        name: impl Into<Arc<str>>,
        arguments: impl Into<Arc<str>>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), refusal: None }
    }
}

/// What a tool call came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub id: Arc<str>,
    /// The tool's name, as the call has it.
    pub name: Arc<str>,
    /// The output, or what went wrong and what to do next.
    pub content: Box<str>,
    /// Whether the call failed or was refused.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_error: bool,
    /// The images and PDFs that the tool gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

impl ToolResult {
    pub(crate) fn new(
        call: &ToolCall,
        output: Result<String, String>,
        attachments: Vec<Attachment>,
    ) -> Arc<Self> {
        let is_error = output.is_err();
        let (Ok(content) | Err(content)) = output;
        let (id, name) = (call.id.clone(), call.name.clone());
        Arc::new(Self { id, name, content: content.into(), is_error, attachments })
    }
}

impl Message {
    /// Its images and PDFs.
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        let (own, results): (&[Attachment], &[Arc<ToolResult>]) = match self {
            Self::Attachments(attachments) => (attachments, &[]),
            Self::ToolResults(results) => (&[], results),
            Self::User(_) | Self::Assistant(_) => (&[], &[]),
        };
        own.iter().chain(results.iter().flat_map(|result| &result.attachments))
    }

    /// Roughly how much of a model's window this takes.
    pub(crate) fn bytes(&self) -> usize {
        let text = match self {
            Self::User(text) => text.len(),
            Self::Attachments(_) => 0,
            Self::Assistant(reply) => reply.bytes(),
            Self::ToolResults(results) => results.iter().map(|result| result.content.len()).sum(),
        };
        text + as_text_bytes(self.attachments())
    }

    /// The same with each attachment replaced.
    pub(crate) fn map_attachments(&self, change: impl Fn(&Attachment) -> Attachment) -> Self {
        let result = |result: &Arc<ToolResult>| {
            if result.attachments.is_empty() {
                return result.clone();
            }
            let attachments = result.attachments.iter().map(&change).collect();
            Arc::new(ToolResult { attachments, ..(**result).clone() })
        };
        match self {
            Self::Attachments(own) => Self::Attachments(own.iter().map(&change).collect()),
            Self::ToolResults(results) => Self::ToolResults(results.iter().map(result).collect()),
            Self::User(_) | Self::Assistant(_) => self.clone(),
        }
    }
}

/// The size of a text that would take as much of a window as these do.
pub(crate) fn as_text_bytes<'a>(attachments: impl IntoIterator<Item = &'a Attachment>) -> usize {
    let tokens = |it: &Attachment| u32::try_from(it.tokens()).unwrap_or(u32::MAX) as usize;
    attachments.into_iter().map(|it| tokens(it).saturating_mul(BYTES_PER_TOKEN)).sum()
}
