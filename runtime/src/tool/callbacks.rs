//! The host's callbacks for what waits for a person.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use deputize_actors::port::Attendant;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::ToolContext;
use super::hook::{Approval, ApprovalRequest, Decision, ToolUse};
use crate::support::user_command;
use crate::{Error, SessionId};

type Approver = dyn Fn(ToolUse) -> BoxFuture<'static, Approval> + Send + Sync;
type Notifier =
    dyn Fn(SessionId, ApprovalRequest) -> BoxFuture<'static, Result<(), String>> + Send + Sync;

#[derive(Default)]
pub(crate) struct Callbacks {
    pub(crate) approver: Option<Box<Approver>>,
    pub(crate) notify: Option<Notify>,
}

pub(crate) enum Notify {
    Callback(Box<Notifier>),
    Command(String),
}

impl Callbacks {
    /// `None` if there is nothing to call.
    pub(crate) fn into_port(self, workspace: &Path) -> Result<Option<Arc<dyn Attendant>>, Error> {
        if let Some(Notify::Command(command)) = &self.notify {
            user_command::check(command, workspace)
                .map_err(|cause| Error::setting("notify", format!("its command {cause}")))?;
        }
        let has_any = self.approver.is_some() || self.notify.is_some();
        Ok(has_any.then(|| Arc::new(self) as _))
    }
}

impl Attendant for Callbacks {
    fn announce(
        &self,
        request: &ApprovalRequest,
        context: &ToolContext,
    ) -> Option<BoxFuture<'static, Result<(), String>>> {
        Some(match self.notify.as_ref()? {
            Notify::Callback(callback) => callback(context.session().clone(), request.clone()),
            Notify::Command(command) => {
                let mut input = serde_json::json!(request);
                input.as_object_mut()?.insert("session".into(), context.session().as_str().into());
                let ran = user_command::run(command.clone(), format!("{input}\n"));
                ran.map_ok(drop).map_err(|cause| format!("the notify command {cause}")).boxed()
            }
        })
    }

    fn decide(
        &self,
        request: &ApprovalRequest,
        context: &ToolContext,
    ) -> Option<BoxFuture<'static, Decision>> {
        let approver = self.approver.as_ref().filter(|_| request.question().is_none())?;
        let call = ToolUse {
            tool: request.tool.clone(),
            arguments: request.arguments.clone(),
            context: context.clone(),
        };
        let decision = approver(call).map(|approval| match approval {
            Approval::Allow => Decision::approve(),
            Approval::Deny(reason) => Decision::deny(reason),
        });
        Some(decision.boxed())
    }
}

impl fmt::Debug for Callbacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Callbacks").finish_non_exhaustive()
    }
}
