//! One call of a tool behind the port, from the machine's request to its output.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tracing::Instrument;

use super::panic_text;
use super::spans::CallSpan;
use crate::port::{Shelf, Tool, ToolContext, ToolError, ToolOutput};
use crate::state::{Attempt, Machine};

pub(super) struct ToolJob {
    pub(super) attempt: Attempt,
    pub(super) index: u32,
    pub(super) tool: Option<Tool>,
    pub(super) arguments: Arc<str>,
    pub(super) context: ToolContext,
    pub(super) span: CallSpan,
    timeout: Duration,
}

impl ToolJob {
    /// `None` if the call is stale.
    pub(super) fn new<'a>(
        machine: &Machine,
        (attempt, index): (Attempt, u32),
        shelf: &Arc<Shelf>,
        find: impl FnOnce(&str) -> Option<&'a Tool>,
    ) -> Option<Self> {
        let ((call, profile), state) = (machine.tool_request(attempt, index)?, machine.state());
        let context = ToolContext {
            session: state.id().clone(),
            agent: attempt.agent,
            call: call.id.clone(),
            workspace: state.setup().workspace.clone(),
            origin: state.origin(attempt.agent).clone(),
            worktree: state.worktree(attempt.agent).cloned(),
            deadline: tokio::time::Instant::now() + machine.time_for_call(attempt.agent),
            profile: profile.clone(),
            shelf: shelf.clone(),
        };
        let (tool, arguments) = (find(&call.name).cloned(), call.arguments.clone());
        let timeout = state.limits().command_timeout;
        Some(Self { attempt, index, tool, arguments, context, span: CallSpan::none(), timeout })
    }

    /// The tool is dropped by the time that this returns, as a turn's own tools must be.
    pub(super) async fn run(self: Box<Self>) -> Result<ToolOutput, String> {
        let Self { tool, arguments, context, span, timeout, .. } = *self;
        let call =
            async { tool.as_ref().ok_or("The tool is gone.")?.call(context, arguments).await };
        let call = tokio::time::timeout(timeout, AssertUnwindSafe(call).catch_unwind());
        let output = match call.instrument(span.span.clone()).await {
            Ok(Ok(output)) => output.map_err(ToolError::into_text),
            Ok(Err(panic)) => Err(format!("The tool panicked: {}", panic_text(&*panic))),
            Err(_) => Err(format!(
                "The call was cut off after {} (command_timeout). Its outcome is unknown.",
                humantime::format_duration(timeout)
            )),
        };
        span.returned(&output);
        output
    }
}
