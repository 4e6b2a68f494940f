//! Bounded output, a line at a time.

use std::fmt::{Display, Write};
use std::ops::Range;

/// Under the default `max_result_chars`, so that the note on how to go on is not itself cut.
const MAX_BYTES: usize = 30_000;
pub(super) const MAX_LINE_CHARS: usize = 2_000;

/// One page of lines. It goes on counting those that it has no room for.
#[derive(Debug)]
pub(super) struct Listing {
    text: String,
    skip: usize,
    limit: usize,
    shown: usize,
    total: usize,
    has_cut_line: bool,
}

impl Listing {
    pub(super) fn new(skip: usize, limit: usize) -> Self {
        Self { text: String::new(), skip, limit, shown: 0, total: 0, has_cut_line: false }
    }

    pub(super) fn push(&mut self, line: impl Display) {
        self.total += 1;
        if self.total <= self.skip || self.shown == self.limit {
            return;
        }
        let line = line.to_string();
        let cut = line.char_indices().nth(MAX_LINE_CHARS).and_then(|(end, _)| line.get(..end));
        let (line, note) = cut.map_or((line.as_str(), ""), |cut| (cut, " [line cut]"));
        if self.text.len() + line.len() > MAX_BYTES {
            self.limit = self.shown;
        } else {
            self.shown += 1;
            self.has_cut_line |= cut.is_some();
            let _ = writeln!(self.text, "{line}{note}");
        }
    }

    /// How many lines were pushed.
    pub(super) fn total(&self) -> usize {
        self.total
    }

    /// The indices of the lines on the page.
    pub(super) fn shown(&self) -> Range<usize> {
        self.skip..self.skip.saturating_add(self.shown)
    }

    pub(super) fn has_cut_line(&self) -> bool {
        self.has_cut_line
    }

    /// The index of the first line past the page, if there is one.
    pub(super) fn next(&self) -> Option<usize> {
        Some(self.shown().end).filter(|&next| next < self.total)
    }

    /// The page, ending with `note` if there is one.
    pub(super) fn finish(mut self, note: Option<String>) -> String {
        match note {
            Some(note) => self.text.push_str(&note),
            None => drop(self.text.pop()),
        }
        self.text
    }
}
