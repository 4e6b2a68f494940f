//! Finding the speed that explains some calls.
//!
//! For a guess at how the server shares itself, the overlaps of the calls give the time that each would have taken
//! alone. Those times are regressed on the tokens, and the guess that leaves the least error is kept.

use std::collections::{BTreeMap, BTreeSet};

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use super::calls::Call;
use super::profile::Spread;
use super::{Extent, Measured};
use crate::sim::speed::{self, Sharing, Speed, TERMS};

pub(super) const LEAST_CALLS: usize = 5;
/// The guesses are tried on no more than the latest calls.
const MOST_CALLS: usize = 20_000;
/// How much better a fit must be to earn one more parameter: the calls times the log of the ratio of the errors.
const WORTH_A_PARAMETER: f64 = 12.0;
/// The terms that grow with a thread's length. They are small, and can be far off when they are stretched.
const DOUBTFUL_TERMS: [usize; 2] = [4, 2];

#[derive(Clone, Copy)]
struct Fit {
    speed: Speed,
    /// The lower, the better. It is in the units of [`WORTH_A_PARAMETER`].
    misfit: f64,
}

pub(super) fn fit(all: &[Call]) -> Option<Measured> {
    let calls =
        all.get(all.len().saturating_sub(MOST_CALLS)..).filter(|it| it.len() >= LEAST_CALLS)?;
    let mut seen = Extent::default();
    let load = peak_load(calls);
    for call in calls {
        seen.add(load, call.usage);
    }

    let mut kept = [true; TERMS];
    let mut best = best_sharing(calls, load)?;
    for _ in DOUBTFUL_TERMS {
        let without = |term| {
            let fewer = std::array::from_fn(|it| it != term && kept.get(it) == Some(&true));
            (fewer != kept).then(|| (regress(calls, best.speed.sharing, fewer), fewer))
        };
        let plainer = DOUBTFUL_TERMS
            .into_iter()
            .filter_map(without)
            .min_by(|a, b| a.0.misfit.total_cmp(&b.0.misfit));
        (best, kept) = plainer
            .filter(|it| it.0.misfit < best.misfit + WORTH_A_PARAMETER)
            .unwrap_or((best, kept));
    }
    Some(Measured {
        speed: best.speed,
        spread: spread(calls, &best.speed),
        seen,
        calls: calls.len(),
    })
}

fn best_sharing(calls: &[Call], load: u32) -> Option<Fit> {
    let slots = (1..load.min(17)).chain([24, 32, 48, 64, 128, 256]).filter(|&it| it < load);
    let steps = if load > 1 { 20 } else { 0 };
    let guesses = [None].into_iter().chain(slots.map(Some)).flat_map(|slots| {
        (0..=steps).map(move |step| Sharing { slots, degree: f64::from(step) / 20.0 })
    });
    let price = |it: &Fit| {
        let parameters =
            u8::from(it.speed.sharing.slots.is_some()) + u8::from(it.speed.sharing.degree > 0.0);
        it.misfit + WORTH_A_PARAMETER * f64::from(parameters)
    };
    let best_of = |guesses: &mut dyn Iterator<Item = Sharing>| {
        guesses
            .map(|it| regress(calls, it, [true; TERMS]))
            .min_by(|a, b| price(a).total_cmp(&price(b)))
    };
    let rough = best_of(&mut guesses.into_iter())?.speed.sharing;
    let near = (-9..=9)
        .map(|step| rough.degree + f64::from(step) / 200.0)
        .filter(|it| (0.0..=1.0).contains(it));
    best_of(&mut near.map(|degree| Sharing { degree, ..rough }))
}

/// Each call's start and end, in order of time: the moment, whether it is a start, and the call's index.
fn moments(calls: &[Call]) -> Vec<(f64, bool, usize)> {
    // In whole milliseconds, so that a call which starts as another ends does not seem to overlap it.
    let both = |(index, call): (usize, &Call)| {
        let start = (call.started? * 1e3).round();
        Some([(start, true, index), (start + (call.seconds * 1e3).round().max(1.0), false, index)])
    };
    let mut moments: Vec<_> = calls.iter().enumerate().filter_map(both).flatten().collect();
    moments.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    moments.into_iter().map(|(millis, starts, index)| (millis / 1e3, starts, index)).collect()
}

fn peak_load(calls: &[Call]) -> u32 {
    let loads = moments(calls).into_iter().scan(0u32, |load, (_, starts, _)| {
        *load = load.saturating_add_signed(if starts { 1 } else { -1 });
        Some(*load)
    });
    loads.max().unwrap_or(1)
}

