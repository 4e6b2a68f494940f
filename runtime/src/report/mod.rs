//! One self-contained HTML page on a session, a simulation or a suite.
//!
//! ```no_run
//! # async fn keep(session: deputize::Session) -> Result<(), Box<dyn std::error::Error>> {
//! let report = deputize::report::Report::of_session(&session.view()).await?;
//! std::fs::write("report.html", report.to_string())?;
//! # Ok(())
//! # }
//! ```

mod chart;
mod history;
mod session;
#[cfg(feature = "sim")]
mod simulation;
#[cfg(feature = "harness")]
mod suite;
mod table;
mod thread;
mod timeline;
mod words;

use askama::Template;

use self::chart::Chart;
use self::table::Table;
use self::thread::Thread;
use self::timeline::Timeline;

/// A page, which displays as its HTML. It has no script and makes no request, and all text from
/// models, tools and files is escaped.
#[derive(Debug)]
pub struct Report(Page);

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Template)]
#[template(path = "report.html")]
struct Page {
    kind: &'static str,
    title: String,
    subtitle: String,
    tiles: Vec<Tile>,
    sections: Vec<Section>,
    threads: Vec<Thread>,
}

/// A headline figure.
#[derive(Debug)]
struct Tile {
    label: &'static str,
    figure: String,
    note: String,
}

impl Tile {
    fn new(label: &'static str, figure: String, note: impl Into<String>) -> Self {
        Self { label, figure, note: note.into() }
    }
}

#[derive(Debug)]
struct Section {
    title: String,
    note: String,
    body: Body,
}

impl Section {
    fn new(title: impl Into<String>, note: impl Into<String>, body: Body) -> Self {
        Self { title: title.into(), note: note.into(), body }
    }
}

#[derive(Debug)]
enum Body {
    Timeline(Timeline),
    /// Side by side.
    Charts(Vec<Chart>),
    Table(Table),
}
