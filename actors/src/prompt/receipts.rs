//! What the delegation tools answer.

use std::fmt::{Display, Write};

use crate::protocol::{Delivery, Refusal};

/// How many agents or tasks one result lists.
const LIST_PAGE: usize = 100;

pub(crate) const ASKED: &str = "Asked. The answer will come as a message.";
pub(crate) const ASKED_WITH_LIVE_WORK: &str =
    "Refused: your delegates or commands are still at work. Wait for them or stop them, then ask.";
pub(crate) const ASKED_WITH_MAIL: &str =
    "Not asked: you have new mail, which follows. Ask again if you still need to.";
pub(crate) const ASKED_TWICE: &str = "Not asked: ask one question at a time.";
pub(crate) const MESSAGE_AND_CLOSE: &str = "Refused: give message or close, not both.";
pub(crate) const NO_DELEGATES: &str = "You have no open delegates.";

pub(crate) fn refused(refusal: &Refusal) -> String {
    format!("Refused: {refusal}.")
}

/// A model that names an agent before it has any meant to start one.
pub(crate) const NO_SUCH_DELEGATE: &str =
    "Refused: you have started no agent. To start one, call Agent with a description and a prompt.";

/// For an agent or a command.
pub(crate) fn started(id: impl Display, notifies: bool) -> String {
    let promise = if notifies {
        "You will be notified when it ends; do not poll."
    } else {
        "You will not be notified."
    };
    format!("Started {id} in the background. {promise}")
}

/// For a spawn that follows another's [`started`] in one reply, and so need not repeat its promise.
pub(crate) fn also_started(id: impl Display) -> String {
    format!("Started {id} in the background.")
}

pub(crate) fn is_of_a_start(receipt: &str) -> bool {
    receipt.starts_with("Started agent:")
}

/// For the end of a spawn's result.
pub(crate) fn renamed(asked: &str, given: &str) -> String {
    format!("The name {asked:?} was taken, so this agent is named {given:?}.")
}

/// `owns` says whether the sender owns the recipient's run.
pub(crate) fn delivered(to: &str, delivery: Delivery, owns: bool) -> String {
    let (how, outcome) = match (delivery, owns) {
        (Delivery::Mailbox, true) => (
            "is busy, and reads it before its next step",
            "No outcome follows beyond the one that you are already due.",
        ),
        (Delivery::Mailbox, false) => {
            ("is busy, and reads it before its next step", "No outcome follows.")
        }
        (Delivery::NewRun { .. }, true) => {
            ("was idle, and runs again", "You will be notified when it ends.")
        }
        (Delivery::NewRun { .. }, false) => {
            ("was idle, and runs again", "You will not be notified.")
        }
    };
    format!("Delivered: {to} {how}. {outcome}")
}

pub(crate) fn stopped_command(id: impl Display, was_live: bool) -> String {
    if was_live { format!("Stopped {id}.") } else { format!("Nothing to stop: {id} has ended.") }
}

pub(crate) fn stopped_agent(agent: &str) -> String {
    format!("Stopped {agent}. A message can resume it.")
}

pub(crate) fn nothing_to_stop(delegate_line: &str) -> String {
    format!("Nothing to stop: {delegate_line}.")
}

pub(crate) fn closed(agent: &str) -> String {
    format!("Closed {agent}.")
}

pub(crate) fn no_such_run(agent: &str) -> String {
    format!("Refused: {agent} has had no such run.")
}

/// One line for each item of a page, and how to get the next page if there is one.
pub(crate) fn page_of_lines<T>(
    items: impl Iterator<Item = T>,
    offset: usize,
    if_none: &str,
    line: impl Fn(T) -> String,
) -> String {
    let mut items = items.skip(offset);
    let mut text = items.by_ref().take(LIST_PAGE).map(line).collect::<Vec<_>>().join("\n");
    if text.is_empty() {
        text.push_str(if_none);
    } else if items.next().is_some() {
        let _ = write!(text, "\n[There are more. List again with offset {}.]", offset + LIST_PAGE);
    }
    text
}
