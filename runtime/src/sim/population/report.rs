//! The page on a study of a population.

use std::collections::BTreeMap;

use statrs::statistics::Statistics;

use super::game::SHARE;
use super::results::names;
use super::{Observation, Observations};
use crate::report::chart::Unit;
use crate::report::plot::{Dot, Plot, Trace};
use crate::report::session::usage_tiles;
use crate::report::table::{Cell, Table};
use crate::report::{Body, Page, Report, Section, Tile, words};
use crate::sim::{Percentiles, grid};

/// Past these, the CSV has the rest.
const MOST_PLOTS: usize = 8;
const MOST_LINES: usize = 8;
const MOST_ROUNDS: usize = 400;

impl Report {
    /// The page on a population: each measure by round, and how its runs ended by each swept setting.
    pub fn of_population(study: &Observations) -> Self {
        let points: Vec<_> = study.points().collect();
        let mut measures: Vec<_> = names(&study.runs).into_iter().collect();
        // The shares of single states come first, unless they would crowd out the measures that sum them up.
        let are_many = measures.len() > MOST_PLOTS;
        measures.sort_by_key(|name| name.starts_with(SHARE) == are_many);
        let by_round = measures.into_iter().take(MOST_PLOTS).map(|name| by_round(&points, name));
        let note = "Means over the seeds. After a consensus, a run keeps its last value.";
        let sections = [
            by_setting(&points),
            Some(Section::new("By round", note, Body::Plots(by_round.collect()))),
            Some(Section::new("How the runs ended", "", Body::Table(endings(&points)))),
        ];
        let usage = study.runs.iter().map(|it| it.usage).sum::<crate::Usage>();
        let agreed = study.runs.iter().filter(|it| it.consensus.is_some()).count();
        let runs = Tile::new(
            "Runs",
            words::number(study.runs.len()),
            format!("{} reached a consensus", words::number(agreed)),
        );
        Self(Page {
            kind: "Population",
            title: study.game.clone(),
            subtitle: String::new(),
            tiles: [runs]
                .into_iter()
                .chain(usage_tiles(usage).into_iter().filter(|_| usage.total() > 0))
                .collect(),
            sections: sections.into_iter().flatten().collect(),
            threads: Vec::new(),
        })
    }
}

fn label(runs: &[Observation]) -> String {
    runs.first().map(|it| grid::label(&it.settings)).unwrap_or_default()
}

fn by_round(points: &[&[Observation]], name: &str) -> Plot {
    let rounds = points.iter().flat_map(|runs| *runs).map(|it| it.rounds.len()).max().unwrap_or(0);
    let line = |runs: &&[Observation]| {
        let mean = |round| runs.iter().filter_map(|it| it.measure(name, round)).mean();
        let shown = (0..rounds).step_by(rounds.div_ceil(MOST_ROUNDS).max(1));
        Trace::line(&label(runs), shown.map(|round| Dot::at(round as f64, mean(round))))
    };
    let lines = points.iter().step_by(points.len().div_ceil(MOST_LINES).max(1)).map(line);
    let unit =
        if name.starts_with(SHARE) || name == "largest_share" { Unit::Share } else { Unit::Figure };
    Plot::new(name, unit, ("Round", Unit::Count), &lines.collect::<Vec<_>>())
}

/// Against the first swept setting whose values are numbers, with a line for each value of the others.
fn by_setting(points: &[&[Observation]]) -> Option<Section> {
    let number =
        |runs: &[Observation], name: &str| runs.first()?.settings.get(name)?.parse::<f64>().ok();
    let is_numeric = |name: &&String| points.iter().all(|runs| number(runs, name).is_some());
    let setting =
        points.first()?.first()?.settings.keys().find(is_numeric).filter(|_| points.len() > 1)?;
    let mut lines = BTreeMap::<String, Vec<(f64, &[Observation])>>::new();
    for &runs in points {
        let mut others = runs.first()?.settings.clone();
        others.remove(setting);
        lines.entry(grid::label(&others)).or_default().push((number(runs, setting)?, runs));
    }
    for line in lines.values_mut() {
        line.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    let plot = |title, unit, dot: fn(f64, &[Observation]) -> Dot| {
        let traces = lines
            .iter()
            .take(MOST_LINES)
            .map(|(name, line)| Trace::line(name, line.iter().map(|&(x, runs)| dot(x, runs))));
        Plot::new(title, unit, (setting, Unit::Figure), &traces.collect::<Vec<_>>())
    };
    let plots = vec![
        plot("Runs that reached a consensus", Unit::Share, |x, runs| {
            Dot::at(x, runs.iter().map(|it| f64::from(it.consensus.is_some())).mean())
        }),
        plot("Rounds played", Unit::Count, |x, runs| {
            let rounds = || runs.iter().map(|it| it.rounds_played() as f64);
            let all = Percentiles::of(rounds());
            Dot::at(x, all.p50).between(rounds().fold(all.max, f64::min), all.max)
        }),
    ];
    Some(Section::new(
        format!("By {setting}"),
        "Rounds are the median over the seeds, with their range.",
        Body::Plots(plots),
    ))
}

fn endings(points: &[&[Observation]]) -> Table {
    let rows = points.iter().map(|runs| {
        let mut states = BTreeMap::<&str, u64>::new();
        runs.iter()
            .filter_map(|it| it.consensus.as_deref())
            .for_each(|it| *states.entry(it).or_default() += 1);
        let states: Vec<_> =
            states.iter().map(|(state, count)| format!("{count} on {state}")).collect();
        let stopped = runs.iter().find_map(|it| it.stopped.clone()).unwrap_or_default();
        [
            label(runs).into(),
            words::number(runs.len()).into(),
            words::start_of(&states.join(", "), 200).into(),
            words::figure(Percentiles::of(runs.iter().map(|it| it.rounds_played() as f64)).p50)
                .into(),
            Cell { is_bad: true, ..stopped.into() },
        ]
    });
    Table::new(["Settings", "Seeds", "Consensus", "Median rounds", "Stopped"], rows)
}
