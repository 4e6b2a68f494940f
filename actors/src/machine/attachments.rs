//! Images and PDFs on their way into a session, and from one agent to another.

use super::Machine;
use crate::protocol::{AgentId, Attachment, MAX_ATTACHMENTS, Message};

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
}
