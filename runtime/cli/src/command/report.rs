//! `deputize report`.

use anyhow::Result;

use crate::exit::Exit;
use crate::journal::JournalFlag;
use crate::output_file::OutputFile;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  deputize report 3f9a2c41d07b -o run.html")]
pub(crate) struct Report {
    /// The session's id
    session: String,
    /// The page to write
    #[arg(short, long, value_name = "FILE")]
    output: OutputFile,
    #[command(flatten)]
    journal: JournalFlag,
}

impl Report {
    pub(super) async fn run(self) -> Result<Exit> {
        let session = self.journal.reader().await?.view(&self.session).await?;
        self.output.write_report(&deputize::report::Report::of_session(&session).await?)?;
        Ok(Exit::Success)
    }
}
