//! What populations were seen to do.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::Serialize;

use super::game::SHARE;
use crate::support::table::inert;
use crate::{SessionId, Usage};

/// One run of a population.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Observation {
    /// Its point of the study's grid.
    pub settings: BTreeMap<String, String>,
    /// Its seed.
    pub seed: u64,
    /// The measures at the start, and after each round. They are `distinct_states`, `largest_share`, the game's own,
    /// and while there are at most 20 states, `share:STATE` for each.
    pub rounds: Vec<BTreeMap<String, f64>>,
    /// The state that all agents were in at the end, if there was only one.
    pub consensus: Option<String>,
    /// Why it ended early, if a budget or a failure ended it. With a journal, the same run again goes on from there.
    pub stopped: Option<String>,
    /// What its real models used.
    pub usage: Usage,
    /// How many of those tokens were in the journal already, and so were not paid for again.
    pub replayed_tokens: u64,
    /// How often a model that was to [choose](super::Member::choose) named no one option.
    pub unclear_answers: u64,
    /// Its session, if it has a journal.
    pub session: Option<SessionId>,
}

/// Every run of a study.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Observations {
    /// The game's name.
    pub game: String,
    /// In the order of the grid's points, and then of the seeds.
    pub runs: Vec<Observation>,
}

impl Observation {
    /// How many rounds were played.
    pub fn rounds_played(&self) -> usize {
        self.rounds.len().saturating_sub(1)
    }

    /// One measure after a round, where round 0 is the start. A state that nobody was in has a share of zero, and
    /// after a consensus the last round's measures hold.
    pub fn measure(&self, name: &str, round: usize) -> Option<f64> {
        let measures =
            self.rounds.get(round).or(self.rounds.last().filter(|_| self.consensus.is_some()))?;
        let has_shares =
            || name.starts_with(SHARE) && measures.keys().any(|it| it.starts_with(SHARE));
        measures.get(name).copied().or_else(|| has_shares().then_some(0.0))
    }
}

impl Observations {
    /// The runs of each point of the grid.
    pub fn points(&self) -> impl Iterator<Item = &[Observation]> {
        self.runs.chunk_by(|one, next| one.settings == next.settings)
    }

    /// Writes tidy data: a column for each swept setting, and then `seed`, `round`, `measure` and `value`.
    pub fn write_csv(&self, to: impl io::Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(to);
        let settings =
            self.runs.iter().take(1).flat_map(|it| it.settings.keys()).map(|it| inert(it));
        csv.write_record(settings.chain(["seed", "round", "measure", "value"].map(String::from)))?;
        for run in &self.runs {
            let cell = |value: &String| {
                if value.parse::<f64>().is_ok() { value.clone() } else { inert(value) }
            };
            let (settings, names): (Vec<_>, _) =
                (run.settings.values().map(cell).collect(), names([run]));
            for (round, name) in
                (0..run.rounds.len()).flat_map(|round| names.iter().map(move |name| (round, name)))
            {
                if let Some(value) = run.measure(name, round) {
                    let rest =
                        [run.seed.to_string(), round.to_string(), inert(name), value.to_string()];
                    csv.write_record(settings.iter().chain(&rest))?;
                }
            }
        }
        csv.flush()
    }
}

/// The name of every measure that was taken.
pub(super) fn names<'a>(runs: impl IntoIterator<Item = &'a Observation>) -> BTreeSet<&'a str> {
    runs.into_iter()
        .flat_map(|run| &run.rounds)
        .flat_map(BTreeMap::keys)
        .map(String::as_str)
        .collect()
}
