//! `deputize trust`.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use deputize::recipe::ProjectTrust;
use serde_json::json;

use crate::exit::Exit;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Trust is of what is shown, and lapses when that or a server's program in the project changes."
)]
pub(crate) struct Trust {
    /// The workspace
    #[arg(short = 'C', value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
    /// Agree without being asked
    #[arg(long)]
    yes: bool,
    /// Take the trust back
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
    /// Print one JSON object, and ask nothing
    #[arg(long)]
    json: bool,
}

impl Trust {
    pub(super) fn run(self) -> Result<Exit> {
        let trust = ProjectTrust::read(&self.workspace)?;
        for file in trust.files().iter().filter(|_| !self.json && !self.revoke) {
            let text = output::inert(file.text.trim_end()).replace('\n', "\n    ");
            output::styled(&format!("{}\n    {text}\n", output::one_line(file.path.display())))?;
        }
        let is_open = !trust.files().is_empty() && !trust.is_granted();
        if self.revoke {
            trust.revoke()?;
        } else if is_open && (self.yes || !self.json && agrees()?) {
            trust.grant()?;
        }
        let is_granted = trust.is_granted();
        if self.json {
            output::json(&json!({ "trusted": is_granted, "files": trust.files() }))?;
            return Ok(Exit::Success);
        }
        output::note(match (trust.files().is_empty(), is_granted) {
            (true, _) => "Nothing in this project needs trust.",
            (false, true) => "Trusted, until any of it changes.",
            (false, false) => "Not trusted.",
        });
        Ok(if is_open && !is_granted && !self.revoke { Exit::Failure } else { Exit::Success })
    }
}

fn agrees() -> io::Result<bool> {
    output::note(
        "These can start programs outside the sandbox, allow calls, and say where requests and keys go. Trust them? [y/N]",
    );
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
}
