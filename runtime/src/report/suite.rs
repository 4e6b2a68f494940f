//! The page on a suite's results.

use std::collections::BTreeMap;

use super::chart::{Percent, Unit};
use super::plot::{Dot, Plot, Trace};
use super::session::usage_tiles;
use super::table::{Cell, Table};
use super::trials::{self, MAX_ROWS, cut_note};
use super::{Body, Report, Section, Tile, words};
use crate::harness::{Interval, Results, Score, Trial, Verdict};

impl Report {
    /// The page on a suite: each configuration's score, their differences, and the trials. Those that are most worth
    /// a look open their timelines, if the results come straight from a run.
    pub fn of_suite(results: &Results) -> Self {
        let count = |verdict| results.trials.iter().filter(|it| it.verdict == verdict).count();
        let verdicts = [
            Verdict::Passed,
            Verdict::Failed,
            Verdict::ProviderError,
            Verdict::Error,
            Verdict::Skipped,
        ];
        let verdicts =
            verdicts.map(|it| (it.name(), count(it) as u64)).into_iter().filter(|it| it.1 > 0);
        let trials = Tile::new(
            "Trials",
            words::number(results.trials.len()),
            words::outcomes(&verdicts.collect()),
        );
        let sections = [
            results
                .conclusion
                .as_ref()
                .map(|it| Section::new("Was the team worth it?", it, Body::Charts(Vec::new()))),
            Some(scores(results)),
            (results.scores.len() > 1).then(|| frontiers(results)),
            Some(repeats(results)),
            differences(results),
            groups(results),
            Some(diagnoses(results)),
            Some(trials::section(results)),
            Some(tasks(results)),
        ];
        let judge = Some(results.judge_usage).filter(|it| it.total() > 0).map(|it| {
            Tile::new(
                "Judge",
                words::cost(it),
                format!("{} tokens; its grades are model-labelled", words::number(it.total())),
            )
        });
        Self(super::Page {
            kind: "Suite",
            title: results.suite.clone(),
            subtitle: results
                .scores
                .iter()
                .map(|it| it.configuration.as_str())
                .collect::<Vec<_>>()
                .join(" against "),
            tiles: [trials].into_iter().chain(usage_tiles(results.usage)).chain(judge).collect(),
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
        [
            score.configuration.as_str().into(),
            share(score.pass_rate),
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
            format!("{} minus {}", it.configuration, it.against).into(),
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

fn share(interval: Option<Interval>) -> Cell {
    interval.map_or("no answers".into(), |it| {
        let [estimate, low, high] = [it.estimate, it.low, it.high].map(words::percent);
        Cell {
            whiskers: Some((Percent::of(it.low, 1.0), Percent::of(it.high, 1.0))),
            ..Cell::bar(format!("{estimate} ({low} to {high})"), it.estimate, 1.0)
        }
    })
}

/// Quality against what it takes. The frontier joins the configurations that no cheaper one equals.
fn frontiers(results: &Results) -> Section {
    let plot = |across, price: fn(&Score) -> f64| {
        let mut rated: Vec<_> = results
            .scores
            .iter()
            .filter_map(|it| Some((it, price(it), it.clustered_pass_rate?)))
            .collect();
        let dots = rated.iter().map(|&(score, price, rate)| {
            Trace::dots(
                &score.configuration,
                [Dot::at(price, rate.estimate)
                    .between(rate.low, rate.high)
                    .tip(score.configuration.clone())],
            )
        });
        let dots: Vec<_> = dots.collect();
        rated.sort_by(|a, b| a.1.total_cmp(&b.1).then(b.2.estimate.total_cmp(&a.2.estimate)));
        rated.dedup_by(|dearer, cheaper| dearer.2.estimate <= cheaper.2.estimate);
        let frontier =
            Trace::line("the frontier", rated.iter().map(|it| Dot::at(it.1, it.2.estimate)));
        Plot::new(
            "Pass rate",
            Unit::Share,
            across,
            &[frontier].into_iter().chain(dots).collect::<Vec<_>>(),
        )
    };
    let spending = if results.scores.iter().all(|it| it.mean_cost.is_some_and(|cost| cost > 0.0)) {
        plot(("Cost of a trial", Unit::Dollars), |it| it.mean_cost.unwrap_or_default())
    } else {
        plot(("Tokens of a trial", Unit::Count), |it| it.mean_tokens)
    };
    let plots =
        vec![spending, plot(("Median time of a trial", Unit::Seconds), |it| it.makespan_s.p50)];
    Section::new(
        "Quality against cost and time",
        "Whiskers are 95% intervals, with each task as one cluster.",
        Body::Plots(plots),
    )
}

fn repeats(results: &Results) -> Section {
    let k = results
        .scores
        .iter()
        .filter_map(|it| it.pass_at_k.keys().next_back().copied())
        .min()
        .unwrap_or(1);
    let rows = results.scores.iter().map(|score| {
        [
            score.configuration.as_str().into(),
            share(score.clustered_pass_rate),
            share(score.mean_score),
            share(score.pass_at_k.get(&k).copied()),
            share(score.pass_all_k.get(&k).copied()),
            score
                .cost_per_solved
                .map(words::dollars)
                .or(score.tokens_per_solved.map(|it| format!("{it:.0} tokens")))
                .unwrap_or("none".into())
                .into(),
        ]
    });
    let header = [
        "Configuration".into(),
        "Pass rate".into(),
        "Score".into(),
        format!("pass@{k}"),
        format!("pass^{k}"),
        "For each solved".into(),
    ];
    let note = "These 95% intervals take each task as one cluster, so they speak of other tasks like these.";
    Section::new("Over tasks", note, Body::Table(Table::new(header, rows)))
}

fn groups(results: &Results) -> Option<Section> {
    let rows = results.groups.iter().take(MAX_ROWS).map(|(group, scores)| {
        [group.as_str().into()]
            .into_iter()
            .chain(scores.iter().map(|it| share(it.clustered_pass_rate)))
            .collect::<Vec<_>>()
    });
    let header =
        ["Group"].into_iter().chain(results.scores.iter().map(|it| it.configuration.as_str()));
    (!results.groups.is_empty()).then(|| {
        Section::new(
            "Pass rate by group",
            cut_note(results.groups.len()),
            Body::Table(Table::new(header, rows)),
        )
    })
}

fn diagnoses(results: &Results) -> Section {
    let rows = results.scores.iter().map(|score| {
        let found = score.diagnosis;
        let counts = [found.repeated_work, found.unread_results, found.refused_calls, found.loops]
            .map(|it| format!("{it:.2}"));
        let rest = [words::seconds(score.mean_queue_s), words::percent(found.coordinator_share)];
        [score.configuration.clone()]
            .into_iter()
            .chain(counts)
            .chain(rest)
            .map(Cell::from)
            .collect::<Vec<_>>()
    });
    let header = [
        "Configuration",
        "Repeated work",
        "Unread results",
        "Refused calls",
        "Loops",
        "Queued",
        "Coordinator's tokens",
    ];
    Section::new(
        "Where effort went",
        "Means for one trial, from its log.",
        Body::Table(Table::new(header, rows)),
    )
}
