//! Noticing that a run goes round in circles.

use std::sync::Arc;

use crate::protocol::{Reply, ToolResult};

/// The most replies that a cycle can have and be noticed.
const LONGEST_CYCLE: usize = 4;

/// A reply's calls, and their results.
#[derive(Clone, Debug)]
pub(crate) struct Round(pub(crate) Arc<Reply>, pub(crate) Arc<[Arc<ToolResult>]>);

impl Round {
    /// Ids and the reply's prose do not count.
    fn is_like(&self, other: &Self) -> bool {
        let (calls, others) = (&self.0.calls, &other.0.calls);
        calls.len() == others.len()
            && calls.iter().zip(others).all(|(a, b)| a.name == b.name && a.arguments == b.arguments)
            && self.1.iter().zip(&*other.1).all(|(a, b)| a.content == b.content)
    }
}

/// A run's last rounds, since it last had mail.
#[derive(Clone, Debug, Default)]
pub(crate) struct Repeats {
    /// The latest first.
    rounds: [Option<Round>; LONGEST_CYCLE],
    /// For each length of cycle, how many rounds in a row were like the one that far before.
    streaks: [u32; LONGEST_CYCLE],
}

impl Repeats {
    pub(crate) fn push(&mut self, round: Round) {
        for (streak, earlier) in self.streaks.iter_mut().zip(&self.rounds) {
            let is_alike = earlier.as_ref().is_some_and(|earlier| earlier.is_like(&round));
            *streak = if is_alike { streak.saturating_add(1) } else { 0 };
        }
        self.rounds.rotate_right(1);
        self.rounds[0] = Some(round);
    }

    /// How often in a row the latest cycle has been gone through, and whether a call in it fails.
    pub(crate) fn cycle(&self) -> (u32, bool) {
        let times = (1..).zip(self.streaks).map(|(length, streak)| (streak / length + 1, length));
        let (times, length) = times.max().unwrap_or_default();
        let mut rounds = self.rounds.iter().take(length as usize).flatten();
        (times, rounds.any(|round| round.1.iter().any(|result| result.is_error)))
    }
}
