//! The pages on a simulation, a sweep and a range of seeds.

use std::time::Duration;

use super::{Search, Seeds, Summary, Sweep, grid};
use crate::report::chart::{Chart, Unit};
use crate::report::history::History;
use crate::report::plot::{Dot, Plot, Trace};
use crate::report::session::usage_tiles;
use crate::report::table::{Cell, Table};
use crate::report::{Body, Page, Report, Section, Tile, words};

impl Report {
    /// The page on a simulation: its totals, its load over time, and its first session in full.
    pub fn of_simulation(run: &Summary) -> Self {
        let mut history = History::default();
        run.first_log().iter().for_each(|event| history.read(event));
        let Self(mut report) = Self::of_history(format!("Seed {}", run.seed), history);
        let sessions = if run.sessions == 1 {
            "one session".into()
        } else {
            format!("{} sessions", words::number(run.sessions))
        };
        (report.kind, report.subtitle) =
            ("Simulation", format!("Virtual time, {sessions}. Digest {}.", run.digest));
        let recoveries = format!("{} retried", words::number(run.retries));
        report.tiles = vec![
            Tile::new(
                "Makespan",
                words::seconds(run.makespan_s),
                format!("{} of the cap in use", words::percent(run.cap_use)),
            ),
            Tile::new("Delegates", words::number(run.agents), words::outcomes(&run.outcomes)),
            Tile::new("Model calls", words::number(run.model_calls), recoveries),
        ];
        report.tiles.extend(usage_tiles(run.usage));
        if run.sessions > 1 {
            report.sections.iter_mut().for_each(|section| section.title += " of the first session");
            let length = Duration::try_from_secs_f64(run.makespan_s).unwrap_or_default();
            let charts = Body::Charts(Chart::of_load(&run.detail.load, length, None));
            report.sections.insert(0, Section::new("All sessions", "Delegates over time.", charts));
        }
        if run.sessions > 1 {
            let note = format!(
                "median {}, p99 {}",
                words::seconds(run.session_s.p50),
                words::seconds(run.session_s.p99)
            );
            report
                .tiles
                .insert(1, Tile::new("A session, p95", words::seconds(run.session_s.p95), note));
        }
        if let Some(forecast) = &run.forecast {
            let [low, high] = [forecast.low_s, forecast.high_s].map(words::seconds);
            report.subtitle = format!(
                "{} The makespan could be from {low} to {high}. {}",
                report.subtitle,
                forecast.caveats.join(" ")
            );
        }
        report.sections.splice(0..0, violations([run]));
        Self(report)
    }

    /// The page on a sweep: makespan and cost for each value.
    pub fn of_sweep(sweep: &Sweep) -> Self {
        let chart = |title, unit, value: fn(&Summary) -> Option<f64>| {
            let values =
                sweep.points.iter().map(|it| Some((it.value.clone(), value(&it.summary)?)));
            Some(Chart::columns(
                title,
                unit,
                &values.collect::<Option<Vec<_>>>()?,
                sweep.enough.as_deref(),
            ))
        };
        let cost = chart("Cost", Unit::Dollars, |run| Some(run.usage.cost?.dollars()))
            .or_else(|| chart("Tokens", Unit::Count, |run| Some(run.usage.total() as f64)));
        let charts =
            chart("Makespan", Unit::Seconds, |run| Some(run.makespan_s)).into_iter().chain(cost);
        let rows = sweep.points.iter().map(|point| {
            let run = &point.summary;
            [
                point.value.as_str().into(),
                words::seconds(run.makespan_s).into(),
                words::cost(run.usage).into(),
                words::seconds(run.queue_wait_s.p90).into(),
                Cell::bar(words::percent(run.cap_use), run.cap_use, 1.0),
                words::outcomes(&run.outcomes).into(),
            ]
        });
        let table = Table::new(
            [&sweep.setting, "Makespan", "Cost", "Queue wait, p90", "Use of the cap", "Outcomes"],
            rows,
        );
        let sections = violations(sweep.points.iter().map(|it| &it.summary)).into_iter().chain([
            Section::new(format!("By {}", sweep.setting), "", Body::Charts(charts.collect())),
            Section::new("Runs", "", Body::Table(table)),
        ]);
        Self(Page {
            kind: "Sweep",
            title: sweep.setting.clone(),
            subtitle: sweep.advice(),
            tiles: Vec::new(),
            sections: sections.collect(),
            threads: Vec::new(),
        })
    }

