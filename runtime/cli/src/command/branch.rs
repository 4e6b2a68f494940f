//! `deputize branch`.

use anyhow::Result;
use deputize::session::BranchBuilder;

use crate::exit::Exit;
use crate::journal::JournalFlag;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  deputize resume $(deputize branch 3f9a2c41d07b --at 42) --model openai:gpt-5.4")]
pub(crate) struct Branch {
    /// The session's id
    session: String,
    /// Take its past only up to this event, as `show --from 1 --json` numbers them [default: all]
    #[arg(long, value_name = "SEQ")]
    at: Option<u64>,
    /// The branch's id [default: random]
    #[arg(long = "session", id = "new", value_name = "ID")]
    id: Option<String>,
    #[command(flatten)]
    journal: JournalFlag,
    /// Print one JSON object in place of the id
    #[arg(long)]
    json: bool,
}

impl Branch {
    pub(super) async fn run(self) -> Result<Exit> {
        let runtime = self.journal.reader().await?;
        let builder = self.at.into_iter().fold(runtime.branch(&self.session), BranchBuilder::at);
        let branch = self.id.into_iter().fold(builder, BranchBuilder::id).await?;
        runtime.shutdown().await;
        let resume = self.journal.command("resume", &branch.id);
        output::note(format_args!(
            "Branched at event {}. Files are not rolled back. To go on: {resume}",
            branch.at_seq
        ));
        if self.json {
            output::json(&branch)?;
        } else {
            output::line(&branch.id)?;
        }
        Ok(Exit::Success)
    }
}
