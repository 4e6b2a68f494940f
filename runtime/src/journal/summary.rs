//! A line on each session, from the two ends of its log.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use deputize_actors::port::DynJournal;
use deputize_actors::profile::Offer;
use deputize_actors::replay::Loader;
use serde::Serialize;

use super::JournalError;
use crate::SessionId;
use crate::event::{EventKind, Timestamp};
use deputize_actors::protocol::{Lifecycle, WorkflowStatus};

/// Enough events to hold a session's first prompt, or usually its last turn's end.
const GLANCE: u64 = 8;

/// A session of a journal, at a glance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
pub struct SessionSummary {
    /// Its id.
    pub id: SessionId,
    /// How many events it has.
    pub events: u64,
    /// The time of its first event.
    pub started_at: Timestamp,
    /// The time of its last event.
    pub updated_at: Timestamp,
    /// Whether its last turn ended. If not, it is at work or can be resumed.
    pub quiet: bool,
    /// Whether its turn waits for a person.
    pub paused: bool,
    /// Whether some process hosts it now, by its heartbeat.
    pub hosted: bool,
    /// The folder that it works in.
    pub workspace: PathBuf,
    /// The host's notes on it.
    pub labels: BTreeMap<String, String>,
    /// The first prompt or task that the host gave it, or a workflow's input as JSON.
    pub prompt: Option<Arc<str>>,
    /// Its name and where it stands, if it is a workflow.
    pub workflow: Option<WorkflowSummary>,
    /// What is wrong with it, if it could not be read. The other fields may then be blank.
    pub damage: Option<String>,
    /// Whether it could not be read since a newer release wrote part of it. The other fields may then
    /// be blank.
    pub needs_upgrade: bool,
}

/// A workflow, at a glance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkflowSummary {
    /// The name that it was started under.
    pub name: Arc<str>,
    /// Where it stands.
    pub status: WorkflowStatus,
}

pub(crate) async fn summarise(
    journal: &dyn DynJournal,
    sessions: impl IntoIterator<Item = (SessionId, u64)>,
) -> Result<Vec<SessionSummary>, JournalError> {
    let mut summaries = Vec::new();
    for (id, events) in sessions {
        let mut summary = SessionSummary {
            id,
            events,
            started_at: Timestamp::default(),
            updated_at: Timestamp::default(),
            quiet: true,
            paused: false,
            hosted: false,
            workspace: PathBuf::new(),
            labels: BTreeMap::new(),
            prompt: None,
            workflow: None,
            damage: None,
            needs_upgrade: false,
        };
        match summary.fill(journal).await {
            Ok(()) => {}
            Err(JournalError::UnknownSession(_)) => continue, // It has just been deleted.
            // One damaged session must not hide the others.
            Err(error @ JournalError::Damaged { .. }) => summary.damage = Some(error.to_string()),
            Err(JournalError::NewerEvent { .. }) => summary.needs_upgrade = true,
            Err(error) => return Err(error),
        }
        summaries.push(summary);
    }
    Ok(summaries)
}

impl SessionSummary {
    /// Which steps are pending shows only in the whole log.
    async fn fill_workflow(&mut self, journal: &dyn DynJournal) -> Result<(), JournalError> {
        let state = Loader { journal, session: &self.id }.load(Offer::default()).await?;
        (self.updated_at, self.quiet) = (state.at(), state.is_quiet());
        if let Some(Lifecycle { name, status, input, .. }) = state.lifecycle() {
            (self.workflow, self.prompt) =
                (Some(WorkflowSummary { name, status }), Some(input.to_string().into()));
        }
        Ok(())
    }

    async fn fill(&mut self, journal: &dyn DynJournal) -> Result<(), JournalError> {
        self.hosted = journal.is_hosted(&self.id).await == Ok(true);
        for event in journal.read(&self.id, 1..1 + GLANCE).await? {
            match event.kind {
                EventKind::SessionStarted { setup, .. } => {
                    (self.started_at, self.workspace) = (event.at, setup.workspace.to_path_buf());
                    self.labels.clone_from(&setup.labels);
                }
                EventKind::WorkflowStarted { .. } => return self.fill_workflow(journal).await,
                _ if self.prompt.is_some() => {}
                EventKind::MessageSent(envelope) => self.prompt = Some(envelope.body.clone()),
                EventKind::AgentSpawned(origin) if origin.parent.is_some() => {
                    self.prompt = Some(origin.task.clone());
                }
                _ => {}
            }
        }
        let mut end = self.events + 1;
        while end > 1 {
            let start = end.saturating_sub(GLANCE).max(1);
            for event in journal.read(&self.id, start..end).await?.iter().rev() {
                self.updated_at = self.updated_at.max(event.at);
                if let Some(quiet) = shows_quiet(&event.kind) {
                    (self.quiet, self.paused) =
                        (quiet, matches!(event.kind, EventKind::TurnPaused { .. }));
                    return Ok(());
                }
            }
            end = start;
        }
        Ok(())
    }
}

/// Whether the session is quiet after this event, unless it can happen in or out of a turn.
fn shows_quiet(kind: &EventKind) -> Option<bool> {
    match kind {
        EventKind::TurnFinished(_) => Some(true),
        EventKind::AgentSpawned(origin) => Some(origin.parent.is_none()),
        EventKind::SessionResumed { .. }
        | EventKind::SessionSuspended { .. }
        | EventKind::SessionBranched { .. }
        | EventKind::ModelChanged(_)
        | EventKind::LimitsChanged { .. }
        | EventKind::KeyUsed(_)
        | EventKind::AgentStopped { .. }
        | EventKind::AgentClosed { .. }
        | EventKind::TaskCreated { .. }
        | EventKind::TaskUpdated { .. }
        | EventKind::ScheduleCreated { .. }
        | EventKind::ScheduleFired { .. }
        | EventKind::ScheduleDeleted { .. }
        | EventKind::WorktreeClaimed { .. }
        | EventKind::WorktreeClosed { .. }
        | EventKind::ApprovalAnnounced { .. }
        | EventKind::Warning { .. } => None,
        _ => Some(false),
    }
}
