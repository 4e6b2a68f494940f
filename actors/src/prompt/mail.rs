//! Messages, notifications and results.

use std::fmt::Write;

use super::markup::{attribute, body};
use super::text::{clip, head};
use super::worktrees;
use crate::protocol::{AgentId, AgentState, CommandId, Outcome, Question, RunId, Status};

pub(crate) fn write_message(out: &mut String, from: &str, summary: Option<&str>, text: &str) {
    let _ = write!(out, "<message from=\"{}\"", attribute(from));
    if let Some(summary) = summary {
        let _ = write!(out, " summary=\"{}\"", attribute(summary));
    }
    let _ = write!(out, ">{}</message>", body(text));
}

/// Follows a part of a message that is too long to read at once.
pub(crate) const MESSAGE_GOES_ON: &str =
    "\n[This message is too long for one step. More of it follows your reply.]";
/// Follows mail that is not all the mail.
pub(crate) const MORE_MAIL: &str = "\n[More mail follows your reply.]";

/// A message of the reader's own that was never read, cut to `most` characters.
pub(crate) fn write_returned(out: &mut String, to: &str, text: &str, most: usize) {
    let (to, text) = (attribute(to), body(head(text, most)));
    let _ = write!(out, "<message-returned to=\"{to}\">{text}</message-returned>");
}

/// A run that has ended.
#[derive(Clone, Copy)]
pub(crate) struct EndedRun<'a> {
    pub(crate) id: RunId,
    pub(crate) agent: AgentId,
    pub(crate) description: &'a str,
    pub(crate) outcome: &'a Outcome,
    /// The parent's uncommitted files that its worktree did not have.
    pub(crate) lacked: &'a [String],
}

impl EndedRun<'_> {
    /// As mail, for a run in the background.
    pub(crate) fn write_notification(self, out: &mut String, most: usize) {
        self.write(out, "task-notification", most);
    }

    /// As a call's result, for a run in the foreground.
    pub(crate) fn result(self, most: usize) -> String {
        let mut text = String::new();
        self.write(&mut text, "task-result", most);
        text
    }

    /// Part of the run's text, and how to read on if there is more.
    pub(crate) fn write_page(self, out: &mut String, offset: usize, most: usize) {
        let Self { id, agent, outcome: Outcome { text, .. }, .. } = self;
        let rest = text.get(head(text, offset).len()..).unwrap_or_default();
        let page = head(rest, most);
        out.push_str("<result>");
        out.push_str(&body(page));
        if page.len() < rest.len() {
            let (next, total) = (offset + most, text.chars().count());
            let _ = write!(
                out,
                "\n[Cut at {next} of {total} characters. Read on with AgentManage \
                 {{\"id\": \"{agent}\", \"run\": {id}, \"offset\": {next}}}.]"
            );
        }
        out.push_str("</result>");
    }

    fn write(self, out: &mut String, tag: &str, most: usize) {
        let Self { agent, description, outcome, .. } = self;
        let _ = writeln!(
            out,
            "<{tag}>\n<task-id>{agent}</task-id>\n<status>{}</status>\n\
             <summary>Agent \"{}\" {}</summary>",
            outcome.status.name(),
            body(description),
            body(outcome.status.to_string()),
        );
        if let Status::AwaitingReply(asked) = &outcome.status {
            let _ = writeln!(out, "<question>{}</question>", body(&asked.question));
            for option in &asked.options {
                let _ = writeln!(out, "<option>{}</option>", body(option));
            }
        }
        if let Some(worktree) = &outcome.worktree {
            worktrees::write_kept(out, worktree);
        }
        worktrees::write_lacked(out, self.lacked);
        self.write_page(out, 0, most);
        let _ = write!(
            out,
            "\n<usage><total_tokens>{}</total_tokens><tool_uses>{}</tool_uses>\
             <duration_ms>{}</duration_ms></usage>\n</{tag}>",
            outcome.usage.total(),
            outcome.tool_uses,
            outcome.duration.as_millis(),
        );
    }
}

/// The notification that a command in the background has ended.
pub(crate) fn write_command(
    out: &mut String,
    id: CommandId,
    description: &str,
    outcome: &Outcome,
    most: usize,
) {
    let ending = match &outcome.status {
        Status::TimedOut => "timed out".into(),
        status => status.to_string(),
    };
    let _ = write!(
        out,
        "<task-notification>\n<task-id>{id}</task-id>\n<status>{}</status>\n\
         <summary>Command \"{}\" {}</summary>\n<result>{}</result>\n</task-notification>",
        outcome.status.name(),
        body(description),
        body(ending),
        body(clip(outcome.text.to_string(), most)),
    );
}

/// The cause of a command that a crash has lost.
pub(crate) const COMMAND_LOST: &str =
    "its outcome is unknown, as the session was interrupted. Check whether it took effect";

/// Who a delegate is, and how it stands.
pub(crate) struct DelegateLine<'a> {
    pub(crate) id: AgentId,
    pub(crate) name: Option<&'a str>,
    pub(crate) description: &'a str,
    pub(crate) state: AgentState,
    pub(crate) last: Option<&'a Status>,
    pub(crate) question: Option<&'a Question>,
}

impl DelegateLine<'_> {
    pub(crate) fn text(&self) -> String {
        let Self { id, description, state, .. } = self;
        let name = self.name.map(|name| format!(" named \"{name}\""));
        let last = self.last.map(|status| format!("; its last run {status}"));
        let asked = self.question.map(|asked| format!("; it asks: {}", asked.question));
        let [name, last, asked] = [name, last, asked].map(Option::unwrap_or_default);
        body(format!("{id}{name} ({description}) is {state}{last}{asked}")).into_owned()
    }
}
