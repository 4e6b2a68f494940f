//! The page on a hunt.

use super::Findings;
use crate::report::history::History;
use crate::report::table::{Cell, Table};
use crate::report::{Body, Page, Report, Section, Tile, words};

impl Report {
    /// The page on a hunt: each violation's story, the first one's session in full, and the probes.
    pub fn of_findings(findings: &Findings) -> Self {
        let (mut sections, mut threads) = (Vec::new(), Vec::new());
        for (place, finding) in findings.violations.iter().enumerate() {
            let steps = finding.story.iter().map(|it| {
                [it.id.as_str().into(), words::seconds(it.at_s).into(), it.text.as_str().into()]
            });
            let story = Body::Table(Table::new(["Step", "At", "What happened"], steps));
            let title = format!("Seed {}", finding.seed);
            sections.push(Section::new(&title, format!("The {finding}"), story));
            if place == 0 {
                let mut history = History::default();
                finding.log.iter().for_each(|event| history.read(event));
                let Self(session) = Self::of_history(title, history);
                sections.extend(session.sections);
                threads = session.threads;
            }
        }
        let most = findings.probes.values().max().map_or(0.0, |&it| (it as f64).ln_1p());
        let probes = findings.probes.iter().map(|(&name, &hits)| {
            let bar = Cell::bar(words::number(hits), (hits as f64).ln_1p(), most);
            [name.into(), Cell { is_bad: hits == 0, ..bar }]
        });
        sections.push(Section::new(
            "Probes",
            "How often each rare branch of the kernel was reached, on a logarithmic scale.",
            Body::Table(Table::new(["Probe", "Reached"], probes)),
        ));
        let reached = findings.probes.values().filter(|&&hits| hits > 0).count();
        let broke = format!("{} broke", words::number(findings.broken_seeds));
        Self(Page {
            kind: "Hunt",
            title: format!("{} seeds", words::number(findings.seeds)),
            subtitle: format!("Digest {}.", findings.digest),
            tiles: vec![
                Tile::new("Seeds", words::number(findings.seeds), broke),
                Tile::new("Events", words::number(findings.events), ""),
                Tile::new(
                    "Probes reached",
                    words::number(reached),
                    format!("of {}", findings.probes.len()),
                ),
            ],
            sections,
            threads,
        })
    }
}
