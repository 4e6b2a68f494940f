//! The page on a session.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::chart::Chart;
use super::history::{Activity, Agent, History, Stretch};
use super::table::{Cell, Table};
use super::thread::Thread;
use super::timeline::{MAX_LANES, Timeline, bands};
use super::{Body, Report, Section, Tile, words};
use crate::event::EventKind;
use crate::runtime::session::{View, Wakes};
use crate::{Error, Usage};

/// How many agents of a large swarm are listed.
const LISTED: usize = 30;

impl Report {
    /// The page on a session as it stands: its timeline, its use of the cap, what each agent used,
    /// and their threads. One of more than 300 agents is shown in aggregate.
    pub async fn of_session(session: &View) -> Result<Self, Error> {
        let mut history = History::default();
        session.each_event(|event| history.read(event)).await?;
        Ok(Self::of_history(session.id().to_string(), history))
    }

    pub(crate) fn of_history(title: String, mut history: History) -> Self {
        history.close();
        let is_large = history.agents.len() > MAX_LANES;
        let mut listed: Vec<&Agent> = history.agents.iter().collect();
        let mut sections = vec![timeline(&history, is_large), concurrency(&history)];
        if is_large {
            listed.sort_by_key(|it| {
                Reverse((it.id.index() == 0, it.is_troubled(), it.usage.total()))
            });
            listed.truncate(LISTED);
            sections.extend([spreads(&history), definitions(&history)]);
        }
        sections.push(agents(&history, &listed));
        let firsts = bands(&history).filter_map(<[_]>::first);
        let opened: BTreeMap<_, _> =
            listed.into_iter().chain(firsts).map(|it| (it.id, it)).collect();
        Self(super::Page {
            kind: "Session",
            title,
            subtitle: words::start_of(history.prompt.as_deref().unwrap_or_default(), 300),
            tiles: tiles(&history),
            sections,
            threads: opened.into_values().map(Thread::of).collect(),
        })
    }
}

fn time_in<'a>(activity: Activity, stretches: impl IntoIterator<Item = &'a Stretch>) -> Duration {
    stretches.into_iter().filter(|it| it.activity == activity).map(Stretch::length).sum()
}

fn tiles(history: &History) -> Vec<Tile> {
    let usage: Usage = history.agents.iter().map(|agent| agent.usage).sum();
    let events = || history.agents.iter().flat_map(|agent| &agent.events).map(|(_, kind)| kind);
    let calls = events().filter(|kind| matches!(kind, EventKind::ModelRequested { .. })).count();
    let retries = events().filter(|kind| matches!(kind, EventKind::ModelRetrying { .. })).count();
    let ending = match history.agents.first().and_then(|main| main.status.as_ref()) {
        _ if history.in_turn => "the turn has not ended".into(),
        Some(status) => format!("the coordinator {}", words::start_of(&status.to_string(), 80)),
        None => String::new(),
    };
    vec![
        Tile::new("Time", words::time(history.now), ending),
        Tile::new(
            "Delegates",
            words::number(history.agents.len().saturating_sub(1)),
            words::outcomes(&history.outcomes),
        ),
        Tile::new(
            "Model calls",
            words::number(calls),
            format!("{} retried", words::number(retries)),
        ),
    ]
    .into_iter()
    .chain(usage_tiles(usage))
    .chain(bill_tiles(usage, history.counter.wakes))
    .collect()
}

fn bill_tiles(usage: Usage, wakes: Wakes) -> [Tile; 2] {
    let rate = usage.cache_hit_rate().map_or("none".into(), |it| format!("{:.0}%", it * 100.0));
    let cost = wakes.usage.cost.filter(|_| wakes.count > 0).map(|_| words::cost(wakes.usage));
    let used = format!("{} tokens", words::number(wakes.usage.total()));
    [
        Tile::new("Cache hits", rate, "of the input tokens"),
        Tile::new(
            "Coordinator's wakes",
            words::number(wakes.count),
            cost.into_iter().fold(used, |used, cost| format!("{used}, {cost}")),
        ),
    ]
}

pub(crate) fn usage_tiles(usage: Usage) -> [Tile; 2] {
    let [input, output] = [usage.input_tokens, usage.output_tokens].map(words::number);
    [
        Tile::new("Tokens", words::number(usage.total()), format!("{input} in, {output} out")),
        Tile::new(
            "Cost",
            words::cost(usage),
            if usage.cost.is_some() { "" } else { "a model has no price" },
        ),
    ]
}

