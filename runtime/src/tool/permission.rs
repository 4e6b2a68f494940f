//! What stands between an agent and each tool or model: patterns, hooks and approval.

use std::fmt;
use std::sync::Arc;

use deputize_actors::port::{Clearance, DelegationHook, DynModel, Screening, ToolOutput};
use deputize_actors::prompt::permissions as words;
use deputize_actors::protocol::Scope;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::hook::{DynHook, Hook, ToolUse};
use super::{ToolContext, ToolError, marks};
use crate::model::{DeltaSink, Model, ModelError, Reply, Request, ToolCall};
use crate::{Error, Tool};

/// Whether a call is within some patterns, whose meaning is the tool's own.
pub(crate) type PatternCheck = fn(&ToolUse, &Scope) -> bool;

#[derive(Default)]
pub(crate) struct Permissions {
    hooks: Vec<Box<dyn DynHook>>,
    /// Whether a call that is above the ceiling is put to a person, rather than denied.
    pub(crate) asks: bool,
}

impl Permissions {
    pub(crate) fn add_hook(&mut self, hook: impl Hook) {
        self.hooks.push(Box::new(hook));
    }

    /// The tool behind these permissions. One with no check enforces its own patterns, if it takes any.
    pub(crate) fn tool(self: &Arc<Self>, tool: Tool, check: Option<PatternCheck>) -> Tool {
        let (screener, to_screen) = (self.clone(), tool.clone());
        let permissions = self.clone();
        Tool::raw(tool.spec().clone(), move |context, arguments| {
            let (profile, name) = (context.profile(), &tool.spec().name);
            let allowed = profile.ceiling(name).is_some_and(Scope::is_whole)
                && profile.marked(name).is_none();
            let context = marks::kept_from_the_marked(name, context);
            if allowed
                && check.is_none()
                && permissions.hooks.is_empty()
                && !tool.spec().traits.asks
            {
                return tool.call(context, arguments);
            }
            permissions.clone().call(tool.clone(), check, context, arguments).boxed()
        })
        .with_screen(move |context, arguments| {
            let (permissions, tool) = (screener.clone(), to_screen.clone());
            async move {
                permissions
                    .screen(&tool, check, &ToolUse::new(&tool, &arguments, context)?, arguments)
                    .await
            }
            .boxed()
        })
    }

    /// The tools that the host gives one turn, behind these permissions.
    pub(crate) fn turn_tools(self: &Arc<Self>, tools: Vec<Tool>) -> Result<Vec<Tool>, Error> {
        super::check(&tools)?;
        Ok(tools
            .into_iter()
            .map(|tool| self.tool(tool.with_traits(|it| it.attached = true), None))
            .collect())
    }

    pub(crate) fn delegation_hook(self: &Arc<Self>) -> Option<Arc<dyn DelegationHook>> {
        (!self.hooks.is_empty()).then(|| self.clone() as _)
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
        let call = ToolUse::new(&tool, &arguments, context)?;
        match call.context.clearance() {
            Clearance::None => {
                // Only a replay comes here with a call that needs a person.
                if self.screen(&tool, check, &call, arguments.clone()).await? != Screening::Clear {
                    return Err(words::not_allowed(&call.tool, None).into());
                }
            }
            // The denials may have changed while it waited, and so may what its path leads to.
            Clearance::Screened | Clearance::Approved => check_lists(&call, check)?,
            Clearance::Rewritten => self.check_lists_and_hooks(&call, check).await?,
        }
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

    /// A denial wins over a mark, and a mark over an allowance.
    async fn screen(
        &self,
        tool: &Tool,
        check: Option<PatternCheck>,
        call: &ToolUse,
        arguments: Arc<str>,
    ) -> Result<Screening, ToolError> {
        self.check_lists_and_hooks(call, check).await?;
        let (profile, check) = (call.context.profile(), check.or(marks::check_of(&call.tool)));
        let covers = |scope: &Scope| is_within(call, scope, check);
        let ceiling = profile.ceiling(&call.tool);
        let is_allowed = ceiling.is_some_and(covers);
        if !(is_allowed || self.asks || profile.askable(&call.tool).is_some_and(covers)) {
            return Err(words::not_allowed(&call.tool, ceiling).into());
        }
        let needs_person = !is_allowed
            || marks::is_marked(call, check)
            || tool.screen(call.context.clone(), arguments).await? != Screening::Clear;
        if needs_person && !call.context.granted(&call.tool).as_ref().is_some_and(covers) {
            return Ok(Screening::Ask(marks::rule_for(call, check).into()));
        }
        Ok(Screening::Clear)
    }

    async fn check_lists_and_hooks(
        &self,
        call: &ToolUse,
        check: Option<PatternCheck>,
    ) -> Result<(), ToolError> {
        check_lists(call, check)?;
        for hook in &self.hooks {
            hook.before_tool(call)
                .await
                .map_err(|error| words::refused_by_hook(&error.into_text()))?;
        }
        Ok(())
    }

    async fn after(&self, call: &ToolUse, mut output: String) -> String {
        for hook in &self.hooks {
            hook.after_tool(call, &mut output).await;
        }
        output
    }
}

fn check_lists(call: &ToolUse, check: Option<PatternCheck>) -> Result<(), ToolError> {
    match call.context.profile().scope(&call.tool) {
        Some(scope) if check.is_some() && !is_within(call, scope, check) => {
            Err(words::outside_tool_list(&call.tool, scope).into())
        }
        _ => Ok(()),
    }
}

fn is_within(call: &ToolUse, scope: &Scope, check: Option<PatternCheck>) -> bool {
    scope.is_whole() || check.is_some_and(|check| check(call, scope))
}

impl fmt::Debug for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permissions")
            .field("hooks", &self.hooks.len())
            .field("asks", &self.asks)
            .finish_non_exhaustive()
    }
}

impl DelegationHook for Permissions {
    fn judge<'a>(
        &'a self,
        request: &'a Request,
        call: &'a ToolCall,
    ) -> BoxFuture<'a, Result<(), ToolError>> {
        Box::pin(async {
            for hook in &self.hooks {
                let verdict = hook.before_delegation(request, call).await;
                verdict.map_err(|error| words::refused_by_hook(&error.into_text()))?;
            }
            Ok(())
        })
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
            if hook.withholds_deltas(request) {
                deltas.withhold();
            }
        }
        let mut reply = self.model.reply(request, deltas).await?;
        reply.usage = reply.usage.priced(request.price());
        let (text, calls) = (reply.text.clone(), reply.calls.clone());
        for hook in &self.permissions.hooks {
            hook.after_model(request, &mut reply).await;
        }
        // The provider's own form of the reply would bring back what a hook took out.
        reply.native.take_if(|_| reply.text != text || reply.calls != calls);
        Ok(reply)
    }
}
