//! Printing. Results go to standard output and all else to standard error, and no text from a model
//! or a file can send the terminal a command.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use console::style;
use deputize::Usage;
use deputize::definition::{Diagnostic, Level};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tabwriter::TabWriter;

/// The writes to each standard stream that have begun or ended. A count is odd during one.
static WRITES: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

/// Names the write in progress on each stream. If one is the same a while later, nobody is reading.
pub(crate) fn writes_in_progress() -> [Option<u64>; 2] {
    WRITES
        .each_ref()
        .map(|count| Some(count.load(Ordering::Relaxed)).filter(|count| count % 2 == 1))
}

fn write_line(mut stream: impl Write, count: &AtomicU64, text: impl Display) -> io::Result<()> {
    count.fetch_add(1, Ordering::Relaxed);
    let written = writeln!(stream, "{text}");
    count.fetch_add(1, Ordering::Relaxed);
    written
}

fn print(text: impl Display) -> io::Result<()> {
    write_line(io::stdout().lock(), &WRITES[0], text)
}

/// Writes text that is already inert to standard error. If that is closed there is nobody to tell.
pub(crate) fn aside(text: impl Display) {
    if let Some(held) = &mut *HELD_ASIDES.lock() {
        return held.push(text.to_string());
    }
    let _ = write_line(io::stderr().lock(), &WRITES[1], text);
}

/// What would have gone to standard error while a chat has the terminal.
static HELD_ASIDES: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// Gives the lines that have been held back, and says whether to go on holding them.
pub(crate) fn take_asides(keep_holding: bool) -> Vec<String> {
    std::mem::replace(&mut *HELD_ASIDES.lock(), keep_holding.then(Vec::new)).unwrap_or_default()
}

/// A control character, or one that reorders the text around it.
fn acts_on_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text with its control characters spelled out, but for line ends and tabs.
pub(crate) fn inert(text: impl Display) -> String {
    let mut inert = String::new();
    for c in text.to_string().replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => inert.push(c),
            _ if acts_on_terminal(c) => inert.extend(c.escape_default()),
            _ => inert.push(c),
        }
    }
    inert
}

/// Inert text on one line.
pub(crate) fn one_line(text: impl Display) -> String {
    inert(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// One line of at most `width` columns.
pub(crate) fn brief(text: &str, width: usize) -> String {
    let start: String = text.trim_start().chars().take(width * 4).collect();
    console::truncate_str(&one_line(start), width, "…").into_owned()
}

/// Prints a model's answer: as it is for a program, and inert for a terminal.
pub(crate) fn answer(text: &str) -> io::Result<()> {
    let text = text.strip_suffix('\n').unwrap_or(text);
    if io::stdout().is_terminal() { line(text) } else { print(text) }
}

pub(crate) fn line(text: impl Display) -> io::Result<()> {
    print(inert(text))
}

/// Prints inert text that has styles of our own, which only a terminal gets.
pub(crate) fn styled(text: &str) -> io::Result<()> {
    if console::colors_enabled() { print(text) } else { print(console::strip_ansi_codes(text)) }
}

/// Prints a value as one line of JSON. JSON itself escapes only the controls of ASCII.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    let mut inert = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if acts_on_terminal(c) {
            let _ = write!(inert, "\\u{:04x}", u32::from(c));
        } else {
            inert.push(c);
        }
    }
    print(inert)
}

pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = TabWriter::new(io::stdout());
    for row in std::iter::once(header.map(String::from)).chain(rows) {
        writeln!(table, "{}", row.map(one_line).join("\t").trim_end())?;
    }
    table.flush()
}

/// Prints each fact after its label.
pub(crate) fn facts(facts: impl IntoIterator<Item = (&'static str, String)>) -> io::Result<()> {
    let mut table = TabWriter::new(io::stdout());
    facts
        .into_iter()
        .try_for_each(|(label, fact)| writeln!(table, "{label}\t{}", one_line(fact)))?;
    table.flush()
}

/// One JSON object with the fields of another.
pub(crate) fn merged(mut object: Value, more: Value) -> Value {
    if let (Value::Object(object), Value::Object(more)) = (&mut object, more) {
        object.extend(more);
    }
    object
}

/// A word of a command that the user may paste into a shell.
pub(crate) fn quoted(word: impl Display) -> String {
    shlex::try_quote(&word.to_string()).map(String::from).unwrap_or_default()
}

/// Writes to standard error.
pub(crate) fn note(text: impl Display) {
    aside(one_line(text));
}

pub(crate) fn error(text: impl Display) {
    aside(format_args!("{} {}", style("error:").for_stderr().red().bold(), one_line(text)));
}

pub(crate) fn warning(text: impl Display) {
    aside(format_args!("{} {}", style("warning:").for_stderr().yellow(), one_line(text)));
}

pub(crate) fn diagnostic(diagnostic: &Diagnostic) {
    if diagnostic.level == Level::Error { error(diagnostic) } else { warning(diagnostic) }
}

/// Such as `1 agent` or `3 agents`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Such as `4.2s`, `3m07s` or `2h05m`.
pub(crate) fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// A measured time, which shows its milliseconds if it is short.
pub(crate) fn seconds(seconds: f64) -> String {
    match Duration::try_from_secs_f64(seconds).unwrap_or_default() {
        time if (1..1000).contains(&time.as_millis()) => format!("{}ms", time.as_millis()),
        time => duration(time),
    }
}

pub(crate) fn cost(usage: Usage) -> String {
    usage.cost.map_or_else(|| "unknown".into(), |cost| cost.to_string())
}

/// Such as `1520 tokens, cost unknown`.
pub(crate) fn usage(usage: Usage) -> String {
    format!("{}, cost {}", count(usage.total(), "token"), cost(usage))
}