fn timeline(history: &History, is_large: bool) -> Section {
    let path = history.critical_path();
    let spent =
        Activity::ALL.map(|activity| (time_in(activity, path.iter().copied()), activity.name()));
    let spent = spent.iter().filter(|(time, _)| !time.is_zero());
    let spent: Vec<_> =
        spent.map(|(time, name)| format!("{name} {}", words::time(*time))).collect();
    let lanes = if is_large {
        "Each lane is a band of delegates in the order of spawning, and opens the thread of its first."
    } else {
        "Click a lane to read its thread."
    };
    let path = if spent.is_empty() {
        String::new()
    } else {
        format!(" On the critical path: {}.", spent.join(", "))
    };
    let note = format!("{lanes}{path} Downtime and the time between turns are left out.");
    Section::new("Timeline", note, Body::Timeline(Timeline::of(history)))
}

fn concurrency(history: &History) -> Section {
    let charts = Chart::of_load(&history.load, history.now, Some(history.cap));
    Section::new(
        "Concurrency",
        "Delegates only, since the coordinator needs no permit.",
        Body::Charts(charts),
    )
}

fn spreads(history: &History) -> Section {
    let spread = |title, activities: &[Activity]| {
        let time =
            |agent| activities.iter().map(|&it| time_in(it, history.stretches_of(agent))).sum();
        Chart::histogram(title, &history.agents.iter().skip(1).map(time).collect::<Vec<_>>())
    };
    let charts = vec![
        spread("Time with a permit", &[Activity::Model, Activity::Tool, Activity::Backoff]),
        spread("Time in the queue", &[Activity::Queued]),
    ];
    Section::new("Spread", "How many delegates took how long.", Body::Charts(charts))
}

const MEASURES: [&str; 6] = ["Tokens", "Cost", "Model", "Tools", "Queued", "Waiting"];

/// What some agents used, with a bar against the most tokens in the table.
fn measures(
    history: &History,
    agents: &[&Agent],
    most_tokens: u64,
) -> impl Iterator<Item = Cell> + use<> {
    let usage: Usage = agents.iter().map(|agent| agent.usage).sum();
    let times =
        [Activity::Model, Activity::Tool, Activity::Queued, Activity::Waiting].map(|activity| {
            words::time(time_in(
                activity,
                agents.iter().flat_map(|agent| history.stretches_of(agent)),
            ))
            .into()
        });
    let tokens = Cell::bar(words::number(usage.total()), usage.total() as f64, most_tokens as f64);
    [tokens, words::cost(usage).into()].into_iter().chain(times)
}

fn definitions(history: &History) -> Section {
    let mut groups = BTreeMap::<&str, Vec<&Agent>>::new();
    for agent in &history.agents {
        groups.entry(&agent.origin.definition).or_default().push(agent);
    }
    let tokens = |group: &Vec<&Agent>| group.iter().map(|it| it.usage).sum::<Usage>().total();
    let most = groups.values().map(tokens).max().unwrap_or(0);
    let rows = groups.iter().map(|(&name, group)| {
        let start = [name.into(), words::number(group.len()).into()];
        start.into_iter().chain(measures(history, group, most)).collect::<Vec<_>>()
    });
    let table = Table::new(["Definition", "Agents"].into_iter().chain(MEASURES), rows);
    Section::new("Definitions", "", Body::Table(table))
}

fn agents(history: &History, listed: &[&Agent]) -> Section {
    let most = listed.iter().map(|agent| agent.usage.total()).max().unwrap_or(0);
    let rows = listed.iter().map(|&agent| {
        let start = [
            Cell { link: Some(agent.anchor()), ..words::start_of(agent.origin.label(), 60).into() },
            (*agent.origin.definition).into(),
            Cell { is_bad: agent.is_troubled(), ..agent.status_name().into() },
        ];
        start.into_iter().chain(measures(history, &[agent], most)).collect::<Vec<_>>()
    });
    let table = Table::new(["Agent", "Definition", "Outcome"].into_iter().chain(MEASURES), rows);
    let note = if listed.len() < history.agents.len() {
        "The coordinator, then those that were cut short, then those that used the most tokens."
    } else {
        ""
    };
    Section::new("Agents", note, Body::Table(table))
}
