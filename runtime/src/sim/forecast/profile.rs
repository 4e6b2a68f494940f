//! What is known of some models' speeds, and its file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;

use super::{Bound, Calls, Extent, fit};
use crate::Error;
use crate::sim::models::is_same_model;
use crate::sim::speed::Speed;
use crate::support::toml_file::TomlFile;

/// The measured speed of one or more models, for [`Simulation::profile`](crate::sim::Simulation::profile).
/// It displays as its file.
///
/// ```no_run
/// use deputize::sim::{Calls, Profile};
///
/// let profile = Profile::fit(&Calls::load("calls.csv")?)?;
/// std::fs::write("profile.toml", profile.to_string())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    models: BTreeMap<String, Measured>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::sim) struct Measured {
    pub(super) speed: Speed,
    #[serde(default)]
    pub(super) spread: Spread,
    #[serde(default)]
    pub(super) seen: Extent,
    #[serde(default)]
    pub(super) calls: usize,
}

/// Nine in ten conversations take between these two multiples of the time that is foreseen.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "[f64; 2]")]
pub(super) struct Spread(pub(super) f64, pub(super) f64);

impl Default for Spread {
    fn default() -> Self {
        Self(1.0, 1.0)
    }
}

impl TryFrom<[f64; 2]> for Spread {
    type Error = &'static str;

    fn try_from([low, high]: [f64; 2]) -> Result<Self, Self::Error> {
        let is_valid = (0.0..=high).contains(&low) && high <= 1e3;
        is_valid
            .then_some(Self(low, high))
            .ok_or("a spread is two factors from 0 to 1000, the lower first")
    }
}

impl Measured {
    pub(in crate::sim) fn speed_at(&self, bound: Bound) -> Speed {
        match bound {
            Bound::Expected => self.speed,
            Bound::Fast => self.speed.slowed(self.spread.0),
            Bound::Slow => self.speed.slowed(self.spread.1),
        }
    }
}

impl Profile {
    /// Reads a profile's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        TomlFile::read(path.as_ref())?.parse()
    }

    /// Finds the speed that best explains each model's calls. A model with fewer than five is left out.
    pub fn fit(calls: &Calls) -> Result<Self, Error> {
        let fitted =
            calls.by_model().filter_map(|(model, calls)| Some((model.into(), fit::fit(calls)?)));
        let profile = Self { models: fitted.collect() };
        if profile.models.is_empty() {
            let cause = format!(
                "no model has {} calls with both their tokens and their time",
                fit::LEAST_CALLS
            );
            return Err(Error::setting("profile", cause));
        }
        Ok(profile)
    }

    /// For each conversation of these calls, the model time that it foresees divided by the real one, less one.
    /// Calls to a model that it lacks are left out.
    pub fn errors(&self, calls: &Calls) -> Vec<f64> {
        let mut totals = BTreeMap::<&str, (f64, f64)>::new();
        for (model, calls) in calls.by_model() {
            let Some(Measured { speed, .. }) = self.of(model) else { continue };
            for (call, real) in calls.iter().zip(fit::times_alone(calls, speed.sharing)) {
                let total = totals.entry(&call.conversation).or_default();
                *total = (total.0 + speed.alone(call.usage), total.1 + real);
            }
        }
        totals.into_values().map(|(foreseen, real)| foreseen / real - 1.0).collect()
    }

    /// The same with another's models too, which replace any of the same name.
    #[must_use]
    pub fn with(mut self, other: Self) -> Self {
        self.models.extend(other.models);
        self
    }

    pub(in crate::sim) fn models(&self) -> impl ExactSizeIterator<Item = (&str, &Measured)> {
        self.models.iter().map(|(name, measured)| (name.as_str(), measured))
    }

    pub(in crate::sim) fn only(&self) -> Option<(&str, &Measured)> {
        self.models().next().filter(|_| self.models.len() == 1)
    }

    pub(in crate::sim) fn of(&self, model: &str) -> Option<&Measured> {
        let alike = || self.models().find(|(name, _)| is_same_model(name, model)).map(|(_, it)| it);
        self.models.get(model).or_else(alike)
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        TomlFile { path: "profile".into(), text: text.into() }.parse()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, Measured { speed, spread: Spread(low, high), seen, calls })) in
            self.models().enumerate()
        {
            let Extent { load, input_tokens, output_tokens } = seen;
            // A string of JSON is one of TOML too, and is always on one line.
            writeln!(
                f,
                "{}[models.{}]",
                if index > 0 { "\n" } else { "" },
                serde_json::Value::from(name)
            )?;
            writeln!(f, "speed = {speed}\nspread = [{low:.3}, {high:.3}]\ncalls = {calls}")?;
            writeln!(
                f,
                "seen = {{ load = {load}, input_tokens = {input_tokens}, output_tokens = {output_tokens} }}"
            )?;
        }
        Ok(())
    }
}
