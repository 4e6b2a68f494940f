//! What the runtime itself tells an agent, and the one phrase by which an agent answers it.

use std::fmt::Display;

use crate::protocol::Reminder;

/// How a model says that it had finished anyway, when it was told to report.
const TASK_DONE: &str = "TASK DONE";

/// Why a run failed whose model gave no answer.
pub(crate) const ONLY_EMPTY_REPLIES: &str =
    "the model's replies were empty, though it was asked again";
pub(crate) const ONLY_CALLS_AS_TEXT: &str = "the model wrote its tool calls as text, though it was \
    told; check that its server supports tool calls";
pub(crate) const ONLY_NAMELESS_CALLS: &str =
    "the model's tool calls had no name, though it was told";

pub(crate) fn text(reason: Reminder) -> String {
    let report = |why: &str| {
        tagged(format_args!(
            "{why} Call no more tools. Reply now with what you have found and what is left to do. \
             If nothing is left, end with the words {TASK_DONE}."
        ))
    };
    match reason {
        Reminder::EmptyReply => {
            tagged("Your reply was empty. Give your answer now, or call a tool.")
        }
        Reminder::CallAsText => tagged(
            "You wrote a tool call as text, so it was not run. Make it as a real call, or give your answer.",
        ),
        Reminder::Repeating => tagged(
            "You keep making the same calls and getting the same results. Unless you are waiting for \
             a change, try something else, or reply with what you have.",
        ),
        Reminder::MaxTurns => report("This is your last allowed step."),
        Reminder::AgentMaxTokens | Reminder::AgentMaxCost => report("Your budget is nearly spent."),
        Reminder::RunTimeout => report("Your time is nearly up."),
        Reminder::Worktree => tagged("Read this on your worktree before you go on."),
        Reminder::Misfit => misfit("it has no valid JSON"),
        Reminder::Retry => {
            tagged("You were cut short, and may go on now. Finish your task from where you stood.")
        }
    }
}

/// The cause can quote the reply.
pub(crate) fn misfit(cause: &str) -> String {
    tagged(super::markup::body(super::system::answer_misfit(cause)))
}

/// For an owner whose delegates, which it may have heard were cut short, run again.
pub(crate) fn delegates_retried(delegates: &[String]) -> String {
    tagged(format_args!(
        "These delegates were cut short and are running again: {}. You will be notified when each \
         ends. Go on with your task.",
        delegates.join(", ")
    ))
}

/// A report without the phrase that says that the task is done, if it has that at either end.
pub(crate) fn without_task_done(report: &str) -> Option<&str> {
    let report = report.trim();
    let is_trim = |c: char| c.is_whitespace() || "*.:!".contains(c);
    let at_end = || {
        Some(
            report
                .trim_end_matches(is_trim)
                .strip_suffix(TASK_DONE)?
                .trim_end_matches('*')
                .trim_end(),
        )
    };
    at_end().or_else(|| {
        Some(report.trim_start_matches('*').strip_prefix(TASK_DONE)?.trim_start_matches(is_trim))
    })
}

fn tagged(text: impl Display) -> String {
    format!("<reminder>{text}</reminder>")
}
