//! The logs of the trials that are most worth a look, for the report. However many trials there are, few are kept.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use super::{Trial, Verdict};
use crate::SessionId;
use crate::event::Event;

const MOST_TRIALS: usize = 200;
const MOST_EVENTS: usize = 40_000;

/// They are no part of the results: they are not stored, and any two are equal.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "report"), expect(dead_code, reason = "only a report reads them"))]
pub(crate) struct Logs(BTreeMap<SessionId, Arc<[Event]>>);

#[cfg(feature = "report")]
impl Logs {
    pub(crate) fn of(&self, trial: &Trial) -> Option<&[Event]> {
        self.0.get(trial.session.as_ref()?).map(AsRef::as_ref)
    }
}

/// Takes the logs of each task's trials together, once all have ended.
#[derive(Default)]
pub(super) struct LogKeeper {
    /// By how little they are worth a look: the configurations disagree, a trial missed, or neither.
    kept: [Vec<(SessionId, Arc<[Event]>)>; 3],
    events: usize,
}

impl LogKeeper {
    pub(super) fn take(&mut self, trials: Vec<(Trial, Vec<Event>)>) {
        let disagree = !disagreements(trials.iter().map(|(trial, _)| trial)).is_empty();
        for (trial, log) in
            trials.into_iter().filter(|(_, log)| (1..=MOST_EVENTS / 10).contains(&log.len()))
        {
            let rank = if disagree { 0 } else { 1 + usize::from(trial.verdict == Verdict::Passed) };
            if let Some((kept, session)) = self.kept.get_mut(rank).zip(trial.session) {
                self.events += log.len();
                kept.push((session, log.into()));
            }
            while self.events > MOST_EVENTS
                || self.kept.iter().map(Vec::len).sum::<usize>() > MOST_TRIALS
            {
                self.events -= self
                    .kept
                    .iter_mut()
                    .rev()
                    .find_map(Vec::pop)
                    .map_or(self.events, |(_, log)| log.len());
            }
        }
    }

    pub(super) fn finish(self) -> Logs {
        Logs(self.kept.into_iter().flatten().collect())
    }
}

/// The task and the repeat of the trials that one configuration passed and another failed.
pub(crate) fn disagreements<'a>(
    trials: impl IntoIterator<Item = &'a Trial>,
) -> HashSet<(&'a str, u32)> {
    let (mut first, mut found) = (HashMap::new(), HashSet::new());
    for trial in trials.into_iter().filter(|it| it.verdict.is_judged()) {
        let key = (trial.task.as_str(), trial.repeat);
        found.extend((*first.entry(key).or_insert(trial.verdict) != trial.verdict).then_some(key));
    }
    found
}

impl PartialEq for Logs {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Logs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Logs").finish_non_exhaustive()
    }
}
