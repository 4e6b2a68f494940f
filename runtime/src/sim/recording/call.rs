//! What is kept of one real model call: its time, and what its input was made of.

use std::time::Duration;

use crate::Usage;
use crate::model::Request;
use crate::sim::prefix::{Input, earlier_calls};

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::sim) struct RecordedCall {
    pub(in crate::sim) took: Duration,
    /// Its share of that time, were the time divided among the calls that were in flight.
    pub(in crate::sim) share: Duration,
    /// `None` if its provider reported no tokens.
    pub(super) tokens: Option<Tokens>,
}

/// Under other limits an agent makes other replies, so its input is kept apart from its own output.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tokens {
    /// Its input, less all that the agent had written. A compaction can make this negative.
    fed: i128,
    /// How much of the last call's input and output the cache did not have. `None` if it had nothing.
    missed: Option<i128>,
    /// For an agent's first call, what the cache has before any sibling's call has ended, and after.
    pub(super) first_cached: (u64, u64),
}

impl Tokens {
    /// `written` is the output of the agent's earlier calls, and `last` the usage of the latest.
    pub(super) fn of(usage: Usage, written: u64, last: Usage) -> Option<Self> {
        let cached = usage.cache_read_tokens;
        (usage.total() > 0).then(|| Self {
            fed: i128::from(usage.input_tokens) - i128::from(written),
            missed: (cached > 0).then(|| i128::from(last.total()) - i128::from(cached)),
            first_cached: (cached, cached),
        })
    }
}

impl RecordedCall {
    /// Its input, in the thread that is being played.
    pub(in crate::sim) fn input(&self, request: &Request) -> Option<Input> {
        let Tokens { fed, missed, first_cached } = self.tokens?;
        let count = |tokens: i128| u64::try_from(tokens.max(0)).unwrap_or(u64::MAX);
        let written: i128 = earlier_calls(request).map(|it| i128::from(it.output_tokens)).sum();
        let (surely_cached, shared_prefix) = match earlier_calls(request).next() {
            Some(last) => (missed.map_or(0, |missed| count(i128::from(last.total()) - missed)), 0),
            None => first_cached,
        };
        Some(Input { tokens: count(fed + written), surely_cached, own_prefix: 0, shared_prefix })
    }
}
