//! Keeping a model's reasoning for the conversation that it came from.
//!
//! A reply is stored as it came, with a digest of what its reasoning is bound to. Claude signs a
//! thinking block over all that came before it, and the others bind theirs to the model. After a
//! compaction or a change of model the digest differs, and the reply is sent from its neutral parts.

use rig_core::message::AssistantMessage;
use xxhash_rust::xxh3::Xxh3Default;

use crate::Attachment;
use crate::model::{Message, Protocol, Reply, Request};

/// Marks `Reply::native` as rig's assistant message in this version's JSON. Any other is ignored.
const NATIVE: &str = "rig-0.44";

/// The digest of a request, as far as it has been read.
pub(super) struct Binding {
    digest: Xxh3Default,
    covers_transcript: bool,
    follows_summary: bool,
}

impl Binding {
    pub(super) fn new(request: &Request, protocol: Protocol, model: &str) -> Self {
        let covers_transcript = protocol == Protocol::Anthropic;
        let mut binding =
            Self { digest: Xxh3Default::new(), covers_transcript, follows_summary: false };
        binding.add([protocol.name(), request.model().provider(), model]);
        if covers_transcript {
            binding.add([request.system()]);
            for tool in request.tools() {
                binding.add([&*tool.name, &tool.description, &tool.parameters.to_string()]);
            }
        }
        binding
    }

    /// Moves past a message, and gives it as it came if it is a reply that belongs here.
    pub(super) fn pass(
        &mut self,
        message: &Message,
        is_sent: impl Fn(&Attachment) -> bool,
    ) -> Option<AssistantMessage> {
        let whole = if let Message::Assistant(reply) = message { self.whole(reply) } else { None };
        self.follows_summary |=
            matches!(message, Message::User(text) if text.starts_with("<conversation-summary>"));
        match message {
            _ if !self.covers_transcript => {}
            Message::User(text) => self.add([&**text]),
            Message::Assistant(reply) => {
                self.add([&*reply.text, if whole.is_some() { "whole" } else { "neutral" }]);
                self.add(reply.calls.iter().flat_map(|it| [&*it.id, &*it.arguments]));
            }
            Message::ToolResults(results) => self.add(results.iter().map(|it| &*it.content)),
            _ => {}
        }
        if self.covers_transcript {
            self.add(message.attachments().map(|it| if is_sent(it) { it.sha256() } else { "" }));
        }
        whole
    }

    /// What to store of the reply to the request that was read.
    pub(super) fn seal(&self, reply: &AssistantMessage) -> Option<Box<str>> {
        Some(format!("{}:{}", self.mark(), serde_json::to_string(reply).ok()?).into())
    }

    fn whole(&self, reply: &Reply) -> Option<AssistantMessage> {
        let (mark, json) = reply.native.as_deref()?.split_once(':')?;
        // Release 0.1.0 stored no digest. rig still checks that the model is the same.
        let belongs = if mark == NATIVE { !self.follows_summary } else { mark == self.mark() };
        let whole: AssistantMessage = belongs.then(|| serde_json::from_str(json).ok())??;
        (whole.tool_calls().count() == reply.calls.len()).then_some(whole)
    }

    fn mark(&self) -> String {
        format!("{NATIVE}@{:016x}", self.digest.digest())
    }

    fn add<'a>(&mut self, parts: impl IntoIterator<Item = &'a str>) {
        for part in parts {
            self.digest.update(part.as_bytes());
            self.digest.update(&[0xff]); // No text has this byte.
        }
    }
}
