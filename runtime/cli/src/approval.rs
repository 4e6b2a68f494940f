//! Asking the person at the terminal about a call that is above the ceiling.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use console::{Term, style};
use deputize::RuntimeBuilder;
use deputize::hook::{Approval, ToolUse};
use tokio::sync::{mpsc, oneshot};

use crate::output;

/// The calls that wait for an answer. There are none unless a person can give one.
pub(crate) struct Approvals {
    waiting: mpsc::UnboundedReceiver<Pending>,
    /// The tools that have been allowed for the rest of this command.
    always: BTreeSet<Arc<str>>,
}

pub(crate) struct Pending {
    call: ToolUse,
    answer: oneshot::Sender<Approval>,
}

impl Approvals {
    pub(crate) fn attach(builder: RuntimeBuilder) -> (RuntimeBuilder, Self) {
        let (queue, waiting) = mpsc::unbounded_channel();
        let approvals = Self { waiting, always: BTreeSet::new() };
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return (builder, approvals);
        }
        let builder = builder.approver(move |call| {
            let (answer, answered) = oneshot::channel();
            let _ = queue.send(Pending { call, answer });
            async { answered.await.unwrap_or_else(|_| Approval::Deny("Nobody answered.".into())) }
        });
        (builder, approvals)
    }

    /// The next call that needs asking about. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> Option<Pending> {
        loop {
            let pending = self.waiting.recv().await?;
            if self.always.contains(&pending.call.tool) {
                let _ = pending.answer.send(Approval::Allow);
            } else if !pending.answer.is_closed() {
                return Some(pending);
            }
        }
    }

    /// Shows all of a call, and reads one line. Anything but a yes denies it.
    pub(crate) async fn ask(&mut self, Pending { call, answer }: Pending) -> io::Result<()> {
        let (terminal, tool) = (Term::stderr(), style(&call.tool).for_stderr().bold());
        terminal.write_line(&format!(
            "{} wants to call {tool}:",
            output::one_line(call.context.origin().label())
        ))?;
        for (name, value) in call.arguments.as_object().into_iter().flatten() {
            let value =
                output::inert(value.as_str().map_or_else(|| value.to_string(), String::from));
            terminal.write_line(&format!(
                "  {}: {}",
                output::one_line(name),
                value.replace('\n', "\n    ")
            ))?;
        }
        terminal.write_str(&format!(
            "Allow? [y]es, [n]o, [a]ll calls of {tool}, or a reason to refuse: "
        ))?;
        let line = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose())
            .await??
            .unwrap_or_default();
        let _ = answer.send(match line.trim().to_lowercase().as_str() {
            "y" | "yes" => Approval::Allow,
            "a" | "all" => {
                self.always.insert(call.tool);
                Approval::Allow
            }
            "n" | "no" => Approval::Deny(String::new()),
            _ => Approval::Deny(line),
        });
        Ok(())
    }
}
