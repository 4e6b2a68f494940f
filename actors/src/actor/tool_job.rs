//! One call of a tool behind the port, from the machine's request to its output.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tracing::Instrument;

use super::panic_text;
use super::spans::CallSpan;
use crate::machine::{CallTag, Machine};
use crate::port::{SessionLocals, Tool, ToolContext, ToolError, ToolOutput};
use crate::prompt::calls;

pub(crate) struct ToolJob {
    pub(crate) tag: CallTag,
    pub(crate) index: u32,
    pub(crate) tool: Option<Tool>,
    pub(crate) arguments: Arc<str>,
    pub(crate) context: ToolContext,
    pub(super) span: CallSpan,
    timeout: Duration,
}

impl ToolJob {
    /// `None` if the call is stale.
    pub(crate) fn new<'a>(
        machine: &Machine,
        (tag, index): (CallTag, u32),
        locals: &Arc<SessionLocals>,
        find: impl FnOnce(&str) -> Option<&'a Tool>,
    ) -> Option<Self> {
        let ((call, profile), state) = (machine.tool_request(tag, index)?, machine.state());
        let context = ToolContext {
            session: state.id().clone(),
            agent: tag.agent,
            call: call.id.clone(),
            workspace: state.setup().workspace.clone(),
            origin: state.origin(tag.agent).clone(),
            worktree: state.worktree(tag.agent).cloned(),
            deadline: tokio::time::Instant::now() + machine.time_for_call(tag.agent),
            profile: profile.clone(),
            locals: locals.clone(),
        };
        let (tool, arguments) = (find(&call.name).cloned(), call.arguments.clone());
        let timeout = state.limits().command_timeout;
        Some(Self { tag, index, tool, arguments, context, span: CallSpan::none(), timeout })
    }

    /// The tool is dropped by the time that this returns, as a turn's own tools must be.
    pub(crate) async fn run(self: Box<Self>) -> Result<ToolOutput, String> {
        let Self { tool, arguments, context, span, timeout, .. } = *self;
        let call = async { tool.as_ref().ok_or(calls::TOOL_GONE)?.call(context, arguments).await };
        let call = tokio::time::timeout(timeout, AssertUnwindSafe(call).catch_unwind());
        let output = match call.instrument(span.span.clone()).await {
            Ok(Ok(output)) => output.map_err(ToolError::into_text),
            Ok(Err(panic)) => Err(calls::panicked(panic_text(&*panic))),
            Err(_) => Err(calls::timed_out(timeout)),
        };
        span.returned(&output);
        output
    }
}
