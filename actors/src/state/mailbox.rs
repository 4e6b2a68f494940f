//! An agent's mail, from its arrival until the model has answered it. The session holds it, so no
//! panic can lose it.

use std::sync::Arc;

use crate::protocol::{Attachment, CommandId, Envelope, MailLeft, RunId, Timestamp, UnreadMail};

#[derive(Clone, Debug)]
pub(crate) enum Mail {
    Message(Arc<Envelope>),
    /// The notification that a run has ended.
    Outcome(RunId),
    /// The notification that a command has ended.
    Command(CommandId),
    /// The notification that a message of its own was never read.
    Returned(Arc<Envelope>),
}

impl Mail {
    pub(crate) fn attachments(&self) -> &[Attachment] {
        if let Self::Message(envelope) = self { &envelope.attachments } else { &[] }
    }
}

/// When mail must wake an agent that waits for its delegates. Sooner is less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Due {
    Now,
    At(Timestamp),
    /// When the last of them has ended.
    #[default]
    WithTheRest,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Mailbox {
    unread: Vec<Mail>,
    /// The soonest that any of that is due.
    due: Due,
    /// How many of those are messages.
    messages: u32,
    /// How much of the first has been read, if it is a message that is read in parts.
    read_bytes: u32,
    /// `None` for most agents most of the time.
    unanswered: Option<Box<Unanswered>>,
}

/// What has gone into the thread since the model last replied. A request that held it may have been
/// too large, so a compaction must not take it for seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unanswered {
    mail: Vec<Mail>,
    /// How much of the first item had been read before.
    read_bytes: u32,
    /// Where in the thread that mail is.
    pub(crate) positions: Vec<usize>,
    /// Whether the last read left some mail, for want of room.
    is_partial: bool,
    /// The runs whose outcomes are among the last tool results.
    foreground: Vec<RunId>,
}

impl Mailbox {
    pub(crate) fn push(&mut self, mail: Mail) {
        self.push_due(mail, Due::Now);
    }

    pub(crate) fn push_due(&mut self, mail: Mail, due: Due) {
        self.due = self.due.min(due);
        self.messages += u32::from(matches!(mail, Mail::Message(_)));
        self.unread.push(mail);
    }

