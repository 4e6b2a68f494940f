//! One call of a tool behind the port, from the machine's request to its output.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use ractor::ActorRef;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::panic_text;
use super::session::Input;
use super::spans::CallSpan;
use crate::machine::{CallTag, Machine};
use crate::port::{
    Clearance, Person, Screening, SessionLocals, Tool, ToolContext, ToolError, ToolOutput,
};
use crate::prompt::calls;
use crate::protocol::{AgentId, Attachment, Question};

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
        let ((call, _), state) = (machine.tool_request(tag, index)?, machine.state());
        let context = context_of(machine, tag.agent, index, locals)?;
        let (tool, arguments) = (find(&call.name).cloned(), call.arguments.clone());
        let timeout = state.limits().command_timeout;
        Some(Self { tag, index, tool, arguments, context, span: CallSpan::none(), timeout })
    }

    /// The tool is dropped by the time that this returns, as a turn's own tools must be.
    pub(crate) async fn run(self: Box<Self>) -> (Result<ToolOutput, String>, Vec<Attachment>) {
        let Self { tool, arguments, context, span, timeout, .. } = *self;
        let attached = context.attached.clone();
        let call = async { tool.as_ref().ok_or(calls::TOOL_GONE)?.call(context, arguments).await };
        let output = guarded(timeout, call).instrument(span.span.clone()).await;
        span.returned(&output);
        (output, std::mem::take(&mut attached.lock()))
    }

    pub(super) async fn screen(self: Box<Self>) -> Result<Screening, String> {
        let Self { tool, arguments, context, timeout, .. } = *self;
        guarded(timeout, async {
            tool.as_ref().ok_or(calls::TOOL_GONE)?.screen(context, arguments).await
        })
        .await
    }
}

/// Takes the questions of one call to its session.
#[derive(Debug)]
pub(super) struct Asker {
    pub(super) session: ActorRef<Input>,
    pub(super) tag: CallTag,
    pub(super) index: u32,
}

impl Person for Asker {
    fn ask(&self, question: Question) -> oneshot::Receiver<Option<String>> {
        let (to, answer) = oneshot::channel();
        let _ = self.session.cast(Input::Question(self.tag, self.index, Box::new(question), to));
        answer
    }
}

/// What a tool, a hook or an approver is told of a call.
pub(super) fn context_of(
    machine: &Machine,
    agent: AgentId,
    index: u32,
    locals: &Arc<SessionLocals>,
) -> Option<ToolContext> {
    let (state, calls) = (machine.state(), machine.state().agents[agent].run()?.calls()?);
    let (call, profile) = (calls.call(index)?, &state.agents[agent].profile);
    let clearance = match calls.approved.get(&index) {
        Some(Some(_)) => Clearance::Rewritten,
        Some(None) => Clearance::Approved,
        None if profile.grant(&call.name).is_some_and(|it| it.gate.screens) => Clearance::Screened,
        None => Clearance::None,
    };
    Some(ToolContext {
        session: state.id.clone(),
        agent,
        call: call.id.clone(),
        workspace: state.setup.workspace.clone(),
        origin: state.origin(agent).clone(),
        worktree: state.worktree(agent).cloned(),
        named_worktree: machine
            .named_worktree(agent, call)
            .and_then(|it| state.worktree(it.ok()?).cloned()),
        deadline: tokio::time::Instant::now() + machine.time_for_call(agent),
        profile: profile.clone(),
        locals: locals.clone(),
        clearance,
        granted: state.granted.clone(),
        setup: state.setup.clone(),
        attached: Arc::default(),
        person: None,
    })
}

/// The host's code may panic or never return.
pub(super) async fn guarded<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, String> {
    match tokio::time::timeout(timeout, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(output)) => output.map_err(ToolError::into_text),
        Ok(Err(panic)) => Err(calls::panicked(panic_text(&*panic))),
        Err(_) => Err(calls::timed_out(timeout)),
    }
}
