//! A suite's trials, each of which opens its timeline and its threads.

#![cfg_attr(
    not(feature = "harness"),
    allow(dead_code, unused_imports, reason = "only suites have them")
)]

use askama::Template;

use super::history::History;
use super::table::{Cell, Table};
use super::thread::Thread;
use super::timeline::Timeline;
use super::{Body, Section, words};
#[cfg(feature = "harness")]
use crate::harness::{Results, Trial, Verdict, disagreements};

/// Past this, the CSV has the rest.
pub(super) const MAX_ROWS: usize = 500;

#[derive(Debug, Template)]
#[template(path = "trials.html")]
pub(crate) struct Trials {
    has_rivals: bool,
    table: Table,
    opened: Vec<Opened>,
}

#[derive(Debug)]
struct Opened {
    anchor: String,
    title: String,
    facts: String,
    grades: Table,
    timeline: Timeline,
    threads: Vec<Thread>,
}

/// First those on which configurations disagree, then the others that missed, and then the rest.
#[cfg(feature = "harness")]
pub(super) fn section(results: &Results) -> Section {
    let disagreements = disagreements(&results.trials);
    let is_agreed = |it: &Trial| !disagreements.contains(&(it.task.as_str(), it.repeat));
    let mut listed: Vec<&Trial> =
        results.trials.iter().filter(|it| it.verdict != Verdict::Skipped).collect();
    listed.sort_by_cached_key(|it| {
        (
            is_agreed(it),
            results.logs.of(it).is_none(),
            is_agreed(it) && it.verdict == Verdict::Passed,
        )
    });
    let cut = cut_note(listed.len());
    listed.truncate(MAX_ROWS);

    let opened: Vec<_> =
        listed.iter().enumerate().map(|(index, trial)| Opened::of(results, trial, index)).collect();
    let rows = listed.iter().zip(&opened).map(|(trial, opened)| {
        [
            Cell {
                link: opened.as_ref().map(|it| it.anchor.clone()),
                ..words::start_of(&trial.task, 60).into()
            },
            trial.configuration.as_str().into(),
            Cell {
                is_bad: trial.verdict != Verdict::Passed,
                ..trial.verdict.name().replace('_', " ").into()
            },
            trial.session.as_ref().map_or("", crate::SessionId::as_str).into(),
            words::start_of(&trial.cause, 300).into(),
            words::start_of(&trial.answer, 300).into(),
        ]
    });
    let mut table =
        Table::new(["Task", "Configuration", "Verdict", "Session", "Cause", "Answer"], rows);
    table.rest_from = listed.partition_point(|it| !is_agreed(it));
    let trials = Trials {
        has_rivals: results.scores.len() > 1,
        table,
        opened: opened.into_iter().flatten().collect(),
    };
    let note = format!("A task that is a link opens the trial's timeline and threads. {cut}");
    Section::new("Trials", note, Body::Trials(trials))
}

pub(super) fn cut_note(rows: usize) -> String {
    if rows > MAX_ROWS {
        format!("The first {MAX_ROWS} of {}.", words::number(rows))
    } else {
        String::new()
    }
}

#[cfg(feature = "harness")]
impl Opened {
    fn of(results: &Results, trial: &Trial, index: usize) -> Option<Self> {
        let (anchor, mut history) = (format!("trial-{index}"), History::default());
        history.prefix = format!("{anchor}-").into();
        results.logs.of(trial)?.iter().for_each(|event| history.read(event));
        history.close();
        let grades = trial.grades.iter().map(|it| {
            let labelled = if it.model_labelled { ", model-labelled" } else { "" };
            [
                it.check.as_str().into(),
                Cell {
                    is_bad: !it.holds,
                    ..format!("{}{labelled}", words::figure(it.score)).into()
                },
                it.reason.as_str().into(),
            ]
        });
        let found = trial.diagnosis;
        let facts = format!(
            "{} · {} tokens, {} of them the coordinator's · {} queued · {} repeated · {} unread · {} refused · {} in loops",
            trial.verdict,
            words::number(trial.usage.total()),
            words::percent(found.coordinator_share),
            words::seconds(trial.queue_s),
            found.repeated_work,
            found.unread_results,
            found.refused_calls,
            found.loops
        );
        Some(Self {
            anchor,
            title: format!(
                "{} under {}, repeat {}",
                words::start_of(&trial.task, 60),
                trial.configuration,
                trial.repeat
            ),
            facts,
            grades: Table::new(["Check", "Score", "Reason"], grades),
            timeline: Timeline::of(&history),
            threads: history.agents.iter().map(Thread::of).collect(),
        })
    }
}
