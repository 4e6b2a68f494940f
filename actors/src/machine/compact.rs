//! Compaction: replacing a long transcript with a summary that the agent's own model writes.

use std::sync::Arc;

use super::Machine;
use crate::probe::Probe;
use crate::prompt::compaction;
use crate::prompt::text::head;
use crate::protocol::{AgentId, BYTES_PER_TOKEN, EventKind, Message, Reply, Request};
use crate::state::run::LiveRun;
use crate::state::thread::first_message;

/// Each overflow halves what is kept, so past this many nothing would be left.
const MAX_OVERFLOWS: u32 = 6;
/// Room for one notification with a little of its result.
const LEAST_MAIL_ROOM: usize = 1_000;

impl Machine {
    /// Whether the next call should be a compaction: after an overflow, or near the window.
    pub(super) fn should_compact(&self, id: AgentId) -> bool {
        let agent = &self.state.agents[id];
        // Mail can be read in turns, so a short thread is not summarised to make room for much.
        let mail =
            |window: u64| ((self.mail_bytes(id) / BYTES_PER_TOKEN) as u64).min(window / 5 * 2);
        let near = |window: u64| agent.thread.tokens.saturating_add(mail(window)) >= window / 5 * 4;
        agent.run().is_some_and(|run| run.retry.must_compact)
            || agent.thread.replied && self.model_info(id).context_window.is_some_and(near)
    }

    /// How many bytes of mail the next request may take.
    pub(super) fn room_for_mail(&self, id: AgentId) -> usize {
        let agent = &self.state.agents[id];
        // A first prompt that does not fit is an error that the host should see.
        if agent.thread.context().is_empty() || agent.origin.is_remote() {
            return usize::MAX;
        }
        // Three bytes for each token leaves a margin for dense text.
        let free = |window: u64| {
            (window / 5 * 4).saturating_sub(agent.thread.tokens).max(window / 5).saturating_mul(3)
        };
        let in_window =
            self.model_info(id).context_window.and_then(|it| usize::try_from(free(it)).ok());
        let after_overflow = agent.run().and_then(|run| run.mail_room);
        in_window.into_iter().chain(after_overflow).min().unwrap_or(usize::MAX).max(LEAST_MAIL_ROOM)
    }

    /// Whether compacting could mend one more overflow.
    pub(super) fn can_compact(&self, id: AgentId) -> bool {
        let agent = &self.state.agents[id];
        agent.thread.context().len() > first_message(agent.thread.context()).len()
            && agent.run().is_some_and(|run| run.retry.overflows < MAX_OVERFLOWS)
    }

    /// Turns an agent's request into one for a summary.
    ///
    /// The first attempt is the request as it stands with one more message, which the provider's cache
    /// serves. If that does not fit or gives no summary, the transcript goes as plain text with its
    /// longest parts cut.
    pub(super) fn make_compaction(&self, request: &mut Request, run: &LiveRun) {
        let tokens = self.state.agents[request.agent].thread.tokens;
        let fits = self
            .model_info(request.agent)
            .context_window
            .is_some_and(|window| tokens <= window / 20 * 19);
        if fits && run.retry.overflows == 0 && run.retry.attempts <= 1 {
            let mut thread = self.to_summarise(request.agent);
            thread.push(Message::User(compaction::IN_PLACE.into()));
            (request.thread, request.start) = (Arc::new(thread), 0);
            return;
        }
        Probe::CompactionAsPlainText.hit();
        let text = compaction::request(&self.to_summarise(request.agent), self.room(request.agent));
        request.system = compaction::SYSTEM.into();
        request.tools = Arc::default();
        request.thread = Arc::new(vec![Message::User(text.into())]);
        request.start = 0;
    }

