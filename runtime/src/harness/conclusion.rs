//! Whether a team was worth it, in one sentence.

use super::{Difference, Score, Trial};

/// Two configurations spend about the same if neither spends more than this many times the other.
const EQUAL_SPENDING: f64 = 1.25;
/// With fewer, an interval says more of luck than of the configurations.
const LEAST_TASKS: u64 = 10;

/// The team that passed most is set against the rival that passed most for no more money. If every rival spent more,
/// it is set against the cheapest.
pub(super) fn of(scores: &[Score], trials: &[Trial]) -> Option<String> {
    let judged = || scores.iter().filter(|it| it.pass_rate.is_some());
    let are_priced = judged().all(|it| it.mean_cost.is_some_and(|cost| cost > 0.0));
    let spending = |it: &Score| it.mean_cost.filter(|_| are_priced).unwrap_or(it.mean_tokens);
    let rate = |it: &Score| it.pass_rate.map_or(0.0, |it| it.estimate);
    let is_better = |a: &&Score, b: &&Score| {
        rate(a).total_cmp(&rate(b)).then(spending(b).total_cmp(&spending(a)))
    };

    let (team, rivals) = (judged().filter(|it| it.pattern == "team").max_by(is_better)?, || {
        judged().filter(|it| it.pattern != "team")
    });
    let is_affordable = |it: &&Score| spending(it) <= EQUAL_SPENDING * spending(team);
    let cheapest = || rivals().min_by(|a, b| spending(a).total_cmp(&spending(b)));
    let rival = rivals().filter(is_affordable).max_by(is_better).or_else(cheapest)?;
    // More tries were on offer if a rival spent as much as the team, and did no better than the one that it is set against.
    let had_its_chance = rivals()
        .any(|it| EQUAL_SPENDING * spending(it) >= spending(team) && rate(it) <= rate(rival));

    let (own, other) = (&team.configuration, &rival.configuration);
    let Difference { tasks, pass_rate, .. } = Difference::of(trials, own, other);
    let Some(gain) = pass_rate.filter(|_| tasks >= LEAST_TASKS) else {
        return Some(format!(
            "There are too few tasks to tell whether {own:?} beats {other:?}: {tasks}, and it takes at least {LEAST_TASKS}."
        ));
    };
    let times = Some(spending(team) / spending(rival)).filter(|it| it.is_finite()).unwrap_or(1.0);
    let [points, low, high] = [gain.estimate, gain.low, gain.high].map(|it| it * 100.0);
    let labelled =
        if team.model_labelled || rival.model_labelled { ", by model-labelled grades" } else { "" };
    let figures = format!(
        "{points:+.1} points ({low:+.1} to {high:+.1}) on {tasks} tasks, for {times:.1} times the {}{labelled}",
        if are_priced { "cost" } else { "tokens" }
    );
    Some(match (low > 0.0, high <= 0.0) {
        (true, _) if had_its_chance => {
            format!("{own:?} beat {other:?}, the best rival at equal spending: {figures}.")
        }
        (true, _) => format!(
            "{own:?} beat {other:?}, but no rival spent as much, so add a larger vote to compare at equal spending: {figures}."
        ),
        (_, true) if is_affordable(&rival) => format!(
            "{own:?} did not beat {other:?}, the best rival at equal spending or less: {figures}."
        ),
        (_, true) => format!(
            "{own:?} did not beat {other:?}, but every rival spent more, so add a cheaper one: {figures}."
        ),
        _ => format!(
            "There are too few tasks to tell whether {own:?} beats {other:?}, the best rival for its spending: {figures}."
        ),
    })
}