    /// The page on a search: what each point costs, how long it takes, and whether it meets the goals.
    pub fn of_search(search: &Search) -> Self {
        let are_priced = search.points.iter().all(|it| it.mean_cost.is_some());
        let dots = |name: &str, meets| {
            let points = search.points.iter().filter(|it| it.meets == meets);
            Trace::dots(
                name,
                points.map(|it| {
                    let price = it.mean_cost.filter(|_| are_priced).unwrap_or(it.mean_tokens);
                    Dot::at(price, it.makespan_s.p50).tip(grid::label(&it.settings))
                }),
            )
        };
        let across = if are_priced { ("Cost", Unit::Dollars) } else { ("Tokens", Unit::Count) };
        let plot = Plot::new(
            "Makespan",
            Unit::Seconds,
            across,
            &[dots("meets the goals", true), dots("does not", false)],
        );
        let rows = search.points.iter().map(|it| {
            let start = [
                grid::label(&it.settings).into(),
                Cell { is_bad: !it.meets, ..if it.meets { "yes" } else { "no" }.into() },
                words::seconds(it.makespan_s.p50).into(),
                it.mean_cost.map_or("unknown".into(), words::dollars).into(),
                words::number(it.failures).into(),
            ];
            start
                .into_iter()
                .chain(it.worst.iter().map(|&it| words::figure(it).into()))
                .collect::<Vec<_>>()
        });
        let header = ["Settings", "Meets", "Makespan", "Cost", "Failures"];
        let table =
            Table::new(header.into_iter().chain(search.goals.iter().map(String::as_str)), rows);
        let note = format!(
            "Each point was run from {} seeds. A goal's figure is that of its worst seed.",
            search.seeds
        );
        let sections = [
            Section::new("Time against cost", "", Body::Plots(vec![plot])),
            Section::new("Points", note, Body::Table(table)),
        ];
        Self(Page {
            kind: "Search",
            title: Some(search.goals.join(", "))
                .filter(|it| !it.is_empty())
                .unwrap_or("No work fails".into()),
            subtitle: search.best.as_ref().map_or("No point meets it.".into(), |it| {
                format!("The cheapest point that meets it is {}.", grid::label(&it.settings))
            }),
            tiles: Vec::new(),
            sections: violations(search.points.iter().flat_map(|it| &it.broken))
                .into_iter()
                .chain(sections)
                .collect(),
            threads: Vec::new(),
        })
    }

    /// The page on a range of seeds: how the makespan is spread, and what broke.
    pub fn of_seeds(seeds: &Seeds) -> Self {
        let times = seeds.makespan_s;
        let times =
            [("median", times.p50), ("p90", times.p90), ("p99", times.p99), ("longest", times.max)];
        let outcomes: Vec<_> = seeds
            .outcomes
            .iter()
            .map(|(name, &count)| (name.replace('_', " "), count as f64))
            .collect();
        let charts = vec![
            Chart::columns(
                "Makespan",
                Unit::Seconds,
                &times.map(|(name, time)| (name.into(), time)),
                None,
            ),
            Chart::columns("Delegate runs", Unit::Count, &outcomes, None),
        ];
        let spread = Section::new("Over all seeds", "", Body::Charts(charts));
        let runs = Tile::new(
            "Seeds",
            words::number(seeds.runs),
            format!("{} broke", words::number(seeds.broken.len())),
        );
        Self(Page {
            kind: "Simulation",
            title: format!("{} seeds", words::number(seeds.runs)),
            subtitle: String::new(),
            tiles: [runs].into_iter().chain(usage_tiles(seeds.usage)).collect(),
            sections: violations(&seeds.broken).into_iter().chain([spread]).collect(),
            threads: Vec::new(),
        })
    }
}

fn violations<'a>(runs: impl IntoIterator<Item = &'a Summary>) -> Option<Section> {
    let rows = runs.into_iter().flat_map(|run| {
        run.violations
            .iter()
            .map(|it| [run.seed.to_string().into(), Cell { is_bad: true, ..it.to_string().into() }])
    });
    let rows: Vec<_> = rows.take(100).collect();
    (!rows.is_empty()).then(|| {
        Section::new(
            "Guarantees that broke",
            "",
            Body::Table(Table::new(["Seed", "Violation"], rows)),
        )
    })
}
