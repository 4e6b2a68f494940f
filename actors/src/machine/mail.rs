//! Reading mail: what goes into an agent's next message, and how much of each item.

use super::Machine;
use crate::prompt::mail::{self, DelegateLine, EndedRun};
use crate::prompt::text::fair_share;
use crate::protocol::{AgentId, Envelope, EventKind, Party, RunId};
use crate::state::agent::Mail;

/// Results that arrive together share this many times `max_result_chars`.
pub(super) const BATCH: usize = 4;
/// Enough of a result to see what it is about, however large the batch.
const LEAST: usize = 100;

impl Machine {
    /// Empties an agent's mailbox into its thread.
    pub(super) fn read_mail(&mut self, agent: AgentId) {
        let mailbox = &self.state.agents[agent].mailbox;
        if mailbox.is_empty() {
            return;
        }
        let messages = mailbox.messages().map(|envelope| envelope.id).collect();
        let (mut runs, mut commands) = (Vec::new(), Vec::new());
        for mail in mailbox.items() {
            match mail {
                Mail::Outcome(run) => runs.push(*run),
                Mail::Command(command) => commands.push(*command),
                Mail::Message(_) | Mail::Returned(_) => {}
            }
        }
        let (runs, commands, text) = (runs.into(), commands.into(), self.mail_text(agent).into());
        self.emit(agent, EventKind::MailRead { messages, runs, commands, text });
    }

    /// A foreground run's outcome, as one of `among` such results of a reply.
    pub(super) fn result_text(&self, run: RunId, among: usize) -> String {
        let most = self.state.limits.max_result_chars as usize;
        let share = (BATCH * most / among.max(1)).clamp(LEAST, most.max(LEAST));
        self.ended_run(run).map(|run| run.result(share)).unwrap_or_default()
    }

    pub(super) fn ended_run(&self, id: RunId) -> Option<EndedRun<'_>> {
        let (agent, outcome) = (self.state.run(id)?.agent, self.state.outcome(id)?);
        Some(EndedRun {
            id,
            agent,
            description: &self.state.agents[agent].origin.description,
            outcome,
        })
    }

    /// One line on a delegate: who it is, and how it stands.
    pub(super) fn delegate_line(&self, id: AgentId) -> String {
        let agent = &self.state.agents[id];
        let line = DelegateLine {
            id,
            name: agent.origin.name.as_deref(),
            description: &agent.origin.description,
            state: agent.state(),
            last: agent.last_run.and_then(|run| self.state.outcome(run)).map(|it| &it.status),
            question: self.state.question(id),
        };
        line.text()
    }

    /// All of an agent's mail, as one user message.
    fn mail_text(&self, reader: AgentId) -> String {
        let state = &self.state;
        let (items, most) =
            (state.agents[reader].mailbox.items(), state.limits.max_result_chars as usize);
        let lengths = items.iter().map(|item| match item {
            Mail::Outcome(run) => state.outcome(*run).map_or(0, |it| it.text.len().min(most)),
            Mail::Command(id) => {
                state.command(*id).and_then(|it| it.outcome.as_ref()).map_or(0, |it| it.text.len())
            }
            Mail::Message(_) | Mail::Returned(_) => 0,
        });
        let share = fair_share(lengths, BATCH * most).clamp(LEAST, most.max(LEAST));
        let mut text = String::new();
        for item in items {
            if !text.is_empty() {
                text.push('\n');
            }
            self.write_item(&mut text, item, share);
        }
        text
    }

    fn write_item(&self, out: &mut String, item: &Mail, most: usize) {
        match item {
            Mail::Message(envelope) => self.write_message(out, envelope),
            Mail::Outcome(run) => {
                if let Some(run) = self.ended_run(*run) {
                    run.write_notification(out, most);
                }
            }
            &Mail::Command(id) => {
                if let Some(command) = self.state.command(id)
                    && let Some(outcome) = &command.outcome
                {
                    mail::write_command(out, id, &command.description, outcome, most);
                }
            }
            Mail::Returned(envelope) => {
                mail::write_returned(out, &self.state.address(envelope.to), &envelope.body, most);
            }
        }
    }

    fn write_message(&self, out: &mut String, envelope: &Envelope) {
        let from = match envelope.from {
            // The host is the coordinator's user, whose words need no envelope.
            Party::Host if envelope.to == AgentId::MAIN => return out.push_str(&envelope.body),
            Party::Agent(agent) => self.state.address(agent),
            other => other.to_string(),
        };
        mail::write_message(out, &from, envelope.summary.as_deref(), &envelope.body);
    }
}
