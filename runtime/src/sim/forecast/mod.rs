//! Forecasts: measuring a real server, and saying how far to trust a run that rests on that.

mod calibration;
mod calls;
mod fit;
mod profile;

use serde::{Deserialize, Serialize};

pub use self::calibration::Calibration;
pub use self::calls::Calls;
pub(super) use self::profile::Measured;
pub use self::profile::Profile;
use super::models::{Models, SimulatedModel, Timing};
use super::{Simulation, Summary, world};
use crate::{Error, Usage};

/// How far past the longest call that was measured another may go without a caveat.
const LEEWAY: u64 = 2;

/// How far a makespan could be off.
///
/// For a model that has a profile, the ends are runs at the slowest and the fastest that nine in ten of the
/// measured conversations were. For a recorded model that has none, they are a server whose calls do not slow
/// each other, and one whose calls divide its speed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The lower end, in seconds.
    pub low_s: f64,
    /// The upper end.
    pub high_s: f64,
    /// Where the run went beyond what was measured, a sentence each.
    pub caveats: Vec<String>,
}

/// Which of a forecast's three runs this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bound {
    Expected,
    Fast,
    Slow,
}

/// The most that a model was asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Extent {
    /// Calls at once.
    pub(super) load: u32,
    input_tokens: u64,
    output_tokens: u64,
}

impl Extent {
    pub(super) fn add(&mut self, load: u32, usage: Usage) {
        self.load = self.load.max(load);
        self.input_tokens = self.input_tokens.max(usage.input_tokens);
        self.output_tokens = self.output_tokens.max(usage.output_tokens);
    }
}

/// Runs a simulation, and twice more for its interval if it rests on anything that was measured.
pub(super) fn run(simulation: &Simulation) -> Result<Summary, Error> {
    let (summary, models) = world::run(simulation, Bound::Expected)?;
    if simulation.recording.is_none() && simulation.profile.models().len() == 0 {
        return Ok(summary);
    }
    let (mut low_s, mut high_s) = (summary.makespan_s, summary.makespan_s);
    let again = Simulation { journal: None, progress: None, ..simulation.clone() };
    let has_profile = models.called().any(|it| it.measured.is_some());
    for bound in has_profile.then_some(Bound::Fast).into_iter().chain([Bound::Slow]) {
        let makespan = world::run(&again, bound)?.0.makespan_s;
        (low_s, high_s) = (low_s.min(makespan), high_s.max(makespan));
    }
    Ok(Summary {
        forecast: Some(Forecast { low_s, high_s, caveats: caveats(simulation, &models) }),
        ..summary
    })
}

fn caveats(simulation: &Simulation, models: &Models) -> Vec<String> {
    let mut caveats = Vec::new();
    for model @ SimulatedModel { written: name, .. } in models.called() {
        let asked = *model.extent.lock();
        let recorded = simulation
            .recording
            .iter()
            .flat_map(|it| &it.extents)
            .find(|(it, _)| it.as_str() == name);
        if model.measured.is_none() && simulation.profile.models().len() > 0 {
            caveats.push(format!(
                "The profile has nothing on {name}, so it is not used for that model."
            ));
        }
        match (&model.measured, recorded) {
            (Some(Measured { seen, .. }), _) => {
                let sizes = [
                    ("calls at once", asked.load.into(), seen.load.into(), 1),
                    ("tokens of input", asked.input_tokens, seen.input_tokens, LEEWAY),
                    ("tokens of output", asked.output_tokens, seen.output_tokens, LEEWAY),
                ];
                let beyond = sizes
                    .into_iter()
                    .filter(|&(_, asked, seen, leeway)| asked > u64::saturating_mul(seen, leeway));
                caveats.extend(beyond.map(|(what, asked, seen, _)| {
                    format!("This goes beyond what was measured: {name} gets up to {asked} {what}, and was seen with {seen}.")
                }));
            }
            (None, Some((_, seen)))
                if seen.load != asked.load && matches!(model.timing, Timing::Given) =>
            {
                // The words are the same at each point of a sweep, which therefore says them once.
                caveats.push(format!(
                    "This goes beyond the load that was seen: the most calls that {name} had at once in the real session was {}. \
                     Each call keeps its recorded time, so give a profile if the server shares its speed.",
                    seen.load
                ));
            }
            (None, _) => {}
        }
    }
    caveats
}
