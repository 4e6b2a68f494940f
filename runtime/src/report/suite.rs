//! The page on a suite's results.

use std::collections::BTreeMap;

use super::chart::Percent;
use super::session::usage_tiles;
use super::table::{Cell, Table};
use super::{Body, Report, Section, Tile, words};
use crate::harness::{Interval, Results, Score, Trial, Verdict};

/// Past this, the CSV has the rest.
const MAX_ROWS: usize = 500;

impl Report {
    /// The page on a suite: each configuration's score, their differences, and the trials that missed.
    pub fn of_suite(results: &Results) -> Self {
        let count = |verdict| results.trials.iter().filter(|it| it.verdict == verdict).count();
        let verdicts = [Verdict::Passed, Verdict::Failed, Verdict::ProviderError, Verdict::Skipped];
        let verdicts =
            verdicts.map(|it| (it.name(), count(it) as u64)).into_iter().filter(|it| it.1 > 0);
        let trials = Tile::new(
            "Trials",
            words::number(results.trials.len()),
            words::outcomes(&verdicts.collect()),
        );
        let sections =
            [Some(scores(results)), differences(results), Some(tasks(results)), misses(results)];
        Self(super::Page {
            kind: "Suite",
            title: results.suite.clone(),
            subtitle: results
                .scores
                .iter()
                .map(|it| it.configuration.as_str())
                .collect::<Vec<_>>()
                .join(" against "),
            tiles: [trials].into_iter().chain(usage_tiles(results.usage)).collect(),
            sections: sections.into_iter().flatten().collect(),
            threads: Vec::new(),
        })
    }
}

fn scores(results: &Results) -> Section {
    let bar = |score: &Score, value: fn(&Score) -> f64, text: fn(f64) -> String| {
        Cell::bar(
            text(value(score)),
            value(score),
            results.scores.iter().map(value).fold(0.0, f64::max),
        )
    };
    let rows = results.scores.iter().map(|score| {
        let pass_rate = score.pass_rate.map_or("no answers".into(), |rate| Cell {
            whiskers: Some((Percent::of(rate.low, 1.0), Percent::of(rate.high, 1.0))),
            ..Cell::bar(
                format!(
                    "{} ({} to {})",
                    words::percent(rate.estimate),
                    words::percent(rate.low),
                    words::percent(rate.high)
                ),
                rate.estimate,
                1.0,
            )
        });
        [
            score.configuration.as_str().into(),
            pass_rate,
            Cell {
                is_bad: score.provider_errors > 0,
                ..words::number(score.provider_errors).into()
            },
            bar(score, |it| it.makespan_s.p50, words::seconds),
            words::seconds(score.makespan_s.p90).into(),
            bar(score, |it| it.mean_tokens, |tokens| format!("{tokens:.0}")),
            score.mean_cost.map_or("unknown".into(), words::dollars).into(),
            format!("{:.1}", score.mean_delegations).into(),
            words::seconds(score.mean_queue_s).into(),
        ]
    });
    let header = [
        "Configuration",
        "Pass rate",
        "Provider errors",
        "Median time",
        "p90",
        "Tokens",
        "Cost",
        "Delegations",
        "Queued",
    ];
    let note = "Whiskers are 95% Wilson intervals. The last four columns are means for one trial.";
    Section::new("Configurations", note, Body::Table(Table::new(header, rows)))
}

fn differences(results: &Results) -> Option<Section> {
    let cell = |interval: Option<Interval>, scale: f64, digits: usize, unit: &str| -> Cell {
        interval.map_or("too few tasks".into(), |it| {
            let [estimate, low, high] =
                [it.estimate, it.low, it.high].map(|value| format!("{:+.digits$}", value * scale));
            format!("{estimate}{unit} ({low} to {high})").into()
        })
    };
    let rows = results.differences.iter().map(|it| {
        [
            format!("{} less {}", it.configuration, it.against).into(),
            words::number(it.tasks).into(),
            cell(it.pass_rate, 100.0, 0, " points"),
            cell(it.makespan_s, 1.0, 2, " s"),
            cell(it.tokens, 1.0, 0, ""),
        ]
    });
    let table = Table::new(["Pair", "Tasks", "Pass rate", "Time", "Tokens"], rows);
    let note = "Paired by task, with 95% intervals. One that spans zero shows no difference.";
    (!results.differences.is_empty()).then(|| Section::new("Differences", note, Body::Table(table)))
}

fn tasks(results: &Results) -> Section {
    let mut tasks = BTreeMap::<&str, Vec<&Trial>>::new();
    for trial in results.trials.iter().filter(|it| it.verdict.is_judged()) {
        tasks.entry(&trial.task).or_default().push(trial);
    }
    let rows = tasks.iter().take(MAX_ROWS).map(|(&task, trials)| {
        let cells = results.scores.iter().map(|score| {
            let own = || trials.iter().filter(|it| it.configuration == score.configuration);
            let (passed, all) =
                (own().filter(|it| it.verdict == Verdict::Passed).count(), own().count());
            Cell::bar(format!("{passed} of {all}"), passed as f64, all as f64)
        });
        [task.into()].into_iter().chain(cells).collect::<Vec<_>>()
    });
    let header =
        ["Task"].into_iter().chain(results.scores.iter().map(|it| it.configuration.as_str()));
    Section::new("Passes by task", cut_note(tasks.len()), Body::Table(Table::new(header, rows)))
}

fn misses(results: &Results) -> Option<Section> {
    let missed = || {
        results
            .trials
            .iter()
            .filter(|it| matches!(it.verdict, Verdict::Failed | Verdict::ProviderError))
    };
    let rows = missed().take(MAX_ROWS).map(|trial| {
        [
            trial.task.as_str().into(),
            trial.configuration.as_str().into(),
            trial.session.as_ref().map_or("", crate::SessionId::as_str).into(),
            Cell { is_bad: true, ..words::start_of(&trial.cause, 300).into() },
            words::start_of(&trial.answer, 300).into(),
        ]
    });
    let table = Table::new(["Task", "Configuration", "Session", "Cause", "Answer"], rows);
    missed()
        .next()
        .map(|_| Section::new("Trials that missed", cut_note(missed().count()), Body::Table(table)))
}

fn cut_note(rows: usize) -> String {
    if rows > MAX_ROWS {
        format!("The first {MAX_ROWS} of {}.", words::number(rows))
    } else {
        String::new()
    }
}
