//! `deputize sessions`.

use anyhow::Result;
use deputize::journal::SessionSummary;

use super::Paging;
use crate::exit::Exit;
use crate::journal::JournalFlag;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize sessions --limit 20
  deputize sessions delete 3f9a2c41d07b")]
pub(crate) struct Sessions {
    #[command(subcommand)]
    action: Option<Action>,

    #[command(flatten)]
    paging: Paging,

    #[command(flatten)]
    journal: JournalFlag,

    /// Print a JSON array, the newest first
    #[arg(long)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Remove a session from the journal for good
    Delete {
        /// The session's id
        session: String,
    },
}

impl Sessions {
    pub(super) async fn run(self) -> Result<Exit> {
        let runtime = self.journal.reader().await?;
        if let Some(Action::Delete { session }) = self.action {
            runtime.delete(&session).await?;
            output::note(format_args!("Deleted the session {session}."));
            return Ok(Exit::Success);
        }
        let sessions = runtime.sessions(self.paging.range()).await?;
        if self.json {
            output::json(&sessions)?;
        } else if sessions.is_empty() {
            output::note("There are no sessions.");
        } else {
            output::table(
                ["SESSION", "STATE", "UPDATED", "EVENTS", "PROMPT"],
                sessions.iter().map(row),
            )?;
        }
        Ok(Exit::Success)
    }
}

fn row(session: &SessionSummary) -> [String; 5] {
    let state = match (&session.damage, &session.workflow, session.quiet) {
        _ if session.needs_upgrade => "from a newer release".into(),
        (Some(_), ..) => "damaged".into(),
        (None, Some(workflow), _) => format!("workflow {} {}", workflow.name, workflow.status),
        (None, None, true) => "quiet".into(),
        (None, None, false) if session.paused => "waits for a person".into(),
        (None, None, false) if session.hosted => "running".into(),
        (None, None, false) => "mid-turn".into(),
    };
    [
        session.id.to_string(),
        state,
        session.updated_at.to_string(),
        session.events.to_string(),
        output::brief(session.prompt.as_deref().unwrap_or_default(), 60),
    ]
}
