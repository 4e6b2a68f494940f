//! Asking the person at the terminal about what waits for them, during `run` and `resume`.

use std::io::{self, IsTerminal};

use anyhow::Result;
use console::Term;
use deputize::event::{Event, EventKind};
use deputize::hook::ApprovalRequest;
use deputize::{Error, RuntimeBuilder, Session};
use tokio::task::JoinHandle;

use crate::{output, request};

pub(crate) fn has_person() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// With a person there, the tools above the ceiling are offered, and the coordinator can ask questions.
pub(crate) fn for_person(builder: RuntimeBuilder) -> RuntimeBuilder {
    builder.ask_above_ceiling(has_person()).questions(has_person())
}

/// Whether the first request that waits may be another after this event.
pub(crate) fn changes_requests(event: &Event) -> bool {
    matches!(
        event.kind,
        EventKind::ApprovalRequested { .. }
            | EventKind::ApprovalDecided { .. }
            | EventKind::ApprovalWithdrawn { .. }
            | EventKind::SessionResumed { .. }
    )
}

/// Asks about one request at a time.
#[derive(Default)]
pub(crate) struct Prompter {
    shown: Option<ApprovalRequest>,
    /// A read cannot be called off, so one that a request no longer needs serves the next.
    reading: Option<JoinHandle<io::Result<Option<String>>>>,
}

impl Prompter {
    pub(crate) fn is_asking(&self) -> bool {
        self.shown.is_some()
    }

    /// Shows the first request that waits, unless it is shown already. `before` clears the way.
    pub(crate) async fn refresh(&mut self, session: &Session, before: impl FnOnce()) -> Result<()> {
        let first = session.view().approvals().await?.into_iter().next();
        if first == self.shown {
            return Ok(());
        }
        if self.shown.is_some() {
            output::aside("\nThat no longer waits.");
        }
        if let Some(first) = &first {
            before();
            output::aside(request::describe(first));
            Term::stderr().write_str(&format!("{}: ", request::choices(first)))?;
            self.reading.get_or_insert_with(|| {
                tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose())
            });
        }
        self.shown = first;
        Ok(())
    }

    /// The next line that is typed. Dropping the future loses nothing.
    pub(crate) async fn line(&mut self) -> Result<String> {
        let Some(reading) = &mut self.reading else { return std::future::pending().await };
        let line = reading.await;
        self.reading = None;
        Ok(line??.unwrap_or_default())
    }

    pub(crate) async fn decide(&mut self, session: &Session, line: &str) -> Result<()> {
        let Some(shown) = self.shown.take() else { return Ok(()) };
        match session.decide(shown.id, request::decision(&shown, line), request::user()).await {
            Err(Error::Refused(refusal)) => output::warning(refusal),
            decided => decided?,
        }
        Ok(())
    }
}
