//! Tables, whose cells can have bars.

use askama::Template;

use super::chart::Percent;

#[derive(Debug, Template)]
#[template(path = "table.html")]
pub(crate) struct Table {
    header: Vec<String>,
    rows: Vec<Vec<Cell>>,
    /// The rows from this one on are those that a filter hides.
    pub(super) rest_from: usize,
}

impl Table {
    pub(crate) fn new(
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = impl Into<Vec<Cell>>>,
    ) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            rows: rows.into_iter().map(Into::into).collect(),
            rest_from: usize::MAX,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Cell {
    pub(crate) text: String,
    /// The id of a thread.
    pub(crate) link: Option<String>,
    pub(crate) bar: Option<Percent>,
    /// The two ends of an interval, on the bar's scale.
    pub(crate) whiskers: Option<(Percent, Percent)>,
    pub(crate) is_bad: bool,
}

impl Cell {
    pub(crate) fn bar(text: String, part: f64, whole: f64) -> Self {
        Self { text, bar: Some(Percent::of(part, whole)), ..Self::default() }
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}
