//! The traits and types through which the host watches calls and approves them.

use std::sync::Arc;

pub(crate) use deputize_actors::protocol::{ApprovalRequest, Decision};
use futures::future::BoxFuture;

use super::{ToolContext, ToolError};
use crate::model::{ModelError, Reply, Request, ToolCall};

/// A call that an agent wants to make.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolUse {
    /// The tool's name.
    pub tool: Arc<str>,
    /// The arguments, which are a JSON object.
    pub arguments: serde_json::Value,
    /// Who is calling, and from where.
    pub context: ToolContext,
}

impl ToolUse {
    pub(super) fn new(
        tool: &crate::Tool,
        arguments: &str,
        context: ToolContext,
    ) -> serde_json::Result<Self> {
        Ok(Self {
            tool: tool.spec().name.clone(),
            arguments: serde_json::from_str(arguments)?,
            context,
        })
    }
}

/// An [approver](crate::RuntimeBuilder::approver)'s answer to a call that needs one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Run this one call.
    Allow,
    /// Do not. The model is told this reason.
    Deny(String),
}

/// Watches, refuses or rewrites the calls of every agent. Hooks run in the order in which they were
/// added, and a panic counts as one of the tool or model itself.
///
/// The delegation tools are steps of the runtime, which only [`before_delegation`](Self::before_delegation) sees.
///
/// ```
/// use deputize::hook::{Hook, ToolUse};
///
/// struct Redact;
///
/// impl Hook for Redact {
///     async fn after_tool(&self, _: &ToolUse, output: &mut String) {
///         *output = output.replace("hunter2", "[password]");
///     }
/// }
///
/// let builder = deputize::Runtime::builder().hook(Redact);
/// ```
#[expect(unused_variables, reason = "the defaults do nothing")]
pub trait Hook: Send + Sync + 'static {
    /// An error refuses the call, before the host is asked to approve it.
    fn before_tool(&self, call: &ToolUse) -> impl Future<Output = Result<(), ToolError>> + Send {
        async { Ok(()) }
    }

    /// Sees the call's output or its error before that is recorded. For a command in the
    /// background, that is when it ends. It can [take](ToolContext::take_attachments) images and PDFs out too.
    fn after_tool(&self, call: &ToolUse, output: &mut String) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Runs before each attempt. An error counts as the provider's.
    fn before_model(
        &self,
        request: &Request,
    ) -> impl Future<Output = Result<(), ModelError>> + Send {
        async { Ok(()) }
    }

    /// Sees each call of `Agent`, `SendMessage` or another delegation tool, before its reply is recorded. An
    /// error refuses the call. A person who then approves it with other arguments has the last word.
    fn before_delegation(
        &self,
        request: &Request,
        call: &ToolCall,
    ) -> impl Future<Output = Result<(), ToolError>> + Send {
        async { Ok(()) }
    }

    /// Whether to keep the pieces of this reply from subscribers, since [`after_model`](Self::after_model) may
    /// redact it. [`Updates`](crate::session::Updates) then gives its text in one piece, as it was recorded.
    fn withholds_deltas(&self, request: &Request) -> bool {
        false
    }

    /// Sees a reply before it is recorded. Its usage has its cost, if the model has a price.
    fn after_model(&self, request: &Request, reply: &mut Reply) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// [`Hook`] behind a pointer.
pub(super) trait DynHook: Send + Sync {
    fn before_tool<'a>(&'a self, call: &'a ToolUse) -> BoxFuture<'a, Result<(), ToolError>>;
    fn after_tool<'a>(&'a self, call: &'a ToolUse, output: &'a mut String) -> BoxFuture<'a, ()>;
    fn before_model<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<(), ModelError>>;
    fn after_model<'a>(&'a self, request: &'a Request, reply: &'a mut Reply) -> BoxFuture<'a, ()>;
    fn before_delegation<'a>(
        &'a self,
        request: &'a Request,
        call: &'a ToolCall,
    ) -> BoxFuture<'a, Result<(), ToolError>>;
    fn withholds_deltas(&self, request: &Request) -> bool;
}

impl<H: Hook> DynHook for H {
    fn before_tool<'a>(&'a self, call: &'a ToolUse) -> BoxFuture<'a, Result<(), ToolError>> {
        Box::pin(Hook::before_tool(self, call))
    }

    fn after_tool<'a>(&'a self, call: &'a ToolUse, output: &'a mut String) -> BoxFuture<'a, ()> {
        Box::pin(Hook::after_tool(self, call, output))
    }

    fn before_model<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<(), ModelError>> {
        Box::pin(Hook::before_model(self, request))
    }

    fn after_model<'a>(&'a self, request: &'a Request, reply: &'a mut Reply) -> BoxFuture<'a, ()> {
        Box::pin(Hook::after_model(self, request, reply))
    }

    fn before_delegation<'a>(
        &'a self,
        request: &'a Request,
        call: &'a ToolCall,
    ) -> BoxFuture<'a, Result<(), ToolError>> {
        Box::pin(Hook::before_delegation(self, request, call))
    }

    fn withholds_deltas(&self, request: &Request) -> bool {
        Hook::withholds_deltas(self, request)
    }
}
