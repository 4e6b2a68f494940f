//! Threads that grow, and the cache of their prefixes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Dice;
use super::pattern::WORK;
use super::scenario::Settings;
use crate::model::{Message, Request};
use crate::{AgentId, SessionId, Usage};

const BYTES_PER_TOKEN: usize = 4;

/// The input of a call, and how much of it a cache could have.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Input {
    pub(super) tokens: u64,
    /// Whatever happened before.
    pub(super) surely_cached: u64,
    /// If the agent's own last call is still in the cache.
    pub(super) own_prefix: u64,
    /// If a call of any agent of its definition is.
    pub(super) shared_prefix: u64,
}

/// What the agent's earlier calls used, the latest first.
pub(super) fn earlier_calls(request: &Request) -> impl Iterator<Item = Usage> {
    request.messages().iter().rev().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply.usage),
        _ => None,
    })
}

impl Input {
    /// The last call's input and output, and all that has come since. `None` if the scenario gives every call
    /// the same input.
    pub(super) fn grown(settings: &Settings, request: &Request, dice: &mut Dice) -> Option<Self> {
        let role = settings.role(request.agent());
        let (prompt, last) = (role.prompt_tokens?, earlier_calls(request).next());
        let own_prefix = last.map_or(0, |usage| usage.total());
        let tokens = match last {
            None => prompt.draw(dice).into(),
            Some(_) => own_prefix + added(settings, request, dice),
        };
        Some(Self { tokens, surely_cached: 0, own_prefix, shared_prefix: role.shared_tokens })
    }
}

/// A simulated result has a word or two, and stands for the tokens that the scenario gives it.
fn added(settings: &Settings, request: &Request, dice: &mut Dice) -> u64 {
    let mut tokens = 0;
    let mut count = |text: &str, is_work: bool| {
        let reports = text.matches("<result>").map(|_| settings.delegate.output_tokens);
        let results = reports.chain(is_work.then_some(settings.delegate.tool_tokens));
        tokens += (text.len() / BYTES_PER_TOKEN) as u64;
        tokens += results.map(|size| u64::from(size.draw(dice))).sum::<u64>();
    };
    for message in request.messages().iter().rev() {
        match message {
            Message::User(mail) => count(mail, false),
            Message::ToolResults(all) => {
                all.iter().for_each(|it| count(&it.content, *it.name == *WORK));
            }
            _ => break,
        }
    }
    tokens
}

/// When one model last saw each prefix. One is there from the end of the call that brought it, so siblings
/// that start together each pay for theirs.
pub(super) struct PrefixCache {
    lasts: Duration,
    threads: HashMap<(SessionId, AgentId), Instant>,
    definitions: HashMap<Arc<str>, Instant>,
}

impl PrefixCache {
    pub(super) fn new(lasts: Duration) -> Self {
        Self { lasts, threads: HashMap::new(), definitions: HashMap::new() }
    }

    pub(super) fn is_on(&self) -> bool {
        !self.lasts.is_zero()
    }

    pub(super) fn cached_tokens(&self, request: &Request, input: Input) -> u64 {
        let if_fresh = |seen: Option<&Instant>, tokens| {
            seen.filter(|it| it.elapsed() < self.lasts).map_or(0, |_| tokens)
        };
        let own = self.threads.get(&(request.session().clone(), request.agent()));
        let shared = self.definitions.get(&request.origin().definition);
        let found = if_fresh(own, input.own_prefix).max(if_fresh(shared, input.shared_prefix));
        found.max(input.surely_cached).min(input.tokens)
    }

    pub(super) fn keep(&mut self, request: &Request) {
        self.threads.insert((request.session().clone(), request.agent()), Instant::now());
        self.definitions.insert(request.origin().definition.clone(), Instant::now());
    }
}
