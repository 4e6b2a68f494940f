//! `deputize sessions`.

use std::time::Duration;

use anyhow::{Result, bail};
use deputize::journal::SessionSummary;
use deputize::session::FindRequest;

use super::Paging;
use crate::exit::Exit;
use crate::flags::key_and_value;
use crate::journal::JournalFlag;
use crate::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deputize sessions --limit 20
  deputize sessions delete 3f9a2c41d07b
  deputize sessions delete --older-than 90d --label tenant=acme")]
pub(crate) struct Sessions {
    #[command(subcommand)]
    action: Option<Action>,

    #[command(flatten)]
    filter: Filter,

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
    /// Remove a session from the journal for good, or all that fit the flags and that no process hosts
    Delete {
        /// The session's id
        #[arg(required_unless_present = "Filter", conflicts_with = "Filter")]
        session: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
}

#[derive(Debug, clap::Args)]
struct Filter {
    /// Only the sessions that have this label (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = key_and_value)]
    labels: Vec<(String, String)>,
    /// Only those whose last event is at least this old, such as 90d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
}

impl Filter {
    fn narrow(self, find: FindRequest) -> FindRequest {
        let find = self.labels.into_iter().fold(find, |it, (key, value)| it.label(key, value));
        self.older_than.into_iter().fold(find, FindRequest::older_than)
    }
}

impl Sessions {
    pub(super) async fn run(self) -> Result<Exit> {
        let runtime = self.journal.reader().await?;
        let is_narrowed = !self.filter.labels.is_empty() || self.filter.older_than.is_some();
        let find = self.filter.narrow(runtime.find()).page(self.paging.range());
        if let Some(Action::Delete { session, filter }) = self.action {
            let deleted = match session {
                Some(_) if is_narrowed => bail!("give a session's id or filters, not both"),
                Some(id) => runtime.delete(&id).await.map(|()| format!("the session {id}"))?,
                None => output::count(filter.narrow(find).delete().await?.len(), "session"),
            };
            output::note(format_args!("Deleted {deleted}."));
            return Ok(Exit::Success);
        }
        let sessions = find.await?;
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
