//! What a model is asked.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{
    AgentId, Attachment, Effort, HostValues, Message, ModelName, Origin, Price, RemoteProgress,
    SessionId, Setup, ToolResult,
};

/// A tool, as a model is told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: Arc<str>,
    /// What it does, and when to use it.
    pub description: String,
    /// The JSON schema of its arguments.
    pub parameters: Value,
    /// Whether it changes nothing, so that a read-only agent may have it.
    pub read_only: bool,
    /// Whether a call that a crash cut short may be run again.
    pub idempotent: bool,
    #[doc(hidden)]
    pub traits: ToolTraits,
}

/// What the kernel must know of the tools that the runtime itself supplies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
pub struct ToolTraits {
    /// It enforces patterns such as `Read(src/**)`. If not, a rule with a pattern withholds it.
    pub scoped: bool,
    /// A call waits for those before it in its reply, and those after it wait for it.
    pub ordered: bool,
    /// It changes nothing when a read-only agent calls it.
    pub heeds_read_only: bool,
    /// The MCP server that it comes from.
    pub server: Option<Arc<str>>,
    /// Its name before that was cut or numbered to suit providers. Denials and marks match this too.
    pub full_name: Option<Arc<str>>,
    /// What its server says of how to use its tools.
    pub instructions: Option<Arc<str>>,
    /// Only the definitions that declare that server may have it.
    pub private: bool,
    /// The host attached it to one turn, so it is under the ceiling and the coordinator has it.
    pub attached: bool,
    /// It decides from a call's arguments whether that needs approval.
    pub asks: bool,
    /// Its `id` names a delegate of the caller's, on whose worktree it works.
    pub names_worktree: bool,
}

impl ToolSpec {
    #[doc(hidden)]
    pub fn new(name: Arc<str>, description: String, parameters: Value) -> Self {
        let traits = ToolTraits::default();
        Self { name, description, parameters, read_only: false, idempotent: false, traits }
    }
}

/// One model call. Cloning it is cheap, since it shares the agent's transcript.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) session: SessionId,
    pub(crate) agent: AgentId,
    pub(crate) origin: Arc<Origin>,
    pub(crate) model: ModelName,
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[Arc<ToolSpec>]>,
    pub(crate) thread: Arc<Vec<Message>>,
    /// Where in `thread` the part that the model sees begins.
    pub(crate) start: usize,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) compaction: bool,
    pub(crate) must_report: bool,
    pub(crate) remote_progress: Option<RemoteProgress>,
    pub(crate) reply_schema: Option<Arc<Value>>,
    pub(crate) setup: Arc<Setup>,
    pub(crate) host_values: HostValues,
}

impl Request {
    /// The session that it comes from.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The agent that it comes from.
    pub fn agent(&self) -> AgentId {
        self.agent
    }

    /// How that agent was spawned: its name, its definition, its task.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The model that it is for.
    pub fn model(&self) -> &ModelName {
        &self.model
    }

    /// What that model charges, if that is known.
    pub fn price(&self) -> Option<Price> {
        self.setup.catalog.models.info(&self.model).price
    }

    /// The value of this type that the host gave the session as its context.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.host_values.get()
    }

    /// The session's labels.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.setup.labels
    }

    /// How hard the model should think.
    pub fn effort(&self) -> Option<Effort> {
        self.origin.effort
    }

    /// The system prompt.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// The tools on offer.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = &ToolSpec> {
        self.tools.iter().map(Arc::as_ref)
    }

    /// The transcript. It starts with a user message, does not end with a reply, and has each
    /// reply's tool results right after it.
    pub fn messages(&self) -> &[Message] {
        self.thread.get(self.start..).unwrap_or_default()
    }

    /// The text of the last message, if that is a user's: a task, mail or notifications.
    pub fn last_text(&self) -> Option<&str> {
        match self.messages().iter().rfind(|it| !matches!(it, Message::Attachments(_)))? {
            Message::User(text) => Some(text),
            _ => None,
        }
    }

    /// The results of the model's last reply. There are none if it called no tool.
    pub fn last_results(&self) -> &[Arc<ToolResult>] {
        let is_mail = |it: &Message| matches!(it, Message::User(_) | Message::Attachments(_));
        match self.messages().iter().rfind(|message| !is_mail(message)) {
            Some(Message::ToolResults(results)) => results,
            _ => &[],
        }
    }

    /// Every image and PDF of the transcript, in order.
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.messages().iter().flat_map(Message::attachments)
    }

    /// The JSON schema that a final reply must fit, if the host asked for a type. The system prompt
    /// has it too.
    pub fn reply_schema(&self) -> Option<&Value> {
        self.reply_schema.as_deref().filter(|_| !self.compaction)
    }

    /// The most tokens that the reply may have, if the host set a limit.
    pub fn max_output_tokens(&self) -> Option<u64> {
        self.max_output_tokens
    }

    /// A request of the same agent that has only this system prompt and this question, and no tools.
    #[doc(hidden)]
    #[must_use]
    pub fn asking(&self, system: &str, question: &str, reply_schema: Option<Value>) -> Self {
        Self {
            system: system.into(),
            tools: Arc::default(),
            thread: Arc::new(vec![Message::User(question.into())]),
            start: 0,
            must_report: false,
            reply_schema: reply_schema.map(Arc::new),
            ..self.clone()
        }
    }

    /// A name for the request that every attempt at it shares, in this process or a later one.
    #[doc(hidden)]
    pub fn key(&self) -> String {
        // The seed tells its session from any other of the same id.
        format!(
            "{}.{:08x}.{}.{}",
            self.session,
            self.setup.seed,
            self.agent.index(),
            self.thread.len()
        )
    }

    #[doc(hidden)]
    pub fn remote_progress(&self) -> Option<&RemoteProgress> {
        self.remote_progress.as_ref()
    }

    /// Whether the agent has been told that a limit is near, and that it must report now.
    pub fn must_report(&self) -> bool {
        self.must_report
    }

    /// Whether this asks for a summary of a thread that has grown too long.
    pub fn is_compaction(&self) -> bool {
        self.compaction
    }
}
