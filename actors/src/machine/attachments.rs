//! Images and PDFs on their way into a session, and from one agent to another.

use super::Machine;
use crate::prompt::attachments::no_room;
use crate::protocol::{
    AgentId, Attachment, BYTES_PER_TOKEN, EventKind, MAX_ATTACHMENTS, Message, as_text_bytes,
};

/// The files that are shown, and those after them that there is no room for.
type Split = (Vec<Attachment>, Vec<Attachment>);

impl Machine {
    /// Has the next commit store their bytes, and gives what its events refer to them by.
    pub(super) fn store(&mut self, attachments: Vec<Attachment>) -> Vec<Attachment> {
        let references = attachments.iter().map(Attachment::without_bytes).collect();
        self.batch.writes.attachments.extend(attachments);
        references
    }

    /// Those that an agent names in a prompt or a message. It can pass on only what it was given.
    pub(super) fn named_attachments(&self, by: AgentId, text: &str) -> Vec<Attachment> {
        let mut named: Vec<Attachment> = Vec::new();
        if !text.contains("attachment:") {
            return named;
        }
        for held in self.state.agents[by].thread.messages.iter().flat_map(Message::attachments) {
            let is_new = named.iter().all(|it| it.sha256() != held.sha256());
            if is_new && named.len() < MAX_ATTACHMENTS && text.contains(&held.handle()) {
                named.push(held.clone());
            }
        }
        named
    }

    /// A file's size in tokens is only a guess, so mail's files are left out only once the provider has
    /// refused them. Or they would come again after each compaction, and block all later mail.
    pub(super) fn files_that_fit_mail(&self, agent: AgentId, files: Vec<Attachment>) -> Split {
        split(files, self.state.agents[agent].run().and_then(|run| run.mail_room))
    }

    /// A result is never read again, so what is larger than the whole window is left out at once.
    pub(super) fn files_that_fit_result(&self, agent: AgentId, files: Vec<Attachment>) -> Split {
        let window = self.model_info(agent).context_window.filter(|_| !files.is_empty());
        split(files, window.and_then(|it| usize::try_from(it).ok()?.checked_mul(BYTES_PER_TOKEN)))
    }

    /// Warns the host of files that an agent's model will never see, and gives the model's own notes.
    pub(super) fn pass_over(&mut self, agent: AgentId, files: &[Attachment]) -> String {
        let mut notes = String::new();
        for file in files {
            let (reader, name) = (self.state.address(agent), file.name());
            let message =
                format!("{reader} gets a note in place of {name:?}: its model has no room for it");
            self.emit(agent, EventKind::Warning { message: message.into() });
            notes.extend(["\n", &no_room(file)]);
        }
        notes
    }
}

fn split(mut files: Vec<Attachment>, room: Option<usize>) -> Split {
    let fits = |&count: &usize| room.is_none_or(|it| as_text_bytes(files.iter().take(count)) <= it);
    let unshown = files.split_off((1..=files.len()).take_while(fits).count());
    (files, unshown)
}
