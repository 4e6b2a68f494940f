//! Sending a message, for the host or for an agent.

use std::sync::Arc;

use serde_json::Value;

use super::Machine;
use super::spawn::{MAX_LABEL_CHARS, below};
use crate::probe::Probe;
use crate::prompt::text::head;
use crate::protocol::{
    AgentId, Delivery, Envelope, EventKind, MessageId, Outgoing, Party, Receipt, Refusal,
    check_attachments, check_schema, check_text,
};

impl Machine {
    /// With `call`, a run that this starts is in the foreground of that call.
    pub(super) fn send(
        &mut self,
        from: Party,
        message: Outgoing,
        call: Option<u32>,
    ) -> Result<Receipt, Refusal> {
        check_text("the message", &message.message)?;
        let to = self.state.find_among(&message.to, |to| self.may_message(from, to).is_ok())?;
        self.check_recipient(from, to)?;
        if from == Party::Host {
            check_attachments(&message.attachments)?;
        }
        message.schema.iter().try_for_each(|schema| self.check_answer_schema(to, schema))?;
        let busy = self.state.agents[to].run().map(|run| run.id);
        if busy.is_none() && to != AgentId::MAIN {
            self.check_room(from, call)?;
        }

        let id = MessageId(self.state.messages.saturating_add(1));
        let summary = message.summary.map(|summary| head(&summary, MAX_LABEL_CHARS).into());
        self.open_turn();
        let (attachments, schema) = (self.store(message.attachments), message.schema);
        let envelope =
            Envelope { id, from, to, summary, body: message.message, attachments, schema };
        self.emit(to, EventKind::MessageSent(Arc::new(envelope)));
        if let Some(run) = busy {
            self.mark(to);
            return Ok(Receipt { message: id, to, run, delivery: Delivery::Mailbox });
        }
        // Ownership never inverts, or an agent could wait on one that waits on it.
        let upward = from.agent().is_some_and(|sender| self.state.is_ancestor(to, sender));
        Probe::MessageWakesAncestor.hit_if(upward && to != AgentId::MAIN);
        let owner = match to {
            AgentId::MAIN => Party::Host,
            _ if upward || !message.notify => Party::Session,
            _ => from,
        };
        let run = self.queue_run(to, owner, from, call);
        Ok(Receipt { message: id, to, run, delivery: Delivery::NewRun { owner } })
    }

    /// A run has one answer, so two callers cannot each have it in a form of their own.
    fn check_answer_schema(&self, to: AgentId, schema: &Arc<Value>) -> Result<(), Refusal> {
        let agent = &self.state.agents[to];
        if agent.run().is_some() && agent.told_schema().is_some_and(|told| told != schema) {
            return Err(Refusal::SchemaConflict { agent: self.state.address(to) });
        }
        check_schema(schema)
    }

    fn may_message(&self, from: Party, to: AgentId) -> Result<(), &'static str> {
        let Party::Agent(from) = from else { return Ok(()) };
        let parent = |agent: AgentId| self.state.agents[agent].origin.parent;
        if from == to {
            Err("that is you")
        } else if to == AgentId::MAIN && self.state.workflow.is_some() {
            Err("a workflow has no coordinator; just give your reply")
        } else if self.state.setup.team || parent(from) == Some(to) || parent(to) == Some(from) {
            Ok(())
        } else {
            Err("without `team`, only a parent and its child message each other")
        }
    }

    /// Refuses a recipient that could take no message from this sender, however long it waited.
    pub(super) fn check_reachable(&self, from: Party, to: AgentId) -> Result<(), Refusal> {
        let recipient = &self.state.agents[to];
        let agent = || self.state.address(to);
        self.may_message(from, to).map_err(|rule| Refusal::OutOfReach { agent: agent(), rule })?;
        if recipient.is_closed() {
            return Err(Refusal::Closed { agent: agent() });
        }
        if recipient.stopped_by_host {
            return Err(Refusal::StoppedByHost { agent: agent() });
        }
        recipient.origin.model.as_ref().map(drop).ok_or(Refusal::NoModel)
    }

    fn check_recipient(&self, from: Party, to: AgentId) -> Result<(), Refusal> {
        let (recipient, limits) = (&self.state.agents[to], &self.state.limits);
        self.check_reachable(from, to)?;
        if (from, to) != (Party::Host, AgentId::MAIN) {
            let sent = self.state.turn.as_ref().map_or(0, |turn| turn.messages);
            below("max_messages", sent, limits.max_messages, "finish without sending more")?;
        }
        let unread = recipient.mailbox.message_count();
        below("mailbox", unread, limits.mailbox, "let the recipient read its mail first")
    }
}
