//! Reading what a model's answer comes to: a number, a letter or some code.

use std::sync::LazyLock;

use regex::Regex;

/// A sign with any currency around it, digits with any commas, decimals, and an exponent.
static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"([-−]?)(?:\\?\p{Sc})?([-−]?)([0-9]+(?:,[0-9]+)*(?:\.[0-9]+)?|\.[0-9]+)(?:[eE]([-+]?[0-9]{1,3})\b)?").ok()
});

/// The ways in which an answer names its letter, the surest first. Of several of one kind, the last counts.
static CHOICES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let ways = [
        r"\A[\s*_`(\[]*([A-Za-z])[\s*_`)\].:]*\z",
        r"(?:(?i:answer|choice|option)[\s*_]*(?i:is|would be|:|=)[\s*_:]*(?i:option\s+)?|\\boxed\{(?:\\text\{)?)[\s*_(\[]*(?:([A-HJ-Z])\b|([a-zI])(?:[)\]}*.]|\s*\z))",
        r"\A[\s*_(]*([A-Z])[).:](?:[^\n]|\n+[^\n(A-Z]|\n+[A-Z][^).:]|\n+\z)*\z",
        r"(?:\(([A-Z])\)|\*\*([A-Z])\b[).:*]|(?i:option|choice|choose|pick|is)\s+([A-HJ-Z])\b)",
    ];
    ways.into_iter().filter_map(|it| Regex::new(it).ok()).collect()
});

/// Whether a text is one number as some spreadsheets write it, which [`last_number`] would misread: `12,5`, or a
/// negative as `(3)` or `3-`.
pub(super) fn is_ambiguous_number(text: &str) -> bool {
    static FORMS: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\A(?:\([0-9.,]+\)|[0-9.,]+-|-?[0-9.]+,[0-9]{1,2})\z").ok());
    FORMS.as_ref().is_some_and(|forms| forms.is_match(text.trim()))
}

/// The last number of a text, in a form that is the same for all that have its value.
pub(in crate::harness) fn last_number(text: &str) -> Option<String> {
    // LaTeX marks thousands so.
    let text = text.replace("{,}", ",").replace(",\\!", ",");
    let found = NUMBER.as_ref()?.captures_iter(&text).last()?;
    let part = |index| found.get(index).map_or("", |it| it.as_str());
    let before = text.get(..found.get_match().start())?.chars().next_back();
    // In `16-3` and `COVID-19` the dash is no sign, and in `so...5` the dot is no point.
    let follows_word = before.is_some_and(|it| it.is_alphanumeric() || ")]%-.".contains(it));
    let mut is_negative = !part(1).is_empty() && !follows_word || !part(2).is_empty();
    let digits =
        part(3).strip_prefix('.').filter(|_| follows_word && part(1).is_empty()).unwrap_or(part(3));
    let (mut whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
    // In `1,2,3` the commas part a list.
    if let Some((_, last)) = whole.rsplit_once(',').filter(|(_, last)| last.len() != 3) {
        (whole, is_negative) = (last, false);
    }
    let all = whole.replace(',', "") + decimals;
    let (significant, exponent) = (all.trim_end_matches('0'), part(4).parse::<i64>().unwrap_or(0));
    let exponent = exponent + i64::try_from(all.len() - significant.len()).ok()?
        - i64::try_from(decimals.len()).ok()?;
    Some(match significant.trim_start_matches('0') {
        "" => "0".into(),
        digits => format!("{}{digits}e{exponent}", if is_negative { "-" } else { "" }),
    })
}

/// The letter that an answer picks, as a capital.
pub(in crate::harness) fn chosen_letter(text: &str) -> Option<char> {
    let found = CHOICES.iter().find_map(|way| way.captures_iter(text).last())?;
    found.iter().skip(1).flatten().next()?.as_str().chars().next().map(|it| it.to_ascii_uppercase())
}

/// The first fenced block of an answer, or else all of it.
pub(super) fn code(text: &str) -> String {
    let is_fence = |line: &&str| line.trim_start().starts_with("```");
    let mut lines = text.lines().skip_while(|line| !is_fence(line));
    match lines.next() {
        Some(_) => lines.take_while(|line| !is_fence(line)).flat_map(|line| [line, "\n"]).collect(),
        None => format!("{text}\n"),
    }
}
