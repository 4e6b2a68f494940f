//! The part of the builder that says what needs a person, and how one is reached.

use futures::{FutureExt, TryFutureExt};

use crate::hook::{Approval, ApprovalRequest, ToolUse};
use crate::tool::callbacks::Notify;
use crate::{RuntimeBuilder, SessionId};

impl RuntimeBuilder {
    /// Has a person approve each call of a tool, or each that fits a pattern, whatever allows it. The rule
    /// can name any tool, your own and `Agent` included, and offers one that is above the ceiling.
    ///
    /// The call waits in the journal, with no permit and no timeout, for
    /// [`Session::decide`](crate::Session::decide) or an [approver](Self::approver).
    pub fn ask(mut self, rule: impl Into<String>) -> Self {
        self.tools.asked.push(rule.into());
        self
    }

    /// Offers agents all the tools above the ceiling, and has a person approve each such call. By
    /// default such a call is denied at once.
    pub fn ask_above_ceiling(mut self, ask: bool) -> Self {
        self.permissions.asks = ask;
        self
    }

    /// Says whether a person can be reached for the coordinator's questions, which gives it `AskUserQuestion`.
    pub fn questions(mut self, reachable: bool) -> Self {
        self.tools.questions = reachable;
        self
    }

    /// Puts each call that needs approval to `approver`, from whatever depth it comes, and again after a
    /// resume. It turns on [`ask_above_ceiling`](Self::ask_above_ceiling).
    pub fn approver<F>(mut self, approver: impl Fn(ToolUse) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Approval> + Send + 'static,
    {
        self.callbacks.approver = Some(Box::new(move |call| approver(call).boxed()));
        self.ask_above_ceiling(true)
    }

    /// Calls `notify` when a request opens, to tell someone. If it fails, takes over 30 seconds or is cut
    /// short by a crash, it is called again at the next resume.
    pub fn notify<E: std::fmt::Display, F>(
        mut self,
        notify: impl Fn(SessionId, ApprovalRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
    {
        let notify = move |session, request| {
            notify(session, request).map_err(|error| error.to_string()).boxed()
        };
        self.callbacks.notify = Some(Notify::Callback(Box::new(notify)));
        self
    }

    /// The same with a shell command, which reads the request and its `session` as one line of JSON. It
    /// runs in the home folder, outside the sandbox.
    pub fn notify_command(mut self, command: impl Into<String>) -> Self {
        self.callbacks.notify = Some(Notify::Command(command.into()));
        self
    }
}
