//! The timeline: a lane for each agent, or in a large swarm for each band of agents.

use std::time::Duration;

use askama::Template;

use super::chart::{Percent, Tick, time_ticks};
use super::history::{Activity, Agent, History, Stretch};
use super::words;
use crate::event::EventKind;

/// Past this, agents are shown in bands.
pub(super) const MAX_LANES: usize = 300;
const BANDS: usize = 40;
/// Lanes are thin when there are more than this.
const ROOMY_LANES: usize = 48;
/// Two things of a kind that are closer than this, in percent, cannot be told apart.
const GRAIN: f64 = 0.1;

#[derive(Debug, Template)]
#[template(path = "timeline.html")]
pub(crate) struct Timeline {
    ticks: Vec<Tick>,
    lanes: Vec<Lane>,
    is_dense: bool,
    /// The style and the name of each thing that is drawn.
    legend: Vec<(&'static str, &'static str)>,
    /// The critical path, in a box 100 wide and one high for each lane.
    path: String,
}

#[derive(Debug)]
struct Lane {
    label: String,
    anchor: String,
    depth: usize,
    is_troubled: bool,
    pieces: Vec<Piece>,
}

/// A bar, or with no width a mark.
#[derive(Debug)]
struct Piece {
    style: &'static str,
    left: Percent,
    width: Percent,
    tip: String,
}

impl Timeline {
    pub(super) fn of(history: &History) -> Self {
        let (lanes, path) = if history.agents.len() > MAX_LANES {
            (banded(history), String::new())
        } else {
            let order = family_order(history);
            let lanes = order.iter().map(|&(agent, depth)| lane(history, agent, depth));
            (lanes.collect(), path(history, &order))
        };
        let activities = Activity::ALL.map(|it| (it.name(), it.name())).into_iter();
        let marks = [
            ("running", "running"),
            ("message", "message"),
            ("retry", "retry or restart"),
            ("cut", "cut short"),
        ];
        let is_drawn =
            |style| lanes.iter().flat_map(|lane: &Lane| &lane.pieces).any(|it| it.style == style);
        let legend = activities.chain(marks).filter(|&(style, _)| is_drawn(style));
        Self {
            legend: legend.chain((!path.is_empty()).then_some(("path", "critical path"))).collect(),
            ticks: time_ticks(history.now.as_secs_f64(), 10),
            is_dense: lanes.len() > ROOMY_LANES,
            lanes,
            path,
        }
    }
}

/// Every agent with its depth, each under its parent.
fn family_order(history: &History) -> Vec<(&Agent, usize)> {
    let (mut order, mut stack) =
        (Vec::new(), Vec::from_iter(history.agents.first().map(|it| (it, 0))));
    while let Some((parent, depth)) = stack.pop() {
        order.push((parent, depth));
        let children = history.agents.iter().rev().filter(|it| it.origin.parent == Some(parent.id));
        stack.extend(children.map(|child| (child, depth + 1)));
    }
    order
}

fn lane(history: &History, agent: &Agent, depth: usize) -> Lane {
    let is_work = |it: &Stretch| matches!(it.activity, Activity::Model | Activity::Tool);
    let stretches = history.stretches_of(agent).filter(|it| is_work(it) || it.from < it.to);
    let bars = stretches.map(|it| bar(history, it.activity.name(), it.from, it.to));
    let marks = agent.events.iter().filter_map(|(at, kind)| {
        let (style, tip) = match kind {
            EventKind::MessageSent(envelope) => (
                "message",
                format!("from {}: {}", envelope.from, words::start_of(&envelope.body, 120)),
            ),
            EventKind::ModelRetrying { error, .. } => ("retry", error.to_string()),
            EventKind::AgentRestarted { cause, .. } => ("retry", format!("restarted: {cause}")),
            EventKind::RunFinished { outcome, .. } if outcome.status.is_abnormal() => {
                ("cut", outcome.status.to_string())
            }
            _ => return None,
        };
        Some(Piece { tip: words::start_of(&tip, 200), ..bar(history, style, *at, *at) })
    });
    Lane {
        label: agent.origin.label().to_string(),
        anchor: agent.anchor(),
        depth: depth.min(6),
        is_troubled: agent.is_troubled(),
        pieces: thinned(bars.chain(marks)),
    }
}

fn bar(history: &History, style: &'static str, from: Duration, to: Duration) -> Piece {
    let length = to.saturating_sub(from);
    Piece {
        style,
        left: Percent::of_time(from, history.now),
        width: Percent::of_time(length, history.now),
        tip: format!("{style} for {}, from {}", words::time(length), words::time(from)),
    }
}

/// Leaves out each narrow piece that would be drawn on top of another of its style.
fn thinned(pieces: impl Iterator<Item = Piece>) -> Vec<Piece> {
    let mut last = std::collections::HashMap::new();
    let shows = |piece: &Piece| {
        let is_clear = last.get(piece.style).is_none_or(|&left| piece.left.0 - left >= GRAIN);
        (is_clear || piece.width.0 >= GRAIN)
            .then(|| last.insert(piece.style, piece.left.0))
            .is_some()
    };
    pieces.filter(shows).collect()
}

/// The first agent of each band, whose thread the band's lane opens.
pub(super) fn bands(history: &History) -> impl Iterator<Item = &[Agent]> {
    let delegates = history.agents.get(1..).unwrap_or_default();
    delegates.chunks(delegates.len().div_ceil(BANDS).max(1))
}

fn banded(history: &History) -> Vec<Lane> {
    let band = |agents: &[Agent]| {
        let (first, last) = (agents.first()?, agents.last()?);
        let span = |style, is_it: fn(Activity) -> bool| {
            let all = || {
                agents
                    .iter()
                    .flat_map(|it| history.stretches_of(it))
                    .filter(|it| is_it(it.activity))
            };
            Some(bar(history, style, all().map(|it| it.from).min()?, all().map(|it| it.to).max()?))
        };
        let queued = span("queued", |it| it == Activity::Queued);
        let running = span("running", |it| it != Activity::Queued);
        Some(Lane {
            label: format!(
                "{} to {}",
                words::number(first.id.index()),
                words::number(last.id.index())
            ),
            anchor: first.anchor(),
            depth: 1,
            is_troubled: agents.iter().any(Agent::is_troubled),
            pieces: queued.into_iter().chain(running).collect(),
        })
    };
    let main = history.agents.first().map(|main| lane(history, main, 0));
    main.into_iter().chain(bands(history).filter_map(band)).collect()
}

fn path(history: &History, order: &[(&Agent, usize)]) -> String {
    let mut points: Vec<String> = Vec::new();
    let mut until = history.now;
    for stretch in history.critical_path() {
        let row =
            order.iter().position(|(agent, _)| agent.id.index() == stretch.agent).unwrap_or(0);
        let from = stretch.from.min(until);
        let ends = [std::mem::replace(&mut until, from), from];
        points.extend(ends.map(|at| format!("{:.2},{row}.5", Percent::of_time(at, history.now).0)));
    }
    points.dedup();
    points.join(" ")
}
