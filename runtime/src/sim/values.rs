//! The kinds of value in a scenario. Each checks its own range, so that a fault has its line.

use std::time::Duration;

use serde::Deserialize;
use statrs::distribution::{ContinuousCDF, Normal};
use toml::Value;

use super::Dice;

/// A whole number in a range.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Count<const MIN: u32, const MAX: u32>(pub(super) u32);

impl<const MIN: u32, const MAX: u32> TryFrom<Value> for Count<MIN, MAX> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let count = value.as_integer().and_then(|it| it.try_into().ok());
        let count = count.filter(|it| (MIN..=MAX).contains(it));
        count
            .map(Self)
            .ok_or_else(|| format!("this must be a whole number from {MIN} to {MAX}, not {value}"))
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Chance(pub(super) f64);

impl TryFrom<f64> for Chance {
    type Error = String;

    fn try_from(chance: f64) -> Result<Self, String> {
        let valid = (0.0..=1.0).contains(&chance).then_some(Self(chance));
        valid.ok_or_else(|| format!("a chance must be from 0 to 1, not {chance}"))
    }
}

/// How many times something happens in a minute.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = String;

    fn try_from(rate: f64) -> Result<Self, String> {
        let valid = (0.01..=1e9).contains(&rate).then_some(Self(rate));
        valid.ok_or_else(|| format!("a rate must be from 0.01 to 1000000000, not {rate}"))
    }
}

impl Rate {
    /// The wait until the next time, when the times are independent of each other.
    pub(super) fn gap(self, dice: &mut Dice) -> Duration {
        Duration::from_secs_f64(-dice.fraction().ln() * 60.0 / self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Time(pub(super) Duration);

impl TryFrom<Value> for Time {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let time = value.as_str().and_then(|it| humantime::parse_duration(&it.to_lowercase()).ok());
        let time = time.filter(|&time| time <= Duration::from_hours(24 * 30));
        time.map(Self).ok_or_else(|| {
            format!("this must be a time of at most 30 days, such as \"5s\", not {value}")
        })
    }
}

/// A quantity that can be drawn at random, counted in its smallest unit.
pub(super) trait Quantity: TryFrom<Value, Error = String> {
    fn units(self) -> u32;
}

impl Quantity for Time {
    fn units(self) -> u32 {
        self.0.as_millis().try_into().unwrap_or(u32::MAX)
    }
}

pub(super) type Tokens = Count<0, 100_000_000>;

impl Quantity for Tokens {
    fn units(self) -> u32 {
        self.0
    }
}

/// A fixed quantity, or a log-normal one given by its median and its 99th percentile.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value", bound = "Q: Quantity")]
pub(super) struct Spread<Q> {
    median: u32,
    p99: u32,
    quantity: std::marker::PhantomData<Q>,
}

impl<Q: Quantity> TryFrom<Value> for Spread<Q> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Value::Table(mut table) = value else {
            return Ok(Self::fixed(Q::try_from(value)?.units()));
        };
        let (Some(median), Some(p99), true) =
            (table.remove("median"), table.remove("p99"), table.is_empty())
        else {
            return Err("a spread has just the keys \"median\" and \"p99\"".into());
        };
        let (median, p99) = (Q::try_from(median)?.units(), Q::try_from(p99)?.units());
        let valid = (1..=p99).contains(&median).then(|| Self { p99, ..Self::fixed(median) });
        valid.ok_or_else(|| "the median must be above zero, and no more than p99".into())
    }
}

impl<Q> Spread<Q> {
    pub(super) const fn fixed(units: u32) -> Self {
        Self { median: units, p99: units, quantity: std::marker::PhantomData }
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "`as` saturates")]
    pub(super) fn draw(&self, dice: &mut Dice) -> u32 {
        if self.median == self.p99 {
            return self.median;
        }
        let normal = Normal::standard();
        let deviation = normal.inverse_cdf(dice.fraction()) / normal.inverse_cdf(0.99);
        let median = f64::from(self.median);
        (median * (f64::from(self.p99) / median).powf(deviation)).round() as u32
    }
}
