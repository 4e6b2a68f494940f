//! The simulator's only source of chance.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::Request;

/// Chance that repeats from a simulation's seed.
#[derive(Debug)]
pub struct Dice(fastrand::Rng);

impl Dice {
    pub(super) fn new(seed: u64, purpose: &str) -> Self {
        Self(fastrand::Rng::with_seed(xxh3_64_with_seed(purpose.as_bytes(), seed)))
    }

    /// The dice of one step of one agent. They fall the same way under any limits, so that the
    /// points of a sweep differ by their setting and not by luck.
    pub(super) fn for_call(seed: u64, request: &Request) -> Self {
        let step = (request.agent().index() as u64) << 32 | request.messages().len() as u64;
        Self::new(xxh3_64_with_seed(&step.to_le_bytes(), seed), request.session().as_str())
    }

    /// The dice of one step of a population's agent, whatever its session is called.
    pub(super) fn for_member(seed: u64, request: &Request) -> Self {
        let step = (request.agent().index() as u64) << 32 | request.messages().len() as u64;
        Self::new(xxh3_64_with_seed(&step.to_le_bytes(), seed), "member")
    }

    /// Whether something with this chance, from 0 to 1, happens.
    pub fn chance(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.0.f64() < chance
    }

    /// A number from 0 up to, and not including, `bound`. It is 0 if that is.
    pub fn below(&mut self, bound: u32) -> u32 {
        self.0.u32(..bound.max(1))
    }

    /// One of these, which must not be none.
    pub(super) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        #[expect(
            clippy::indexing_slicing,
            reason = "every caller has a list of its own that is never empty"
        )]
        items[self.0.usize(..items.len())]
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        self.0.shuffle(items);
    }

    /// A number between 0 and 1, and neither of them.
    pub fn fraction(&mut self) -> f64 {
        self.0.f64().max(f64::EPSILON)
    }

    /// A moment within a stretch of time.
    pub(super) fn within(&mut self, time: Duration) -> Duration {
        time.mul_f64(self.fraction())
    }
}