    pub(crate) fn items(&self) -> &[Mail] {
        &self.unread
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    pub(crate) fn due(&self) -> Due {
        self.due
    }

    pub(crate) fn read_bytes(&self) -> usize {
        self.read_bytes as usize
    }

    /// The messages, without the notifications.
    pub(crate) fn messages(&self) -> impl Iterator<Item = &Arc<Envelope>> {
        self.unread.iter().filter_map(|mail| match mail {
            Mail::Message(envelope) => Some(envelope),
            _ => None,
        })
    }

    pub(crate) fn message_count(&self) -> u32 {
        self.messages
    }

    /// Whether work of the agent's own has ended, and it has not been told.
    pub(crate) fn has_news_of_work(&self) -> bool {
        self.unread.iter().any(|mail| matches!(mail, Mail::Outcome(_) | Mail::Command(_)))
    }

    pub(crate) fn remove(&mut self, envelope: &Envelope) -> Option<()> {
        let is_it = |mail: &Mail| matches!(mail, Mail::Message(it) if it.id == envelope.id);
        let index = self.unread.iter().position(is_it)?;
        self.unread.remove(index);
        self.messages -= 1;
        if self.unread.is_empty() {
            self.due = Due::default();
        }
        if index == 0 {
            self.read_bytes = 0;
            // A part of it that is in the thread cannot be read again, so no compaction may take that back.
            if let Some(unanswered) = self.unanswered.as_mut().filter(|it| it.mail.is_empty()) {
                let foreground = std::mem::take(&mut unanswered.foreground);
                **unanswered = Unanswered { foreground, ..Unanswered::default() };
            }
        }
        Some(())
    }

    /// Takes out all but what is `left`, which goes to this position in the thread, and gives its
    /// attachments, which go to the next. The first message of a thread is never taken back, since every
    /// compaction keeps it.
    pub(crate) fn read(
        &mut self,
        left: Option<MailLeft>,
        files_shown: Option<u32>,
        position: usize,
    ) -> Option<Vec<Attachment>> {
        let (items, read_bytes) =
            left.map_or((0, 0), |left| (left.items as usize, left.read_bytes));
        let count = self.unread.len().checked_sub(items)?;
        let before = std::mem::replace(&mut self.read_bytes, read_bytes);
        let files = self.unread.iter().take(count).flat_map(Mail::attachments);
        let attachments: Vec<Attachment> =
            files.take(files_shown.map_or(usize::MAX, |it| it as usize)).cloned().collect();
        let read = self.unread.drain(..count);
        if position > 0 {
            let unanswered = self.unanswered.get_or_insert_default();
            if unanswered.positions.is_empty() {
                unanswered.read_bytes = before;
            }
            unanswered.positions.extend(position..=position + usize::from(!attachments.is_empty()));
            unanswered.is_partial = left.is_some();
            unanswered.mail.extend(read);
        } else {
            drop(read);
        }
        self.recount();
        Some(attachments)
    }

    /// The outcome of a run in the foreground is about to be a tool's result.
    pub(crate) fn note_foreground(&mut self, run: RunId) {
        self.unanswered.get_or_insert_default().foreground.push(run);
    }

    /// The model has replied to all that is in its thread.
    pub(crate) fn answered(&mut self) {
        self.unanswered = None;
    }

    /// Whether the thread is full of mail that the model has not answered.
    pub(crate) fn awaits_answer(&self) -> bool {
        self.unanswered.as_ref().is_some_and(|it| it.is_partial)
    }

    /// Where in the thread the unanswered mail is.
    pub(crate) fn unanswered_positions(&self) -> &[usize] {
        self.unanswered.as_ref().map_or(&[], |it| &it.positions)
    }

    /// What a compaction takes back. `results_kept` says whether the last tool results stay.
    pub(crate) fn to_take_back(&self, results_kept: bool) -> Option<UnreadMail> {
        let unanswered = self.unanswered.as_ref()?;
        let mut unread = UnreadMail::default();
        if !results_kept {
            unread.runs.clone_from(&unanswered.foreground);
        }
        for mail in &unanswered.mail {
            match mail {
                Mail::Message(envelope) => unread.messages.push(envelope.id),
                Mail::Outcome(run) => unread.runs.push(*run),
                Mail::Command(command) => unread.commands.push(*command),
                Mail::Returned(_) => {}
            }
        }
        (!unanswered.positions.is_empty() || !unread.runs.is_empty()).then_some(unread)
    }

    /// Puts the unanswered mail back in front of what has come since.
    pub(crate) fn take_back(&mut self, listed: &UnreadMail) -> Option<()> {
        let Unanswered { mut mail, read_bytes, positions, mut foreground, .. } =
            *self.unanswered.take()?;
        if !positions.is_empty() {
            self.read_bytes = read_bytes;
        }
        mail.append(&mut self.unread);
        // They are all taken back or none is. They go last, since the first item may be half read.
        if foreground.first().is_some_and(|run| listed.runs.contains(run)) {
            mail.extend(foreground.drain(..).map(Mail::Outcome));
        }
        self.unread = mail;
        self.unanswered = (!foreground.is_empty())
            .then(|| Box::new(Unanswered { foreground, ..Unanswered::default() }));
        self.recount();
        Some(())
    }

    /// After a read or its undoing. What a read has begun on is finished without delay.
    fn recount(&mut self) {
        self.due = if self.unread.is_empty() { Due::default() } else { Due::Now };
        self.messages = self.messages().count().try_into().unwrap_or(u32::MAX);
    }
}
