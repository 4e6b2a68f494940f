//! Notifications and messages as a model reads them. All text from elsewhere is escaped here, so
//! none can close or forge a tag.

use std::fmt::Write;

use quick_xml::escape::{escape, partial_escape};

use super::agent::Mail;
use super::session::SessionState;
use super::text::{clip, fair_share, head};
use crate::protocol::{AgentId, CommandId, Envelope, Party, RunId, Status};

/// Results that arrive together share this many times `max_result_chars`.
pub(super) const BATCH: usize = 4;
/// Enough of a result to see what it is about, however large the batch.
const LEAST: usize = 100;

impl SessionState {
    /// All of an agent's mail, as one user message.
    pub(super) fn render_mail(&self, reader: AgentId) -> String {
        let mail = self.agents[reader].mailbox.items();
        let most = self.limits.max_result_chars as usize;
        let lengths = mail.iter().map(|mail| match mail {
            Mail::Outcome(run) => self.outcome(*run).map_or(0, |it| it.text.len().min(most)),
            Mail::Command(id) => {
                self.command(*id).and_then(|it| it.outcome.as_ref()).map_or(0, |it| it.text.len())
            }
            Mail::Message(_) | Mail::Returned(_) => 0,
        });
        let share = fair_share(lengths, BATCH * most).clamp(LEAST, most.max(LEAST));
        let mut text = String::new();
        for mail in mail {
            if !text.is_empty() {
                text.push('\n');
            }
            match mail {
                Mail::Message(envelope) => self.write_message(&mut text, envelope),
                Mail::Outcome(run) => {
                    self.write_outcome(&mut text, "task-notification", *run, share);
                }
                Mail::Command(command) => self.write_command(&mut text, *command, share),
                Mail::Returned(envelope) => {
                    let to = escape(self.address(envelope.to));
                    let body = partial_escape(head(&envelope.body, share));
                    let _ = write!(text, "<message-returned to=\"{to}\">{body}</message-returned>");
                }
            }
        }
        text
    }

    /// A foreground run's outcome, as one of `among` such results of a reply.
    pub(super) fn render_result(&self, run: RunId, among: usize) -> String {
        let most = self.limits.max_result_chars as usize;
        let share = (BATCH * most / among.max(1)).clamp(LEAST, most.max(LEAST));
        let mut text = String::new();
        self.write_outcome(&mut text, "task-result", run, share);
        text
    }

    fn write_message(&self, out: &mut String, envelope: &Envelope) {
        let from = match envelope.from {
            // The host is the coordinator's user, whose words need no envelope.
            Party::Host if envelope.to == AgentId::MAIN => return out.push_str(&envelope.body),
            Party::Agent(agent) => self.address(agent),
            other => other.to_string(),
        };
        let _ = write!(out, "<message from=\"{}\"", escape(from));
        if let Some(summary) = &envelope.summary {
            let _ = write!(out, " summary=\"{}\"", escape(&**summary));
        }
        let _ = write!(out, ">{}</message>", partial_escape(&*envelope.body));
    }

    fn write_outcome(&self, out: &mut String, tag: &str, run: RunId, most: usize) {
        let (Some(record), Some(outcome)) = (self.run(run), self.outcome(run)) else { return };
        let (agent, status) = (record.agent, &outcome.status);
        let _ = writeln!(
            out,
            "<{tag}>\n<task-id>{agent}</task-id>\n<status>{}</status>\n\
             <summary>Agent \"{}\" {}</summary>",
            status.name(),
            partial_escape(&*self.agents[agent].origin.description),
            partial_escape(status.to_string()),
        );
        if let Status::AwaitingReply(asked) = status {
            let _ = writeln!(out, "<question>{}</question>", partial_escape(&asked.question));
            for option in &asked.options {
                let _ = writeln!(out, "<option>{}</option>", partial_escape(option));
            }
        }
        if let Some(worktree) = &outcome.worktree {
            let (path, branch) =
                (escape(worktree.path.to_string_lossy()), escape(&worktree.branch));
            let _ = writeln!(out, "<worktree path=\"{path}\" branch=\"{branch}\"/>");
        }
        out.push_str("<result>");
        self.write_page(out, run, 0, most);
        let _ = write!(
            out,
            "</result>\n<usage><total_tokens>{}</total_tokens><tool_uses>{}</tool_uses>\
             <duration_ms>{}</duration_ms></usage>\n</{tag}>",
            outcome.usage.total(),
            outcome.tool_uses,
            outcome.duration.as_millis(),
        );
    }

    fn write_command(&self, out: &mut String, id: CommandId, most: usize) {
        let Some(command) = self.command(id) else { return };
        let Some(outcome) = &command.outcome else { return };
        let ending = match &outcome.status {
            Status::TimedOut => "timed out".into(),
            status => status.to_string(),
        };
        let _ = write!(
            out,
            "<task-notification>\n<task-id>{id}</task-id>\n<status>{}</status>\n\
             <summary>Command \"{}\" {}</summary>\n<result>{}</result>\n</task-notification>",
            outcome.status.name(),
            partial_escape(&*command.description),
            partial_escape(ending),
            partial_escape(clip(outcome.text.to_string(), most)),
        );
    }

    /// Part of a run's text, and how to read on if there is more.
    pub(super) fn write_page(&self, out: &mut String, run: RunId, offset: usize, most: usize) {
        let (Some(record), Some(outcome)) = (self.run(run), self.outcome(run)) else { return };
        let rest = outcome.text.get(head(&outcome.text, offset).len()..).unwrap_or_default();
        let page = head(rest, most);
        out.push_str(&partial_escape(page));
        if page.len() < rest.len() {
            let (agent, next, total) = (record.agent, offset + most, outcome.text.chars().count());
            let _ = write!(
                out,
                "\n[Cut at {next} of {total} characters. Read on with AgentManage \
                 {{\"id\": \"{agent}\", \"run\": {run}, \"offset\": {next}}}.]"
            );
        }
    }

    /// One line on a delegate: who it is, and how it stands.
    pub(super) fn render_delegate(&self, id: AgentId) -> String {
        let agent = &self.agents[id];
        let name = agent.origin.name.as_ref().map(|name| format!(" named \"{name}\""));
        let outcome = agent.last_run.and_then(|run| self.outcome(run));
        let last = outcome.map(|outcome| format!("; its last run {}", outcome.status));
        let asked = self.question(id).map(|asked| format!("; it asks: {}", asked.question));
        let [name, last, asked] = [name, last, asked].map(Option::unwrap_or_default);
        let (description, state) = (&agent.origin.description, agent.state());
        partial_escape(format!("{id}{name} ({description}) is {state}{last}{asked}")).into_owned()
    }
}
