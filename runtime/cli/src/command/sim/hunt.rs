//! `deputize sim --hunt`.

use std::io;

use anyhow::Result;
use deputize::report::Report;
use deputize::sim::{Finding, Findings, Hunt};
use serde_json::json;

use super::Sim;
use crate::exit::Exit;
use crate::output::{self, count, seconds};
use crate::progress;

impl Sim {
    pub(super) fn hunt(self) -> Result<Exit> {
        let bar = progress::bar();
        let hunt = self.only.into_iter().fold(Hunt::new(), Hunt::only);
        let findings = hunt
            .on_progress(progress::teller(&bar))
            .run(self.seeds.unwrap_or(self.seed..=self.seed))?;
        bar.finish_and_clear();
        self.report.write(|| Report::of_findings(&findings))?;
        if self.json {
            let with_command =
                |it| output::merged(json!(it), json!({ "reproduce": reproduce(it) }));
            let violations: Vec<_> = findings.violations.iter().map(with_command).collect();
            output::json(&output::merged(json!(findings), json!({ "violations": violations })))?;
        } else {
            print(&findings)?;
        }
        Ok(if findings.violations.is_empty() { Exit::Success } else { Exit::Failure })
    }
}

fn reproduce(finding: &Finding) -> String {
    let steps: Vec<_> = finding.story.iter().map(|it| it.id.as_str()).collect();
    format!(
        "deputize sim --hunt --seed {} --only {}",
        finding.seed,
        output::quoted(steps.join(","))
    )
}

fn print(findings: &Findings) -> io::Result<()> {
    let probes = findings.probes.iter().map(|(name, hits)| [(*name).into(), hits.to_string()]);
    output::table(["PROBE", "REACHED"], probes)?;
    let blind = findings.probes.values().filter(|&&hits| hits == 0).count();
    if blind > 0 {
        output::line(format_args!("\nNo seed reached {}.", count(blind, "probe")))?;
    }
    for finding in &findings.violations {
        output::line(format_args!("\nThe {finding}"))?;
        for step in &finding.story {
            output::line(format_args!(
                "{:>8}  {}",
                seconds(step.at_s),
                output::one_line(&step.text)
            ))?;
        }
        output::line(format_args!("To play it again: {}", reproduce(finding)))?;
    }
    let played =
        format!("{} and {}", count(findings.seeds, "seed"), count(findings.events, "event"));
    output::line(match findings.broken_seeds {
        0 => format!("\nNothing broke in {played}."),
        broken => format!("\nSomething broke in {broken} of {played}."),
    })
}
