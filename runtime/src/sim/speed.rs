//! How long a server takes over a call.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

use super::values::{Chance, Count, Time};
use crate::Usage;

/// How many terms the time of a call has.
pub(super) const TERMS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Speed {
    /// The seconds for one of each of the [`terms`], on a server that has no other call.
    pub(super) seconds: [f64; TERMS],
    pub(super) sharing: Sharing,
}

/// How a server divides itself among calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Sharing {
    /// How many it works on at once. The others wait, first in, first out.
    pub(super) slots: Option<u32>,
    /// From 0, where calls do not slow each other, to 1, where they divide one call's speed.
    pub(super) degree: f64,
}

impl Sharing {
    pub(super) const WHOLE: Self = Self { slots: None, degree: 1.0 };

    /// How many times longer each call takes while this many are being worked on.
    pub(super) fn stretch(self, calls: usize) -> f64 {
        1.0 + self.degree * calls.saturating_sub(1) as f64
    }
}

/// The call itself, its uncached input, its cached input, its output, and its output times the thousands of
/// tokens that each token of it follows.
pub(super) fn terms(usage: Usage) -> [f64; TERMS] {
    let [input, cached, output] =
        [usage.input_tokens, usage.cache_read_tokens.min(usage.input_tokens), usage.output_tokens]
            .map(|tokens| tokens as f64);
    [1.0, input - cached, cached, output, output * (input + output / 2.0) / 1_000.0]
}

impl Speed {
    /// The seconds that a call takes on a server that has no other.
    pub(super) fn alone(&self, usage: Usage) -> f64 {
        terms(usage).iter().zip(self.seconds).map(|(count, each)| count * each).sum()
    }

    pub(super) fn slowed(self, factor: f64) -> Self {
        Self { seconds: self.seconds.map(|it| it * factor), ..self }
    }
}

/// Rates are in tokens a second, and one that is left out takes no time.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    wait: Time,
    read: Option<f64>,
    read_cached: Option<f64>,
    write: Option<f64>,
    slowdown: f64,
    slots: Option<Count<1, 1_000_000>>,
    sharing: Chance,
}

impl TryFrom<Written> for Speed {
    type Error = &'static str;

    fn try_from(it: Written) -> Result<Self, Self::Error> {
        let rates = [it.read, it.read_cached, it.write];
        if !rates.iter().flatten().all(|rate| *rate >= 0.001) {
            return Err("read, read_cached and write are tokens a second, and at least 0.001");
        }
        if !(0.0..=1e9).contains(&it.slowdown) {
            return Err("slowdown must be zero or more");
        }
        let [read, cached, write] = rates.map(|rate| rate.map_or(0.0, f64::recip));
        Ok(Self {
            seconds: [it.wait.0.as_secs_f64(), read, cached, write, write * it.slowdown],
            sharing: Sharing { slots: it.slots.map(|it| it.0), degree: it.sharing.0 },
        })
    }
}

/// As a file has it.
impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [wait, read, cached, write, context] = self.seconds;
        // The slowdown is a share of this, so it cannot be nothing.
        let write = write.max(context * 1e-6);
        let wait = Duration::try_from_secs_f64(wait).unwrap_or_default();
        write!(f, "{{ wait = \"{}ms\"", wait.as_millis())?;
        let figures = [
            ("read", read.recip()),
            ("read_cached", cached.recip()),
            ("write", write.recip()),
            ("slowdown", context / write),
            ("sharing", self.sharing.degree),
        ];
        for (key, figure) in figures.into_iter().filter(|(_, it)| it.is_normal()) {
            let rounded: f64 = format!("{figure:.3e}").parse().unwrap_or(figure);
            write!(f, ", {key} = {rounded:?}")?;
        }
        self.sharing.slots.iter().try_for_each(|slots| write!(f, ", slots = {slots}"))?;
        f.write_str(" }")
    }
}