    pub(super) fn compacted(&mut self, id: AgentId, reply: &Reply) {
        let (agent, room) = (&self.state.agents[id], self.room(id));
        let context = self.to_summarise(id);
        let kept = kept_tail(&context, room / 4);
        let results_kept =
            context.iter().rev().take(kept).any(|it| matches!(it, Message::ToolResults(_)));
        let unread = agent.mailbox.to_take_back(results_kept).map(Box::new);

        Probe::CompactionTakesMailBack.hit_if(unread.is_some());
        let request = agent.run().and_then(|run| run.opening.as_ref());
        let request = request.or(agent.origin.fork.then_some(&agent.origin.task));
        // The first message stays, and mail that is taken back comes again.
        let taken_back = agent
            .mailbox
            .unanswered_positions()
            .iter()
            .filter_map(|&at| agent.thread.messages.get(at));
        let request = request.filter(|&it| {
            !taken_back
                .chain(context.first())
                .any(|held| matches!(held, Message::User(text) if text.starts_with(&**it)))
        });
        let commands = self.state.commands_where(|command| command.agent == id).into_iter();
        let summary = compaction::summary(
            head(&reply.text, (room / 2).max(2_000)),
            request.map(|request| head(request, (room / 4).max(2_000))),
            self.delegates_to_restate(id).into_iter().map(|it| self.delegate_line(it)),
            commands.filter_map(|it| Some((it, &*self.state.command(it)?.description))),
        );

        // Or a first message that fills the window would be carried through every compaction.
        let (most, first) = ((room / 2).max(2_000), first_message(&context));
        let first_bytes: usize = first.iter().map(Message::bytes).sum();
        let first_chars = u32::try_from(most).ok().filter(|_| first_bytes > most);
        Probe::FirstMessageCut.hit_if(first_chars.is_some());
        // The first message's files are the task's, and no reply was based on those after the last one.
        let newest = context.iter().skip(first.len()).rev();
        let unseen = newest.take_while(|it| !matches!(it, Message::Assistant(_))).skip(kept);
        let lost = first.iter().filter(|_| first_chars.is_some()).chain(unseen);
        let lost: Vec<_> = lost.flat_map(Message::attachments).cloned().collect();

        let summary = (summary + &self.pass_over(id, &lost)).into();
        let (kept, usage) = (kept.try_into().unwrap_or_default(), Box::new(reply.usage));
        self.emit(id, EventKind::ThreadCompacted { summary, kept, first_chars, usage, unread });
    }

    /// An agent's context, without the mail that its model has not answered.
    fn to_summarise(&self, id: AgentId) -> Vec<Message> {
        let agent = &self.state.agents[id];
        agent.thread.context_without(agent.mailbox.unanswered_positions())
    }

    /// From the state, not the summary: a model that forgot a delegate would spawn it again.
    /// The live ones come first.
    fn delegates_to_restate(&self, id: AgentId) -> Vec<AgentId> {
        let agents = &self.state.agents;
        let owned = agents[id].run().into_iter().flat_map(|run| &run.owned);
        let others = agents[id].children.iter().rev();
        let others =
            others.filter(|&&child| !agents[child].is_closed() && !self.state.owns(id, child));
        owned.chain(others).copied().collect()
    }

    /// How many bytes of transcript a compaction may send.
    fn room(&self, id: AgentId) -> usize {
        let agent = &self.state.agents[id];
        let bytes: usize = agent.thread.context().iter().map(Message::bytes).sum();
        // 2.5 bytes for each token of the window leaves space for the summary, even in dense text.
        let window = self.model_info(id).context_window;
        let window = window.and_then(|tokens| usize::try_from(tokens.saturating_mul(5) / 2).ok());
        match agent.run().map_or(0, |run| run.retry.overflows.min(MAX_OVERFLOWS)) {
            0 => window.unwrap_or(bytes),
            overflows => window.unwrap_or(usize::MAX).min(bytes / 2) >> (overflows - 1),
        }
    }
}

/// How many of the last messages stay as they are: those that the model has not yet answered, as
/// far as they fit, and never results without their calls.
fn kept_tail(context: &[Message], room: usize) -> usize {
    let (mut kept, mut bytes) = (0, 0);
    for (index, message) in context.iter().skip(1).rev().enumerate() {
        bytes += message.bytes();
        match message {
            _ if bytes > room => break,
            Message::Assistant(_) => return index + 1,
            Message::User(_) => kept = index + 1,
            Message::Attachments(_) | Message::ToolResults(_) => {}
        }
    }
    kept
}
