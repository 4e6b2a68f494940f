//! `deputize approvals`.

use anyhow::Result;

use crate::exit::Exit;
use crate::journal::JournalFlag;
use crate::{output, request};

#[derive(Debug, clap::Args)]
#[command(after_help = "Decide them with `deputize approve`, `deny` and `answer`.")]
pub(crate) struct Approvals {
    /// The session's id
    session: String,
    #[command(flatten)]
    journal: JournalFlag,
    /// Print a JSON array, the oldest first
    #[arg(long)]
    json: bool,
}

impl Approvals {
    pub(super) async fn run(self) -> Result<Exit> {
        let waiting = self.journal.reader().await?.view(&self.session).await?.approvals().await?;
        if self.json {
            output::json(&waiting)?;
            return Ok(Exit::Success);
        }
        if waiting.is_empty() {
            output::note("Nothing waits for a person.");
        }
        for request in &waiting {
            output::styled(&request::describe(request))?;
            if let Some(rule) = &request.rule {
                output::line(format_args!(
                    "  (--for-session approves {})",
                    output::one_line(rule)
                ))?;
            }
            if let Some(time) = request.expires_at {
                output::line(format_args!("  (it is denied at {time})"))?;
            }
        }
        Ok(Exit::Success)
    }
}
