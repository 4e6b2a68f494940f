//! What stands between an agent and each tool or model: patterns, hooks and approval.

use std::fmt;
use std::sync::Arc;

use deputize_actors::port::{DynModel, ToolOutput};
use deputize_actors::prompt::permissions as words;
use deputize_actors::protocol::Scope;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::hook::{Approval, DynHook, Hook, ToolUse};
use super::{ToolContext, ToolError};
use crate::Tool;
use crate::model::{DeltaSink, Model, ModelError, Reply, Request};

/// Whether a call is within some patterns, whose meaning is the tool's own.
pub(crate) type PatternCheck = fn(&ToolUse, &Scope) -> bool;
type Approver = dyn Fn(ToolUse) -> BoxFuture<'static, Approval> + Send + Sync;

#[derive(Default)]
pub(crate) struct Permissions {
    hooks: Vec<Box<dyn DynHook>>,
    approver: Option<Box<Approver>>,
}

impl Permissions {
    pub(crate) fn add_hook(&mut self, hook: impl Hook) {
        self.hooks.push(Box::new(hook));
    }

    pub(crate) fn set_approver<F>(
        &mut self,
        approver: impl Fn(ToolUse) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Approval> + Send + 'static,
    {
        self.approver = Some(Box::new(move |call| approver(call).boxed()));
    }

    /// Whether anybody can approve a call.
    pub(crate) fn asks(&self) -> bool {
        self.approver.is_some()
    }

    /// The tool behind these permissions. One with no check enforces its own patterns, if it takes any.
    pub(crate) fn tool(self: &Arc<Self>, tool: Tool, check: Option<PatternCheck>) -> Tool {
        let permissions = self.clone();
        Tool::raw(tool.spec().clone(), move |context, arguments| {
            let allowed = context.profile().ceiling(&tool.spec().name).is_some_and(Scope::is_whole);
            if allowed && check.is_none() && permissions.hooks.is_empty() {
                return tool.call(context, arguments);
            }
            permissions.clone().call(tool.clone(), check, context, arguments).boxed()
        })
    }

    pub(crate) fn model(self: &Arc<Self>, model: Arc<dyn DynModel>) -> Arc<dyn DynModel> {
        if self.hooks.is_empty() {
            model
        } else {
            Arc::new(Hooked { permissions: self.clone(), model })
        }
    }

    async fn call(
        self: Arc<Self>,
        tool: Tool,
        check: Option<PatternCheck>,
        context: ToolContext,
        arguments: Arc<str>,
    ) -> Result<ToolOutput, ToolError> {
        let call = ToolUse {
            tool: tool.spec().name.clone(),
            arguments: serde_json::from_str(&arguments)?,
            context,
        };
        self.admit(&call, check).await?;
        match tool.call(call.context.clone(), arguments).await {
            Ok(ToolOutput::Text(text)) => Ok(ToolOutput::Text(self.after(&call, text).await)),
            Err(error) => Err(self.after(&call, error.into_text()).await.into()),
            Ok(ToolOutput::Background(mut command)) => {
                let work = command.work;
                command.work = Box::pin(async move {
                    let (status, output) = work.await;
                    (status, self.after(&call, output).await)
                });
                Ok(ToolOutput::Background(command))
            }
        }
    }

    async fn admit(&self, call: &ToolUse, check: Option<PatternCheck>) -> Result<(), ToolError> {
        let (profile, tool) = (call.context.profile(), &*call.tool);
        let within =
            |scope: &Scope| scope.is_whole() || check.is_some_and(|check| check(call, scope));
        if let Some(scope) = profile.scope(tool).filter(|scope| check.is_some() && !within(scope)) {
            return Err(words::outside_tool_list(tool, scope).into());
        }
        for hook in &self.hooks {
            hook.before_tool(call)
                .await
                .map_err(|error| words::refused_by_hook(&error.into_text()))?;
        }
        let ceiling = profile.ceiling(tool);
        if ceiling.is_some_and(within) {
            return Ok(());
        }
        let Some(approver) = &self.approver else {
            return Err(words::not_allowed(tool, ceiling).into());
        };
        match approver(call.clone()).await {
            Approval::Allow => Ok(()),
            Approval::Deny(reason) => Err(words::denied(&reason).into()),
        }
    }

    async fn after(&self, call: &ToolUse, mut output: String) -> String {
        for hook in &self.hooks {
            hook.after_tool(call, &mut output).await;
        }
        output
    }
}

impl fmt::Debug for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permissions")
            .field("hooks", &self.hooks.len())
            .field("asks", &self.asks())
            .finish_non_exhaustive()
    }
}

struct Hooked {
    permissions: Arc<Permissions>,
    model: Arc<dyn DynModel>,
}

impl Model for Hooked {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        for hook in &self.permissions.hooks {
            hook.before_model(request).await?;
        }
        let mut reply = self.model.reply(request, deltas).await?;
        let (text, calls) = (reply.text.clone(), reply.calls.clone());
        for hook in &self.permissions.hooks {
            hook.after_model(request, &mut reply).await;
        }
        // The provider's own form of the reply would bring back what a hook took out.
        reply.native.take_if(|_| reply.text != text || reply.calls != calls);
        Ok(reply)
    }
}
