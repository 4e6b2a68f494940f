//! Opening a session by its id, whether it is live, stored or new.

use std::collections::BTreeMap;

use tracing::Instrument;

use super::{SessionBuilder, Wanted};
use crate::event::Setup;
use crate::journal::JournalError;
use crate::{Error, Runtime, Session, SessionId};

impl SessionBuilder {
    /// In a task of its own, since a caller that went away after the claim would leave a heartbeat that
    /// keeps everyone out until it lapses.
    pub(super) async fn open(mut self) -> Result<Session, Error> {
        self.check()?;
        self.labels.retain(|_, _| self.wanted != Wanted::Existing);
        let id: SessionId = self.id.clone().unwrap_or_default().parse()?;
        let opening = async move {
            let opened = &self.runtime.inner.opened;
            let key = opened.lock(&id).await;
            let session = self.find_or_start(&id).await?;
            opened.keep(&key, &session);
            Ok(session)
        };
        match tokio::spawn(opening.in_current_span()).await {
            Ok(opened) => opened,
            Err(error) if error.is_cancelled() => Err(Error::Suspended),
            Err(panic) => Err(Error::Internal(panic.to_string().into())),
        }
    }

    async fn find_or_start(&self, id: &SessionId) -> Result<Session, Error> {
        if let Some(live) = self.runtime.inner.live.session(id) {
            check_labels(id, live.setup(), &self.labels)?;
            if !self.budgets.is_empty() {
                for name in &self.budgets {
                    self.runtime.budget(name).await?;
                }
                live.set("budgets", self.budgets.join(",")).await?;
            }
            return Ok(live);
        }
        self.runtime.let_go(id).await?;
        match self.take_up(id).await {
            Err(Error::NoJournal | Error::Journal(JournalError::UnknownSession(_)))
                if self.wanted == Wanted::Any => {}
            found => return found,
        }
        match self.clone().start_new().await {
            // Another process was quicker.
            Err(Error::Journal(JournalError::SessionExists(_))) => self.take_up(id).await,
            started => started,
        }
    }

    async fn take_up(&self, id: &SessionId) -> Result<Session, Error> {
        let mut resume = self.resume(id);
        resume.opening = Some(self.labels.clone());
        if !self.budgets.is_empty() {
            resume = resume.set("budgets", self.budgets.join(","));
        }
        resume.await
    }
}

impl Runtime {
    /// Waits out a session of this runtime that nobody holds any more, and ends its heartbeat.
    pub(super) async fn let_go(&self, id: &SessionId) -> Result<(), Error> {
        if let Some(leaving) =
            self.inner.live.get(id).filter(|_| self.inner.live.session(id).is_none())
        {
            leaving.stopped().await;
        }
        match &self.inner.hosting {
            Some(hosting) => Ok(hosting.release(id).await?),
            None => Ok(()),
        }
    }
}

/// Keeps one tenant from opening another's session by its id.
pub(super) fn check_labels(
    id: &SessionId,
    setup: &Setup,
    labels: &BTreeMap<String, String>,
) -> Result<(), Error> {
    let other = labels.iter().find(|&(key, value)| setup.labels.get(key) != Some(value));
    other.map_or(Ok(()), |(key, _)| {
        Err(Error::LabelMismatch { session: id.clone(), label: key.clone() })
    })
}
