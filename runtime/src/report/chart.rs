//! Charts, laid out in percentages so that they fit any width.

use std::fmt::{self, Write};
use std::time::Duration;

use askama::Template;

use super::words;
use crate::support::stats::{Load, Series};

/// A place on an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) struct Percent(pub(crate) f64);

impl Percent {
    pub(crate) fn of(part: f64, whole: f64) -> Self {
        Self(if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 })
    }

    pub(crate) fn of_time(part: Duration, whole: Duration) -> Self {
        Self::of(part.as_secs_f64(), whole.as_secs_f64())
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}%", self.0)
    }
}

#[derive(Debug)]
pub(crate) struct Tick {
    pub(crate) at: Percent,
    pub(crate) label: String,
}

/// Round values from zero to `most`, of which there are at most `count` after zero.
fn ticks(
    most: f64,
    count: u8,
    steps: impl Iterator<Item = f64>,
    label: fn(f64) -> String,
) -> Vec<Tick> {
    let step = steps.take(100).find(|step| step * f64::from(count) >= most).unwrap_or(most);
    let values = (0..=count).map(|index| f64::from(index) * step).take_while(|&it| it <= most);
    values.map(|value| Tick { at: Percent::of(value, most), label: label(value) }).collect()
}

/// 1, 2 and 5 times each power of ten, from `least` up.
fn decimal_steps(least: f64) -> impl Iterator<Item = f64> {
    std::iter::successors(Some(least), |it| Some(it * 10.0)).flat_map(|it| [it, 2.0 * it, 5.0 * it])
}

pub(crate) fn time_ticks(most: f64, count: u8) -> Vec<Tick> {
    let clock = [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0];
    let steps = decimal_steps(0.001).take(13).chain(clock).chain(decimal_steps(3600.0));
    ticks(most, count, steps, words::seconds)
}

/// What a chart's height measures.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "sim"), allow(dead_code, reason = "only studies chart them all"))]
pub(crate) enum Unit {
    Count,
    Seconds,
    Dollars,
    /// From 0 to 1, shown as a percentage.
    Share,
    Figure,
}

impl Unit {
    pub(super) fn ticks(self, most: f64) -> Vec<Tick> {
        let count = |value: f64| words::number(format!("{value:.0}").parse::<u64>().unwrap_or(0));
        match self {
            Self::Count => ticks(most, 4, decimal_steps(1.0), count),
            Self::Seconds => time_ticks(most, 5),
            Self::Dollars => ticks(most, 4, decimal_steps(0.0001), words::dollars),
            Self::Share => ticks(most, 5, decimal_steps(0.01), words::percent),
            Self::Figure => ticks(most, 5, decimal_steps(1e-6), words::figure),
        }
    }
}

#[derive(Debug, Default, Template)]
#[template(path = "chart.html")]
pub(crate) struct Chart {
    title: String,
    across: Vec<Tick>,
    up: Vec<Tick>,
    /// The style of an area, and its outline in a box of 100 by 100.
    area: Option<(&'static str, String)>,
    rule: Option<Tick>,
    columns: Vec<Column>,
}

#[derive(Debug)]
struct Column {
    height: Percent,
    tip: String,
    picked: bool,
}

impl Chart {
    /// Delegates over time: those that ran, against any cap, and those that were queued.
    pub(crate) fn of_load(load: &Series, length: Duration, cap: Option<u32>) -> Vec<Self> {
        let area = |title: &str, style, count: fn(Load) -> u32, cap: Option<u32>| {
            let peak = load.points.iter().map(|&(_, load)| count(load)).chain(cap).max();
            let most = f64::from(peak.unwrap_or(0).max(1)) * 1.15;
            let mut outline = String::from("M0 100");
            for &(at, load) in &load.points {
                let (x, y) = (Percent::of_time(at, length), Percent::of(count(load).into(), most));
                let _ = write!(outline, "H{:.2}V{:.2}", x.0, 100.0 - y.0);
            }
            Self {
                title: title.into(),
                across: time_ticks(length.as_secs_f64(), 5),
                up: Unit::Count.ticks(most),
                area: Some((style, outline + "H100V100Z")),
                rule: cap.map(|cap| Tick {
                    at: Percent::of(cap.into(), most),
                    label: format!("cap of {cap}"),
                }),
                columns: Vec::new(),
            }
        };
        vec![
            area("Running", "model", |load| load.running, cap),
            area("Queued for a permit", "queued", |load| load.queued, None),
        ]
    }

    /// A column for each label, of which one may stand out.
    pub(crate) fn columns(
        title: &str,
        unit: Unit,
        values: &[(String, f64)],
        picked: Option<&str>,
    ) -> Self {
        let most = values.iter().map(|(_, value)| *value).fold(0.0, f64::max) * 1.1;
        let (count, labelled) = (values.len() as f64, values.iter().enumerate());
        let longest = values.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        let across = labelled.step_by((values.len() * (longest + 2)).div_ceil(60).max(1)).map(
            |(index, (label, _))| Tick {
                at: Percent::of(index as f64 + 0.5, count),
                label: label.clone(),
            },
        );
        let columns = values.iter().map(|(label, value)| Column {
            height: Percent::of(*value, most),
            tip: label.clone(),
            picked: picked == Some(label),
        });
        Self {
            title: title.into(),
            across: across.collect(),
            up: unit.ticks(most),
            columns: columns.collect(),
            ..Self::default()
        }
    }

    /// How many of some times fall into each twentieth of their range.
    pub(crate) fn histogram(title: &str, times: &[Duration]) -> Self {
        const BINS: u32 = 20;
        let longest = times.iter().max().copied().unwrap_or_default();
        let bin = |index| {
            let (from, to) = (longest * index / BINS, longest * (index + 1) / BINS);
            let within = times.iter().filter(|&&time| (index == 0 || time > from) && time <= to);
            (format!("{} to {}", words::time(from), words::time(to)), within.count() as f64)
        };
        let bins: Vec<_> = (0..BINS).map(bin).collect();
        Self {
            across: time_ticks(longest.as_secs_f64(), 5),
            ..Self::columns(title, Unit::Count, &bins, None)
        }
    }
}
