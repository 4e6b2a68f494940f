//! Reading mail: what goes into an agent's next message, and how much of each item.

use super::Machine;
use crate::probe::Probe;
use crate::prompt::mail::{self, DelegateLine, EndedRun};
use crate::prompt::receipts;
use crate::prompt::text::fair_share;
use crate::protocol::{AgentId, Envelope, EventKind, MailLeft, Party, RunId, as_text_bytes};
use crate::state::mailbox::Mail;

/// Results that arrive together share this many times `max_result_chars`.
pub(super) const BATCH: usize = 4;
/// Enough of a result to see what it is about, however large the batch.
const LEAST: usize = 100;
/// About what a notification has beside its result.
const ENVELOPE_BYTES: usize = 400;
/// Results are not cut below this to fit a window. The rest of the mail waits for the next call.
const LEAST_TO_FIT: usize = 1_000;

impl Machine {
    /// Moves an agent's mail into its thread, as one user message: all of it, or as much as fits.
    pub(super) fn read_mail(&mut self, agent: AgentId) {
        let mailbox = &self.state.agents[agent].mailbox;
        // What is left of a long delivery waits until the model has answered the last part.
        if mailbox.is_empty() || mailbox.awaits_answer() {
            return;
        }
        let (text, left) = self.mail_text(agent, self.room_for_mail(agent));
        Probe::MailReadInTurns.hit_if(left.is_some());
        let read = mailbox.items().len() - left.map_or(0, |left| left.items as usize);
        let (mut messages, mut runs, mut commands) = (Vec::new(), Vec::new(), Vec::new());
        for mail in mailbox.items().iter().take(read) {
            match mail {
                Mail::Message(envelope) => messages.push(envelope.id),
                Mail::Outcome(run) => runs.push(*run),
                Mail::Command(command) => commands.push(*command),
                Mail::Returned(_) => {}
            }
        }
        let (messages, runs, commands) = (messages.into(), runs.into(), commands.into());
        let files = mailbox.items().iter().take(read).flat_map(Mail::attachments);
        let (shown, unshown) = self.files_that_fit_mail(agent, files.cloned().collect());
        let files_shown = shown.len().try_into().ok().filter(|_| !unshown.is_empty());
        let text = (text + &self.pass_over(agent, &unshown)).into();
        self.emit(agent, EventKind::MailRead { messages, runs, commands, text, left, files_shown });
    }

    /// About how many bytes an agent's mail would take, with nothing cut to fit its window.
    pub(super) fn mail_bytes(&self, agent: AgentId) -> usize {
        let items = self.state.agents[agent].mailbox.items().iter();
        items.map(|item| self.whole_bytes(item) + self.result_bytes(item)).sum()
    }

    /// A foreground run's outcome, as one of `among` such results of a reply.
    pub(super) fn result_text(&self, run: RunId, among: usize) -> String {
        let most = self.state.limits.max_result_chars as usize;
        let share = (BATCH * most / among.max(1)).clamp(LEAST, most.max(LEAST));
        let Some(run) = self.ended_run(run) else { return String::new() };
        let renamed =
            self.note_of_new_name(run.agent).filter(|_| self.state.agents[run.agent].runs == 1);
        renamed.into_iter().fold(run.result(share), |result, note| format!("{result}\n{note}"))
    }

    /// Tells a spawner that its delegate did not get the name that it asked for, if so.
    pub(super) fn note_of_new_name(&self, agent: AgentId) -> Option<String> {
        let origin = &self.state.agents[agent].origin;
        Some(receipts::renamed(origin.asked_name.as_ref()?, origin.name.as_ref()?))
    }

    pub(super) fn ended_run(&self, id: RunId) -> Option<EndedRun<'_>> {
        let (agent, outcome) = (self.state.run(id)?.agent, self.state.outcome(id)?);
        Some(EndedRun {
            id,
            agent,
            description: &self.state.agents[agent].origin.description,
            outcome,
            lacked: self.state.worktrees.get(&agent).map_or(&[], |held| &held.lacked),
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

    /// The first of an agent's mail, in about `room` bytes, and what is then left.
    fn mail_text(&self, reader: AgentId, room: usize) -> (String, Option<MailLeft>) {
        let mailbox = &self.state.agents[reader].mailbox;
        let (items, most) = (mailbox.items(), self.state.limits.max_result_chars as usize);
        let results = items.iter().map(|item| self.result_bytes(item));
        let share = fair_share(results.clone(), BATCH * most).clamp(LEAST, most.max(LEAST));
        let room_for_results =
            room.saturating_sub(items.iter().map(|it| self.whole_bytes(it)).sum());
        let share =
            share.min(fair_share(results, room_for_results).max(LEAST_TO_FIT.min(room / 2)));

        let (mut text, mut read_bytes, mut attached) = (String::new(), mailbox.read_bytes(), 0);
        let left = |index: usize, read_bytes: usize| {
            let [items, read_bytes] =
                [items.len() - index, read_bytes].map(|it| it.try_into().unwrap_or(u32::MAX));
            Some(MailLeft { items, read_bytes })
        };
        for (index, item) in items.iter().enumerate() {
            let before = text.len();
            text.extend((index > 0).then_some('\n'));
            if let Mail::Message(envelope) = item {
                let rest = envelope.body.get(read_bytes..).unwrap_or_default();
                // Only a message that is too long by itself is read in parts.
                let part = rest
                    .get(..rest.floor_char_boundary(room))
                    .filter(|_| index == 0)
                    .unwrap_or(rest);
                self.write_message(&mut text, envelope, part);
                if part.len() < rest.len() {
                    Probe::MessageReadInParts.hit();
                    return (text + mail::MESSAGE_GOES_ON, left(0, read_bytes + part.len()));
                }
            } else {
                self.write_notification(&mut text, item, share);
            }
            attached += as_text_bytes(item.attachments());
            if index > 0 && text.len() + attached > room {
                text.truncate(before);
                return (text + mail::MORE_MAIL, left(index, 0));
            }
            read_bytes = 0;
        }
        (text, None)
    }

    /// The size of the part of an item that cannot be cut.
    fn whole_bytes(&self, item: &Mail) -> usize {
        match item {
            Mail::Message(envelope) => {
                envelope.body.len() + LEAST + as_text_bytes(&envelope.attachments)
            }
            Mail::Returned(envelope) => {
                envelope.body.len().min(self.state.limits.max_result_chars as usize)
            }
            Mail::Outcome(_) | Mail::Command(_) => ENVELOPE_BYTES,
        }
    }

    /// The size of the part that can.
    fn result_bytes(&self, item: &Mail) -> usize {
        let outcome = match item {
            Mail::Outcome(run) => self.state.outcome(*run),
            Mail::Command(id) => self.state.command(*id).and_then(|it| it.outcome.as_ref()),
            Mail::Message(_) | Mail::Returned(_) => None,
        };
        outcome.map_or(0, |it| it.text.len().min(self.state.limits.max_result_chars as usize))
    }

    fn write_notification(&self, out: &mut String, item: &Mail, most: usize) {
        match item {
            Mail::Message(_) => {}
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

    fn write_message(&self, out: &mut String, envelope: &Envelope, text: &str) {
        let from = match envelope.from {
            // The host is the coordinator's user, whose words need no envelope.
            Party::Host if envelope.to == AgentId::MAIN => return out.push_str(text),
            Party::Agent(agent) => self.state.address(agent),
            other => other.to_string(),
        };
        mail::write_message(out, &from, envelope.summary.as_deref(), text);
    }
}
