//! One self-contained HTML page on a session, a simulation or a suite.
//!
//! ```no_run
//! # async fn keep(session: deputize::Session) -> Result<(), Box<dyn std::error::Error>> {
//! let report = deputize::report::Report::of_session(&session.view()).await?;
//! std::fs::write("report.html", report.to_string())?;
//! # Ok(())
//! # }
//! ```

pub(crate) mod chart;
pub(crate) mod history;
pub(crate) mod plot;
pub(crate) mod session;
#[cfg(feature = "harness")]
mod suite;
pub(crate) mod table;
mod thread;
mod timeline;
mod trials;
pub(crate) mod words;

use askama::Template;

use self::chart::Chart;
use self::plot::Plot;
use self::table::Table;
use self::thread::Thread;
use self::timeline::Timeline;

/// A page, which displays as its HTML. It has no script and makes no request, and all text from
/// models, tools and files is escaped.
#[derive(Debug)]
pub struct Report(pub(crate) Page);

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Template)]
#[template(path = "report.html")]
pub(crate) struct Page {
    pub(crate) kind: &'static str,
    pub(crate) title: String,
    pub(crate) subtitle: String,
    pub(crate) tiles: Vec<Tile>,
    pub(crate) sections: Vec<Section>,
    pub(crate) threads: Vec<Thread>,
}

/// A headline figure.
#[derive(Debug)]
pub(crate) struct Tile {
    label: &'static str,
    figure: String,
    note: String,
}

impl Tile {
    pub(crate) fn new(label: &'static str, figure: String, note: impl Into<String>) -> Self {
        Self { label, figure, note: note.into() }
    }
}

#[derive(Debug)]
pub(crate) struct Section {
    pub(crate) title: String,
    note: String,
    body: Body,
}

impl Section {
    pub(crate) fn new(title: impl Into<String>, note: impl Into<String>, body: Body) -> Self {
        Self { title: title.into(), note: note.into(), body }
    }
}

#[derive(Debug)]
pub(crate) enum Body {
    Timeline(Timeline),
    /// Side by side.
    Charts(Vec<Chart>),
    #[cfg_attr(
        not(any(feature = "harness", feature = "sim")),
        expect(dead_code, reason = "only studies have them")
    )]
    Plots(Vec<Plot>),
    Table(Table),
    #[cfg_attr(not(feature = "harness"), expect(dead_code, reason = "only suites have them"))]
    Trials(trials::Trials),
}
