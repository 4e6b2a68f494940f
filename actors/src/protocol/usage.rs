//! Tokens and what they cost.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An amount of money. It is counted in billionths of a dollar, so that sums are exact, and
/// written as a number of dollars.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "f64", into = "f64")]
pub struct Cost(u64);

impl Cost {
    /// The amount in dollars.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// The exact amount, in billionths of a dollar.
    pub fn billionths(self) -> u64 {
        self.0
    }

    /// An exact amount.
    pub fn from_billionths(billionths: u64) -> Self {
        Self(billionths)
    }
}

/// From dollars. Anything below zero is zero.
impl From<f64> for Cost {
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "`as` saturates")]
    fn from(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.dollars()
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.4}", self.dollars())
    }
}

/// The tokens that a provider reported, and their cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Every token of the prompt, cached or not.
    pub input_tokens: u64,
    /// Every token generated, reasoning included.
    pub output_tokens: u64,
    /// The part of the input that was read from the provider's cache.
    pub cache_read_tokens: u64,
    /// The part of the input that was written to the provider's cache.
    pub cache_write_tokens: u64,
    /// `None` if any of these tokens came from a model with no [`Price`].
    pub cost: Option<Cost>,
}

impl Usage {
    /// The usage of one call. The runtime fills in the cost.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, cost: None, ..Self::default() }
    }

    /// Says how much of the input was read from, and written to, a cache.
    #[must_use]
    pub fn cached(self, read: u64, written: u64) -> Self {
        Self { cache_read_tokens: read, cache_write_tokens: written, ..self }
    }

    /// The share of the input that was read from the provider's cache, if there was any input.
    pub fn cache_hit_rate(&self) -> Option<f64> {
        (self.input_tokens > 0).then(|| self.cache_read_tokens as f64 / self.input_tokens as f64)
    }

    /// Input and output tokens together.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    #[doc(hidden)]
    #[must_use]
    pub fn priced(self, price: Option<Price>) -> Self {
        Self { cost: price.map(|price| price.of(&self)), ..self }
    }
}

/// No tokens, which are known to cost nothing.
impl Default for Usage {
    fn default() -> Self {
        Self {
            input_tokens: 0,
            output_tokens: 0,
            cache_read_tokens: 0,
            cache_write_tokens: 0,
            cost: Some(Cost(0)),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_add(other.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            cost: self.cost.zip(other.cost).map(|(a, b)| Cost(a.0.saturating_add(b.0))),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// What a model charges, in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

impl Price {
    /// Unless [`cached`](Self::cached) says otherwise, cached input costs what the model's maker
    /// publishes, or else the same as other input.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: None, cache_write: None }
    }

    /// The prices of reading from and writing to the provider's cache.
    #[must_use]
    pub fn cached(self, read: f64, write: f64) -> Self {
        Self { cache_read: Some(read), cache_write: Some(write), ..self }
    }

    /// Input, output, cache read and cache write.
    #[doc(hidden)]
    pub fn rates(&self) -> [Option<f64>; 4] {
        [Some(self.input), Some(self.output), self.cache_read, self.cache_write]
    }

    #[doc(hidden)]
    pub fn from_rates([input, output, cache_read, cache_write]: [Option<f64>; 4]) -> Option<Self> {
        Some(Self { input: input?, output: output?, cache_read, cache_write })
    }

    #[doc(hidden)]
    pub fn is_valid(&self) -> bool {
        self.rates().into_iter().flatten().all(|rate| rate.is_finite() && rate >= 0.0)
    }

    fn of(&self, usage: &Usage) -> Cost {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let millionths = usage.input_tokens.saturating_sub(cached) as f64 * self.input
            + usage.output_tokens as f64 * self.output
            + usage.cache_read_tokens as f64 * self.cache_read.unwrap_or(self.input)
            + usage.cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input);
        Cost::from(millionths / 1e6)
    }
}
