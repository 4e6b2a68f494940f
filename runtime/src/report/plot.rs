//! Plots of one figure against another, as lines or as dots.

#![cfg_attr(
    not(all(feature = "harness", feature = "sim")),
    allow(dead_code, reason = "each uses a part")
)]

use askama::Template;

use super::chart::{Percent, Tick, Unit};
use super::words;

/// The style sheet has this many colours.
const COLOURS: usize = 8;
/// A line with more points than this has no dot on each.
const MOST_DOTS: usize = 30;

/// Some points that belong together.
#[derive(Debug)]
pub(crate) struct Trace {
    name: String,
    dots: Vec<Dot>,
    is_line: bool,
}

#[derive(Debug)]
pub(crate) struct Dot {
    x: f64,
    y: f64,
    /// The ends of an interval for `y`.
    whiskers: Option<(f64, f64)>,
    tip: String,
}

#[derive(Debug, Template)]
#[template(path = "plot.html")]
pub(crate) struct Plot {
    title: String,
    across_title: String,
    across: Vec<Tick>,
    up: Vec<Tick>,
    traces: Vec<Drawn>,
}

#[derive(Debug)]
struct Drawn {
    name: String,
    colour: usize,
    /// Its line and its whiskers, in a box of 100 by 100.
    path: String,
    dots: Vec<(Percent, Percent, String)>,
}

impl Dot {
    pub(crate) fn at(x: f64, y: f64) -> Self {
        Self { x, y, whiskers: None, tip: format!("{}, {}", words::figure(x), words::figure(y)) }
    }

    pub(crate) fn between(self, low: f64, high: f64) -> Self {
        Self { whiskers: Some((low, high)), ..self }
    }

    pub(crate) fn tip(self, tip: String) -> Self {
        Self { tip, ..self }
    }
}

impl Trace {
    pub(crate) fn dots(name: &str, dots: impl IntoIterator<Item = Dot>) -> Self {
        let dots = dots.into_iter().filter(|it| it.x.is_finite() && it.y.is_finite()).collect();
        Self { name: name.into(), dots, is_line: false }
    }

    pub(crate) fn line(name: &str, dots: impl IntoIterator<Item = Dot>) -> Self {
        Self { is_line: true, ..Self::dots(name, dots) }
    }
}

/// An axis always has zero on it.
struct Axis {
    least: f64,
    most: f64,
}

impl Axis {
    fn over(values: impl Iterator<Item = f64>) -> Self {
        let (least, most) =
            values.fold((0.0, 0.0), |(least, most), it| (it.min(least), it.max(most)));
        Self { least: least * 1.05, most: if most > least { most * 1.05 } else { 1.0 } }
    }

    fn place(&self, value: f64) -> Percent {
        Percent::of(value - self.least, self.most - self.least)
    }

    fn ticks(&self, unit: Unit) -> Vec<Tick> {
        let reach = self.most.max(-self.least);
        let both = unit.ticks(reach).into_iter().flat_map(|Tick { at, label }| {
            let value = at.0 / 100.0 * reach;
            [(-value, format!("−{label}")), (value, label)]
                .into_iter()
                .skip(usize::from(value == 0.0))
        });
        let shown = both.filter(|(value, _)| (self.least..=self.most).contains(value));
        shown.map(|(value, label)| Tick { at: self.place(value), label }).collect()
    }
}

impl Plot {
    pub(crate) fn new(
        title: &str,
        unit: Unit,
        (across_title, across_unit): (&str, Unit),
        traces: &[Trace],
    ) -> Self {
        let dots = || traces.iter().flat_map(|it| &it.dots);
        let across = Axis::over(dots().map(|it| it.x));
        let up =
            Axis::over(dots().flat_map(|it| <[f64; 2]>::from(it.whiskers.unwrap_or((it.y, it.y)))));
        let point = |x, y| format!("{:.2} {:.2}", across.place(x).0, 100.0 - up.place(y).0);
        let draw = |(index, trace): (usize, &Trace)| {
            let line = trace.dots.iter().filter(|_| trace.is_line).enumerate();
            let line = line.map(|(at, it)| {
                format!("{}{}", if at == 0 { 'M' } else { 'L' }, point(it.x, it.y))
            });
            let whiskers = trace.dots.iter().filter_map(|it| {
                it.whiskers
                    .map(|(low, high)| format!("M{}L{}", point(it.x, low), point(it.x, high)))
            });
            let dots =
                trace.dots.iter().filter(|_| !trace.is_line || trace.dots.len() <= MOST_DOTS);
            Drawn {
                name: trace.name.clone(),
                colour: index % COLOURS,
                path: line.chain(whiskers).collect(),
                dots: dots.map(|it| (across.place(it.x), up.place(it.y), it.tip.clone())).collect(),
            }
        };
        Self {
            title: title.into(),
            across_title: across_title.into(),
            across: across.ticks(across_unit),
            up: up.ticks(unit),
            traces: traces.iter().enumerate().map(draw).collect(),
        }
    }
}
