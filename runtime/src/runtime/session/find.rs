//! Finding the journal's sessions by label or by age, and deleting them.

use std::collections::BTreeMap;
use std::ops::{Range, RangeBounds};
use std::time::Duration;

use futures::future::BoxFuture;

use super::positions;
use crate::journal::{JournalError, SessionSummary, summarise};
use crate::{Error, Runtime, SessionId};

/// Gives the sessions that fit all that is said of them when it is awaited, the newest first.
#[derive(Debug)]
#[must_use = "nothing is looked for until this is awaited"]
pub struct FindRequest {
    runtime: Runtime,
    labels: BTreeMap<String, String>,
    age: Option<Duration>,
    after: Option<String>,
    page: Range<usize>,
}

impl FindRequest {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self { runtime, labels: BTreeMap::new(), age: None, after: None, page: 0..usize::MAX }
    }

    /// Keeps those that were started with this label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Keeps those whose last event is at least this old.
    pub fn older_than(self, age: Duration) -> Self {
        Self { age: Some(age), ..self }
    }

    /// Keeps those that are listed after this one. Unlike a position, that holds while sessions are started.
    pub fn after(self, session: impl Into<String>) -> Self {
        Self { after: Some(session.into()), ..self }
    }

    /// Keeps these positions among those that fit: `..20` is the newest twenty.
    pub fn page(self, range: impl RangeBounds<usize>) -> Self {
        Self { page: positions(range), ..self }
    }

    /// Removes them from the journal for good, and gives their ids. One that some process hosts, or
    /// for which a command waits, is left.
    pub async fn delete(self) -> Result<Vec<SessionId>, Error> {
        let mut deleted = Vec::new();
        for session in self.find().await? {
            match self.runtime.delete_unless_in_use(&session.id, Some(session.events)).await {
                Ok(true) => deleted.push(session.id),
                Ok(false) | Err(Error::Journal(JournalError::UnknownSession(_))) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(deleted)
    }

    async fn find(&self) -> Result<Vec<SessionSummary>, Error> {
        let (journal, now) = (&**self.runtime.journal()?, self.runtime.now());
        let mut candidates = journal.sessions_labelled(&self.labels).await?.into_iter();
        if let Some(after) = &self.after {
            let after: SessionId = after.parse()?;
            candidates.find(|(id, _)| *id == after).ok_or(JournalError::UnknownSession(after))?;
        }
        let fits = |session: &SessionSummary| {
            // One that cannot be read has no known age.
            let is_whole = session.damage.is_none() && !session.needs_upgrade;
            self.labels.iter().all(|(key, value)| session.labels.get(key) == Some(value))
                && self.age.is_none_or(|age| is_whole && now.since(session.updated_at) >= age)
        };
        let mut found = Vec::new();
        while found.len() < self.page.end
            && let Some(candidate) = candidates.next()
        {
            found.extend(summarise(journal, [candidate]).await?.into_iter().filter(fits));
        }
        Ok(found.into_iter().skip(self.page.start).collect())
    }
}

impl IntoFuture for FindRequest {
    type Output = Result<Vec<SessionSummary>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.find().await })
    }
}

impl Runtime {
    /// Deletes a session unless some process hosts it, or it has news since `events`. It says whether it did.
    pub(crate) async fn delete_unless_in_use(
        &self,
        id: &SessionId,
        events: Option<u64>,
    ) -> Result<bool, Error> {
        let journal = self.journal()?;
        let _key = self.inner.opened.lock(id).await;
        if self.inner.live.session(id).is_some() {
            return Ok(false);
        }
        self.let_go(id).await?;
        // The claim keeps any other process from opening it meanwhile.
        let Some(epoch) = journal.claim_unless_hosted(id).await? else { return Ok(false) };
        if let Some(last) = events
            && (journal.read(id, last + 1..last + 2).await.is_ok_and(|news| !news.is_empty())
                || journal.inbox(id).await.is_ok_and(|waiting| !waiting.is_empty()))
        {
            let _ = journal.heartbeat(vec![(id.clone(), epoch)], Duration::ZERO).await;
            return Ok(false);
        }
        journal.delete(id).await?;
        Ok(true)
    }
}
