//! Figures as people read them.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Usage;

/// Such as `1,250,000`.
pub(crate) fn number(number: impl TryInto<u64>) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        small @ 0..1000 => small.to_string(),
        large => format!("{},{:03}", self::number(large / 1000), large % 1000),
    }
}

/// Such as `40 ms`, `4.2 s`, `3 min 7 s` or `2 h`.
pub(crate) fn time(time: Duration) -> String {
    let pair = |large: u64, unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{} {unit}", number(large)),
        _ => format!("{} {unit} {small} {small_unit}", number(large)),
    };
    match time.as_secs() {
        _ if time.is_zero() => "0 s".into(),
        0 => format!("{} ms", time.as_millis()),
        1..60 => format!("{} s", (time.as_secs_f64() * 10.0).round() / 10.0),
        seconds @ 60..3600 => pair(seconds / 60, "min", seconds % 60, "s"),
        seconds => pair(seconds / 3600, "h", seconds / 60 % 60, "min"),
    }
}

pub(crate) fn seconds(seconds: f64) -> String {
    time(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

pub(crate) fn cost(usage: Usage) -> String {
    usage.cost.map_or_else(|| "unknown".into(), |cost| dollars(cost.dollars()))
}

/// Such as `$0.0125`, `$0.50` or `$4,131.44`.
pub(crate) fn dollars(dollars: f64) -> String {
    let text = format!("{dollars:.*}", if dollars < 1.0 { 4 } else { 2 });
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    format!("${}.{:0<2}", number(whole.parse::<u64>().unwrap_or(0)), fraction.trim_end_matches('0'))
}

/// To four significant digits.
pub(crate) fn figure(value: f64) -> String {
    format!("{value:.3e}").parse::<f64>().unwrap_or(value).to_string()
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Such as `23 completed, 2 failed`.
pub(crate) fn outcomes(counts: &BTreeMap<&str, u64>) -> String {
    let parts = counts.iter().map(|(name, &count)| format!("{} {name}", number(count)));
    parts.collect::<Vec<_>>().join(", ").replace('_', " ")
}

/// The start of a text, with a mark if there is more.
pub(crate) fn start_of(text: &str, characters: usize) -> String {
    let mut rest = text.chars();
    let start: String = rest.by_ref().take(characters).collect();
    if rest.next().is_some() { start + "…" } else { start }
}