/// The seconds that each call would have taken alone, if its server is shared in this way.
pub(super) fn times_alone(calls: &[Call], sharing: Sharing) -> Vec<f64> {
    /// Calls that start this close together may have reached the server in any order.
    const TOGETHER: f64 = 0.05;
    let mut times: Vec<f64> = calls.iter().map(|it| it.seconds).collect();
    let (mut waiting, mut served) = (BTreeSet::new(), BTreeMap::new());
    let (mut now, mut done, mut wave) = (0.0, 0.0, f64::MIN);
    // Among those, the ones that ended first are taken to have had their slots first.
    let mut places = vec![(0, 0, 0); calls.len()];
    let mut moments = moments(calls).into_iter().peekable();
    while let Some((at, starts, index)) = moments.next() {
        done += (at - std::mem::replace(&mut now, at)) / sharing.stretch(served.len());
        let (Some(place), Some(time)) = (places.get_mut(index), times.get_mut(index)) else {
            continue;
        };
        if starts {
            wave = if at - wave < TOGETHER { wave } else { at };
            *place = (wave.to_bits(), (at + *time).to_bits(), index);
            waiting.insert(*place);
        } else {
            waiting.remove(place);
            *time = served.remove(&index).map_or(0.0, |since| done - since);
        }
        let is_wave_over = moments.peek().is_none_or(|next| !next.1 || next.0 - wave >= TOGETHER);
        while sharing.slots.is_none_or(|slots| is_wave_over && served.len() < slots as usize)
            && let Some((_, _, next)) = waiting.pop_first()
        {
            served.insert(next, done);
        }
    }
    times.into_iter().map(|time| time.max(0.001)).collect()
}

/// Least squares on relative errors, with no term below zero.
fn regress(calls: &[Call], sharing: Sharing, kept: [bool; TERMS]) -> Fit {
    let times = times_alone(calls, sharing);
    let mut speed = Speed { seconds: [0.0; TERMS], sharing };
    for pass in 0..4 {
        // Each row of the normal equations, with its right-hand side.
        let mut equations = [([0.0; TERMS], 0.0); TERMS];
        for (call, time) in calls.iter().zip(&times) {
            let terms = speed::terms(call.usage);
            let weight = if pass == 0 { 1.0 } else { speed.alone(call.usage).max(0.001).powi(-2) };
            for ((row, right), own) in equations.iter_mut().zip(terms) {
                row.iter_mut().zip(terms).for_each(|(cell, other)| *cell += weight * own * other);
                *right += weight * own * time;
            }
        }
        speed.seconds = solve(&equations, kept);
    }
    let error =
        |(call, time): (&Call, &f64)| (time / speed.alone(call.usage).max(0.001)).ln().powi(2);
    let mean = calls.iter().zip(&times).map(error).mean();
    // No timing is better than a percent, so nothing is gained by fitting one more closely.
    Fit { speed, misfit: calls.len() as f64 * (mean + 1e-4).ln() }
}

/// By descent along one term at a time, which keeps each at zero or more.
fn solve(equations: &[([f64; TERMS], f64); TERMS], kept: [bool; TERMS]) -> [f64; TERMS] {
    let mut solution = [0.0; TERMS];
    for _ in 0..1_000 {
        for (term, ((row, right), is_kept)) in equations.iter().zip(kept).enumerate() {
            let left: f64 = row.iter().zip(solution).map(|(cell, value)| cell * value).sum();
            if let Some((value, own)) =
                solution.get_mut(term).zip(row.get(term)).filter(|it| is_kept && *it.1 > 0.0)
            {
                *value = (*value + (right - left) / own).max(0.0);
            }
        }
    }
    solution
}

/// A 90% prediction interval for a conversation's real time over its foreseen time, which is taken as log-normal.
fn spread(calls: &[Call], speed: &Speed) -> Spread {
    let pairs = || {
        calls
            .iter()
            .zip(times_alone(calls, speed.sharing))
            .map(|(call, real)| (call, real, speed.alone(call.usage)))
    };
    let mut totals = BTreeMap::<&str, (f64, f64)>::new();
    for (call, real, foreseen) in pairs() {
        let total = totals.entry(&call.conversation).or_default();
        *total = (total.0 + real, total.1 + foreseen);
    }
    // Too few conversations say nothing of the next. Single calls vary more, and so are a safe stand-in.
    let totals: Vec<_> = if totals.len() < LEAST_CALLS {
        pairs().map(|it| (it.1, it.2)).collect()
    } else {
        totals.into_values().collect()
    };
    let logs: Vec<f64> =
        totals.iter().map(|(real, foreseen)| (real / foreseen.max(0.001)).ln()).collect();
    let count = logs.len() as f64;
    let t = StudentsT::new(0.0, 1.0, count - 1.0).map_or(0.0, |it| it.inverse_cdf(0.95));
    let (middle, reach) =
        (logs.iter().mean(), t * logs.iter().std_dev() * (1.0 + count.recip()).sqrt());
    Spread((middle - reach).exp().clamp(0.001, 1.0), (middle + reach).exp().clamp(1.0, 1e3))
}
