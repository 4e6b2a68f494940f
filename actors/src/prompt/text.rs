//! Cutting text to size.

/// The first `max` characters of `text`.
pub(crate) fn head(text: &str, max: usize) -> &str {
    if text.len() <= max {
        return text;
    }
    text.char_indices().nth(max).and_then(|(end, _)| text.get(..end)).unwrap_or(text)
}

/// `text` cut to `max` characters, with a note if anything was cut.
pub(crate) fn clip(mut text: String, max: usize) -> String {
    let kept = head(&text, max).len();
    if kept == text.len() {
        return text;
    }
    let total = text.chars().count();
    text.truncate(kept);
    format!("{text}\n[Cut at {max} of {total} characters.]")
}

/// The largest cap on each length that keeps their sum within `budget`. Short items stay whole,
/// and the long ones share what is left equally.
pub(crate) fn fair_share(lengths: impl Iterator<Item = usize> + Clone, budget: usize) -> usize {
    if lengths.clone().sum::<usize>() <= budget {
        return usize::MAX;
    }
    let mut lengths: Vec<usize> = lengths.collect();
    lengths.sort_unstable();
    let mut left = budget;
    for (served, &length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - served);
        if length > share {
            return share;
        }
        left -= length;
    }
    usize::MAX
}
