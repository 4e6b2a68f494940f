//! How work that the machine asked for comes back to it.

use std::sync::Arc;

use super::{CallTag, Machine, Outage, WorktreeResult};
use crate::port::Screening;
use crate::protocol::{
    AgentId, ApprovalId, Attachment, CommandId, Decision, EventKind, ModelError, RemoteTask, Reply,
    Status, ToolSpec,
};

/// What an effect came to. One that is stale, since its run has moved on, is ignored.
#[derive(Debug)]
pub(crate) enum WorkResult {
    Model(CallTag, Result<Reply, ModelError>, Outage),
    /// A model call began to wait for its provider's rates, or ended that wait.
    ModelHeld(CallTag, bool),
    /// A model call was not made, since the shared budget of this name is spent.
    BudgetSpent(CallTag, Arc<str>),
    /// A model had something to say about a request, such as that it left a setting out.
    ModelWarning(AgentId, String),
    /// The output or the error of the call at this index.
    Tool(CallTag, u32, Result<String, String>, Vec<Attachment>),
    Screened(CallTag, u32, Result<Screening, String>),
    /// All the tools that the MCP servers have now.
    ServerTools(Vec<Arc<ToolSpec>>),
    Announced(ApprovalId, Result<(), String>),
    /// The host's callbacks are done with a request, and may have decided it.
    Attended(ApprovalId, Option<Decision>),
    Command(CommandId, Status, String),
    Worktree(AgentId, WorktreeResult),
    /// The remote of a call in flight has named its task.
    RemoteAttached(CallTag, RemoteTask),
    RemoteCancelled(Result<(), String>),
    /// The actor of this agent's run panicked.
    Panic(AgentId, String),
}

impl Machine {
    pub(crate) fn result(&mut self, result: WorkResult) {
        match result {
            WorkResult::Model(tag, result, outage) => self.model_returned(tag, result, outage),
            WorkResult::ModelHeld(tag, is_held) => self.model_held(tag, is_held),
            WorkResult::ModelWarning(agent, message) => {
                self.emit(agent, EventKind::Warning { message: message.into() });
            }
            WorkResult::BudgetSpent(tag, budget) => {
                if self.calling(tag).is_some() {
                    self.emit(tag.agent, EventKind::BudgetSpent { budget });
                }
            }
            WorkResult::Tool(tag, index, output, attachments) => {
                self.tool_returned(tag, index, output, attachments);
            }
            WorkResult::Screened(tag, index, screening) => {
                self.tool_screened(tag, index, screening);
            }
            WorkResult::ServerTools(tools) => self.server_tools_changed(&tools),
            WorkResult::Announced(id, result) => self.announced(id, result),
            WorkResult::Attended(id, decision) => self.attended(id, decision),
            WorkResult::Command(id, status, output) => self.command_returned(id, status, output),
            WorkResult::Worktree(agent, result) => self.worktree_returned(agent, result),
            WorkResult::RemoteAttached(tag, task) => self.remote_attached(tag, task),
            WorkResult::RemoteCancelled(Ok(())) => {}
            WorkResult::RemoteCancelled(Err(cause)) => {
                self.emit(None, EventKind::Warning { message: cause.into() });
            }
            WorkResult::Panic(agent, cause) => self.actor_failed(agent, &cause),
        }
    }
}
