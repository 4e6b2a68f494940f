//! What a suite's results and its estimate print.

use std::io;

use deputize::harness::{Difference, Estimate, Interval, Results, Score};

use crate::output::{self, count, seconds};

/// Past this, `--json` has the rest.
const MAX_GROUPS: usize = 100;

pub(super) fn results(results: &Results) -> io::Result<()> {
    let header = [
        "CONFIGURATION",
        "PASSED",
        "PASS RATE (95%)",
        "PROVIDER ERRORS",
        "P50",
        "P90",
        "TOKENS",
        "COST",
        "DELEGATIONS",
        "QUEUED",
    ];
    output::table(header, results.scores.iter().map(score))?;
    output::line("")?;
    let header = [
        "OVER TASKS (95%)",
        "PASS RATE",
        "SCORE",
        "PASS@K",
        "PASS^K",
        "EACH SOLVED",
        "REPEATED",
        "UNREAD",
        "REFUSED",
        "LOOPS",
        "LEAD'S TOKENS",
    ];
    output::table(header, results.scores.iter().map(over_tasks))?;
    if !results.groups.is_empty() {
        output::line("")?;
        let rows = results.groups.iter().take(MAX_GROUPS).flat_map(|(group, scores)| {
            scores.iter().map(|it| {
                [group.clone(), it.configuration.clone(), passes(it), rate(it.clustered_pass_rate)]
            })
        });
        output::table(["GROUP", "CONFIGURATION", "PASSED", "PASS RATE (95%)"], rows)?;
    }
    if !results.differences.is_empty() {
        output::line("")?;
        let header = ["PAIRED BY TASK (95%)", "PASS RATE, POINTS", "SECONDS", "TOKENS"];
        output::table(header, results.differences.iter().map(difference))?;
    }
    output::line(format_args!(
        "\nTokens, cost, delegations and queued time are means for one trial. In all: {}, {}.",
        count(results.trials.len(), "trial"),
        output::usage(results.usage)
    ))?;
    if results.scores.iter().any(|it| it.model_labelled) {
        output::line(format_args!(
            "The judge's grades are model-labelled. It used another {}.",
            output::usage(results.judge_usage)
        ))?;
    }
    results.conclusion.iter().try_for_each(|it| output::line(format_args!("\n{it}")))
}

pub(super) fn estimate(estimate: &Estimate) -> io::Result<()> {
    let range = |interval: Option<Interval>, show: fn(f64) -> String| {
        interval.map_or("unknown".into(), |it| {
            format!("{} ({} to {})", show(it.estimate), show(it.low), show(it.high))
        })
    };
    output::facts([
        ("Trials", format!("{}, of which {} were tried", estimate.trials, estimate.trials_tried)),
        ("Tokens (95%)", range(estimate.tokens, |it| format!("{it:.0}"))),
        ("Cost (95%)", range(estimate.cost, |it| format!("${it:.4}"))),
        ("Time (95%)", range(estimate.seconds, seconds)),
        ("Spent so far", output::usage(estimate.usage)),
    ])
}

fn rate(interval: Option<Interval>) -> String {
    interval.map_or("none".into(), |it| {
        format!("{:.0}% ({:.0} to {:.0})", it.estimate * 100.0, it.low * 100.0, it.high * 100.0)
    })
}

fn passes(score: &Score) -> String {
    format!("{}/{}", score.passed, score.passed + score.failed)
}

fn over_tasks(score: &Score) -> [String; 11] {
    let at_most_k = |all: &std::collections::BTreeMap<u32, Interval>| {
        all.last_key_value()
            .map_or("none".into(), |(k, it)| format!("{:.0}% at {k}", it.estimate * 100.0))
    };
    let (found, tokens) =
        (score.diagnosis, score.tokens_per_solved.map(|it| format!("{it:.0} tokens")));
    let [repeated, unread, refused, loops] =
        [found.repeated_work, found.unread_results, found.refused_calls, found.loops]
            .map(|it| format!("{it:.1}"));
    [
        score.configuration.clone(),
        rate(score.clustered_pass_rate),
        score.mean_score.map_or("none".into(), |it| format!("{:.2}", it.estimate)),
        at_most_k(&score.pass_at_k),
        at_most_k(&score.pass_all_k),
        score
            .cost_per_solved
            .filter(|it| *it > 0.0)
            .map(|it| format!("${it:.4}"))
            .or(tokens)
            .unwrap_or("none".into()),
        repeated,
        unread,
        refused,
        loops,
        format!("{:.0}%", found.coordinator_share * 100.0),
    ]
}

fn score(score: &Score) -> [String; 10] {
    [
        score.configuration.clone(),
        passes(score),
        rate(score.pass_rate),
        score.provider_errors.to_string(),
        seconds(score.makespan_s.p50),
        seconds(score.makespan_s.p90),
        format!("{:.0}", score.mean_tokens),
        score.mean_cost.map_or("unknown".into(), |dollars| format!("${dollars:.4}")),
        format!("{:.1}", score.mean_delegations),
        seconds(score.mean_queue_s),
    ]
}

fn difference(pair: &Difference) -> [String; 4] {
    let signed = |interval: Option<Interval>, scale: f64, digits: usize| {
        interval.map_or("too few tasks".into(), |it| {
            let [estimate, low, high] =
                [it.estimate, it.low, it.high].map(|value| format!("{:+.digits$}", value * scale));
            format!("{estimate} ({low} to {high})")
        })
    };
    [
        format!("{} minus {}", pair.configuration, pair.against),
        signed(pair.pass_rate, 100.0, 0),
        signed(pair.makespan_s, 1.0, 2),
        signed(pair.tokens, 1.0, 0),
    ]
}
