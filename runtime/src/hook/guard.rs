//! What stands between an agent and each tool or model: patterns, hooks and approval.

use std::fmt;
use std::sync::Arc;

use deputize_actors::port::{DynModel, ToolOutput};
use deputize_actors::protocol::Scope;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Approval, DynHook, Hook, ToolUse};
use crate::Tool;
use crate::model::{DeltaSink, Model, ModelError, Reply, Request};
use crate::tool::{ToolContext, ToolError};

/// Whether a call is within some patterns, whose meaning is the tool's own.
pub(crate) type Judge = fn(&ToolUse, &Scope) -> bool;
type Approver = dyn Fn(ToolUse) -> BoxFuture<'static, Approval> + Send + Sync;

#[derive(Default)]
pub(crate) struct Guard {
    hooks: Vec<Box<dyn DynHook>>,
    approver: Option<Box<Approver>>,
}

impl Guard {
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

    /// The tool behind this guard. One with no judge enforces its own patterns, if it takes any.
    pub(crate) fn tool(self: &Arc<Self>, tool: Tool, judge: Option<Judge>) -> Tool {
        let guard = self.clone();
        Tool::raw(tool.spec().clone(), move |context, arguments| {
            let allowed = context.profile().ceiling(&tool.spec().name).is_some_and(Scope::is_whole);
            if allowed && judge.is_none() && guard.hooks.is_empty() {
                return tool.call(context, arguments);
            }
            guard.clone().call(tool.clone(), judge, context, arguments).boxed()
        })
    }

    pub(crate) fn model(self: &Arc<Self>, model: Arc<dyn DynModel>) -> Arc<dyn DynModel> {
        if self.hooks.is_empty() { model } else { Arc::new(Hooked { guard: self.clone(), model }) }
    }

    async fn call(
        self: Arc<Self>,
        tool: Tool,
        judge: Option<Judge>,
        context: ToolContext,
        arguments: Arc<str>,
    ) -> Result<ToolOutput, ToolError> {
        let call = ToolUse {
            tool: tool.spec().name.clone(),
            arguments: serde_json::from_str(&arguments)?,
            context,
        };
        self.admit(&call, judge).await?;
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

    async fn admit(&self, call: &ToolUse, judge: Option<Judge>) -> Result<(), ToolError> {
        let (profile, tool) = (call.context.profile(), &*call.tool);
        let within =
            |scope: &Scope| scope.is_whole() || judge.is_some_and(|judge| judge(call, scope));
        if let Some(scope) = profile.scope(tool).filter(|scope| judge.is_some() && !within(scope)) {
            return Err(format!(
                "Not run: your tool list does not allow this call.{}",
                terms(tool, scope)
            )
            .into());
        }
        for hook in &self.hooks {
            hook.before_tool(call)
                .await
                .map_err(|error| format!("Not run: {}", error.into_text()))?;
        }
        let ceiling = profile.ceiling(tool);
        if ceiling.is_some_and(within) {
            return Ok(());
        }
        let Some(approver) = &self.approver else {
            let terms = ceiling.map(|scope| terms(tool, scope)).unwrap_or_default();
            return Err(format!(
                "Not run: the host has not allowed this call, and nobody is there to ask.{terms}"
            )
            .into());
        };
        match approver(call.clone()).await {
            Approval::Allow => Ok(()),
            Approval::Deny(reason) => {
                Err(format!("Not run: the host denied this call. {reason}").trim_end().into())
            }
        }
    }

    async fn after(&self, call: &ToolUse, mut output: String) -> String {
        for hook in &self.hooks {
            hook.after_tool(call, &mut output).await;
        }
        output
    }
}

/// A scope in words, so that the model can stay inside it.
fn terms(tool: &str, scope: &Scope) -> String {
    let list = |label: &str, patterns: &[Arc<str>]| {
        let rules: Vec<String> =
            patterns.iter().map(|pattern| format!("{tool}({pattern})")).collect();
        (!rules.is_empty()).then(|| format!(" {label}: {}.", rules.join(", ")))
    };
    let only = list("Allowed", scope.only.as_deref().unwrap_or_default());
    only.into_iter().chain(list("Denied", &scope.except)).collect()
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("hooks", &self.hooks.len())
            .field("asks", &self.asks())
            .finish_non_exhaustive()
    }
}

struct Hooked {
    guard: Arc<Guard>,
    model: Arc<dyn DynModel>,
}

impl Model for Hooked {
    async fn reply(&self, request: &Request, deltas: &DeltaSink) -> Result<Reply, ModelError> {
        for hook in &self.guard.hooks {
            hook.before_model(request).await?;
        }
        let mut reply = self.model.reply(request, deltas).await?;
        let (text, calls) = (reply.text.clone(), reply.calls.clone());
        for hook in &self.guard.hooks {
            hook.after_model(request, &mut reply).await;
        }
        // The provider's own form of the reply would bring back what a hook took out.
        reply.native.take_if(|_| reply.text != text || reply.calls != calls);
        Ok(reply)
    }
}
