//! One agent's transcript, and the part of it that the model sees.

use std::sync::Arc;

use crate::prompt::calls;
use crate::prompt::text::clip;
use crate::protocol::{Attachment, BYTES_PER_TOKEN, Message, ToolResult};

/// A transcript that only ever grows. Compaction appends a shorter one and moves `start`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Thread {
    /// Shared with the request in flight, which is dropped before the next push, so a push
    /// seldom copies.
    pub(crate) messages: Arc<Vec<Message>>,
    pub(crate) start: usize,
    /// How much of the model's window the context takes.
    pub(crate) tokens: u64,
    /// Whether the model has replied since the context began.
    pub(crate) replied: bool,
    /// Whether it has ever held an image or a PDF, so that no other thread is searched for one.
    pub(crate) has_files: bool,
}

impl Thread {
    pub(crate) fn context(&self) -> &[Message] {
        self.messages.get(self.start..).unwrap_or_default()
    }

    pub(crate) fn push(&mut self, message: Message) {
        self.tokens = match &message {
            Message::Assistant(reply) if reply.usage.input_tokens > 0 => reply.usage.total(),
            _ => self.tokens.saturating_add((message.bytes() / BYTES_PER_TOKEN) as u64),
        };
        self.has_files |= message.attachments().next().is_some();
        self.replied |= matches!(message, Message::Assistant(_));
        Arc::make_mut(&mut self.messages).push(message);
    }

    /// Adds a user message, and its attachments if it has any.
    pub(crate) fn push_mail(&mut self, text: Arc<str>, attachments: &[Attachment]) {
        self.push(Message::User(text));
        if !attachments.is_empty() {
            self.push(Message::Attachments(attachments.into()));
        }
    }

    /// Adds to the last message, which must be a user's that no request has held.
    pub(crate) fn extend_last(&mut self, more: &str) -> Option<()> {
        let mut messages = Arc::make_mut(&mut self.messages).iter_mut();
        let Message::User(text) = messages.rfind(|it| !matches!(it, Message::Attachments(_)))?
        else {
            return None;
        };
        *text = format!("{text}{more}").into();
        self.tokens = self.tokens.saturating_add((more.len() / BYTES_PER_TOKEN) as u64);
        Some(())
    }

    /// A copy of the context, with a stand-in result for each call that has none yet.
    pub(crate) fn fork(&self) -> Self {
        let messages = Arc::new(self.context().to_vec());
        let mut fork = Self { messages, start: 0, ..*self };
        if let Some(Message::Assistant(reply)) = self.context().last()
            && !reply.calls.is_empty()
        {
            let results = reply
                .calls
                .iter()
                .map(|call| ToolResult::new(call, Ok(calls::GOES_TO_PARENT.into()), Vec::new()));
            fork.push(Message::ToolResults(results.collect()));
        }
        fork
    }

    /// The context without the messages at these positions of the thread.
    pub(crate) fn context_without(&self, positions: &[usize]) -> Vec<Message> {
        let kept = (self.start..).zip(self.context()).filter(|(at, _)| !positions.contains(at));
        kept.map(|(_, message)| message.clone()).collect()
    }

    /// Starts a new context: the first message, `summary`, and the last `kept` messages of those that
    /// are not `taken_back`.
    pub(crate) fn compact(
        &mut self,
        summary: Arc<str>,
        kept: usize,
        first_chars: Option<u32>,
        taken_back: &[usize],
    ) -> Option<()> {
        let summarised = self.context_without(taken_back);
        let (first, rest) = summarised.split_at(first_message(&summarised).len());
        let mut context = match (first.first()?, first_chars) {
            (Message::User(text), Some(most)) => {
                vec![Message::User(clip(text.to_string(), most as usize).into())]
            }
            _ => first.to_vec(),
        };
        context.push(Message::User(summary));
        context.extend_from_slice(rest.get(rest.len().checked_sub(kept)?..)?);
        self.start = self.messages.len();
        self.tokens = (context.iter().map(Message::bytes).sum::<usize>() / BYTES_PER_TOKEN) as u64;
        self.replied = false;
        Arc::make_mut(&mut self.messages).append(&mut context);
        Some(())
    }
}

/// A context's first message, with its attachments.
pub(crate) fn first_message(context: &[Message]) -> &[Message] {
    let has_attachments = matches!(context.get(1), Some(Message::Attachments(_)));
    context.get(..=usize::from(has_attachments)).unwrap_or_default()
}
